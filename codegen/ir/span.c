#include "codegen/ir/span.h"

alias_span span_of_root(const ir_root *root, const ir_array *array)
{
    alias_span span = {.start = array->data, .bytes = root->element_size};
    double filled = root->element_size;
    for (uint32_t axis = 0; axis < root->ndim; axis++) {
        if (array->shape[axis] == 0)
            return (alias_span){0};
        int64_t distance = (array->shape[axis] - 1) * array->strides[axis];
        span.start += distance < 0 ? distance : 0;
        span.bytes += (size_t)(distance < 0 ? -distance : distance);
        filled *= (double)array->shape[axis];
    }
    span.dense = !root->facts.self_overlaps && filled == (double)span.bytes;
    return span;
}

alias_span spans_join(alias_span a, alias_span b)
{
    if (!a.bytes || !b.bytes)
        return a.bytes ? a : b;
    char *start = a.start < b.start ? a.start : b.start;
    char *end = a.start + a.bytes > b.start + b.bytes ? a.start + a.bytes : b.start + b.bytes;
    return (alias_span){start, (size_t)(end - start), false};
}

alias_span span_of_aliases(const ir_func *fn, const ir_arguments *arguments, uint32_t root)
{
    alias_span all = {0};
    for (uint32_t i = root; i < fn->roots.count; i++) {
        const ir_root *other = &fn->roots.items[i];
        if (other->facts.alias == root && other->usage)
            all = spans_join(all, span_of_root(other, &arguments->roots[i]));
    }
    return all;
}

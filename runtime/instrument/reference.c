#include "runtime/instrument/reference.h"

#include <math.h>
#include <string.h>

#include "runtime/instrument/subject.h"
#include "runtime/op/elements.h"

enum {
    LEAST_NOISE_ULPS = 64
};

typedef struct {
    const aj_array *array;
    char *expected;
    char *found;
    double largest; /* finite size, if threads add floats to shared cells in any order; else 0 */
} output;

struct reference {
    double tolerance;
    double noise_ulps; /* of an array's largest value */
    LIST(output) outputs;
};

static double leaf_value(const char *element, type_leaf leaf)
{
    return ir_to_double(leaf.scalar, ir_read_scalar(leaf.scalar, element + leaf.offset));
}

static double largest_size(const output *of)
{
    const type *element = of->array->type;
    double largest = 0;
    for (size_t at = 0; at < layout_bytes(&of->array->layout); at += element->size) {
        for (uint32_t i = 0; i < element->leaf_count; i++) {
            double size = fabs(leaf_value(of->expected + at, element->leaves[i]));
            if (ir_is_float(element->leaves[i].scalar) && isfinite(size))
                largest = fmax(largest, size);
        }
    }
    return largest;
}

/* In a specialised function, additions to a thread's own cells have become plain stores. */
static bool has_shared_sums(const ir_func *specialised, uint32_t root)
{
    for (ir_value v = 1; v < specialised->insts.count; v++) {
        const ir_inst *inst = ir_at(specialised, v);
        if (ir_combiner_of(inst->op) == IR_ADD && ir_is_float(inst->type) &&
            inst->root == (int32_t)root)
            return true;
    }
    return false;
}

/* The rounding errors of a sum are a random walk, whose spread grows with the root of its length.
 */
static double noise_ulps_of(const launch_spec *spec)
{
    return fmax(LEAST_NOISE_ULPS, 2 * sqrt((double)thread_count(spec)));
}

reference *reference_take(arena *memory, const call *launch, double tolerance)
{
    const ir_func *specialised = NULL;
    or_raise(function_specialise(&launch->prepared->primal, &launch->spec, launch->layouts, true,
                                 memory, &specialised));
    reference *taken = NEW(memory, reference);
    taken->tolerance = tolerance;
    taken->noise_ulps = noise_ulps_of(&launch->spec);
    for (uint32_t i = 0; i < specialised->roots.count; i++) {
        if (!call_writes(launch, i) || !launch->layouts[i]->count)
            continue;
        output each = {.array = launch->arrays[i]};
        each.expected = NEW_ARRAY(memory, char, layout_bytes(launch->layouts[i]));
        each.found = NEW_ARRAY(memory, char, layout_bytes(launch->layouts[i]));
        or_raise(elements_read(each.array, each.expected));
        each.largest = has_shared_sums(specialised, i) ? largest_size(&each) : 0;
        PUSH(memory, &taken->outputs, each);
    }
    return taken;
}

static double ulp_of_one(ir_type scalar)
{
    return ir_to_double(scalar, ir_from_double(scalar, 1) + 1) - 1;
}

static bool leaf_agrees(const reference *limits, const output *of, size_t at, type_leaf leaf)
{
    size_t start = at + leaf.offset;
    if (memcmp(of->expected + start, of->found + start, ir_type_size(leaf.scalar)) == 0)
        return true;
    if (!ir_is_float(leaf.scalar))
        return false;
    double expected = leaf_value(of->expected + at, leaf);
    double found = leaf_value(of->found + at, leaf);
    if (!isfinite(expected))
        return isnan(expected) && isnan(found);
    double noise = limits->noise_ulps * ulp_of_one(leaf.scalar) * of->largest;
    return fabs(found - expected) <= limits->tolerance * fabs(expected) + noise;
}

static bool output_agrees(const reference *limits, const output *of)
{
    const type *element = of->array->type;
    size_t bytes = layout_bytes(&of->array->layout);
    or_raise(elements_read(of->array, of->found));
    if (memcmp(of->expected, of->found, bytes) == 0)
        return true;
    for (size_t at = 0; at < bytes; at += element->size) {
        for (uint32_t i = 0; i < element->leaf_count; i++) {
            if (!leaf_agrees(limits, of, at, element->leaves[i]))
                return false;
        }
    }
    return true;
}

bool reference_holds(const reference *expected)
{
    for (uint32_t i = 0; i < expected->outputs.count; i++) {
        if (!output_agrees(expected, &expected->outputs.items[i]))
            return false;
    }
    return true;
}

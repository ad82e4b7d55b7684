#include "runtime/op/staged.h"

#include <string.h>

#include "codegen/ir/span.h"
#include "runtime/op/bytes.h"
#include "runtime/op/capture.h"
#include "runtime/op/elements.h"
#include "support/scratch.h"

enum {
    STAGING_ALIGNMENT = 256
};

typedef struct {
    const kernel_binary *binary;
    uint32_t own_roots; /* those of the launch, before the staging roots */
    ir_array *views;
    ir_array *rehearsed;
    aj_array **temporaries; /* by root */
} staged_launch;

static aj_status allocate_for(staged_launch *s, uint32_t root, size_t bytes, bool zeroed,
                              char **out)
{
    int64_t count = (int64_t)bytes;
    TRY(array_of_scalars(s->binary->device, IR_U8, 1, &count, zeroed, &s->temporaries[root]));
    *out = s->temporaries[root]->layout.view.data;
    return capture_keep(s->temporaries[root]);
}

/* Sets a staging root's shape and strides. Gives its bytes, and where its first element lies. */
static size_t lay_out(staged_launch *s, const ir_func *fn, uint32_t index, size_t *first)
{
    const ir_root *root = &fn->roots.items[index];
    const ir_root *source = &fn->roots.items[root->source];
    ir_array *view = &s->views[index];
    *view = s->views[root->source];
    *first = 0;
    if (root->element_size < source->element_size) {
        int64_t bytes = root->element_size;
        for (uint32_t axis = root->ndim; axis-- > 0;) {
            view->strides[axis] = bytes;
            bytes *= view->shape[axis];
        }
        return (size_t)bytes;
    }

    alias_span span = span_of_root(source, view);
    size_t growth = root->element_size / source->element_size;
    if (span.bytes)
        *first = (size_t)((char *)view->data - span.start) * growth;
    for (uint32_t axis = 0; axis < AJ_MAX_DIMS; axis++)
        view->strides[axis] *= (int64_t)growth;
    return span.bytes * growth;
}

/* Lays the staging roots end to end, in `memory` if there is any yet. Gives their bytes. */
static size_t place_staging(staged_launch *s, const ir_func *fn, char *memory)
{
    size_t offset = 0;
    for (uint32_t i = s->own_roots; i < fn->roots.count; i++) {
        size_t first = 0;
        size_t bytes = lay_out(s, fn, i, &first);
        s->views[i].data = memory && bytes ? memory + offset + first : NULL;
        offset += (bytes + STAGING_ALIGNMENT - 1) / STAGING_ALIGNMENT * STAGING_ALIGNMENT;
    }
    return offset;
}

/* One block takes one allocation and one clearing. */
static aj_status bind_staging(staged_launch *s, const ir_func *fn)
{
    if (s->own_roots == fn->roots.count)
        return AJ_OK;
    char *memory = NULL;
    TRY(allocate_for(s, s->own_roots, place_staging(s, fn, NULL), true, &memory));
    place_staging(s, fn, memory);
    return AJ_OK;
}

/* Binds the roots that overlap `alias` to one copy, if the rehearsal writes any of them. */
static aj_status copy_for_rehearsal(staged_launch *s, const ir_func *fn, uint32_t alias)
{
    alias_span all = {0};
    unsigned usage = 0;
    for (uint32_t i = alias; i < s->own_roots; i++) {
        if (fn->roots.items[i].facts.alias != alias || !fn->roots.items[i].usage)
            continue;
        all = spans_join(all, span_of_root(&fn->roots.items[i], &s->views[i]));
        usage |= fn->roots.items[i].usage;
    }
    if (!(usage & IR_WRITES) || !all.bytes)
        return AJ_OK;

    char *copy = NULL;
    TRY(allocate_for(s, alias, all.bytes + KEPT_ALIGNMENT, false, &copy));
    copy += (uintptr_t)all.start % KEPT_ALIGNMENT;
    for (uint32_t i = alias; i < s->own_roots; i++) {
        if (fn->roots.items[i].facts.alias == alias && fn->roots.items[i].usage)
            s->rehearsed[i].data = copy + ((char *)s->views[i].data - all.start);
    }
    return bytes_copy(s->binary->device, copy, s->binary->device, all.start, all.bytes);
}

static aj_status launch_step_of(staged_launch *s, const binary_step *step, ir_arguments arguments)
{
    const ir_func *fn = step->of.fn;
    arguments.roots = s->views;
    if (step->of.is_rehearsal) {
        arguments.roots = memcpy(s->rehearsed, s->views, fn->roots.count * sizeof(ir_array));
        for (uint32_t alias = 0; alias < s->own_roots; alias++)
            TRY(copy_for_rehearsal(s, fn, alias));
    }
    for (uint32_t axis = 0; axis < AJ_MAX_DIMS && step->of.over != IR_NO_ROOT; axis++) {
        int64_t extent = s->views[step->of.over].shape[axis];
        if (extent > INT32_MAX)
            return fail(AJ_ERR_UNSUPPORTED,
                        "kernel '%s' adds to '%s', which is too long on one axis; reshape it",
                        fn->name, fn->roots.items[step->of.over].name);
        if (!extent)
            return AJ_OK;
        arguments.dim[axis] = (int32_t)extent;
    }
    return binary_launch_step(s->binary, step, &arguments);
}

aj_status launch_staged(const kernel_binary *found, const ir_arguments *arguments)
{
    const ir_func *fn = found->steps.items[0].of.fn;
    uint32_t count = fn->roots.count;
    const ir_func *own = found->part_of || found->is_fused ? found->fn : found->function->fn;
    staged_launch s = {.binary = found, .own_roots = own->roots.count};
    scratch room;
    s.views = scratch_get(&room, count * (2 * sizeof(ir_array) + sizeof(aj_array *)));
    if (!s.views)
        return AJ_ERR_MEMORY;
    s.rehearsed = s.views + count;
    s.temporaries = (aj_array **)(s.rehearsed + count);
    memset((void *)s.temporaries, 0, count * sizeof(aj_array *));
    memcpy(s.views, arguments->roots, s.own_roots * sizeof(ir_array));

    aj_status status = bind_staging(&s, fn);
    for (uint32_t i = 0; i < found->steps.count && status == AJ_OK; i++)
        status = launch_step_of(&s, &found->steps.items[i], *arguments);
    for (uint32_t i = 0; i < count; i++)
        aj_array_release(s.temporaries[i]);
    scratch_free(&room);
    return status;
}

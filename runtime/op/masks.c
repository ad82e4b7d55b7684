#include "runtime/op/masks.h"

#include "codegen/ir/drained.h"
#include "runtime/op/elements.h"
#include "runtime/op/modes.h"
#include "runtime/op/seeds/parts.h"
#include "support/memory.h"

/* The work has written the scalars that no longer equal `before`. If it only stores, it may store
 * the very values that were there, so it runs on a marker instead, and `saved` has those. */
struct write_mask {
    write_mask *next;
    aj_array *values;
    aj_array *left; /* see parts_visit_left() */
    aj_array *before;
    aj_array *saved;
};

unsigned op_usage_of(const op *work, const aj_array *array)
{
    unsigned usage = 0;
    for (uint32_t i = 0; i < work->count; i++) {
        const aj_array *used = work->arrays[i];
        if (!used || !arrays_overlap(used, array))
            continue;
        bool is_plain = work->kind == OP_LAUNCH && arrays_equal(used, array);
        usage |= is_plain ? work->as.launch->prepared->primal.fn->roots.items[i].usage : IR_READS;
    }
    return usage;
}

bool call_fills(const call *launch, uint32_t root)
{
    const layout *where = launch->layouts[root];
    bool fits = where->ndim == launch->spec.rank;
    for (uint32_t axis = 0; fits && axis < launch->spec.rank; axis++)
        fits = where->view.shape[axis] == launch->spec.dim[axis];
    return fits && ir_fills_root(launch->prepared->primal.fn, root);
}

/* All ones is a NaN of each float type, and none that arithmetic makes. */
static aj_status put_marker(write_mask *mask)
{
    const aj_array *values = mask->values;
    const uint8_t ones = UINT8_MAX;
    aj_array *saved = NULL;
    TRY(array_like(values, values->device, false, &mask->before));
    TRY(elements_repeat(values->device, mask->before->layout.view.data,
                        layout_bytes(&mask->before->layout), &ones, sizeof ones));
    TRY(elements_clone(values, values->device, &saved));
    mask->saved = saved;
    return elements_copy(values, mask->before);
}

typedef struct {
    unsigned usage;
    write_mask **masks;
} mask_request;

static aj_status add_mask(aj_array *values, aj_array *left, void *context)
{
    const mask_request *request = context;
    for (const write_mask *other = *request->masks; other; other = other->next) {
        if (arrays_equal(other->values, values))
            return AJ_OK;
    }
    write_mask *mask = mem_alloc(sizeof *mask);
    if (!mask)
        return AJ_ERR_MEMORY;
    *mask =
        (write_mask){*request->masks, aj_array_retain(values), aj_array_retain(left), NULL, NULL};
    *request->masks = mask;
    if (request->usage == IR_STORES)
        return put_marker(mask);
    return elements_clone(values, values->device, &mask->before);
}

aj_status masks_begin(const aj_array *array, unsigned usage, write_mask **masks)
{
    bool is_exact = usage == IR_STORES;
    tangent_mode *tangents = tangent_pause();
    aj_status status = parts_visit_left(array, is_exact, add_mask, &(mask_request){usage, masks});
    tangent_resume(tangents);
    return status;
}

static aj_status apply_mask(const write_mask *mask)
{
    TRY(elements_clear_where(mask->left, mask->values, mask->before, false));
    if (!mask->saved)
        return AJ_OK;
    TRY(elements_clear_where(mask->saved, mask->values, mask->before, false));
    TRY(elements_clear_where(mask->values, mask->values, mask->before, true));
    return elements_add(mask->values, mask->saved);
}

aj_status masks_end(write_mask *masks, aj_status status)
{
    tangent_mode *tangents = tangent_pause();
    while (masks) {
        write_mask *mask = masks;
        masks = mask->next;
        bool has_begun = mask->saved || status == AJ_OK;
        aj_status applied = has_begun ? apply_mask(mask) : AJ_OK;
        status = status == AJ_OK ? applied : status;
        aj_array_release(mask->values);
        aj_array_release(mask->left);
        aj_array_release(mask->before);
        aj_array_release(mask->saved);
        mem_free(mask);
    }
    tangent_resume(tangents);
    return status;
}

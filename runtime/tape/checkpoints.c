#include "runtime/tape/checkpoints.h"

#include "runtime/op/capture_seeds.h"
#include "runtime/op/masks.h"

static bool overwrites(const entry *step, uint32_t index)
{
    const op *work = &step->op;
    unsigned usage = op_usage_of(work, work->arrays[index]);
    if (work->kind == OP_LAUNCH)
        return usage == IR_STORES && call_fills(work->as.launch, index);
    for (uint32_t i = 0; i < work->count; i++) {
        if (op_reads(work, i) && arrays_overlap(work->arrays[i], work->arrays[index]))
            return false;
    }
    return true;
}

/* Backward leaves no gradient for values that are overwritten unread. */
aj_status checkpoint_note_write(const recording *work, const entry *step, uint32_t index)
{
    use *seen = step->operands[index].use;
    const aj_array *array = seen->array;
    if (seen->written || !seen->buffer->may_be_restored || seen->found.values || !array->grad ||
        !array->layout.count || work->has_sources || !step->operands[index].differentiated)
        return AJ_OK;
    if (!seen->buffer->is_read && overwrites(step, index))
        return AJ_OK;
    return sample_take(array, &array->layout, &seen->found);
}

/* The segment before may write it, if the two swap a pair of arrays. */
aj_status checkpoint_note_input(const gradient_plan *plan, use *member)
{
    const aj_array *array = member->array;
    if (member->found.values || !member->buffer || !member->buffer->may_be_restored ||
        !array->buffer->ever_computed)
        return AJ_OK;
    for (size_t i = 0; i < plan->count; i++) {
        const use *other = plan->members[i];
        if (other->written && other->own && other->array->type == array->type &&
            layouts_same_shape(&other->array->layout, &array->layout))
            return checkpoint_sample_end(member, &array->layout, &member->found);
    }
    return AJ_OK;
}

typedef struct {
    uint64_t tape;
    const buffer_use *values;
} restore_search;

static bool was_replaced(const stale_origin *origin, const void *context)
{
    const restore_search *search = context;
    const buffer_use *values = search->values;
    /* Only a graph's launch takes a buffer back to an earlier version. */
    bool is_other_memory =
        origin->last_version > values->first_version && !values->buffer->launched.version;
    return origin->tape == search->tape && origin->of_output &&
           (origin->last_version < values->recorded_since || values->was_edited || is_other_memory);
}

bool follows_restore(const gradient_plan *plan, uint64_t tape)
{
    for (size_t i = 0; i < plan->count; i++) {
        const use *member = plan->members[i];
        if (member->own && member->buffer && !member->seeded &&
            (capture_current() ? capture_has_part : stale_has_part)(
                member->own, false, was_replaced, &(restore_search){tape, member->buffer}))
            return true;
    }
    return false;
}

aj_status checkpoint_sample_end(const use *member, const layout *where, sample *out)
{
    const buffer *memory = member->array->buffer;
    uint64_t left = member->buffer->version;
    bool is_as_left = left == version_as_recorded(memory) || left == version_of_values(memory);
    return is_as_left ? sample_take(member->array, where, out) : AJ_OK;
}

/* The other tape may have had another view of the memory, or other memory with this gradient. */
aj_status checkpoint_compare(const use *member, const stale_origin *other, handover *out)
{
    const aj_array *array = member->array;
    const layout *theirs = &other->found.where;
    bool is_shared = array->buffer->low <= theirs->low && theirs->high <= array->buffer->high &&
                     other->found.values->type == array->type;
    bool knows_start = !is_shared || layouts_equal(theirs, &member->found.where);
    sample end = {0};
    TRY(handover_begin(out, other->found.values, knows_start ? member->found.values : NULL,
                       member->own));
    TRY(checkpoint_sample_end(member, is_shared ? theirs : &array->layout, &end));
    out->left = end.values;
    return AJ_OK;
}

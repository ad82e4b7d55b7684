#include "runtime/tape/checkpoints.h"

#include "runtime/op/masks.h"
#include "runtime/op/seeds/starts.h"

static bool only_stores(const entry *step, uint32_t index)
{
    const op *work = &step->op;
    if (work->kind == OP_LAUNCH)
        return op_usage_of(work, work->arrays[index]) == IR_STORES;
    for (uint32_t i = 0; i < work->count; i++) {
        if (op_reads(work, i) && arrays_overlap(work->arrays[i], work->arrays[index]))
            return false;
    }
    return true;
}

static bool was_read(const use *seen)
{
    const layout *where = &seen->array->layout;
    if (where->high <= seen->buffer->read_low || seen->buffer->read_high <= where->low)
        return false;
    const use *each = seen->buffer->uses;
    while (each && !(each->differentiated && arrays_overlap(each->array, seen->array)))
        each = each->next_in_buffer;
    return each != NULL;
}

static bool has_start(const use *seen)
{
    return seen->start || seen->found.where.count;
}

static aj_status note_start(const recording *work, use *seen, state_use how)
{
    aj_array *array = seen->array;
    contents known = seen->buffer->found;
    if (capture_current())
        return start_capture(work->serial, array, how, known, &seen->start);
    seen->found.where = array->layout;
    if (may_be_restored(known))
        TRY(sample_take(array, how == STATE_IS_INPUT, &seen->found));
    seen->found.is_read = how != STATE_IS_STORED;
    seen->found.known = known;
    return AJ_OK;
}

/* Backward leaves no gradient for values that are overwritten unread, but that of a tape that has
 * read them does. */
aj_status checkpoint_note_write(const recording *work, const entry *step, uint32_t index)
{
    use *seen = step->operands[index].use;
    const aj_array *array = seen->array;
    if (seen->written || has_start(seen) || !array->grad || !array->layout.count ||
        work->has_sources || !step->operands[index].differentiated)
        return AJ_OK;
    if (!capture_current() && !may_be_restored(seen->buffer->found) &&
        !array->grad->buffer->ever_sampled)
        return AJ_OK;
    bool is_stored = !was_read(seen) && only_stores(step, index);
    seen->is_overwritten =
        is_stored && (step->op.kind != OP_LAUNCH || call_fills(step->op.as.launch, index));
    bool is_computed = is_by_tape(seen->buffer->found) && is_whole_buffer(array);
    bool was_input = array->buffer->ever_input && !is_computed;
    if ((seen->is_overwritten && !was_input) || array->buffer->born_in == work->serial)
        return AJ_OK;
    return note_start(work, seen, is_stored ? STATE_IS_STORED : STATE_IS_UPDATED);
}

/* Whether the tape writes an array like this input, and so may swap the two. That is likely if one
 * kernel has written both. */
static bool may_swap(const gradient_plan *plan, const aj_array *input, state_use *out)
{
    bool found = false;
    *out = STATE_IS_INPUT;
    for (size_t i = 0; i < plan->count; i++) {
        const use *other = plan->members[i];
        if (!other->written || !other->own || !may_take_turns(other->array, input))
            continue;
        found = true;
        if (other->array->buffer->writers & input->buffer->writers) {
            *out = STATE_IS_SWAPPED;
            break;
        }
    }
    return found;
}

/* The segment before may write such an input, if the two swap a pair of arrays. A graph may be
 * captured before anything has computed it. */
aj_status checkpoint_note_inputs(const gradient_plan *plan, const recording *work)
{
    for (size_t i = 0; i < plan->count && !work->has_sources; i++) {
        use *member = plan->members[i];
        const buffer *memory = member->array->buffer;
        if (!member->own || !member->own->layout.count || member->group->written ||
            !member->buffer || has_start(member) || memory->born_in == work->serial)
            continue;
        bool may_matter =
            capture_current() || (memory->writers && may_be_restored(member->buffer->found));
        state_use how = STATE_IS_INPUT;
        /* A later segment may have written another view. If it wrote this, it has the sample. */
        bool is_as_read = is_as_left_by(memory, work->serial, member->buffer->version) ||
                          (!is_whole_buffer(member->array) && is_by_tape(memory->contents));
        if (may_matter && is_as_read && may_swap(plan, member->array, &how))
            TRY(note_start(work, member, how));
    }
    return AJ_OK;
}

sample checkpoint_found(const use *member)
{
    return member->start ? start_found(member->start) : member->found;
}

typedef struct {
    uint64_t tape;
    const use *member;
} restore_search;

static bool was_replaced(const stale_origin *origin, const void *context)
{
    const restore_search *search = context;
    const buffer_use *values = search->member->buffer;
    if (!is_output_of(origin, &search->tape))
        return false;
    /* Versions tell nothing of launches, and do not change in a body. */
    const aj_graph *graph = capture_current();
    if (search->member->start &&
        (!graph || graph->parent || origin->last_version == values->version))
        return kind_of(checkpoint_found(search->member).known) != CONTENTS_REVERSED;
    /* Only a graph's launch takes a buffer back to an earlier version. */
    bool is_other_memory =
        origin->last_version > values->first_version && !values->buffer->launched.version;
    return origin->last_version < values->recorded_since || values->was_edited || is_other_memory;
}

bool follows_restore(const gradient_plan *plan, const use *member, const stale_origin *other)
{
    sample found = checkpoint_found(member);
    bool may_have_changed = other->last_version < member->buffer->recorded_since ||
                            (found.values && may_be_restored(found.known));
    if ((other->of_reader && may_have_changed) || other->found.is_outdated)
        return true;
    bool goes_on = false;
    for (size_t i = 0; i < plan->count; i++) {
        const use *each = plan->members[i];
        if (!each->own || !each->buffer || each->seeded)
            continue;
        if (stale_find(each->own, EVER_LEFT, was_replaced, &(restore_search){other->tape, each}))
            return true;
        goes_on |= (!each->written || checkpoint_found(each).is_read) &&
                   stale_find(each->own, EVER_LEFT, is_output_of, &other->tape);
    }
    return !goes_on && began_from_outside(other);
}

aj_status checkpoint_propose(gradient_plan *plan, const recording *work, const use *member,
                             const stale_origin *other)
{
    handover item = {.gradient = member->own};
    handover_aim(&item, other, checkpoint_found(member));
    if (is_as_left_by(member->array->buffer, work->serial, member->buffer->version))
        item.end = member->array;
    for (size_t i = 0; i < plan->count && !item.found.is_read; i++) {
        const use *partner = plan->members[i];
        if (partner != member && has_start(partner) &&
            may_take_turns(partner->array, member->array))
            TRY(handovers_add(&plan->handovers, (handover){.found = checkpoint_found(partner)}));
    }
    return handovers_add(&plan->handovers, item);
}

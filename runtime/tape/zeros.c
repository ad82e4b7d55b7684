#include "runtime/tape/zeros.h"

#include "runtime/op/capture.h"
#include "runtime/op/fusing.h"
#include "runtime/tape/reverse.h"

static bool can_follow(const use *member)
{
    const aj_array *gradient = member->gradient;
    return member->written && gradient && member->group->count == 1 && !member->group->lent &&
           gradient->layout.dense && layout_bytes(&gradient->layout) == gradient->buffer->bytes &&
           !gradient->buffer->wrapped && !gradient->buffer->ever_mapped;
}

/* With no seed given, the seeds are in the gradients, however they were written. */
void zeros_begin(const gradient_plan *plan, const aj_tape *tape)
{
    bool is_plain = !capture_current() && !tangent_current() && !tape->work->history;
    for (size_t i = 0; i < plan->count; i++) {
        use *member = plan->members[i];
        member->is_followed = is_plain && plan->seed_count && can_follow(member);
        member->is_zero =
            member->is_followed && !member->seeded &&
            (!member->own || member->own->buffer->zero_until == changes_of(member->own->buffer));
    }
}

void zeros_started(const gradient_plan *plan)
{
    for (size_t i = 0; i < plan->count; i++) {
        use *member = plan->members[i];
        member->changes_at_start = member->is_followed ? changes_of(member->gradient->buffer) : 0;
    }
}

/* Adjoints do not count as changes, but what a caller's step writes does. */
static bool is_still_zero(const use *member)
{
    return member->is_zero && can_follow(member) &&
           member->changes_at_start == changes_of(member->gradient->buffer);
}

void zeros_before(const entry *step)
{
    for (uint32_t i = 0; i < step->op.count; i++) {
        const use *member = step->operands[i].use;
        if (step->operands[i].differentiated && is_still_zero(member))
            fusing_expect_zeros(member->gradient->layout.view.data);
    }
}

static bool fills_launch(const entry *step, uint32_t index)
{
    const launch_spec *spec = &step->as.launch.call->spec;
    const use *member = step->operands[index].use;
    bool fills = member->gradient->layout.ndim == spec->rank;
    for (uint32_t axis = 0; axis < spec->rank; axis++)
        fills &= member->gradient->layout.view.shape[axis] == spec->dim[axis];
    for (uint32_t other = 0; other < step->op.count; other++)
        fills &= other == index || step->operands[other].use != member;
    return fills;
}

void zeros_after(const entry *step)
{
    for (uint32_t i = 0; i < step->op.count; i++) {
        if (step->operands[i].use)
            step->operands[i].use->is_zero = false;
    }
    if (!entry_has_adjoint(step) || step->as.launch.call->spec.observer)
        return;
    const derivation *derived = step->as.launch.derivation;
    for (uint32_t i = 0; derived->drained && i < derived->signature->roots.count; i++) {
        uint32_t index = derived->signature->roots.items[i].source;
        if (!derived->drained[i] || !step->operands[index].differentiated)
            continue;
        use *member = step->operands[index].use;
        member->is_zero = member->is_followed && fills_launch(step, index);
    }
}

void zeros_remember(const gradient_plan *plan)
{
    for (size_t i = 0; i < plan->count; i++) {
        const use *member = plan->members[i];
        if (is_still_zero(member) && member->own && !member->used_up)
            member->own->buffer->zero_until = changes_of(member->own->buffer);
    }
}

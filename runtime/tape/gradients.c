#include "runtime/tape/gradients.h"

#include <stdlib.h>

#include "runtime/op/capture.h"
#include "runtime/op/elements.h"
#include "runtime/tape/stale_gradients.h"

static int compare_members(const void *left, const void *right)
{
    const aj_array *a = (*(use *const *)left)->array;
    const aj_array *b = (*(use *const *)right)->array;
    if (a->device != b->device)
        return (uintptr_t)a->device < (uintptr_t)b->device ? -1 : 1;
    return (a->layout.low > b->layout.low) - (a->layout.low < b->layout.low);
}

static aj_status check_seed(const aj_seed *seed)
{
    const aj_array *array = seed->array;
    if (seed->gradient)
        return array_check_like(seed->gradient, array, "the gradient given for an array");
    if (array->layout.count != 1 || array->type->leaf_count != 1 ||
        !ir_is_float(array->type->leaves[0].scalar))
        return fail(AJ_ERR_ARGUMENT,
                    "the loss must be one float, but is an array of %s with shape %s; sum it, or "
                    "give its gradient",
                    array->type->name,
                    spell_shape(array->layout.view.shape, array->layout.ndim).text);
    return AJ_OK;
}

static aj_status add_seed(gradient_plan *plan, recording *work, const aj_seed *seed)
{
    TRY(check_seed(seed));
    size_t index = plan->seed_count++;
    use *member = use_find(work, seed->array);
    if (member)
        TRY(use_get(work, seed->array, &member));
    if (!member || !member->differentiated) {
        member = &plan->strangers[index];
        member->array = seed->array;
        plan->members[plan->count++] = member;
    }
    plan->seeded[index] = member;
    member->seeded = true;

    plan->seed_values[index] = aj_array_retain(seed->gradient);
    return AJ_OK;
}

static bool is_in_a_gradient(const gradient_plan *plan, const aj_array *value)
{
    if (!value->buffer->ever_gradient && !value->buffer->wrapped)
        return false;
    for (size_t i = 0; i < plan->count; i++) {
        if (plan->members[i]->own && arrays_overlap(plan->members[i]->own, value))
            return true;
    }
    return false;
}

/* A seed's value may lie in a gradient that is about to be cleared or seeded. */
static aj_status copy_seeds_in_gradients(gradient_plan *plan)
{
    for (size_t i = 0; i < plan->seed_count; i++) {
        aj_array *value = plan->seed_values[i];
        if (!value || !is_in_a_gradient(plan, value))
            continue;
        aj_array *copy = NULL;
        TRY(elements_clone(value, value->device, &copy));
        aj_array_release(value);
        plan->seed_values[i] = copy;
    }
    return AJ_OK;
}

static aj_status gather_members(gradient_plan *plan, recording *work, const aj_seed *seeds,
                                size_t seed_count)
{
    size_t most = seed_count;
    for (const use *seen = work->uses; seen; seen = seen->next)
        most += seen->differentiated;
    plan->members = (use **)mem_alloc(most * sizeof *plan->members);
    plan->groups = mem_alloc(most * sizeof *plan->groups);
    plan->seeded = (use **)mem_alloc(seed_count * sizeof *plan->seeded);
    plan->seed_values = (aj_array **)mem_alloc(seed_count * sizeof *plan->seed_values);
    plan->strangers = mem_alloc(seed_count * sizeof *plan->strangers);
    if (!plan->members || !plan->groups || !plan->seeded || !plan->seed_values || !plan->strangers)
        return AJ_ERR_MEMORY;

    for (use *seen = work->uses; seen; seen = seen->next) {
        if (seen->differentiated)
            plan->members[plan->count++] = seen;
    }
    for (size_t i = 0; i < seed_count; i++)
        TRY(add_seed(plan, work, &seeds[i]));
    for (size_t i = 0; i < plan->count; i++) {
        use *member = plan->members[i];
        TRY(array_follow_gradient(member->array));
        member->own = work->has_sources ? aj_array_retain(member->source_gradient)
                                        : array_gradient(member->array);
        if (member->own)
            atomic_store_explicit(&member->own->buffer->ever_gradient, true, memory_order_relaxed);
    }
    qsort((void *)plan->members, plan->count, sizeof *plan->members, compare_members);
    return copy_seeds_in_gradients(plan);
}

static uintptr_t distance_to_own(const use *member)
{
    return (uintptr_t)member->own->layout.view.data - (uintptr_t)member->array->layout.view.data;
}

static bool owns_line_up(use *const *members, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const use *member = members[i];
        if (!member->own || !layouts_congruent(&member->own->layout, &member->array->layout) ||
            distance_to_own(member) != distance_to_own(members[0]))
            return false;
    }
    return true;
}

/* The members keep their distances from a boundary, as far as the memory's own alignment goes. */
static uintptr_t shared_low(const gradient_group *group)
{
    uintptr_t low = group->members[0]->array->layout.low;
    return low - low % KEPT_ALIGNMENT;
}

static aj_status lend_shared(const gradient_group *group)
{
    use *const *members = group->members;
    const aj_array *first = members[0]->array;
    uintptr_t low = shared_low(group);
    int64_t bytes = (int64_t)(group->high - low);
    aj_array *lent = NULL;
    TRY(array_of_scalars(first->device, IR_U8, 1, &bytes, true, &lent));

    aj_status status = AJ_OK;
    for (size_t i = 0; i < group->count && status == AJ_OK; i++) {
        const aj_array *array = members[i]->array;
        uintptr_t offset = (uintptr_t)array->layout.view.data - low;
        layout where = layout_moved(&array->layout, (char *)lent->layout.view.data + offset);
        status = array_in(lent->buffer, array->type, &where, &members[i]->gradient);
    }
    aj_array_release(lent);
    return status;
}

aj_status group_lend(gradient_group *group)
{
    if (group->lent)
        return lend_shared(group);
    for (size_t i = 0; i < group->count; i++) {
        use *member = group->members[i];
        member->gradient = aj_array_retain(member->own);
        if (!member->own)
            TRY(array_like(member->array, member->array->device, true, &member->gradient));
    }
    return AJ_OK;
}

void group_return(gradient_group *group)
{
    for (size_t i = 0; i < group->count; i++) {
        aj_array_release(group->members[i]->gradient);
        group->members[i]->gradient = NULL;
    }
}

uint64_t group_lent_bytes(const gradient_group *group)
{
    if (group->lent)
        return group->high - shared_low(group);
    uint64_t bytes = 0;
    for (size_t i = 0; i < group->count; i++)
        bytes += group->members[i]->own ? 0 : layout_bytes(&group->members[i]->array->layout);
    return bytes;
}

static aj_status place_group(gradient_group *group)
{
    use *const *members = group->members;
    for (size_t i = 0; i < group->count; i++) {
        members[i]->group = group;
        group->recorded |= members[i]->differentiated;
        group->written |= members[i]->written;
        group->wanted |= members[i]->own != NULL;
        group->deferred &= !members[i]->own && !members[i]->seeded;
    }
    bool shares = group->count > 1 || members[0]->array->layout.self_overlaps;
    group->lent = group->written && shares && !owns_line_up(members, group->count);
    return group->deferred ? AJ_OK : group_lend(group);
}

static aj_status place_groups(gradient_plan *plan, bool may_defer)
{
    gradient_group *group = plan->groups;
    for (size_t start = 0, end = 0; start < plan->count; start = end) {
        const aj_array *first = plan->members[start]->array;
        uintptr_t high = first->layout.high;
        for (end = start + 1; end < plan->count; end++) {
            const aj_array *next = plan->members[end]->array;
            if (next->device != first->device || next->layout.low >= high)
                break;
            if (next->layout.high > high)
                high = next->layout.high;
        }
        *group = (gradient_group){.members = plan->members + start,
                                  .count = end - start,
                                  .high = high,
                                  .deferred = may_defer};
        TRY(place_group(group++));
    }
    return AJ_OK;
}

static int compare_own_gradients(const void *left, const void *right)
{
    uintptr_t a = (*(use *const *)left)->own->layout.low;
    uintptr_t b = (*(use *const *)right)->own->layout.low;
    return (a > b) - (a < b);
}

static bool share_a_gradient(const use *a, const use *b)
{
    return a->group != b->group && (a->group->written || b->group->written) &&
           arrays_overlap(a->own, b->own) && layouts_surely_meet(&a->own->layout, &b->own->layout);
}

/* Inputs may add into one gradient. But an output's is used up as backward goes. */
static aj_status check_gradients_apart(const gradient_plan *plan)
{
    scratch room;
    use **owners = (use **)scratch_get(&room, plan->count * sizeof *owners);
    if (!owners)
        return AJ_ERR_MEMORY;
    size_t count = 0;
    for (size_t i = 0; i < plan->count; i++) {
        if (plan->members[i]->own)
            owners[count++] = plan->members[i];
    }
    qsort((void *)owners, count, sizeof *owners, compare_own_gradients);
    bool is_shared = false;
    for (size_t i = 1, furthest = 0; i < count && !is_shared; i++) {
        is_shared = share_a_gradient(owners[furthest], owners[i]);
        furthest = owners[i]->own->layout.high > owners[furthest]->own->layout.high ? i : furthest;
    }
    scratch_free(&room);
    if (!is_shared)
        return AJ_OK;
    return fail(AJ_ERR_GRADIENT, "two arrays have one gradient, and the tape wrote one of them; "
                                 "give each a gradient of its own");
}

aj_status plan_make(gradient_plan *plan, recording *work, const aj_seed *seeds, size_t count)
{
    *plan = (gradient_plan){0};
    TRY(gather_members(plan, work, seeds, count));
    TRY(place_groups(plan, work->history != NULL));
    for (size_t i = 0; i < count; i++) {
        const use *member = plan->seeded[i];
        if (!member->own && !member->group->written)
            return fail(AJ_ERR_ARGUMENT,
                        "the array to differentiate has no gradient, and the tape wrote nothing to "
                        "it that depends on an array with one; create the inputs with "
                        "requires_grad, and compute it while the tape records");
        member->group->wanted = true;
    }
    return check_gradients_apart(plan);
}

void plan_free(gradient_plan *plan)
{
    for (size_t i = 0; i < plan->count; i++) {
        use *member = plan->members[i];
        aj_array_release(member->own);
        aj_array_release(member->gradient);
        aj_array_release(member->used_up);
        member->own = NULL;
        member->gradient = NULL;
        member->used_up = NULL;
        member->group = NULL;
        member->next_segment = 0;
        member->seeded = member->is_followed = member->is_zero = false;
    }
    for (size_t i = 0; i < plan->seed_count; i++)
        aj_array_release(plan->seed_values[i]);
    handovers_release(&plan->handovers);
    mem_free((void *)plan->members);
    mem_free(plan->groups);
    mem_free((void *)plan->seeded);
    mem_free((void *)plan->seed_values);
    mem_free(plan->strangers);
}

aj_status gradient_import(const use *member)
{
    return member->own ? elements_copy(member->gradient, member->own) : AJ_OK;
}

aj_status gradient_export(const use *member)
{
    return member->own ? elements_copy(member->own, member->gradient) : AJ_OK;
}

static aj_status set_seed(const use *member, const aj_array *value)
{
    if (value)
        return elements_copy(member->gradient, value);
    ir_type scalar = member->array->type->leaves[0].scalar;
    double one = 0;
    ir_write_scalar(scalar, &one, ir_from_double(scalar, 1));
    return elements_fill(member->gradient, &one);
}

aj_status plan_start(gradient_plan *plan, aj_tape *tape)
{
    for (size_t i = 0; i < plan->count; i++) {
        const use *member = plan->members[i];
        TRY(capture_keep(member->gradient));
        /* In another pass's callback, gradients hold that pass's work, whatever their notes say. */
        bool only_adds = !member->group->written && !tape->by_hand && !thread_modes.sweeps;
        if (member->own)
            TRY(only_adds ? before_backward_sum(member->own) : before_backward_write(member->own));
    }
    TRY(stale_gradients_clear(plan, tape));

    for (size_t i = 0; i < plan->count; i++)
        TRY(gradient_import(plan->members[i]));
    for (size_t i = 0; i < plan->seed_count; i++)
        TRY(set_seed(plan->seeded[i], plan->seed_values[i]));
    return AJ_OK;
}

aj_status plan_finish(gradient_plan *plan)
{
    for (size_t i = 0; i < plan->count; i++)
        TRY(gradient_export(plan->members[i]));
    for (size_t i = 0; i < plan->count; i++) {
        const use *member = plan->members[i];
        if (member->used_up)
            TRY(elements_add(member->own, member->used_up));
    }
    return AJ_OK;
}

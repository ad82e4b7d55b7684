#include "runtime/api/guard.h"

#include "runtime/graph/graph.h"
#include "runtime/op/custom.h"

typedef struct {
    custom custom; /* first, so that an op's state is its guard */
    bool holds;
    bool is_recorded;
} guard;

static aj_status check(const op *work, aj_array *const *values, aj_array *const *none)
{
    (void)none;
    bool holds = false;
    TRY(read_condition(values[0], &holds));
    if (holds == ((guard *)work->as.custom)->holds)
        return AJ_OK;
    return fail(AJ_ERR_GRADIENT, "the condition of an if or while has changed, so the tape cannot "
                                 "replay the work that it chose; record the work again");
}

static aj_status run(const op *work)
{
    const guard *state = (guard *)work->as.custom;
    return state->is_recorded ? custom_call_on_host(check, work, work->arrays, work->arrays)
                              : AJ_OK;
}

static void destroy(custom *self)
{
    mem_free(self);
}

aj_status guard_record(aj_array *condition, bool holds)
{
    static const uint8_t usage = USE_READ;
    if (!recorder_current())
        return AJ_OK;
    guard *state = mem_alloc(sizeof *state);
    if (!state)
        return AJ_ERR_MEMORY;
    *state = (guard){{1, "a condition", &usage, run, .destroy = destroy}, holds, false};
    aj_status status = op_submit(&(op){OP_CUSTOM, 1, &condition, {.custom = &state->custom}});
    state->is_recorded = true;
    custom_release(&state->custom);
    return status;
}

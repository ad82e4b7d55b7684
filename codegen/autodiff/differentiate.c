/* From a prepared kernel to all that a tape runs for it. */
#include <string.h>

#include "codegen/autodiff/adjoint_roots.h"
#include "codegen/autodiff/condition.h"
#include "codegen/autodiff/contests.h"
#include "codegen/autodiff/extrema.h"
#include "codegen/autodiff/final_loads.h"
#include "codegen/autodiff/logs.h"
#include "codegen/autodiff/refusals.h"
#include "codegen/autodiff/reverse.h"
#include "codegen/autodiff/rule_reads.h"
#include "codegen/autodiff/strip_mine.h"
#include "codegen/autodiff/table_facts.h"
#include "codegen/passes/pipeline.h"

typedef struct {
    arena *lasting;
    arena scratch;
    pipeline passes;
    const ir_func *prepared;
    const ir_facts *facts;
    const bool *params;
    const codegen_options *options;
    derivative *out;
} job;

static bool any_of(const bool *flags, size_t count)
{
    return flags && memchr(flags, true, count);
}

static void add_stage(job *j, const char *step, const ir_func *fn)
{
    if (j->options->serial || fn->ordered_axes)
        fn = pass_mirror(&j->scratch, fn);
    const ir_func *stage = pipeline_finish(&j->passes, step, fn, j->lasting,
                                           &j->out->marked_stages[j->out->stage_count]);
    if (stage->insts.count > 1)
        j->out->stages[j->out->stage_count++] = stage;
}

/* The kernel with its facts and gradient roots. Those names must last, but it need not. */
static ir_func *with_facts(job *j)
{
    ir_func *fn = condition_function(&j->scratch, j->prepared, j->facts);
    fn = pass_lift_rule_reads(&j->scratch, fn);
    fn->memory = j->lasting;
    for (uint32_t i = 0; i < j->prepared->roots.count; i++)
        require_root(fn, IR_ROOT_GRADIENT, (int32_t)i);
    if (any_of(j->params, fn->params.count))
        require_root(fn, IR_ROOT_PARAM_GRADIENT, IR_NO_ROOT);
    return fn;
}

static void differentiate(void *context)
{
    job *j = context;
    arena *scratch = &j->scratch;
    ir_func *fn = with_facts(j);
    activity a = analyse_activity(scratch, fn, j->params, ACTIVITY_REVERSE);
    j->out->carries_gradient =
        arena_copy(j->lasting, a.carries_gradient, j->prepared->roots.count, sizeof(bool));
    if (check_differentiable(scratch, &a) != AJ_OK)
        raise_status(AJ_ERR_GRADIENT);

    bool has_extrema = require_extremum_roots(fn, &a);
    require_contest_roots(fn, &a);
    bool is_gpu = j->options->target.is_gpu;
    j->out->wanted_facts = find_wanted_facts(j->lasting, &a, j->prepared->roots.count, is_gpu);
    if (!is_gpu)
        flag_table_indices(fn);
    if (!j->options->serial && !fn->ordered_axes && fn->block.form == IR_ONE_THREAD) {
        ir_func *replaying = pass_replay_final_loads(scratch, fn);
        if (replaying != fn)
            a = analyse_activity(scratch, replaying, j->params, ACTIVITY_REVERSE);
        fn = replaying;
    }
    const log_plan *logs = plan_logs(scratch, j->lasting, &a);
    if (logs) {
        require_log_roots(fn, logs);
        j->out->log_size = log_plan_size(logs);
        j->out->recording =
            pipeline_finish(&j->passes, "logging", pass_write_logs(scratch, fn, logs), j->lasting,
                            &j->out->marked_recording);
        fn = pass_promote(scratch, pass_read_logs(scratch, fn, logs));
    }
    const ir_func *rolled =
        j->options->target.is_gpu ? NULL : pass_roll_calls(scratch, j->lasting, fn);
    fn = pass_enclose_calls(scratch, rolled ? pass_promote(scratch, rolled) : fn);
    a = analyse_activity(scratch, fn, j->params, ACTIVITY_REVERSE);
    const ir_func *in_strips = strip_mine(scratch, &a);
    if (in_strips) {
        fn = pass_promote(scratch, in_strips);
        a = analyse_activity(scratch, fn, j->params, ACTIVITY_REVERSE);
    }

    if (has_extrema)
        add_stage(j, "counting winners", count_winners(scratch, &a));
    add_stage(j, "reversing", reverse_function(scratch, &a, &j->options->target));
    if (has_extrema)
        add_stage(j, "settling extrema", settle_extrema(scratch, &a));
}

/* The primal launch goes ahead whatever keeps its adjoint from being built. */
static void note_refusal(void *context)
{
    job *j = context;
    const char *message = aj_last_error();
    *j->out = (derivative){.carries_gradient = j->out->carries_gradient};
    j->out->refusal = arena_strndup(j->lasting, message, strlen(message));
}

aj_status codegen_differentiate(arena *memory, const ir_func *prepared, const ir_facts *facts,
                                const bool *differentiated_params, const codegen_options *options,
                                derivative *out)
{
    job j = {
        .lasting = memory, .prepared = prepared, .facts = facts, .options = options, .out = out};
    j.params = differentiated_params;
    *out = (derivative){0};
    aj_status status = attempt(differentiate, &j);
    if (status == AJ_ERR_GRADIENT || status == AJ_ERR_SOURCE)
        status = attempt(note_refusal, &j);
    pipeline_free(&j.passes);
    arena_free(&j.scratch);
    return status;
}

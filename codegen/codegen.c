/* The order of the passes. */
#include "codegen/codegen.h"

#include "codegen/block/join.h"
#include "codegen/block/storage.h"
#include "codegen/ir/calls.h"
#include "codegen/ir/collisions.h"
#include "codegen/ir/rewrite.h"
#include "codegen/ir/verify.h"
#include "codegen/passes/bounds.h"
#include "codegen/passes/pipeline.h"

typedef struct {
    pipeline passes;
    arena *memory;
    const codegen_options *options;
    const ir_facts *facts;
    uint32_t rank;
    uint64_t proven;
    const ir_func *result;
    const range_test *test;
    ir_meetings meetings;
} job;

static aj_status run_job(void (*work)(void *), job *j, const ir_func **out)
{
    aj_status status = attempt(work, j);
    pipeline_free(&j->passes);
    *out = j->result;
    return status;
}

static void tidy_small_values(pipeline *p)
{
    if (p->fn->block.form == IR_ONE_THREAD)
        RUN(p, pass_promote_small);
    else
        RUN(p, pass_promote);
    RUN(p, pass_dce);
    RUN(p, pass_simplify);
    RUN(p, pass_dce);
}

static void prepare(void *context)
{
    job *j = context;
    pipeline *p = &j->passes;
    ir_verify(p->fn, "lowering");
    ir_func *copy = pass_target(pipeline_next_arena(p), p->fn, j->options->target.is_gpu);
    copy->fuses = j->options->target.fuse;
    copy->keeps_branches = j->options->target.keeps_branches;
    p->fn = copy;

    if (!j->options->check_bounds)
        RUN(p, pass_uncheck);
    tidy_small_values(p);
    RUN(p, pass_fuse); /* before unrolling and rolling, which then change no result */
    RUN_WITH(p, pass_unroll, j->options->max_unroll);
    tidy_small_values(p);
    if (p->fn->block.form != IR_ONE_THREAD)
        RUN(p, pass_split_tiles);

    /* Rolling would hide that a load and a store have one address. */
    ir_func *unrolled = ir_clone(pipeline_next_arena(p), p->fn);
    ir_find_usage(unrolled);
    unrolled->ordered_axes =
        (uint8_t)(j->options->ordered_axes | ir_racing_axes(unrolled->memory, unrolled));
    p->fn = unrolled;
    if (p->fn->block.form == IR_ONE_THREAD && has_large_values(p->fn)) {
        RUN(p, pass_roll);
        RUN(p, pass_dce);
        RUN(p, pass_forward_copies);
        RUN(p, pass_dce);
        pipeline_tidy(p);
    }
    j->result = pipeline_result(p, j->memory);
}

aj_status codegen_prepare(arena *memory, const ir_func *lowered, const codegen_options *options,
                          const ir_func **out)
{
    job j = {.passes.fn = lowered, .memory = memory, .options = options};
    return run_job(prepare, &j, out);
}

static void find_meetings(void *context)
{
    job *j = context;
    j->meetings = ir_find_meetings(j->memory, pipeline_next_arena(&j->passes), j->passes.fn);
}

aj_status codegen_meetings(arena *memory, const ir_func *prepared, ir_meetings *out)
{
    job j = {.passes.fn = prepared, .memory = memory};
    aj_status status = attempt(find_meetings, &j);
    pipeline_free(&j.passes);
    *out = j.meetings;
    return status;
}

static void forward(void *context)
{
    job *j = context;
    RUN(&j->passes, pass_strip);
    RUN(&j->passes, pass_dce);
    j->result = pipeline_result(&j->passes, j->memory);
}

aj_status codegen_forward(arena *memory, const ir_func *prepared, const ir_func **out)
{
    job j = {.passes.fn = prepared, .memory = memory};
    return run_job(forward, &j, out);
}

static void make_range_test(void *context)
{
    job *j = context;
    j->test = range_test_new(j->memory, j->passes.fn);
}

aj_status codegen_range_test(arena *memory, const ir_func *fn, const range_test **out)
{
    job j = {.passes.fn = fn, .memory = memory};
    aj_status status = attempt(make_range_test, &j);
    *out = j.test;
    return status;
}

static bool has_calls(const ir_func *fn)
{
    for (ir_value v = 1; v < fn->insts.count; v++) {
        if (ir_is_call(ir_at(fn, v)))
            return true;
    }
    return false;
}

static bool has_gradients(const ir_func *fn)
{
    for (uint32_t i = 0; i < fn->roots.count; i++) {
        if (fn->roots.items[i].role == IR_ROOT_GRADIENT && fn->roots.items[i].usage)
            return true;
    }
    return false;
}

/* Each round of joining frees loops for the next to join. */
static void arrange_block(pipeline *p)
{
    enum {
        ROUNDS = 3
    };
    RUN(p, pass_settle_updates);
    RUN(p, pass_promote);
    RUN(p, pass_sink_locals);
    for (int round = 0; round < ROUNDS; round++) {
        RUN(p, pass_drop_dead_cells);
        RUN(p, pass_dce);
        RUN(p, pass_join_loops);
        RUN(p, pass_forward_cells);
    }
    RUN(p, pass_drop_dead_cells);
    RUN(p, pass_dce);
    RUN(p, pass_sink_locals);
}

static void specialise(void *context)
{
    job *j = context;
    pipeline *p = &j->passes;
    RUN_WITH(p, pass_drop_checks, j->proven);
    RUN_WITH(p, pass_specialise, j->facts, j->rank);
    if (p->fn->block.form == IR_PARALLEL_BLOCK && !block_is_worth_sharing(p->fn))
        RUN(p, pass_serialise);
    unsigned ordered_axes = p->fn->ordered_axes & ((1U << j->rank) - 1);
    if (ordered_axes)
        RUN_WITH(p, pass_order_threads, ordered_axes);
    RUN(p, pass_dce);
    RUN(p, pass_merge_sums);
    RUN(p, pass_sink_sums);
    pipeline_tidy(p);
    RUN(p, pass_own_cells);
    if (p->fn->block.form == IR_PARALLEL_BLOCK)
        arrange_block(p);
    RUN(p, pass_fuse);
    RUN(p, pass_widen_half);
    RUN(p, pass_dce);

    /* An adjoint has its calls from differentiation. */
    if (!has_calls(p->fn) && !has_gradients(p->fn))
        RUN(p, pass_enclose_calls);
    if (p->fn->insts.count > IR_LONGEST_WHOLE_FUNCTION)
        RUN(p, pass_split);
    if (has_calls(p->fn)) {
        RUN(p, pass_constants_first);
        RUN(p, pass_share_calls);
        RUN(p, pass_constants_first);
        RUN(p, pass_dce);
    }
    j->result = pipeline_result(p, j->memory);
}

aj_status codegen_specialise(arena *memory, const ir_func *fn, const ir_facts *facts, uint32_t rank,
                             uint64_t proven, const ir_func **out)
{
    job j = {.passes.fn = fn, .memory = memory, .facts = facts, .rank = rank, .proven = proven};
    return run_job(specialise, &j, out);
}

/* The frame of a CPU kernel: its arguments, and the loops over a task's threads. */
#include <string.h>

#include "codegen/emit/prelude.h"
#include "codegen/emit/simd_internal.h"
#include "codegen/ir/rewrite.h"

enum {
    /* Past this many, expanding each in place costs more at compile time than it saves. */
    MAX_INLINE_MATH = 24,
    MAX_INLINE_ACCESSES = 128,
    MAX_INLINE_HALVES = 128,
    MAX_UNROLLED_RECORDS = 48
};

static void unpack_root(simd_emitter *e, uint32_t index)
{
    const ir_root *root = &e->fn->roots.items[index];
    LINE(e, "char *data%u = arguments->roots[%u].data; /* %s */", index, index,
         c_safe_name(e->memory, root->name, "array"));
    uint32_t strided_axes = root->ndim - (root->facts.contiguous ? 1 : 0);
    for (uint32_t axis = 0; axis < strided_axes; axis++)
        LINE(e, "i64 stride%u%c = arguments->roots[%u].strides[%u];", index, 'a' + axis, index,
             axis);
}

void simd_emit_invariants(simd_emitter *e, ir_value first, ir_value last)
{
    const ir_func *fn = e->fn;
    bool *unpacked = NEW_ARRAY(e->memory, bool, fn->roots.count);
    for (ir_value v = first; v < last; v++) {
        const ir_inst *inst = ir_at(fn, v);
        if (e->callees[v])
            v = ir_end_of(fn, v);
        if (inst->op == IR_ELEMENT && !unpacked[inst->root]) {
            unpacked[inst->root] = true;
            unpack_root(e, (uint32_t)inst->root);
        }
        if (e->variance[v].invariant)
            simd_emit_instruction(e, v);
    }
}

static void emit_row(simd_emitter *e)
{
    uint32_t axis = e->last_axis;
    simd_open_sums(e, STEADY_IN_ROW);
    simd_emit_lines(e, LINES_BEFORE_ROW);
    if (e->serial) {
        LINE(e, "for (tid%u = begin%u; tid%u < end%u; tid%u++) {", axis, axis, axis, axis, axis);
    } else {
        /* Unsigned, because the last step may pass the largest i32. */
        LINE(e, "for (tid%u = begin%u; (u32)tid%u < (u32)end%u; tid%u += AJ_LANES) {", axis, axis,
             axis, axis, axis);
        if (e->fn->team)
            LINE(e, "vbool mask = -1;");
        else
            LINE(e, "vbool mask = aj_iota < end%u - tid%u;", axis, axis);
        e->mask = "mask";
    }
    simd_emit_range(e, 1, e->fn->insts.count);
    simd_emit_lines(e, LINES_AFTER_VECTOR);
    LINE(e, "}");
    simd_emit_lines(e, LINES_AFTER_ROW);
    simd_close_sums(e, STEADY_IN_ROW);
}

static void end_streams(simd_emitter *e)
{
    if (e->streams)
        LINE(e, "aj_end_streams();");
}

static void emit_entry(simd_emitter *e)
{
    LINE(e, "AJ_ENTRY void " SIMD_ENTRY "(const aj_arguments *arguments, aj_task *task) {");
    for (uint32_t axis = 0; axis <= e->last_axis; axis++)
        LINE(e, "i32 tid%u, begin%u = task->begin[%u], end%u = task->end[%u];", axis, axis, axis,
             axis, axis);
    simd_emit_invariants(e, 1, e->fn->insts.count);
    simd_open_sums(e, STEADY_IN_TASK);
    for (uint32_t axis = 0; axis < e->last_axis; axis++)
        LINE(e, "for (tid%u = begin%u; tid%u < end%u; tid%u++) {", axis, axis, axis, axis, axis);
    emit_row(e);
    for (uint32_t axis = 0; axis < e->last_axis; axis++)
        LINE(e, "}");
    simd_close_sums(e, STEADY_IN_TASK);
    end_streams(e);
    LINE(e, "return;");

    LINE(e, "failed:");
    end_streams(e);
    for (uint32_t axis = 0; axis <= e->last_axis; axis++)
        LINE(e, "task->thread[%u] %s tid%u;", axis, simd_runs_blocks(e) ? "=" : "+=", axis);
    LINE(e, "}");
}

static void limit_inlining(const simd_emitter *e, text *source)
{
    uint32_t math = 0;
    uint32_t accesses = 0;
    uint32_t halves = 0;
    for (ir_value v = 1; v < e->fn->insts.count; v++) {
        const ir_inst *inst = ir_at(e->fn, v);
        math += simd_is_math(e->fn, inst) && inst->op != IR_SECH2; /* it shares its tanh's code */
        halves += inst->op == IR_CAST &&
                  (ir_is_half(inst->type) || ir_is_half(ir_type_of(e->fn, inst->arg[0])));
        accesses += ir_is_access(inst->op);
    }
    if (math > MAX_INLINE_MATH)
        text_puts(source, "#define AJ_MATH static __attribute__((noinline))\n");
    if (halves > MAX_INLINE_HALVES)
        text_puts(source, "#define AJ_HALF static __attribute__((noinline, const))\n");
    if (accesses > MAX_INLINE_ACCESSES)
        text_puts(source, "#define AJ_EMULATED static __attribute__((noinline))\n");
    if (e->record_gathers > MAX_UNROLLED_RECORDS)
        text_puts(source, "#define AJ_KEEP_ROLLED\n");
}

static const char *assemble(const simd_emitter *e)
{
    text source = {.memory = e->memory};
    text_printf(&source, "/* %s */\n", c_safe_name(e->memory, e->fn->name, "kernel"));
    text_printf(&source, "#define AJ_LANES %u\n", e->lanes);
    text_printf(&source, "#define AJ_LAST_AXIS %u\n", e->last_axis);
    text_printf(&source, "#define AJ_REGISTER %u\n", e->options->register_bytes);
    limit_inlining(e, &source);
    const char *body = FORMAT(e, "%s%s", text_string(&e->functions), text_string(&e->out.body));
    prelude_append(&source, "cpu/", FORMAT(e, "aj_types %s", body));
    text_puts(&source, text_string(&e->natives));
    text_puts(&source, body);
    return text_string(&source);
}

typedef struct {
    simd_emitter emitter;
    simd_kernel *out;
    arena *kept;
} emit_job;

static void emit_kernel(void *context)
{
    emit_job *job = context;
    simd_emitter *e = &job->emitter;
    e->natives.memory = e->memory;
    simd_plan(e);
    simd_plan_calls(e);
    simd_plan_sums(e);
    simd_plan_lines(e);
    simd_group_accesses(e);
    if (simd_runs_blocks(e)) {
        simd_place_tiles(e);
        e->has_lanes = !e->serial;
        e->serial = true;
    }
    emit_entry(e);
    *job->out = (simd_kernel){
        .fn = e->fn,
        .source = assemble(e),
        .lanes = e->serial ? 1 : e->lanes,
        .in_order = e->in_order,
        .prints = e->prints,
        .can_defer = e->can_defer,
        .counts = e->counts,
        .scratch_bytes = e->scratch_bytes,
        .sums = e->sums,
        .cost = simd_find_cost(e),
        .scatter = simd_find_scatter(e->fn),
    };
}

static simd_cost *copy_cost(arena *memory, const simd_cost *cost)
{
    simd_cost *first = NULL;
    for (simd_cost **link = &first; cost; cost = cost->next, link = &(*link)->next) {
        *link = arena_copy(memory, cost, 1, sizeof *cost);
        (*link)->first_loop = copy_cost(memory, cost->first_loop);
    }
    return first;
}

/* The emitter's own memory is many times that of its result, which lives as long as the kernel. */
static void emit_and_keep(void *context)
{
    emit_job *job = context;
    emit_kernel(job);
    simd_kernel *out = job->out;
    out->fn = ir_clone(job->kept, out->fn);
    out->source = arena_strndup(job->kept, out->source, strlen(out->source));
    out->sums = arena_copy(job->kept, out->sums, out->fn->roots.count, sizeof *out->sums);
    out->cost = copy_cost(job->kept, out->cost);
}

aj_status simd_emit(arena *memory, const ir_func *fn, const simd_options *options, simd_kernel *out)
{
    arena scratch = {0};
    emit_job job = {
        .emitter = {.memory = &scratch, .fn = fn, .options = options, .out.body.memory = &scratch},
        .kept = memory,
        .out = out,
    };
    aj_status status = attempt(emit_and_keep, &job);
    arena_free(&scratch);
    if (status != AJ_OK)
        *out = (simd_kernel){0};
    return status;
}

/* The frame of a kernel: which logical threads each thread runs, and the exit. */
#include <inttypes.h>

#include "codegen/emit/cuda_emitter.h"
#include "codegen/emit/prelude.h"
#include "codegen/ir/purpose.h"

cuda_division cuda_divider(uint32_t divisor)
{
    uint32_t shift = 0;
    while ((UINT64_C(1) << shift) < divisor)
        shift++;
    uint64_t excess = (UINT64_C(1) << shift) - divisor;
    return (cuda_division){(uint32_t)((excess << 32) / divisor + 1), shift};
}

static uint32_t rank_of(const cuda_emitter *e)
{
    return e->fn->rank ? e->fn->rank : 1;
}

static const char *root_parameter(cuda_emitter *e, cuda_parameter_kind kind, uint32_t root)
{
    return cuda_parameter_name(e, kind, root, 0);
}

/* Defines the current copy's index on each axis, from its place in the launch. */
static void emit_indices(cuda_emitter *e, const char *item)
{
    uint32_t last = rank_of(e) - 1;
    for (uint32_t axis = last + 1; axis-- > 0;) {
        const char *index = item;
        if (axis > 0) {
            const char *outer = cuda_per_copy(e, FORMAT(e, "outer%" PRIu32, axis));
            const char *multiplier = cuda_parameter_name(e, CUDA_MULTIPLIER, 0, axis);
            write_line(&e->out, "u32 %s = aj_divide(%s, %s, %s);", outer, item, multiplier,
                       cuda_parameter_name(e, CUDA_SHIFT, 0, axis));
            index =
                FORMAT(e, "%s - %s * %s", item, outer, cuda_parameter_name(e, CUDA_DIM, 0, axis));
            item = outer;
        }
        if (axis < last)
            index = FORMAT(e, "%s + %s", cuda_parameter_name(e, CUDA_ORIGIN, 0, axis), index);
        write_line(&e->out, "i32 %s = %s;", cuda_per_copy(e, FORMAT(e, "tid%" PRIu32, axis)),
                   index);
    }
}

/* Copies are a block apart, so each load of a warp covers adjacent elements. */
static void emit_items(cuda_emitter *e)
{
    for (e->copy = 0; e->copy < e->plan.width; e->copy++) {
        const char *item = cuda_per_copy(e, "item");
        const char *real = cuda_per_copy(e, "real");
        uint32_t distance = e->copy * e->plan.block;
        if (e->copy > 0) {
            write_line(&e->out, "bool %s = item + %" PRIu32 " < count;", real, distance);
            write_line(&e->out, "u32 %s = %s ? item + %" PRIu32 " : item;", item, real, distance);
        } else if (e->plan.width > 1) {
            write_line(&e->out, "u32 %s = item;", item);
        }
        emit_indices(e, item);
    }
    e->copy = 0;
}

static void emit_block(cuda_emitter *e)
{
    e->block = plan_cuda_block(e->memory, e->fn);
    uint64_t bytes = e->block.storage.bytes;
    e->kernel->runs_blocks = true;
    e->kernel->tile_bytes = bytes < UINT32_MAX ? (uint32_t)bytes : UINT32_MAX;
    e->kernel->highest_tile = e->block.storage.highest;
    cuda_parameter_name(e, CUDA_COUNT, 0, 0);
    write_line(&e->out, "u32 item = blockIdx.x;");
    write_line(&e->out, "{");
    emit_items(e);
    cuda_emit_block(e);
    write_line(&e->out, "}");
}

static void emit_threads(cuda_emitter *e)
{
    uint32_t tile = e->plan.block * e->plan.width;
    const char *count = cuda_parameter_name(e, CUDA_COUNT, 0, 0);
    if (e->kernel->may_shrink_blocks)
        write_line(&e->out, "u32 item = blockIdx.x * blockDim.x + threadIdx.x;");
    else
        write_line(&e->out, "u32 item = blockIdx.x * %" PRIu32 " + threadIdx.x;", tile);
    if (e->plan.reduces)
        write_line(&e->out, "for (; item < %s; item += gridDim.x * %" PRIu32 ") {", count, tile);
    else
        write_line(&e->out, "if (item < %s) {", count);
    emit_items(e);
    cuda_emit_body(e);
    write_line(&e->out, "}");
}

/* ----------------------------------------------------------------------------------- faults */

static bool has_checks(const ir_func *fn)
{
    for (ir_value v = 1; v < fn->insts.count; v++)
        if (ir_can_fault(ir_at(fn, v)))
            return true;
    return false;
}

/* The host no longer knows a launch's shapes when it hears of its fault. */
static void emit_fault_shapes(cuda_emitter *e)
{
    text *cases = NEW_ARRAY(e->memory, text, e->fn->roots.count);
    for (ir_value v = 1; v < e->fn->insts.count; v++) {
        const ir_inst *inst = ir_at(e->fn, v);
        if (!ir_can_fault(inst) || inst->root == IR_NO_ROOT)
            continue;
        text *labels = &cases[inst->root];
        labels->memory = e->memory;
        text_printf(labels, "%scase %" PRIu32 ":", labels->length ? " " : "", v);
    }

    write_line(&e->out, "switch (fault.site) {");
    for (uint32_t root = 0; root < e->fn->roots.count; root++) {
        if (!cases[root].length)
            continue;
        write_line(&e->out, "%s", text_string(&cases[root]));
        for (uint32_t axis = 0; axis < e->fn->roots.items[root].ndim; axis++)
            write_line(&e->out, "    record->shape[%" PRIu32 "] = %s;", axis,
                       cuda_parameter_name(e, CUDA_SHAPE, root, axis));
        write_line(&e->out, "    break;");
    }
    write_line(&e->out, "}");
}

static const char *thread_at_fault(cuda_emitter *e, uint32_t axis)
{
    if (axis >= rank_of(e))
        return "0";
    const char *index = cuda_per_copy(e, FORMAT(e, "tid%" PRIu32, axis));
    if (!e->fn->mirrored)
        return index;
    return FORMAT(e, "%s - 1 - %s", cuda_parameter_name(e, CUDA_DIM, 0, axis), index);
}

static void emit_fault_report(cuda_emitter *e)
{
    const char *channel = cuda_parameter_name(e, CUDA_FAULTS, 0, 0);
    write_line(&e->out, "done:");
    write_line(&e->out, "if (fault.site && aj_claim(%s)) {", channel);
    write_line(&e->out, "aj_fault_record *record = %s->record;", channel);
    emit_indices(e, "fault.item");
    for (uint32_t axis = 0; axis < AJ_MAX_DIMS; axis++)
        write_line(&e->out, "record->thread[%" PRIu32 "] = %s;", axis, thread_at_fault(e, axis));
    emit_fault_shapes(e);
    write_line(&e->out, "aj_publish(record, fault, %s);",
               cuda_parameter_name(e, CUDA_FUNCTION, 0, 0));
    write_line(&e->out, "}");
}

/* ------------------------------------------------------------------------------- reductions */

static void emit_table_call(cuda_emitter *e, const char *step)
{
    for (uint32_t root = 0; root < e->fn->roots.count; root++) {
        if (!is_table(e->variant, (int32_t)root))
            continue;
        const char *data = root_parameter(e, CUDA_DATA, root);
        const char *start = root_parameter(e, CUDA_TABLE_START, root);
        write_line(&e->out, "aj_table_%s((%s *)%s, %s, %s);", step,
                   sum_type_name(e->plan.table_types[root]), data, start,
                   root_parameter(e, CUDA_TABLE_SIZE, root));
    }
}

static void declare_shared_state(cuda_emitter *e)
{
    for (sum_type type = 0; type < SUM_TYPE_COUNT; type++) {
        if (e->plan.sums[type].count)
            write_line(&e->out, "%s %s_sums[%" PRIu32 "] = {};", sum_type_name(type),
                       sum_type_name(type), e->plan.sums[type].count);
    }
    if (e->plan.staging_bytes)
        write_line(&e->out, "char *staging = aj_staging<%" PRIu32 ", %" PRIu32 ">();",
                   e->plan.block, e->plan.staging_bytes);
    emit_table_call(e, "clear");
}

/* Computing the addresses again keeps them out of registers while the body runs. */
static void emit_sum_addresses(cuda_emitter *e)
{
    bool *needed = NEW_ARRAY(e->memory, bool, e->fn->insts.count);
    for (ir_value v = e->fn->insts.count; v-- > 1;) {
        const ir_inst *inst = ir_at(e->fn, v);
        if (e->plan.writes[v].method == WRITE_BLOCK_SUM)
            needed[inst->arg[0]] = true;
        for (int i = 0; i < IR_MAX_OPERANDS && needed[v]; i++)
            needed[inst->arg[i]] = true;
    }
    for (ir_value v = 1; v < e->fn->insts.count; v++)
        if (needed[v])
            cuda_emit_pure(e, v);
}

static void emit_block_sums(cuda_emitter *e, sum_type type)
{
    const char *name = sum_type_name(type);
    write_line(&e->out, "%s *const %s_cells[] = {", name, name);
    for (uint32_t i = 0; i < e->plan.sums[type].count; i++) {
        const ir_inst *inst = ir_at(e->fn, e->plan.sums[type].items[i]);
        write_line(&e->out, "%s,", cuda_cell(e, name, cuda_value(e, inst->arg[0]), inst->bits));
    }
    write_line(&e->out, "};");
    write_line(&e->out, "aj_block_add<%" PRIu32 ">(%s_cells, %s_sums);", e->plan.block, name, name);
}

static void emit_reductions(cuda_emitter *e)
{
    emit_table_call(e, "flush");
    emit_sum_addresses(e);
    for (sum_type type = 0; type < SUM_TYPE_COUNT; type++)
        if (e->plan.sums[type].count)
            emit_block_sums(e, type);
}

/* ----------------------------------------------------------------------------------- kernel */

static bool has_register_tile(const ir_func *fn)
{
    for (ir_value v = 1; v < fn->insts.count; v++) {
        if (cuda_is_register_tile(fn, v))
            return true;
    }
    return false;
}

/* The warps of a product read the same rows, and so gain from sharing a cache. */
static bool may_shrink_blocks(const cuda_emitter *e)
{
    return !e->plan.keeps_order && !e->plan.reduces && e->plan.width == 1 &&
           !has_register_tile(e->fn);
}

/* Left alone, ptxas runs a loop's trips one after another to save registers. Told that one block
 * may be all that there is to run, it overlaps them. A tile of sums would then take so many
 * registers that no second block could hide the first one's loads. */
static const char *launch_bounds(const cuda_emitter *e)
{
    enum {
        LARGEST_PAIRED_BLOCK = 256,
        MOST_RESIDENT_THREADS = 2048 /* a GPU that has room for fewer ignores the bound */
    };
    if (e->plan.needs_all_warps)
        return FORMAT(e, "__launch_bounds__(%" PRIu32 ", %" PRIu32 ")", e->plan.block,
                      MOST_RESIDENT_THREADS / e->plan.block);
    if (!ir_has_loop(e->fn) || e->kernel->runs_blocks)
        return FORMAT(e, "__launch_bounds__(%" PRIu32 ")", e->plan.block);
    int blocks = e->plan.block <= LARGEST_PAIRED_BLOCK && has_register_tile(e->fn) ? 2 : 1;
    return FORMAT(e, "__launch_bounds__(%" PRIu32 ", %d)", e->plan.block, blocks);
}

static const char *assemble(cuda_emitter *e)
{
    const char *code = FORMAT(e, "%sextern \"C\" __global__ void %s %s(%s)\n{\n%s}\n",
                              text_string(&e->functions), launch_bounds(e), e->kernel->entry,
                              text_string(&e->signature), text_string(&e->out.body));
    text source = {.memory = e->memory};
    prelude_append(&source, "cuda/", FORMAT(e, "aj_types %s", code));
    text_puts(&source, text_string(&e->natives));
    text_puts(&source, code);
    return text_string(&source);
}

typedef struct {
    cuda_emitter emitter;
    uint32_t block_dim;
} emission;

static void emit_kernel(void *context)
{
    emission *job = context;
    cuda_emitter *e = &job->emitter;
    e->plan = plan_cuda(e->memory, e->fn, job->block_dim, e->variant);
    *e->kernel = (cuda_kernel){
        .entry =
            FORMAT(e, "%s_%s", ir_purpose(e->fn), c_safe_name(e->memory, e->fn->name, "unnamed")),
        .block = e->plan.block,
        .width = e->plan.width,
        .reduces = e->plan.reduces,
        .may_shrink_blocks = may_shrink_blocks(e),
        .alignment = e->plan.alignment,
        .gains_if_large = e->plan.gains_if_large,
        .possible_tables = e->plan.possible_tables,
    };

    cuda_plan_calls(e);
    bool checks = has_checks(e->fn);
    if (checks)
        write_line(&e->out, "aj_fault fault = {};");
    declare_shared_state(e);
    if (e->fn->block.form == IR_PARALLEL_BLOCK)
        emit_block(e);
    else
        emit_threads(e);
    if (checks)
        emit_fault_report(e);
    emit_reductions(e);
    e->kernel->source = assemble(e);
}

aj_status emit_cuda(arena *memory, const ir_func *fn, uint32_t block_dim, cuda_variant variant,
                    cuda_kernel *out)
{
    emission job = {.block_dim = block_dim};
    job.emitter = (cuda_emitter){
        .memory = memory,
        .fn = fn,
        .variant = variant,
        .kernel = out,
        .out = {.body.memory = memory, .depth = 1},
        .signature.memory = memory,
        .natives.memory = memory,
    };
    return attempt(emit_kernel, &job);
}

/* What differs in the body of a kernel that runs a block: see cuda_block.h. */
#include <inttypes.h>

#include "codegen/emit/cuda_emitter.h"

enum {
    MOST_UNROLLED_ROUNDS = 16,
    PARTLY_UNROLLED_ROUNDS = 4,
    MOST_UNROLLED_WORK = 600
};

static uint32_t trips_of(const cuda_emitter *e, ir_value loop)
{
    return (uint32_t)ir_at(e->fn, ir_at(e->fn, loop)->arg[0])->bits;
}

static cuda_home home_of(const cuda_emitter *e, ir_value local)
{
    return e->block.locals[local].home;
}

static void finish_copies(cuda_emitter *e)
{
    if (e->block.copies_in_bulk)
        write_line(&e->out, "aj_finish_copies();");
}

void cuda_emit_barrier(cuda_emitter *e)
{
    finish_copies(e);
    write_line(&e->out, "__syncthreads();");
}

/* -------------------------------------------------------------------------------------- locals */

static void declare_local(cuda_emitter *e, ir_value v)
{
    const ir_inst *inst = ir_at(e->fn, v);
    const char *type = ir_type_name(inst->type);
    uint32_t threads = e->block.threads;
    if (home_of(e, v) == HOME_REGISTERS)
        write_line(&e->out, "%s %s[%" PRIu64 "];", type, cuda_value(e, v),
                   (inst->bits + threads - 1) / threads);
    else
        write_line(&e->out, "%s *%s = (%s *)(aj_tiles + %" PRIu64 ");", type, cuda_value(e, v),
                   type, e->block.storage.start[v]);
}

const char *cuda_tile_cell(cuda_emitter *e, ir_value local, const char *index)
{
    cuda_local placed = e->block.locals[local];
    if (placed.home == HOME_REGISTERS)
        index = FORMAT(e, "(%s - threadIdx.x) / %" PRIu32, index, e->block.threads);
    else if (placed.row)
        index = FORMAT(e, "aj_padded<%" PRIu32 ", %" PRIu32 ">(%s)", placed.row, placed.gap, index);
    return FORMAT(e, "%s[%s]", cuda_value(e, local), index);
}

static const char *cell_of(cuda_emitter *e, const ir_inst *access)
{
    return cuda_tile_cell(e, access->arg[0], cuda_value(e, access->arg[1]));
}

static void store_in_tile(cuda_emitter *e, ir_value v)
{
    const ir_inst *inst = ir_at(e->fn, v);
    const char *operand = cuda_value(e, inst->arg[2]);
    if (block_is_running_sum(e->fn, inst))
        write_line(&e->out, "sum%" PRIu32 " += %s;", v, operand);
    else if (inst->bits)
        write_line(&e->out, "aj_atomic_%s_%s(&%s, %s);", ir_ops[inst->bits].name,
                   ir_type_name(inst->type), cell_of(e, inst), operand);
    else
        write_line(&e->out, "%s%s = %s;", e->parallel_loop ? "" : "if (threadIdx.x == 0) ",
                   cell_of(e, inst), operand);
}

/* --------------------------------------------------------------------------------------- loops */

/* Registers have no index, so a loop that uses them is unrolled whole. */
static uint32_t rounds_to_unroll(const cuda_emitter *e, ir_value loop, uint32_t rounds)
{
    uint32_t work = 0;
    bool has_loop = false;
    for (ir_value v = loop + 1; v < ir_at(e->fn, loop)->link; v++) {
        const ir_inst *inst = ir_at(e->fn, v);
        if (block_shares_local(e->fn, inst) && home_of(e, inst->arg[0]) == HOME_REGISTERS)
            return rounds;
        work += cuda_work_of(inst);
        has_loop |= inst->op == IR_LOOP;
    }
    if (has_loop || work * PARTLY_UNROLLED_ROUNDS > MOST_UNROLLED_WORK)
        return 1;
    bool is_small = rounds <= MOST_UNROLLED_ROUNDS && work * rounds <= MOST_UNROLLED_WORK;
    return is_small ? rounds : PARTLY_UNROLLED_ROUNDS;
}

static void open_parallel_loop(cuda_emitter *e, ir_value loop)
{
    uint32_t threads = e->block.threads;
    uint32_t trips = trips_of(e, loop);
    uint32_t rounds = (trips + threads - 1) / threads;
    for (ir_value v = loop + 1; v < ir_at(e->fn, loop)->link; v++) {
        if (block_is_running_sum(e->fn, ir_at(e->fn, v)))
            write_line(&e->out, "%s sum%" PRIu32 " = 0;", ir_type_name(ir_type_of(e->fn, v)), v);
    }
    bool may_copy = cuda_try_bulk_copy(e, loop);
    write_line(&e->out, "#pragma unroll %" PRIu32,
               may_copy ? 1 : rounds_to_unroll(e, loop, rounds));
    write_line(&e->out, "for (u32 round = 0; round < %" PRIu32 "; round++) {", rounds);
    cuda_define(e, loop, FORMAT(e, "threadIdx.x + round * %" PRIu32, threads));
    if (trips % threads)
        write_line(&e->out, "if (%s >= %" PRIu32 ") break;", cuda_value(e, loop), trips);
    e->parallel_loop = loop;
}

/* A thread that fails a check leaves only its loop, and then all leave together. */
static void close_parallel_loop(cuda_emitter *e, ir_value loop)
{
    write_line(&e->out, "}");
    e->parallel_loop = 0;
    bool can_fault = cuda_loop_can_fault(e->fn, loop);
    if (can_fault)
        write_line(&e->out, "left%" PRIu32 ":;", loop);
    for (ir_value v = loop + 1; v < ir_at(e->fn, loop)->link; v++) {
        const ir_inst *inst = ir_at(e->fn, v);
        if (!block_is_running_sum(e->fn, inst))
            continue;
        const char *type = sum_type_name(sum_type_of(inst));
        write_line(&e->out, "aj_add_across_warp((%s *)&%s, (%s)sum%" PRIu32 ");", type,
                   cell_of(e, inst), type, v);
    }
    if (can_fault) {
        finish_copies(e);
        write_line(&e->out, "if (__syncthreads_or(fault.site)) goto done;");
    }
}

/* ------------------------------------------------------------------------------ the first thread
 */

static bool is_for_first_thread(const cuda_emitter *e, ir_value v)
{
    const ir_inst *inst = ir_at(e->fn, v);
    if (inst->op == IR_LOAD)
        return e->block.steers[v] && !e->fn->roots.items[inst->root].constant;
    return ir_is_access(inst->op) || inst->op == IR_PRINT || inst->op == IR_NATIVE;
}

static void emit_in_first_thread(cuda_emitter *e, ir_value v)
{
    const ir_inst *inst = ir_at(e->fn, v);
    bool gives_value = inst->op == IR_LOAD || ir_is_atomic(inst->op);
    uint64_t slots = inst->op == IR_NATIVE ? inst->bits : gives_value;
    const char *name = cuda_value(e, v);
    const char *type = inst->op == IR_NATIVE ? "u64" : ir_type_name(inst->type);
    if (slots)
        write_line(&e->out, "%s first%" PRIu32 "[%" PRIu64 "] = {};", type, v, slots);
    write_line(&e->out, "if (threadIdx.x == 0) {");
    cuda_emit_plain(e, v);
    for (uint64_t slot = 0; slot < slots; slot++)
        write_line(&e->out, "first%" PRIu32 "[%" PRIu64 "] = %s;", v, slot,
                   gives_value ? name : FORMAT(e, "%s[%" PRIu64 "]", name, slot));
    write_line(&e->out, "}");
    if (slots)
        write_line(&e->out, "aj_share(first%" PRIu32 ");", v);
    if (slots)
        write_line(&e->out, "%s %s%s = first%" PRIu32 "%s;", type, gives_value ? "" : "*", name, v,
                   gives_value ? "[0]" : "");
}

/* -------------------------------------------------------------------------------- instructions */

static void for_held_products(cuda_emitter *e, ir_value loop,
                              void (*emit)(cuda_emitter *, ir_value))
{
    for (ir_value v = loop + 1; v < ir_at(e->fn, loop)->link; v++) {
        if (e->block.holder[v] == loop)
            emit(e, v);
    }
}

static void emit_instruction(cuda_emitter *e, ir_value v)
{
    const ir_inst *inst = ir_at(e->fn, v);
    bool is_tile_access = (inst->op == IR_LOCAL_LOAD || inst->op == IR_LOCAL_STORE) &&
                          home_of(e, inst->arg[0]) != HOME_THREAD;
    if (block_is_parallel(e->fn, v))
        open_parallel_loop(e, v);
    else if (inst->op == IR_END && inst->link == e->parallel_loop)
        close_parallel_loop(e, inst->link);
    else if (inst->op == IR_LOCAL && home_of(e, v) != HOME_THREAD)
        declare_local(e, v);
    else if (is_tile_access && inst->op == IR_LOCAL_LOAD)
        cuda_define(e, v, cell_of(e, inst));
    else if (is_tile_access)
        store_in_tile(e, v);
    else if (inst->op == IR_PRODUCT)
        cuda_emit_product(e, v);
    else if (!e->parallel_loop && is_for_first_thread(e, v))
        emit_in_first_thread(e, v);
    else if (inst->op != IR_MATRIX)
        cuda_emit_plain(e, v);
}

void cuda_emit_block(cuda_emitter *e)
{
    for (ir_value v = 1; v < e->fn->insts.count; v++) {
        const ir_inst *inst = ir_at(e->fn, v);
        if (e->block.waits_before[v])
            cuda_emit_barrier(e);
        if (inst->op == IR_LOOP)
            for_held_products(e, v, cuda_start_product);
        emit_instruction(e, v);
        if (inst->op == IR_END && ir_at(e->fn, inst->link)->op == IR_LOOP)
            for_held_products(e, inst->link, cuda_finish_product);
    }
}

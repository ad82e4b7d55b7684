/* A thread's own arrays. Each cell is a vector, unless all lanes hold the same. */
#include "codegen/emit/simd_internal.h"

enum {
    /* The caller's thread runs kernels too, and its stack may be small. */
    MAX_STACK_BYTES = 16 << 10,

    /* Like cells of arrays that lay a multiple of this apart would fight over the same cache sets.
     */
    CACHE_WAY_BYTES = 4096,
    STAGGER_BYTES = 768,
    SCRATCH_ALIGNMENT = 256 /* that of the widest vector */
};

/* The type of each lane of a cell. */
static ir_type lane_type(const simd_emitter *e, ir_value local)
{
    ir_type type = ir_type_of(e->fn, local);
    return type == IR_BOOL && !simd_is_scalar(e, local) ? IR_I32 : type;
}

static size_t cell_bytes(const simd_emitter *e, ir_value local)
{
    return ir_type_size(lane_type(e, local)) * (simd_is_scalar(e, local) ? 1 : e->lanes);
}

static void declare(simd_emitter *e, ir_value v)
{
    const ir_inst *inst = ir_at(e->fn, v);
    size_t bytes = cell_bytes(e, v) * inst->bits;
    const char *type = simd_type(e, v);
    const char *name = simd_name(e, v);
    if (e->stack_bytes + bytes <= MAX_STACK_BYTES) {
        e->stack_bytes += bytes;
        LINE(e, "%s %s[%zu];", type, name, (size_t)inst->bits);
    } else {
        LINE(e, "%s *%s = (%s *)(task->scratch + %zu);", type, name, type, e->scratch_bytes);
        e->scratch_bytes += (bytes + SCRATCH_ALIGNMENT - 1) / SCRATCH_ALIGNMENT * SCRATCH_ALIGNMENT;
        e->scratch_bytes += bytes % CACHE_WAY_BYTES ? 0 : STAGGER_BYTES;
    }
    if (!(inst->flags & IR_UNINITIALIZED))
        LINE(e, "__builtin_memset(%s, 0, %zu);", name, bytes);
    e->values[v].mask = e->mask;
}

/* Where each lane's scalar lies, in bytes from the local's start. */
static const char *lane_offsets(const simd_emitter *e, const ir_inst *access)
{
    ir_value local = access->arg[0];
    const char *cells = FORMAT(e, "%s * %zu", simd_vector(e, access->arg[1]), cell_bytes(e, local));
    if (simd_is_scalar(e, local))
        return cells;
    return FORMAT(e, "%s + aj_iota * %zu", cells, ir_type_size(lane_type(e, local)));
}

static const char *load(const simd_emitter *e, ir_value v)
{
    const ir_inst *inst = ir_at(e->fn, v);
    const char *name = simd_name(e, inst->arg[0]);
    if (simd_is_scalar(e, inst->arg[1]))
        return FORMAT(e, "%s[%s]", name, simd_name(e, inst->arg[1]));
    ir_type type = lane_type(e, inst->arg[0]);
    const char *gathered =
        FORMAT(e, "aj_gather_%s((char *)%s, %s, %s)", ir_type_name(simd_stored_type(type)), name,
               lane_offsets(e, inst), e->mask);
    return simd_from_stored(e, type, gathered);
}

static void store(simd_emitter *e, const ir_inst *inst)
{
    ir_value local = inst->arg[0];
    const char *value = simd_like(e, inst->arg[2], local);
    if (!simd_is_scalar(e, inst->arg[1])) {
        LINE(e, "aj_scatter_%s((char *)%s, %s, %s, %s);", ir_type_name(lane_type(e, local)),
             simd_name(e, local), lane_offsets(e, inst), value, e->mask);
        return;
    }
    const char *cell = FORMAT(e, "%s[%s]", simd_name(e, local), simd_name(e, inst->arg[1]));
    if (!simd_is_scalar(e, local) && e->mask != e->values[local].mask)
        value = simd_select(e, ir_type_of(e->fn, local), e->mask, value, cell);
    LINE(e, "%s = %s;", cell, value);
}

void simd_emit_local(simd_emitter *e, ir_value v)
{
    const ir_inst *inst = ir_at(e->fn, v);
    if (e->values[inst->op == IR_LOCAL ? v : inst->arg[0]].is_tile)
        simd_emit_tile(e, v);
    else if (inst->op == IR_LOCAL)
        declare(e, v);
    else if (inst->op == IR_LOCAL_LOAD)
        simd_define(e, v, load(e, v));
    else
        store(e, inst);
}

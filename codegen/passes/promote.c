/* Promotion of locals to SSA values.
 * Leaves: no local whose indices are all constant; phis and carries stand in for their cells.
 *         pass_promote_small() also leaves the large ones, for pass_roll(). */
#include "codegen/block/block.h"
#include "codegen/ir/rewrite.h"
#include "codegen/passes/cells.h"
#include "codegen/passes/passes.h"

/* A cell that a region writes and that outlives the region. */
typedef struct {
    uint32_t cell;
    ir_value before;
    ir_value other; /* its value after the first branch, or its carry */
} escape;

typedef LIST(escape) escape_list;

typedef struct {
    rewriter r;
    uint32_t *first_cell; /* of each promoted local; 0 for one that stays */
    ir_value *current;    /* each cell's value in the new function */
    ir_value *listed_for; /* the region whose escapes last took in each cell */
} promoter;

/* What one thread or trip stores in a tile, the others must see. */
static bool keeps_local_in_memory(const ir_func *fn, const ir_inst *inst)
{
    if (inst->op != IR_LOCAL_STORE)
        return inst->op == IR_MATRIX;
    bool is_tile = ir_at(fn, inst->arg[0])->flags & IR_TILE_CELLS;
    return inst->bits ||
           (is_tile && (fn->block.form == IR_ONE_THREAD || block_shares_local(fn, inst)));
}

static void number_cells(promoter *p, arena *memory, uint64_t most_cells)
{
    const ir_func *fn = p->r.from;
    bool *stays = NEW_ARRAY(memory, bool, fn->insts.count);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        const ir_inst *index = ir_at(fn, inst->arg[1]);
        if (keeps_local_in_memory(fn, inst))
            stays[inst->arg[0]] = true;
        else if (is_local_access(inst))
            stays[inst->arg[0]] |=
                index->op != IR_CONSTANT || index->bits >= ir_at(fn, inst->arg[0])->bits;
    }

    size_t cells = 1;
    p->first_cell = NEW_ARRAY(memory, uint32_t, fn->insts.count);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        if (ir_at(fn, v)->op == IR_LOCAL && !stays[v] && ir_at(fn, v)->bits <= most_cells) {
            p->first_cell[v] = (uint32_t)cells;
            cells += ir_at(fn, v)->bits;
        }
    }
    p->current = NEW_ARRAY(memory, ir_value, cells);
    p->listed_for = NEW_ARRAY(memory, ir_value, cells);
}

/* The promoted cell that an instruction reads or writes, or 0. */
static uint32_t cell_of(const promoter *p, const ir_inst *inst)
{
    if (!is_local_access(inst) || !p->first_cell[inst->arg[0]])
        return 0;
    return p->first_cell[inst->arg[0]] + (uint32_t)ir_at(p->r.from, inst->arg[1])->bits;
}

static escape_list find_escapes(promoter *p, ir_value opener)
{
    escape_list escapes = {0};
    ir_value end = ir_end_of(p->r.from, opener);
    for (ir_value v = opener; v < end; v++) {
        const ir_inst *inst = ir_at(p->r.from, v);
        uint32_t cell = inst->op == IR_LOCAL_STORE ? cell_of(p, inst) : 0;
        if (!cell || inst->arg[0] > opener || p->listed_for[cell] == opener)
            continue;
        p->listed_for[cell] = opener;
        PUSH(p->r.to->memory, &escapes, ((escape){cell, p->current[cell], 0}));
    }
    return escapes;
}

static void promote_range(promoter *p, ir_value first, ir_value last);

static ir_value emit_join(ir_func *fn, ir_op op, ir_value a, ir_value b)
{
    ir_inst join = {.op = op, .type = ir_type_of(fn, a), .arg = {a, b}};
    join.text = ir_at(fn, a)->text;
    return ir_emit(fn, join);
}

static void promote_if(promoter *p, ir_value branch)
{
    escape_list escapes = find_escapes(p, branch);
    ir_value otherwise = ir_at(p->r.from, branch)->link;
    ir_value end = ir_end_of(p->r.from, branch);

    rewrite_copy(&p->r, branch);
    promote_range(p, branch + 1, otherwise);
    for (uint32_t i = 0; i < escapes.count; i++) {
        escape *e = &escapes.items[i];
        e->other = p->current[e->cell];
        p->current[e->cell] = e->before;
    }
    rewrite_copy(&p->r, otherwise);
    promote_range(p, otherwise + 1, end);
    rewrite_range(&p->r, end, ir_next(p->r.from, branch));

    for (uint32_t i = 0; i < escapes.count; i++) {
        const escape *e = &escapes.items[i];
        p->current[e->cell] = emit_join(p->r.to, IR_PHI, e->other, p->current[e->cell]);
    }
}

static void promote_loop(promoter *p, ir_value loop)
{
    escape_list escapes = find_escapes(p, loop);
    ir_value body = ir_loop_body(p->r.from, loop);
    ir_value end = ir_end_of(p->r.from, loop);

    rewrite_range(&p->r, loop, body);
    for (uint32_t i = 0; i < escapes.count; i++) {
        escape *e = &escapes.items[i];
        e->other = p->current[e->cell] = emit_join(p->r.to, IR_CARRY, e->before, 0);
    }
    promote_range(p, body, end);
    for (uint32_t i = 0; i < escapes.count; i++)
        p->r.to->insts.items[escapes.items[i].other].arg[1] = p->current[escapes.items[i].cell];
    rewrite_range(&p->r, end, ir_next(p->r.from, loop));

    for (uint32_t i = 0; i < escapes.count; i++)
        p->current[escapes.items[i].cell] =
            emit_join(p->r.to, IR_RESULT, escapes.items[i].other, 0);
}

/* A rule never runs in the forward kernel, so what it stores is not seen after it. */
static void promote_rule(promoter *p, ir_value rule)
{
    escape_list escapes = find_escapes(p, rule);
    ir_value end = ir_end_of(p->r.from, rule);
    rewrite_copy(&p->r, rule);
    promote_range(p, rule + 1, end);
    rewrite_copy(&p->r, end);
    for (uint32_t i = 0; i < escapes.count; i++)
        p->current[escapes.items[i].cell] = escapes.items[i].before;
}

static void declare(promoter *p, ir_value local)
{
    ir_inst inst = rewrite_operands(&p->r, local);
    ir_value zero = ir_constant(p->r.to, inst.type, 0);
    for (uint32_t i = 0; i < inst.bits; i++)
        p->current[p->first_cell[local] + i] = zero;
}

static void promote_range(promoter *p, ir_value first, ir_value last)
{
    for (ir_value v = first; v < last; v = ir_next(p->r.from, v)) {
        const ir_inst *inst = ir_at(p->r.from, v);
        uint32_t cell = cell_of(p, inst);
        if (inst->op == IR_IF) {
            promote_if(p, v);
        } else if (inst->op == IR_LOOP) {
            promote_loop(p, v);
        } else if (inst->op == IR_RULE) {
            promote_rule(p, v);
        } else if (p->first_cell[v]) {
            declare(p, v);
        } else if (!cell) {
            rewrite_copy(&p->r, v);
        } else if (inst->op == IR_LOCAL_LOAD) {
            p->r.map[v] = p->current[cell];
        } else {
            p->current[cell] = p->r.map[inst->arg[2]];
            ir_name(p->r.to, p->current[cell], ir_at(p->r.from, inst->arg[0])->text);
        }
    }
}

static ir_func *promote(arena *memory, const ir_func *fn, uint64_t most_cells)
{
    promoter p = {.r = rewrite_begin(memory, fn)};
    number_cells(&p, memory, most_cells);
    promote_range(&p, 1, fn->insts.count);
    return p.r.to;
}

ir_func *pass_promote(arena *memory, const ir_func *fn)
{
    return promote(memory, fn, UINT64_MAX);
}

ir_func *pass_promote_small(arena *memory, const ir_func *fn)
{
    return promote(memory, fn, MOST_SCALARS_UNROLLED);
}

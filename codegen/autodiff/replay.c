/* Running a block again inside the adjoint, and noting what its regions need to be replayed in
 * their turn: a loop's trip count, and the local arrays that change from there on. */
#include "codegen/autodiff/reverser.h"

void copy_cells(ir_func *fn, ir_value to, ir_value to_offset, ir_value from, ir_value from_offset,
                uint32_t count)
{
    ir_value cell = count == 1 ? ir_int(fn, IR_I32, 0) : ir_loop(fn, ir_int(fn, IR_I32, count));
    ir_value value = ir_local_load(fn, from, ir_binary(fn, IR_ADD, from_offset, cell));
    ir_local_store(fn, to, ir_binary(fn, IR_ADD, to_offset, cell), value);
    if (count != 1)
        ir_end(fn);
}

static bool has_snapshot(const snapshot *list, ir_value local)
{
    while (list && list->local != local)
        list = list->next;
    return list != NULL;
}

static void take_snapshot(reverser *rv, ir_value opener, ir_value local)
{
    ir_func *fn = rv->r.to;
    ir_inst declaration = *ir_at(rv->r.from, local);
    declaration.flags = IR_UNINITIALIZED;

    snapshot *taken = NEW(fn->memory, snapshot);
    *taken = (snapshot){local, ir_emit(fn, declaration), rv->snapshots[opener]};
    rv->snapshots[opener] = taken;
    ir_value zero = ir_int(fn, IR_I32, 0);
    copy_cells(fn, taken->copy, zero, rv->r.map[local], zero, (uint32_t)declaration.bits);
}

static void take_snapshots(reverser *rv, ir_value opener)
{
    rv->snapshots[opener] = NULL;
    for (ir_value v = opener; v < ir_end_of(rv->r.from, opener); v++) {
        const ir_inst *inst = ir_at(rv->r.from, v);
        ir_value local = inst->arg[0];
        if (inst->op != IR_LOCAL_LOAD || local > opener || !rv->live.kept[local])
            continue;
        ir_value last_store = rv->live.next_store[local];
        if (last_store > opener && !has_snapshot(rv->snapshots[opener], local))
            take_snapshot(rv, opener, local);
    }
}

static void replay_range(reverser *rv, ir_value first, ir_value last)
{
    for (ir_value v = first; v < last; v++) {
        const ir_inst *inst = ir_at(rv->r.from, v);
        if (!rv->live.kept[v])
            rv->r.map[v] = 0;
        else if (inst->op == IR_RULE_OUTPUT)
            rv->r.map[v] = rv->r.map[inst->arg[0]];
        else
            rewrite_copy(&rv->r, v);
    }
}

static void replay_and_count(reverser *rv, ir_value loop)
{
    ir_func *fn = rv->r.to;
    const ir_inst *inst = ir_at(rv->r.from, loop);
    ir_value body = ir_loop_body(rv->r.from, loop);
    ir_value after = ir_next(rv->r.from, loop);
    if (inst->arg[0] && !ir_at(rv->r.from, inst->link)->arg[0]) {
        replay_range(rv, loop, after);
        rv->trips[loop] = rv->r.map[inst->arg[0]];
        return;
    }

    ir_value count = ir_local(fn, inst->type, 1);
    replay_range(rv, loop, body);
    ir_set(fn, count, ir_binary(fn, IR_ADD, rv->r.map[loop], ir_int(fn, inst->type, 1)));
    replay_range(rv, body, after);
    rv->trips[loop] = ir_get(fn, count);
}

void replay_block(reverser *rv, ir_value first, ir_value last)
{
    for (ir_value v = first; v < last; v = ir_next(rv->r.from, v)) {
        ir_op op = ir_at(rv->r.from, v)->op;
        bool is_reversed = ir_opens_region(op) && rv->activity->has_adjoint[v];
        if (is_reversed)
            take_snapshots(rv, v);
        if (is_reversed && op == IR_LOOP)
            replay_and_count(rv, v);
        else
            replay_range(rv, v, ir_next(rv->r.from, v));
    }
}

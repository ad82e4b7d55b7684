/* Running a block again inside the adjoint, and noting what its regions need to be replayed in
 * their turn: a loop's trip count, and the local arrays that change from there on. */
#include <string.h>

#include "codegen/autodiff/journal.h"
#include "codegen/autodiff/loop_tangents.h"
#include "codegen/autodiff/rules.h"
#include "codegen/autodiff/running_extremum.h"
#include "codegen/block/block.h"

void copy_cells(ir_func *fn, ir_value to, ir_value to_offset, ir_value from, ir_value from_offset,
                uint32_t count)
{
    bool is_shared = fn->block.form == IR_PARALLEL_BLOCK && !block_loop_around(fn, fn->region);
    ir_value cell = ir_int(fn, IR_I32, 0);
    if (count != 1)
        cell = is_shared ? block_parallel_loop(fn, count) : ir_loop(fn, ir_int(fn, IR_I32, count));
    ir_value value = ir_local_load(fn, from, ir_binary(fn, IR_ADD, from_offset, cell));
    ir_local_store(fn, to, ir_binary(fn, IR_ADD, to_offset, cell), value);
    if (count != 1)
        ir_end(fn);
}

void take_snapshot(reverser *rv, snapshot **list, ir_value local)
{
    for (const snapshot *earlier = *list; earlier; earlier = earlier->next) {
        if (earlier->local == local)
            return;
    }

    ir_func *fn = rv->r.to;
    if (rv->r.map[local] < block_loop_around(fn, fn->region))
        return; /* see reverses_in_parallel() */
    ir_inst declaration = *ir_at(rv->r.from, local);
    declaration.flags = IR_UNINITIALIZED;

    snapshot *taken = NEW(fn->memory, snapshot);
    *taken = (snapshot){local, ir_emit(fn, declaration), *list};
    *list = taken;
    ir_value zero = ir_int(fn, IR_I32, 0);
    copy_cells(fn, taken->copy, zero, rv->r.map[local], zero, (uint32_t)declaration.bits);
}

void restore_snapshots(reverser *rv, const snapshot *list)
{
    ir_func *fn = rv->r.to;
    for (; list; list = list->next) {
        ir_value zero = ir_int(fn, IR_I32, 0);
        uint32_t cells = (uint32_t)ir_at(fn, list->copy)->bits;
        copy_cells(fn, rv->r.map[list->local], zero, list->copy, zero, cells);
    }
}

static void take_snapshots(reverser *rv, ir_value opener)
{
    rv->snapshots[opener] = NULL;
    for (ir_value v = opener; v < ir_end_of(rv->r.from, opener); v++) {
        const ir_inst *inst = ir_at(rv->r.from, v);
        ir_value local = inst->arg[0];
        bool is_read = inst->op == IR_LOCAL_LOAD || inst->op == IR_MATRIX;
        if (is_read && local < opener && rv->live.kept[local] &&
            rv->live.next_store[local] > opener)
            take_snapshot(rv, &rv->snapshots[opener], local);
    }
}

static void keep_factors(reverser *rv, ir_value product)
{
    rv->snapshots[product] = NULL;
    for (int i = IR_PRODUCT_LEFT; i <= IR_PRODUCT_RIGHT; i++) {
        ir_value local = ir_at(rv->r.from, ir_at(rv->r.from, product)->arg[i])->arg[0];
        if (rv->live.kept[local] && rv->live.next_store[local] > product)
            take_snapshot(rv, &rv->snapshots[product], local);
    }
}

/* Whether the value has a copy that the next instruction can use. */
static bool is_replayed(const void *context, ir_value v)
{
    const reverser *rv = context;
    const ir_func *fn = rv->r.to;
    const ir_inst *copy = ir_at(fn, rv->r.map[v]);
    ir_value home = copy->op == IR_LOOP ? rv->r.map[v] : copy->region;
    ir_value region = fn->region;
    while (region > home)
        region = ir_at(fn, region)->region;
    return rv->r.map[v] && region == home && copy->op != IR_LOCAL;
}

/* The adjoint does not run this copy of a rule. It gives the replayed outputs their derivative, for
 * when the adjoint is differentiated in its turn. */
static void replay_rule(reverser *rv, ir_value rule)
{
    const ir_func *from = rv->r.from;
    ir_value end = ir_at(from, rule)->link;
    bool has_output = false;
    bool has_inputs = true;
    for (ir_value v = rule + 1; v < end; v++) {
        const ir_inst *inst = ir_at(from, v);
        has_output |= inst->op == IR_COTANGENT && is_replayed(rv, inst->arg[0]);
        for (int i = 0; i < IR_MAX_OPERANDS && inst->op != IR_COTANGENT; i++)
            has_inputs &= !inst->arg[i] || inst->arg[i] > rule || is_replayed(rv, inst->arg[i]);
    }
    if (!has_output)
        return;
    if (!has_inputs || !rule_is_transposable(from, rule)) {
        leave_out_rule(&rv->r, rule, is_replayed, rv);
        return;
    }
    for (ir_value v = rule; v <= end; v++) {
        const ir_inst *inst = ir_at(from, v);
        if (inst->op == IR_COTANGENT && !is_replayed(rv, inst->arg[0]))
            rv->r.map[v] = ir_real(rv->r.to, inst->type, 0);
        else if (inst->op != IR_PRINT)
            rewrite_copy(&rv->r, v);
    }
}

void replay_range(reverser *rv, ir_value first, ir_value last)
{
    for (ir_value v = first; v < last; v++) {
        const ir_inst *inst = ir_at(rv->r.from, v);
        if (inst->op == IR_RULE) {
            replay_rule(rv, v);
            v = inst->link;
        } else if (rv->reading) {
            v = journal_replay(rv, v);
        } else if (rv->live.kept[v]) {
            rewrite_copy(&rv->r, v);
        } else {
            rv->r.map[v] = 0;
        }
    }
}

/* An array from outside the loop's block lives on after it. */
static bool is_read_after(const reverser *rv, ir_value local, ir_value loop)
{
    const ir_func *from = rv->r.from;
    if (ir_at(from, local)->region != ir_at(from, loop)->region)
        return true;
    for (ir_value v = ir_next(from, loop); v < rv->live.last; v++) {
        if (ir_at(from, v)->op == IR_LOCAL_LOAD && ir_at(from, v)->arg[0] == local)
            return true;
    }
    return false;
}

/* Whether the rest of the block's replay may need the loop's trip count, results or arrays. */
static bool is_needed_later(const reverser *rv, ir_value loop)
{
    const ir_func *from = rv->r.from;
    const ir_inst *opener = ir_at(from, loop);
    if (!opener->arg[0] || ir_at(from, opener->link)->arg[0] || from->block.form != IR_ONE_THREAD)
        return true;
    for (ir_value result = opener->link + 1; result < ir_next(from, loop); result++) {
        if (rv->live.kept[result])
            return true;
    }
    for (ir_value v = loop + 1; v < opener->link; v++) {
        const ir_inst *inst = ir_at(from, v);
        if (inst->op == IR_LOCAL_STORE && inst->arg[0] < loop && rv->live.kept[v] &&
            is_read_after(rv, inst->arg[0], loop))
            return true;
    }
    return false;
}

static void replay_loop(reverser *rv, ir_value loop)
{
    bool needs_none = block_has_shared_work(rv->r.from, loop) || loop_tangents_apply(rv, loop) ||
                      find_running_extremum(rv->activity, loop).carry;
    rv->journals[loop] = needs_none ? NULL : journal_plan(rv, loop);
    bool is_needed = is_needed_later(rv, loop);
    if (rv->journals[loop]) {
        journal_write(rv, rv->journals[loop], is_needed);
        return;
    }

    ir_func *fn = rv->r.to;
    const ir_inst *inst = ir_at(rv->r.from, loop);
    ir_value body = ir_loop_body(rv->r.from, loop);
    ir_value after = ir_next(rv->r.from, loop);
    if (inst->arg[0] && !ir_at(rv->r.from, inst->link)->arg[0]) {
        if (is_needed)
            replay_range(rv, loop, after);
        else
            memset(&rv->r.map[loop], 0, (after - loop) * sizeof(ir_value));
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
        bool is_reversed = ir_opens_region(op) && rv->activity->has_adjoint[v] && !rv->reading;
        if (is_reversed)
            take_snapshots(rv, v);
        if (op == IR_PRODUCT && rv->activity->has_adjoint[v])
            keep_factors(rv, v);
        if (is_reversed && op == IR_LOOP)
            replay_loop(rv, v);
        else
            replay_range(rv, v, ir_next(rv->r.from, v));
    }
}

/* Writing a journal, and reading it on the way back. */
#include "codegen/autodiff/journal.h"

/* Numbers the loop's present trip. An adjoint that is launched alone may be about to fault, and
 * so be past the bound of its trips. */
static void open_frame(reverser *rv, const journal *j, ir_value loop)
{
    ir_func *fn = rv->r.to;
    journal_entry *entry = journal_at(j, loop);
    if (!entry->is_framed)
        return;

    ir_value last = ir_binary(fn, IR_SUB, entry->stride, ir_int(fn, IR_I32, 1));
    entry->frame = ir_binary(fn, IR_MIN, ir_cast(fn, IR_I32, rv->r.map[loop]), last);
    if (loop == j->nest)
        return;
    ir_value outer = journal_at(j, journal_loop_of(rv->r.from, loop))->frame;
    entry->frame = ir_binary(fn, IR_ADD, ir_binary(fn, IR_MUL, outer, entry->stride), entry->frame);
}

static ir_value frame_of(const reverser *rv, const journal *j, ir_value v)
{
    return journal_at(j, journal_loop_of(rv->r.from, v))->frame;
}

/* ------------------------------------------------------------------------------------ writing */

static void save(reverser *rv, const journal *j, ir_value v, ir_value value)
{
    if (v > j->end || !journal_at(j, v)->is_saved)
        return;
    ir_if(rv->r.to, j->fits);
    ir_local_store(rv->r.to, journal_at(j, v)->cells, frame_of(rv, j, v), value);
    ir_end(rv->r.to);
}

static void write_loop(reverser *rv, const journal *j, ir_value loop);

static void write_range(reverser *rv, const journal *j, ir_value first, ir_value last)
{
    const ir_func *from = rv->r.from;
    for (ir_value v = first; v < last;) {
        const ir_inst *inst = ir_at(from, v);
        bool is_whole = inst->op == IR_LOOP || inst->op == IR_RULE;
        ir_value next = is_whole ? ir_next(from, v) : v + 1;
        if (inst->op == IR_LOCAL_STORE && journal_at(j, v)->is_saved) {
            ir_inst store = rewrite_operands(&rv->r, v);
            save(rv, j, v, ir_local_load(rv->r.to, store.arg[0], store.arg[1]));
        }

        if (inst->op == IR_LOOP && rv->live.kept[v])
            write_loop(rv, j, v);
        else
            replay_range(rv, v, next);
        if (inst->op == IR_LOCAL_LOAD)
            save(rv, j, v, rv->r.map[v]);
        v = next;
    }
}

static void write_loop(reverser *rv, const journal *j, ir_value loop)
{
    const ir_func *from = rv->r.from;
    ir_func *fn = rv->r.to;
    const ir_inst *inst = ir_at(from, loop);
    ir_value body = ir_loop_body(from, loop);
    ir_value end = inst->link;
    ir_value after = ir_next(from, loop);

    ir_value count = ir_local(fn, inst->type, 1);
    replay_range(rv, loop, body);
    ir_set(fn, count, ir_binary(fn, IR_ADD, rv->r.map[loop], ir_int(fn, inst->type, 1)));
    open_frame(rv, j, loop);
    for (ir_value carry = loop + 1; carry < body; carry++)
        save(rv, j, carry, rv->r.map[carry]);
    write_range(rv, j, body, end);
    replay_range(rv, end, after);

    rv->trips[loop] = ir_at(from, end)->arg[0] ? ir_get(fn, count) : rv->r.map[inst->arg[0]];
    save(rv, j, end, rv->trips[loop]);
    for (ir_value result = end + 1; result < after; result++)
        save(rv, j, result, rv->r.map[result]);
}

void journal_write(reverser *rv, journal *j, bool is_needed_later)
{
    if (!is_needed_later)
        ir_if(rv->r.to, j->fits);
    write_loop(rv, j, j->nest);
    if (!is_needed_later)
        ir_end(rv->r.to);
    for (ir_value v = j->nest; v < j->end; v++) {
        const ir_inst *inst = ir_at(rv->r.from, v);
        bool is_repeated = journal_at(j, v)->is_kept && !journal_at(j, v)->is_saved;
        if (inst->op == IR_LOCAL_LOAD && is_repeated && rv->live.next_store[inst->arg[0]] > j->end)
            take_snapshot(rv, &j->final_arrays, inst->arg[0]);
    }
}

/* ------------------------------------------------------------------------------------ reading */

static ir_value saved(reverser *rv, ir_value v)
{
    const journal_entry *entry = journal_at(rv->reading, v);
    return entry->is_saved ? ir_local_load(rv->r.to, entry->cells, frame_of(rv, rv->reading, v))
                           : 0;
}

void journal_begin_trip(reverser *rv, ir_value loop)
{
    open_frame(rv, rv->reading, loop);
    ir_value body = ir_loop_body(rv->r.from, loop);
    for (ir_value carry = loop + 1; carry < body; carry++)
        rv->r.map[carry] = saved(rv, carry);
}

ir_value journal_replay(reverser *rv, ir_value v)
{
    const ir_inst *inst = ir_at(rv->r.from, v);
    const journal_entry *entry = journal_at(rv->reading, v);
    if (inst->op == IR_LOOP) {
        bool may_exit = ir_at(rv->r.from, inst->link)->arg[0];
        rv->trips[v] = may_exit ? saved(rv, inst->link) : rv->r.map[inst->arg[0]];
        return inst->link;
    }

    if (!entry->is_kept || inst->op == IR_LOCAL)
        rv->r.map[v] = 0;
    else if (entry->is_saved)
        rv->r.map[v] = saved(rv, v);
    else
        rewrite_copy(&rv->r, v);
    return v;
}

void journal_undo(reverser *rv, ir_value store)
{
    ir_inst mapped = rewrite_operands(&rv->r, store);
    ir_local_store(rv->r.to, mapped.arg[0], mapped.arg[1], saved(rv, store));
}

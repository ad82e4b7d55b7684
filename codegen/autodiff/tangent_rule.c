/* The tangent of a function with a custom derivative. The rule runs once for each result, with a
 * cotangent of one for that and zero for the others, and so gives a row of the Jacobian. */
#include "codegen/autodiff/partials.h"
#include "codegen/autodiff/rules.h"
#include "codegen/autodiff/tangent_sweep.h"

enum {
    MOST_UNROLLED_ROWS = 3
};

typedef struct {
    tangent_sweep *ts;
    ir_value rule;
    LIST(ir_value) outputs; /* the active ones */
    ir_type type;           /* wide enough for each */
} transposer;

/* The output's place in the list, or the list's length. */
static uint32_t row_of(const transposer *t, ir_value output)
{
    uint32_t row = 0;
    while (row < t->outputs.count && t->outputs.items[row] != output)
        row++;
    return row;
}

static void find_outputs(transposer *t)
{
    const ir_func *from = t->ts->r.from;
    t->type = IR_F32;
    for (ir_value v = t->rule + 1; v < ir_at(from, t->rule)->link; v++) {
        const ir_inst *inst = ir_at(from, v);
        if (inst->op != IR_COTANGENT || !is_active(t->ts->activity, inst->arg[0]) ||
            row_of(t, inst->arg[0]) < t->outputs.count)
            continue;
        PUSH(t->ts->r.to->memory, &t->outputs, inst->arg[0]);
        if (inst->type == IR_F64)
            t->type = IR_F64;
    }
}

static void add_term(ir_func *fn, ir_value sum, ir_value entry, ir_value tangent)
{
    const ir_value factors[PARTIAL_INPUTS] = {tangent, entry};
    ir_value term =
        ir_cast(fn, ir_type_of(fn, sum), partial_apply(fn, IR_MUL, 0, factors, tangent));
    ir_set(fn, sum, ir_binary(fn, IR_ADD, ir_get(fn, sum), term));
}

/* That row of the Jacobian, times the tangents of the inputs. `row` is an i32 of the result. */
static void apply_row(transposer *t, ir_value row, ir_value products)
{
    tangent_sweep *ts = t->ts;
    const ir_func *from = ts->r.from;
    ir_func *fn = ts->r.to;
    ir_value sum = ir_variable(fn, ir_real(fn, t->type, -0.0));
    for (ir_value v = t->rule + 1; v < ir_at(from, t->rule)->link; v++) {
        const ir_inst *inst = ir_at(from, v);
        ir_inst mapped = rewrite_operands(&ts->r, v);
        if (inst->op == IR_COTANGENT) {
            ir_value own_row = ir_int(fn, IR_I32, row_of(t, inst->arg[0]));
            ts->r.map[v] = ir_cast(fn, inst->type, ir_binary(fn, IR_EQ, row, own_row));
        } else if (inst->op == IR_PROPAGATE) {
            if (ts->tangent[inst->arg[0]])
                add_term(fn, sum, mapped.arg[1], ts->tangent[inst->arg[0]]);
        } else if (is_in_gradient(from, inst)) {
            if (!ir_is_float(inst->type) || !ts->activity->has_gradient[inst->root])
                continue;
            ir_value element = ts->r.map[ir_at(from, inst->arg[0])->arg[0]];
            ir_value cell = tangent_address(ts, element);
            add_term(fn, sum, mapped.arg[1], ir_load(fn, inst->type, cell, (uint32_t)inst->bits));
        } else if (inst->op != IR_PRINT && inst->op != IR_GRADIENT) {
            rewrite_copy(&ts->r, v);
        }
    }
    ir_local_store(fn, products, row, ir_get(fn, sum));
}

void push_rule(tangent_sweep *ts, ir_value rule)
{
    ir_func *fn = ts->r.to;
    transposer t = {.ts = ts, .rule = rule};
    find_outputs(&t);
    uint32_t rows = t.outputs.count;
    if (!rows)
        return;

    ir_value products = ir_local(fn, t.type, rows);
    if (rows > MOST_UNROLLED_ROWS) {
        apply_row(&t, ir_loop(fn, ir_int(fn, IR_I32, rows)), products);
        ir_end(fn);
    } else {
        for (uint32_t row = 0; row < rows; row++)
            apply_row(&t, ir_int(fn, IR_I32, row), products);
    }
    for (uint32_t row = 0; row < rows; row++) {
        ir_value output = t.outputs.items[row];
        ir_value product = ir_local_load(fn, products, ir_int(fn, IR_I32, row));
        ts->tangent[output] = ir_cast(fn, ir_type_of(ts->r.from, output), product);
    }
}

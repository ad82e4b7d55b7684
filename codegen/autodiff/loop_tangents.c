#include "codegen/autodiff/loop_tangents.h"

#include "codegen/autodiff/partials.h"

enum {
    MOST_INPUTS = 2 /* a third tangent costs more than the replay that it saves */
};

/* The derivatives by one input. Both arrays are indexed by a value's distance from the loop. */
typedef struct {
    ir_value input;
    ir_value *variables; /* of each active carry and phi */
    ir_value *in_trip;   /* 0 stands for zero */
} direction;

struct loop_tangents {
    reverser *rv;
    ir_func *fn;
    ir_value loop;
    ir_value body;
    ir_value end;
    direction directions[MOST_INPUTS];
    uint32_t count;
};

static const ir_inst *original(const loop_tangents *t, ir_value v)
{
    return ir_at(t->rv->r.from, v);
}

static bool passes_its_operand_on(ir_op op)
{
    return op == IR_CAST || op == IR_MASKED || op == IR_UNIT;
}

static bool is_join(ir_op op)
{
    return op == IR_CARRY || op == IR_PHI;
}

static bool note_input(loop_tangents *t, ir_value value)
{
    if (value > t->loop || !is_active(t->rv->activity, value))
        return true;
    for (uint32_t d = 0; d < t->count; d++) {
        if (t->directions[d].input == value)
            return true;
    }
    if (t->count == MOST_INPUTS)
        return false;
    t->directions[t->count++].input = value;
    return true;
}

static bool find_inputs(loop_tangents *t)
{
    const activity *a = t->rv->activity;
    for (ir_value v = t->loop + 1; v < t->end; v++) {
        const ir_inst *inst = original(t, v);
        /* Branches are replayed, by which time a local array may have changed. */
        if (inst->op == IR_LOCAL_LOAD && inst->region != t->loop)
            return false;
        if (!a->has_adjoint[v] || inst->op == IR_IF)
            continue;
        bool is_sum = is_join(inst->op) || inst->op == IR_REJOIN;
        if (!is_sum && !ir_is_arithmetic(inst->op) && !passes_its_operand_on(inst->op))
            return false;
        for (int i = 0; i < IR_MAX_OPERANDS; i++) {
            if (!note_input(t, inst->arg[i]))
                return false;
        }
    }
    return true;
}

/* 0 if it is zero. */
static ir_value tangent_of(const loop_tangents *t, const direction *d, ir_value value)
{
    if (value == d->input)
        return ir_real(t->fn, original(t, value)->type, 1);
    return value > t->loop ? d->in_trip[value - t->loop] : 0;
}

static ir_value tangent_or_zero(const loop_tangents *t, const direction *d, ir_value value)
{
    ir_value tangent = tangent_of(t, d, value);
    return tangent ? tangent : ir_real(t->fn, original(t, value)->type, 0);
}

bool loop_tangents_apply(reverser *rv, ir_value loop)
{
    return find_inputs(
        &(loop_tangents){.rv = rv, .loop = loop, .end = ir_end_of(rv->r.from, loop)});
}

loop_tangents *loop_tangents_begin(reverser *rv, ir_value loop)
{
    loop_tangents *t = NEW(rv->r.to->memory, loop_tangents);
    *t = (loop_tangents){.rv = rv, .fn = rv->r.to, .loop = loop};
    t->body = ir_loop_body(rv->r.from, loop);
    t->end = ir_end_of(rv->r.from, loop);
    if (!find_inputs(t))
        return NULL;

    for (direction *d = t->directions; d < t->directions + t->count; d++) {
        d->variables = NEW_ARRAY(t->fn->memory, ir_value, t->end - loop);
        d->in_trip = NEW_ARRAY(t->fn->memory, ir_value, t->end - loop);
        for (ir_value carry = loop + 1; carry < t->body; carry++) {
            if (is_active(rv->activity, carry))
                d->variables[carry - loop] =
                    ir_variable(t->fn, tangent_or_zero(t, d, original(t, carry)->arg[0]));
        }
    }
    return t;
}

static ir_value arithmetic_tangent(const loop_tangents *t, const direction *d, ir_value v)
{
    ir_inst mapped = rewrite_operands(&t->rv->r, v);
    mapped.op = differentiated_as(mapped.op);
    const ir_value inputs[] = {mapped.arg[0], mapped.arg[1], mapped.arg[2], t->rv->r.map[v]};
    ir_value sum = 0;
    for (unsigned i = 0; i < ir_operand_count(mapped.op); i++) {
        ir_value tangent = tangent_of(t, d, original(t, v)->arg[i]);
        if (!tangent || !partial_exists(mapped.op, i))
            continue;
        /* In reverse, a zero partial would hide an infinite one before it. So it must here. */
        ir_value term =
            partial_times(t->fn, mapped.op, i, inputs, tangent, ZERO_SEED_WINS | ZERO_PARTIAL_WINS);
        sum = sum ? ir_binary(t->fn, IR_ADD, sum, term) : term;
    }
    return sum;
}

static ir_value tangent_in_trip(const loop_tangents *t, const direction *d, ir_value v)
{
    const ir_inst *inst = original(t, v);
    if (!is_active(t->rv->activity, v))
        return 0;
    if (is_join(inst->op))
        return ir_get(t->fn, d->variables[v - t->loop]);
    if (passes_its_operand_on(inst->op))
        return ir_cast(t->fn, inst->type, tangent_or_zero(t, d, inst->arg[0]));
    return arithmetic_tangent(t, d, v);
}

/* Gives each carry or phi from `first` up to `last` the tangent of that operand. */
static void join(const loop_tangents *t, ir_value first, ir_value last, int operand)
{
    for (const direction *d = t->directions; d < t->directions + t->count; d++) {
        for (ir_value v = first; v < last; v++) {
            ir_value variable = d->variables[v - t->loop];
            if (variable)
                ir_set(t->fn, variable, tangent_or_zero(t, d, original(t, v)->arg[operand]));
        }
    }
}

static void step_block(const loop_tangents *t, ir_value first, ir_value last);

static void step_if(const loop_tangents *t, ir_value branch)
{
    reverser *rv = t->rv;
    ir_value phis = ir_end_of(rv->r.from, branch) + 1;
    ir_value after = ir_next(rv->r.from, branch);
    for (const direction *d = t->directions; d < t->directions + t->count; d++) {
        for (ir_value phi = phis; phi < after; phi++) {
            if (is_active(rv->activity, phi))
                d->variables[phi - t->loop] = ir_local(t->fn, original(t, phi)->type, 1);
        }
    }

    ir_if(t->fn, rewrite_operands(&rv->r, branch).arg[0]);
    ir_value opener = branch;
    for (int side = 0; side < 2; side++) {
        ir_value last = original(t, opener)->link;
        if (side == 1)
            ir_else(t->fn);
        keep_adjoint_needs(&rv->live, rv->activity, opener + 1, last);
        replay_block(rv, opener + 1, last);
        step_block(t, opener + 1, last);
        join(t, phis, after, side);
        opener = last;
    }
    ir_end(t->fn);
}

static void step_block(const loop_tangents *t, ir_value first, ir_value last)
{
    for (ir_value v = first; v < last; v++) {
        if (original(t, v)->op == IR_IF && t->rv->activity->has_adjoint[v]) {
            step_if(t, v);
            v = ir_end_of(t->rv->r.from, v);
        }
        for (const direction *d = t->directions; d < t->directions + t->count; d++)
            d->in_trip[v - t->loop] = tangent_in_trip(t, d, v);
    }
}

void loop_tangents_step(const loop_tangents *t)
{
    step_block(t, t->loop + 1, t->end);
    join(t, t->loop + 1, t->body, 1);
}

void loop_tangents_finish(const loop_tangents *t, const ir_value *cotangents)
{
    ir_func *fn = t->fn;
    for (const direction *d = t->directions; d < t->directions + t->count; d++) {
        for (uint32_t place = 1; place < t->body - t->loop; place++) {
            if (!d->variables[place])
                continue;
            ir_value seed = ir_get(fn, cotangents[place]);
            ir_value tangent = ir_get(fn, d->variables[place]);
            ir_value product = ir_binary(fn, IR_MUL, seed, tangent);
            product = zero_unless(fn, seed, zero_unless(fn, tangent, product));
            add_cotangent(t->rv, d->input, ir_cast(fn, original(t, d->input)->type, product));
        }
    }
}

void loop_tangents_pass_term(const loop_tangents *t, factored_list *waiting, factored_term term)
{
    ir_func *fn = t->fn;
    for (const direction *d = t->directions; d < t->directions + t->count; d++) {
        ir_value tangent = ir_get(fn, d->variables[term.value - t->loop]);
        ir_value factor = ir_binary(fn, IR_MUL, term.factor, tangent);
        factor = zero_unless(fn, term.factor, zero_unless(fn, tangent, factor));
        factored_term passed = {d->input, term.weight, factor, true, true, term.is_screened};
        add_converted_term(t->rv, waiting, passed);
    }
}

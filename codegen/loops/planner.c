#include "codegen/loops/planner.h"

#include <string.h>

#include "codegen/ir/evaluate.h"
#include "codegen/ir/purpose.h"

static const double UNKNOWN_TRIPS = 4;
static const double MEAN_PART_OF_TRIANGLE = 1.0 / 3;

/* ---------------------------------------------------------------------------------------- sizes */

static ir_bits evaluate(const ir_func *sizes, ir_value v, const ir_arguments *arguments,
                        const ir_bits *values)
{
    const ir_inst *inst = ir_at(sizes, v);
    if (!inst->arg[0])
        return ir_launch_value(inst, arguments);
    return ir_evaluate(sizes, inst, values[inst->arg[0]], values[inst->arg[1]],
                       values[inst->arg[2]]);
}

bool loop_plan_fits(const loop_plan *plan, const ir_arguments *arguments, ir_bits *values)
{
    ir_value next = 1;
    values[0] = 0;
    for (uint32_t i = 0; i < plan->guards.count; i++) {
        plan_guard guard = plan->guards.items[i];
        for (; next <= guard.condition; next++)
            values[next] = evaluate(plan->sizes, next, arguments, values);
        if ((values[guard.condition] != 0) != guard.holds)
            return false;
    }
    for (; next < plan->sizes->insts.count && plan->steps.count; next++)
        values[next] = evaluate(plan->sizes, next, arguments, values);
    return true;
}

static bool guard(planner *p, ir_value condition)
{
    const ir_func *sizes = p->plan->sizes;
    while (p->values.count <= condition) {
        ir_value next = p->values.count;
        ir_bits value = next ? evaluate(sizes, next, p->arguments, p->values.items) : 0;
        PUSH(p->memory, &p->values, value);
    }
    plan_guard made = {condition, p->values.items[condition] != 0};
    PUSH(sizes->memory, &p->plan->guards, made);
    return made.holds;
}

plan_size size_constant(planner *p, double value)
{
    return ir_real(p->plan->sizes, IR_F64, value);
}

plan_size size_add(planner *p, plan_size a, plan_size b)
{
    return ir_binary(p->plan->sizes, IR_ADD, a, b);
}

plan_size size_multiply(planner *p, plan_size a, plan_size b)
{
    return ir_binary(p->plan->sizes, IR_MUL, a, b);
}

plan_size size_scale(planner *p, plan_size a, double factor)
{
    return size_multiply(p, a, size_constant(p, factor));
}

plan_size size_divide_up(planner *p, plan_size a, plan_size b)
{
    return ir_unary(p->plan->sizes, IR_CEIL, ir_binary(p->plan->sizes, IR_DIV, a, b));
}

plan_size size_clamp(planner *p, plan_size a, double least, double most)
{
    plan_size raised = ir_binary(p->plan->sizes, IR_MAX, a, size_constant(p, least));
    return ir_binary(p->plan->sizes, IR_MIN, raised, size_constant(p, most));
}

bool size_is_below(planner *p, plan_size a, plan_size b)
{
    return guard(p, ir_binary(p->plan->sizes, IR_LT, a, b));
}

bool size_reaches(planner *p, plan_size a, double least)
{
    return !size_is_below(p, a, size_constant(p, least));
}

bool size_is_multiple(planner *p, plan_size a, uint32_t factor)
{
    plan_size rounded = size_scale(p, size_divide_up(p, a, size_constant(p, factor)), factor);
    return !size_is_below(p, a, rounded);
}

/* `copies` has the values that are there already. */
static ir_value copy_to_sizes(planner *p, const ir_func *fn, ir_value v, ir_value *copies)
{
    if (!v || copies[v])
        return copies[v];
    ir_inst inst = *ir_at(fn, v);
    if (inst.op == IR_PARAM && inst.bits >= p->own_params)
        return ir_cast(p->plan->sizes, IR_I32, p->plan->params.items[inst.bits - p->own_params]);
    for (int i = 0; i < IR_MAX_OPERANDS; i++)
        inst.arg[i] = copy_to_sizes(p, fn, inst.arg[i], copies);
    copies[v] = ir_emit(p->plan->sizes, inst);
    return copies[v];
}

plan_size size_of(planner *p, const ir_func *fn, ir_value invariant)
{
    ir_value *copies = NEW_ARRAY(p->memory, ir_value, invariant + 1);
    return ir_cast(p->plan->sizes, IR_F64, copy_to_sizes(p, fn, invariant, copies));
}

static void update_lists(const planner *p, ir_func *fn)
{
    while (fn->params.count < p->lists->params.count)
        ir_add_param(fn, p->lists->params.items[fn->params.count]);
    while (fn->roots.count < p->lists->roots.count)
        ir_add_root(fn, p->lists->roots.items[fn->roots.count]);
}

ir_value size_in(planner *p, ir_func *fn, plan_size size)
{
    const ir_inst *known = ir_at(p->plan->sizes, size);
    if (known->op == IR_CONSTANT)
        return ir_constant(fn, IR_I32, ir_convert(IR_I32, IR_F64, known->bits));
    uint32_t index = 0;
    while (index < p->plan->params.count && p->plan->params.items[index] != size)
        index++;
    if (index == p->plan->params.count) {
        PUSH(p->plan->sizes->memory, &p->plan->params, size);
        ir_add_param(p->lists, (ir_param){.name = "size", .type = IR_I32});
    }
    update_lists(p, fn);
    return ir_param_value(fn, p->own_params + index);
}

plan_size threads_of(planner *p, const plan_step *step)
{
    plan_size threads = step->dim[0];
    for (uint32_t axis = 1; axis < step->fn->rank; axis++)
        threads = size_multiply(p, threads, step->dim[axis]);
    return threads;
}

/* A loop that walks a row covers a part of it. If an array gives its bounds, the threads probably
 * share the row out among them. */
plan_size trips_of(planner *p, const plan_step *step, const nest *n, ir_value loop)
{
    const ir_func *fn = n->fn;
    ir_value trips = ir_at(fn, loop)->arg[0];
    if (trips && n->variance[trips].invariant)
        return size_clamp(p, size_of(p, fn, trips), 0, INT32_MAX);
    const ir_inst *limit = ir_at(fn, trips);
    for (int i = 0; i < 2 && limit->op == IR_MIN; i++) {
        if (n->variance[limit->arg[i]].invariant)
            return size_clamp(p, size_of(p, fn, limit->arg[i]), 0, INT32_MAX);
    }
    for (ir_value v = loop + 1; v < ir_at(fn, loop)->link && n->of[trips].is_formula; v++) {
        const ir_inst *element = ir_at(fn, v);
        if (element->op != IR_ELEMENT || !nest_walks_row(n, v, nest_variable(n, loop)) ||
            (uint32_t)element->root >= p->plan->sizes->roots.count)
            continue;
        ir_func *sizes = p->plan->sizes;
        uint32_t last = fn->roots.items[element->root].ndim - 1;
        plan_size row = ir_cast(sizes, IR_F64, ir_shape(sizes, element->root, last));
        return n->of[trips].loads && !last ? size_divide_up(p, row, threads_of(p, step))
                                           : size_scale(p, row, MEAN_PART_OF_TRIANGLE);
    }
    return size_constant(p, UNKNOWN_TRIPS);
}

/* ---------------------------------------------------------------------------------------- steps */

int32_t temporary_new(planner *p, ir_func *fn, uint32_t element_size, uint32_t ndim,
                      const plan_size *shape)
{
    plan_temporary made = {0};
    memcpy(made.shape, shape, ndim * sizeof *shape);
    PUSH(p->plan->sizes->memory, &p->plan->temporaries, made);

    /* Its role tells profilers whose step it is. */
    bool in_adjoint = strncmp(ir_purpose(p->lists), "adjoint", strlen("adjoint")) == 0;
    int32_t root =
        ir_add_root(p->lists, (ir_root){.name = "temporary",
                                        .element_size = element_size,
                                        .ndim = ndim,
                                        .role = in_adjoint ? IR_ROOT_SCRATCH : IR_ROOT_STAGING,
                                        .facts.contiguous = true});
    update_lists(p, fn);
    return root;
}

rewriter step_begin(planner *p, const ir_func *from, uint32_t rank)
{
    rewriter r = rewrite_begin(p->memory, from);
    r.to->rank = rank;
    update_lists(p, r.to);
    return r;
}

const ir_func *step_finish(planner *p, arena *memory, const ir_func *fn)
{
    ir_func *whole = ir_clone(p->memory, fn);
    update_lists(p, whole);
    ir_find_usage(whole);
    ir_facts *facts = NEW_ARRAY(p->memory, ir_facts, whole->roots.count);
    for (uint32_t i = 0; i < whole->roots.count; i++)
        facts[i] = whole->roots.items[i].facts;
    const ir_func *finished = NULL;
    or_raise(codegen_specialise(memory, whole, facts, whole->rank, 0, &finished));
    return finished;
}

void unflatten(planner *p, ir_func *fn, ir_value number, const plan_size *extents, uint32_t count,
               ir_value *indices)
{
    for (uint32_t i = count; i-- > 1;) {
        ir_value extent = size_in(p, fn, extents[i]);
        ir_value quotient = ir_binary(fn, IR_DIV, number, extent);
        indices[i] = ir_binary(fn, IR_SUB, number, ir_binary(fn, IR_MUL, quotient, extent));
        number = quotient;
    }
    indices[0] = number;
}

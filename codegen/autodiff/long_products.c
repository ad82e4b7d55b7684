#include "codegen/autodiff/long_products.h"

#include "codegen/autodiff/factored_plan.h"
#include "codegen/autodiff/partials.h"
#include "codegen/ir/calls.h"
#include "codegen/ir/rewrite.h"

enum {
    LONG_PRODUCT = 3 /* multiplications, one after another */
};

typedef struct {
    uint32_t uses;     /* that are no joins */
    bool ends_product; /* one of its uses goes on with none */
    uint8_t length;    /* of the product up to here */
    bool is_carried;   /* its product goes through a carry that has no other use */
    bool is_wide;
    ir_value given[2]; /* of a join: its new operands */
} value_facts;

typedef struct {
    const activity *activity;
    const ir_func *fn;
    value_facts *of;
    rewriter r;
} job;

/* ------------------------------------------------------------------------------------ analysis */

static bool is_join(const ir_func *fn, const ir_inst *inst)
{
    return inst->op == IR_CARRY || inst->op == IR_RESULT || inst->op == IR_SELECT ||
           (inst->op == IR_PHI && !ir_is_call(ir_at(fn, inst->link)));
}

static bool multiplies(const ir_inst *inst, unsigned operand)
{
    return is_product(inst->op) ? operand < 2 : inst->op == IR_DIV && operand == 0;
}

/* Whether a product that is this operand goes on in the instruction, or ends in it. */
static bool takes_product(const ir_func *fn, const ir_inst *inst, unsigned operand)
{
    return multiplies(inst, operand) || inst->op == IR_NEG || is_logarithm(inst->op) ||
           is_join(fn, inst);
}

static void count_uses(job *j)
{
    for (ir_value v = 1; v < j->fn->insts.count; v++) {
        const ir_inst *inst = ir_at(j->fn, v);
        bool passes_cotangents = j->activity->has_adjoint[v] || inst->op == IR_PROPAGATE;
        for (unsigned i = is_square(inst); i < IR_MAX_OPERANDS && passes_cotangents; i++) {
            if (!takes_cotangent(j->activity, inst, i))
                continue;
            value_facts *operand = &j->of[inst->arg[i]];
            operand->uses += !is_join(j->fn, inst);
            operand->ends_product |= operand->uses > 1 || !takes_product(j->fn, inst, i);
        }
    }
}

static bool may_be_part(const ir_func *fn, ir_value v)
{
    const ir_inst *inst = ir_at(fn, v);
    return inst->op == IR_MUL || inst->op == IR_DIV || inst->op == IR_NEG || is_join(fn, inst);
}

/* Only a loop's product goes on through a choice. Others would widen whole trees of guards. */
static bool is_plain_choice(const job *j, ir_value v)
{
    ir_op op = ir_at(j->fn, v)->op;
    return (op == IR_PHI || op == IR_SELECT) && !j->of[v].is_carried;
}

/* Whether an operand is the earlier part of the instruction's product. */
static bool is_link(const job *j, ir_value v, unsigned operand)
{
    const ir_inst *inst = ir_at(j->fn, v);
    ir_value part = inst->arg[operand];
    if (inst->op == IR_RESULT)
        return operand == 0; /* it has its carry's type */
    return may_be_part(j->fn, part) && ir_type_of(j->fn, part) == IR_F32 &&
           takes_cotangent(j->activity, inst, operand) && !j->of[part].ends_product &&
           !is_plain_choice(j, part) && !is_plain_choice(j, v);
}

/* A factor that is there already takes a derivative no further than it takes the value. */
static bool has_new_factor(const ir_func *fn, const ir_inst *inst, unsigned operand)
{
    const ir_inst *part = ir_at(fn, inst->arg[operand]);
    ir_value other = inst->arg[!operand];
    if (!multiplies(inst, operand) || scales_mildly(fn, inst, operand))
        return false;
    return part->op != IR_MUL || (other != part->arg[0] && other != part->arg[1]);
}

/* Gives whether any is long. */
static bool measure_products(job *j)
{
    bool any = false;
    for (ir_value v = 1; v < j->fn->insts.count; v++) {
        const ir_inst *inst = ir_at(j->fn, v);
        value_facts *facts = &j->of[v];
        if (inst->type != IR_F32 || !is_active(j->activity, v))
            continue;
        if (inst->op == IR_CARRY && !facts->ends_product && may_be_part(j->fn, inst->arg[1])) {
            facts->is_carried = true;
            facts->length = LONG_PRODUCT - 1;
        }
        for (unsigned i = 0; i < IR_MAX_OPERANDS && may_be_part(j->fn, v); i++)
            facts->is_carried |=
                j->of[inst->arg[i]].is_carried && !j->of[inst->arg[i]].ends_product;

        bool is_of_loop = inst->op == IR_CARRY || inst->op == IR_RESULT;
        for (unsigned i = 0; i < IR_MAX_OPERANDS && !is_of_loop; i++) {
            if (!takes_cotangent(j->activity, inst, i))
                continue;
            unsigned length = is_link(j, v, i) ? j->of[inst->arg[i]].length : 0;
            length += has_new_factor(j->fn, inst, i);
            if (length > facts->length && length <= LONG_PRODUCT)
                facts->length = (uint8_t)length;
            facts->is_wide |= length >= LONG_PRODUCT;
        }
        any |= facts->is_wide;
    }
    return any;
}

/* Gives whether that reached any more of their parts. */
static bool spread_width(job *j)
{
    bool changed = false;
    for (ir_value v = j->fn->insts.count - 1; v > 0; v--) {
        const ir_inst *inst = ir_at(j->fn, v);
        bool may_link = is_active(j->activity, v) || inst->op == IR_RESULT;
        for (unsigned i = 0; i < IR_MAX_OPERANDS && may_link; i++) {
            value_facts *part = &j->of[inst->arg[i]];
            if (part->is_wide != j->of[v].is_wide && is_link(j, v, i))
                changed = part->is_wide = j->of[v].is_wide = true;
        }
    }
    return changed;
}

/* ----------------------------------------------------------------------------------- rewriting */

static ir_value operand_as(job *j, ir_value value, bool is_wide)
{
    ir_value held = j->r.map[value];
    bool converts = ir_type_of(j->fn, value) == IR_F32 && j->of[value].is_wide != is_wide;
    return converts ? ir_cast(j->r.to, is_wide ? IR_F64 : IR_F32, held) : held;
}

static ir_inst instruction_as(job *j, ir_value v, bool is_wide)
{
    ir_inst inst = *ir_at(j->fn, v);
    j->r.to->loc = inst.loc;
    for (int i = 0; i < IR_MAX_OPERANDS; i++)
        inst.arg[i] = operand_as(j, inst.arg[i], is_wide);
    inst.type = is_wide ? IR_F64 : inst.type;
    return inst;
}

/* Converts an operand of the phis or carries from `first` on, at the place that it comes from. */
static void give_to_joins(job *j, ir_value first, ir_op op, int operand)
{
    for (ir_value v = first; v < j->fn->insts.count && ir_at(j->fn, v)->op == op; v++) {
        ir_value given = operand_as(j, ir_at(j->fn, v)->arg[operand], j->of[v].is_wide);
        j->of[v].given[operand] = given;
        if (op == IR_CARRY && operand == 1)
            j->r.to->insts.items[j->r.map[v]].arg[1] = given;
    }
}

static ir_value copy_join(job *j, ir_value v)
{
    ir_inst inst = rewrite_operands(&j->r, v);
    inst.type = j->of[v].is_wide ? IR_F64 : inst.type;
    for (int i = 0; i < 2 && inst.op != IR_RESULT; i++)
        inst.arg[i] = j->of[v].given[i];
    return ir_emit(j->r.to, inst);
}

/* It is rounded as before. */
static ir_value copy_wide(job *j, ir_value v)
{
    ir_func *fn = j->r.to;
    ir_value value = ir_cast(fn, IR_F64, ir_emit(fn, instruction_as(j, v, false)));
    ir_value held = ir_unary(fn, IR_DETACH, value);
    return ir_binary(fn, IR_REJOIN, held, ir_emit(fn, instruction_as(j, v, true)));
}

/* A rule or a call must get its inputs from outside. The builder finds these casts again. */
static void narrow_inputs(job *j, ir_value region)
{
    for (ir_value v = region + 1; v < ir_at(j->fn, region)->link; v++) {
        ir_value input = ir_at(j->fn, v)->arg[0];
        if (input < region)
            operand_as(j, input, false);
    }
}

static void copy_instruction(job *j, ir_value v)
{
    const ir_inst *inst = ir_at(j->fn, v);
    switch (inst->op) {
    case IR_ELSE:
        give_to_joins(j, inst->link + 1, IR_PHI, 0);
        ir_else(j->r.to);
        break;
    case IR_END:
        give_to_joins(j, v + 1, IR_PHI, 1);
        give_to_joins(j, inst->link + 1, IR_CARRY, 1);
        ir_end_while(j->r.to, j->r.map[inst->arg[0]]);
        break;
    case IR_PHI:
    case IR_CARRY:
    case IR_RESULT:
        j->r.map[v] = copy_join(j, v);
        break;
    default:
        if (inst->op == IR_LOOP)
            give_to_joins(j, v + 1, IR_CARRY, 0);
        j->r.map[v] =
            j->of[v].is_wide ? copy_wide(j, v) : ir_emit(j->r.to, instruction_as(j, v, false));
    }
}

activity widen_long_products(const activity *a)
{
    job j = {a, a->fn, .of = NEW_ARRAY(a->memory, value_facts, a->fn->insts.count)};
    count_uses(&j);
    if (!measure_products(&j))
        return *a;
    while (spread_width(&j))
        continue;

    j.r = rewrite_begin(a->memory, a->fn);
    for (ir_value v = 1; v < a->fn->insts.count; v++) {
        if (ir_at(a->fn, v)->op == IR_RULE || ir_is_call(ir_at(a->fn, v)))
            narrow_inputs(&j, v);
        copy_instruction(&j, v);
    }
    return analyse_activity(a->memory, j.r.to, a->differentiated_params, a->mode);
}

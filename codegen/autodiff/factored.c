#include "codegen/autodiff/factored.h"

#include "codegen/autodiff/partials.h"
#include "codegen/ir/calls.h"

enum {
    /* A value that has other uses is swept once more for each term that passes through it. */
    MOST_SWEPT_TWICE = 6,
    MOST_OPEN_TERMS = 64
};

typedef struct factoring {
    uint32_t uses;   /* that pass it a cotangent */
    bool rescales;   /* its expression has a partial that can bring a cotangent back into range */
    bool is_power;   /* a product or the like, or a sum of squares: not just some coordinate */
    bool is_reached; /* a term may come to it from within a branch */
} factoring;

/* --------------------------------------------------------------------------------------- plan */

static bool is_swept(const reverser *rv, ir_value v)
{
    ir_op op = differentiated_as(ir_at(rv->r.from, v)->op);
    return ir_is_arithmetic(op) && is_active(rv->activity, v);
}

static bool takes_cotangent(const reverser *rv, const ir_inst *user, unsigned operand)
{
    ir_op op = differentiated_as(user->op);
    return is_active(rv->activity, user->arg[operand]) &&
           (!ir_is_arithmetic(op) || partial_exists(op, operand));
}

static bool is_sum(ir_op op)
{
    return op == IR_ADD || op == IR_SUB || op == IR_NEG;
}

static bool has_bounded_partials(ir_op op)
{
    switch (op) {
    case IR_ABS:
    case IR_MIN:
    case IR_MAX:
    case IR_COPYSIGN:
    case IR_SELECT:
    case IR_NORM:
    case IR_SIN:
    case IR_COS:
        return true;
    default:
        return is_sum(op);
    }
}

static void classify(reverser *rv, ir_value v)
{
    const ir_inst *inst = ir_at(rv->r.from, v);
    factoring *own = &rv->factoring[v];
    if (!has_bounded_partials(differentiated_as(inst->op))) {
        own->rescales = true;
        own->is_power =
            inst->op != IR_FMA || is_square(inst) || !is_active(rv->activity, inst->arg[2]);
        return;
    }
    for (int i = 0; i < IR_MAX_OPERANDS; i++) {
        /* A vector that is also used as such has cotangents of this size anyway. */
        const factoring *operand = &rv->factoring[inst->arg[i]];
        if (inst->op == IR_NORM && operand->uses > 1)
            continue;
        own->rescales |= operand->rescales;
        own->is_power |= operand->is_power;
    }
}

/* Whether nothing but branches lie between a block and a value from around it. */
static bool is_in_reach(const ir_func *fn, ir_value block, ir_value v)
{
    for (; block != ir_at(fn, v)->region; block = ir_at(fn, block)->region) {
        const ir_inst *opener = ir_at(fn, ir_opener(fn, block));
        if (opener->op != IR_IF || ir_is_call(opener))
            return false;
    }
    return true;
}

static void note_foreign_terms(reverser *rv, ir_value v)
{
    const ir_inst *inst = ir_at(rv->r.from, v);
    bool passes_on = rv->factoring[v].is_reached && rv->factoring[v].rescales;
    for (unsigned i = 0; i < IR_MAX_OPERANDS; i++) {
        ir_value operand = inst->arg[i];
        if (!takes_cotangent(rv, inst, i))
            continue;
        rv->used_elsewhere[operand] |= passes_on;
        bool leaves_branch = ir_at(rv->r.from, operand)->region != inst->region &&
                             is_in_reach(rv->r.from, inst->region, operand);
        rv->factoring[operand].is_reached |= passes_on || leaves_branch;
    }
}

void plan_factoring(reverser *rv)
{
    const ir_func *fn = rv->r.from;
    rv->factoring = NEW_ARRAY(rv->r.to->memory, factoring, fn->insts.count);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        bool passes_cotangents = rv->activity->has_adjoint[v] || inst->op == IR_PROPAGATE;
        for (unsigned i = 0; i < IR_MAX_OPERANDS && passes_cotangents; i++)
            rv->factoring[inst->arg[i]].uses += takes_cotangent(rv, inst, i);
    }
    for (ir_value v = 1; v < fn->insts.count; v++) {
        if (is_swept(rv, v))
            classify(rv, v);
    }
    for (ir_value v = fn->insts.count - 1; v > 0; v--) {
        if (is_swept(rv, v))
            note_foreign_terms(rv, v);
    }
}

/* -------------------------------------------------------------------------------------- terms */

static void inputs_of(const reverser *rv, ir_value v, ir_value inputs[PARTIAL_INPUTS])
{
    for (int i = 0; i < PARTIAL_RESULT; i++)
        inputs[i] = rv->r.map[ir_at(rv->r.from, v)->arg[i]];
    inputs[PARTIAL_RESULT] = rv->r.map[v];
}

static factored_term take_term(factored_list *terms, uint32_t place)
{
    factored_term taken = terms->items[place];
    terms->items[place] = terms->items[--terms->count];
    return taken;
}

/* The place of the term for the latest value, to which no other term can still add. */
static uint32_t latest_term(const factored_list *terms)
{
    uint32_t latest = 0;
    for (uint32_t i = 1; i < terms->count; i++) {
        if (terms->items[i].value > terms->items[latest].value)
            latest = i;
    }
    return latest;
}

/* The quotients of a vector by one divisor have one factor, so their weights are summed. */
static void add_weight(ir_func *fn, factored_list *terms, factored_term term)
{
    for (factored_term *same = terms->items; same < terms->items + terms->count; same++) {
        if (same->value == term.value && same->factor == term.factor) {
            same->weight = ir_binary(fn, IR_ADD, same->weight, term.weight);
            same->uses += term.uses;
            same->budget = term.budget > same->budget ? term.budget : same->budget;
            return;
        }
    }
    PUSH(fn->memory, terms, term);
}

/* Within one expression all terms have one weight, so their factors are summed. */
static void add_factor(ir_func *fn, factored_list *terms, factored_term term)
{
    for (factored_term *same = terms->items; same < terms->items + terms->count; same++) {
        if (same->value == term.value) {
            same->factor = ir_binary(fn, IR_ADD, same->factor, term.factor);
            same->may_vanish = true;
            same->may_hide_infinity |= term.may_hide_infinity;
            same->uses += term.uses;
            return;
        }
    }
    PUSH(fn->memory, terms, term);
}

static ir_value weighted(ir_func *fn, ir_value weight, ir_value factor)
{
    return zero_unless(fn, weight, ir_binary(fn, IR_MUL, weight, factor));
}

/* Gives the operand's term its factor, and the rest of the partial times `seed` as its weight. */
static bool split_partial(reverser *rv, ir_value user, unsigned operand, ir_value seed,
                          factored_term *term)
{
    const ir_inst *inst = ir_at(rv->r.from, user);
    ir_value inputs[PARTIAL_INPUTS];
    inputs_of(rv, user, inputs);
    term->value = inst->arg[operand];
    return rv->factoring[term->value].rescales &&
           partial_split(rv->r.to, differentiated_as(inst->op), operand, inputs, seed,
                         &term->factor, &term->weight);
}

bool defer_factored(reverser *rv, factored_list *waiting, ir_value user, unsigned operand,
                    ir_value seed)
{
    factored_term term = {
        .block = ir_at(rv->r.from, user)->region, .uses = 1, .budget = MOST_SWEPT_TWICE};
    if (!split_partial(rv, user, operand, seed, &term))
        return false;
    add_weight(rv->r.to, waiting, term);
    return true;
}

/* From a value to its operands. A divisor within the expression starts a term of its own. */
static void pass_down(reverser *rv, factored_list *waiting, factored_list *open, factored_term term)
{
    ir_func *fn = rv->r.to;
    const ir_inst *inst = ir_at(rv->r.from, term.value);
    ir_op op = differentiated_as(inst->op);
    ir_value inputs[PARTIAL_INPUTS];
    inputs_of(rv, term.value, inputs);
    bool squares = is_square(inst) && is_active(rv->activity, inst->arg[0]);
    if (squares)
        inputs[0] = ir_binary(fn, IR_ADD, inputs[0], inputs[0]);

    if (op == IR_ABS || op == IR_SQRT)
        add_cotangents_at_rest(rv, term.value, ir_binary(fn, IR_MUL, term.weight, term.factor));

    /* A zero weight hides all else at the leaves, so few factors need a mask of their own. */
    bool meets_infinity = term.may_hide_infinity || ir_ops[op].traits & IR_OP_SINGULAR;
    unsigned masks = term.may_vanish && meets_infinity ? ZERO_SEED_WINS : 0;
    for (unsigned i = squares ? 1 : 0; i < ir_operand_count(op); i++) {
        if (!takes_cotangent(rv, inst, i))
            continue;
        factored_term next = term;
        next.uses = squares && i == 1 ? 2 * term.uses : term.uses;
        if (split_partial(rv, term.value, i, term.factor, &next)) {
            next.weight = weighted(fn, term.weight, next.weight);
            next.may_vanish = next.may_hide_infinity = false;
            add_weight(fn, waiting, next);
        } else {
            next.factor = partial_times(fn, op, i, inputs, term.factor, masks);
            next.may_vanish |= !is_sum(op);
            next.may_hide_infinity |= !is_sum(op) && op != IR_MUL && op != IR_FMA && op != IR_SQRT;
            add_factor(fn, open, next);
        }
    }
}

static void sweep_expression(reverser *rv, factored_list *waiting, factored_term root)
{
    factored_list open = {0};
    uint32_t budget = root.budget;
    PUSH(rv->r.to->memory, &open, root);
    while (open.count) {
        factored_term term = take_term(&open, latest_term(&open));
        const factoring *value = &rv->factoring[term.value];
        bool is_shared = term.uses < value->uses;
        bool goes_on = value->rescales && open.count < MOST_OPEN_TERMS &&
                       (!is_shared || (value->is_power && budget > 0)) &&
                       is_in_reach(rv->r.from, root.block, term.value);
        if (!goes_on) {
            add_cotangent(rv, term.value, weighted(rv->r.to, term.weight, term.factor));
            continue;
        }
        budget -= is_shared;
        term.budget = budget;
        term.uses = !is_shared; /* what a shared value is made of is shared too */
        pass_down(rv, waiting, &open, term);
    }
}

void sweep_factored(reverser *rv, factored_list *waiting, ir_value first)
{
    while (waiting->count) {
        uint32_t latest = latest_term(waiting);
        if (waiting->items[latest].value < first)
            return;
        sweep_expression(rv, waiting, take_term(waiting, latest));
    }
}

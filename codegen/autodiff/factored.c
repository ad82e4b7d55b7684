#include "codegen/autodiff/factored.h"

#include "codegen/autodiff/lengths.h"
#include "codegen/autodiff/partials.h"

enum {
    MOST_SWEPT_APART = 2 /* terms of one value; merging costs as much as sweeping a few values */
};

static void inputs_of(const reverser *rv, ir_value v, ir_value inputs[PARTIAL_INPUTS])
{
    for (int i = 0; i < PARTIAL_RESULT; i++)
        inputs[i] = rv->r.map[ir_at(rv->r.from, v)->arg[i]];
    inputs[PARTIAL_RESULT] = rv->r.map[v];
}

/* A share's factor 1 / b becomes the quotient r's derivative by each summand, which for a weight in
 * a weighted mean is about r / b. Where r and 1 / b are both large or both small, this moves the
 * lesser to the weight. */
static void balance_share(ir_func *fn, factored_term *term, ir_value quotient)
{
    ir_type type = ir_type_of(fn, quotient);
    ir_value size = ir_unary(fn, IR_ABS, term->factor);
    ir_value least = ir_binary(fn, IR_MIN, size, ir_real(fn, type, 1));
    ir_value most = ir_binary(fn, IR_MAX, size, ir_real(fn, type, 1));
    size = ir_binary(fn, IR_MAX, ir_unary(fn, IR_ABS, quotient), least);
    power_of_two moved = power_near(fn, ir_binary(fn, IR_MIN, size, most), type);
    term->weight = ir_binary(fn, IR_MUL, term->weight, moved.power);
    term->factor = ir_binary(fn, IR_MUL, term->factor, moved.reciprocal);
    term->may_vanish = true;
}

/* The term for either operand of a * (1 / b), or for the first of a / b. */
static factored_term split_share(reverser *rv, ir_value user, ir_value operand, ir_value seed)
{
    ir_func *fn = rv->r.to;
    const ir_inst *inst = ir_at(rv->r.from, user);
    ir_value share = rv->factoring.share[user];
    ir_value other = rv->r.map[inst->arg[inst->arg[0] == share]];
    ir_value one = ir_real(fn, inst->type, 1);
    ir_value reciprocal = inst->op == IR_DIV ? ir_binary(fn, IR_DIV, one, other) : other;
    ir_value quotient =
        inst->op == IR_DIV ? rv->r.map[user] : ir_binary(fn, IR_MUL, rv->r.map[share], other);
    if (operand != share) {
        ir_value weight = weighted(fn, seed, quotient);
        return (factored_term){operand, weight, .factor = ir_binary(fn, IR_DIV, one, reciprocal)};
    }

    factored_term term = {share, seed, .factor = reciprocal};
    if (ir_at(rv->r.from, share)->op == IR_EXP)
        return term; /* by whose argument the derivative is just r */
    if (!rv->factoring.is_rare[share]) {
        balance_share(fn, &term, quotient);
        return term;
    }

    ir_value negated = ir_unary(fn, IR_NEG, quotient);
    factored_term of_total = {.weight = weighted(fn, seed, negated), .factor = reciprocal};
    ir_value is_extreme = term_is_extreme(fn, term);
    is_extreme = ir_binary(fn, IR_OR, is_extreme, term_is_extreme(fn, of_total));
    term = screen_term_by(rv, term, is_extreme);
    ir_value branch = begin_rare_branch(rv, is_extreme);
    balance_share(fn, &term, quotient);
    end_rare_branch(rv, branch, &term, 1, NULL);
    return term;
}

/* A large weight joins the factor if their product fits, so that a small summand's does not
 * underflow first. */
static void balance_logarithm(ir_func *fn, factored_term *term)
{
    ir_value one = ir_real(fn, ir_type_of(fn, term->weight), 1);
    ir_value product = ir_binary(fn, IR_MUL, term->weight, term->factor);
    ir_value joins = ir_binary(fn, IR_LT, one, ir_unary(fn, IR_ABS, term->weight));
    joins = ir_binary(fn, IR_AND, joins, is_finite(fn, product));
    term->weight = ir_ternary(fn, IR_SELECT, joins, one, term->weight);
    term->factor = ir_ternary(fn, IR_SELECT, joins, product, term->factor);
}

/* Gives the operand's term its factor, and the rest of the partial times `seed` as its weight. */
static bool split_partial(reverser *rv, ir_value user, unsigned operand, ir_value seed,
                          factored_term *term)
{
    const ir_inst *inst = ir_at(rv->r.from, user);
    ir_value inputs[PARTIAL_INPUTS];
    inputs_of(rv, user, inputs);
    term->value = inst->arg[operand];
    return rv->factoring.keeps[term->value] &&
           partial_split(rv->r.to, differentiated_as(inst->op), operand, inputs, seed,
                         &term->factor, &term->weight);
}

bool defer_factored(reverser *rv, factored_list *waiting, ir_value user, unsigned operand,
                    ir_value seed)
{
    const ir_inst *inst = ir_at(rv->r.from, user);
    factored_term term = {.value = inst->arg[operand]};
    bool is_in_share = rv->factoring.share[user] && operand < (inst->op == IR_DIV ? 1 : 2);
    if (is_in_share && rv->factoring.keeps[term.value])
        term = split_share(rv, user, term.value, seed);
    else if (!split_partial(rv, user, operand, seed, &term))
        return false;
    if (is_logarithm(inst->op))
        balance_logarithm(rv->r.to, &term);
    add_term(rv, waiting, term);
    return true;
}

/* From a value to its operands. A divisor within the expression starts a term of its own. */
static void pass_down(reverser *rv, factored_list *waiting, factored_term term)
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
    bool is_sum = op == IR_ADD || op == IR_SUB || op == IR_NEG;
    for (unsigned i = squares ? 1 : 0; i < ir_operand_count(op); i++) {
        if (!takes_cotangent(rv->activity, inst, i))
            continue;
        factored_term next = term;
        if (split_partial(rv, term.value, i, term.factor, &next)) {
            next.weight = weighted(fn, term.weight, next.weight);
            next.may_vanish = next.may_hide_infinity = false;
        } else {
            next.factor = partial_times(fn, op, i, inputs, term.factor, masks);
            next.may_vanish |= !is_sum;
            next.may_hide_infinity |= !is_sum && !is_product(op) && op != IR_SQRT;
        }
        add_term(rv, waiting, next);
    }
}

static void pass_all_down(reverser *rv, factored_list *waiting, ir_value v)
{
    const ir_inst *inst = ir_at(rv->r.from, v);
    uint32_t count = 0;
    for (uint32_t i = 0; i < waiting->count; i++)
        count += waiting->items[i].value == v;

    bool merges = count > MOST_SWEPT_APART;
    factored_term term;
    rv->r.to->loc = inst->loc;
    while (merges ? take_merged(rv, waiting, v, &term) : take_term(waiting, v, &term)) {
        if (inst->op == IR_CAST) {
            term.value = inst->arg[0];
            add_converted_term(rv, waiting, term);
        } else {
            pass_down(rv, waiting, term);
        }
    }
}

static bool is_expression(const ir_inst *inst)
{
    return inst->op == IR_CAST || ir_is_arithmetic(differentiated_as(inst->op));
}

/* The start of the instructions up to `last` whose rare terms one branch can pass down: none of
 * them gets any from an instruction that the sweep has yet to reach. */
static ir_value start_of_rare_run(const reverser *rv, ir_value first, ir_value last)
{
    const factored_plan *plan = &rv->factoring;
    ir_value start = last;
    for (; start > first; start--) {
        const ir_inst *before = ir_at(rv->r.from, start - 1);
        bool is_stored = before->op == IR_LOCAL_STORE && plan->is_rare[before->arg[0]];
        bool is_joined = plan->is_rare[start - 1] && !is_expression(before);
        if (plan->starts_term[start] || is_stored || is_joined || before->op == IR_END)
            break;
    }
    return start;
}

static void pass_rare_terms_down(reverser *rv, factored_list *waiting, ir_value first,
                                 ir_value last)
{
    ir_func *fn = rv->r.to;
    factored_list rare = {0};
    ir_value any = ir_int(fn, IR_BOOL, false);
    for (ir_value v = first; v <= last; v++) {
        for (factored_term term; rv->factoring.is_rare[v] && take_term(waiting, v, &term);) {
            term = screen_term(rv, term);
            any = ir_binary(fn, IR_OR, any, term_is_present(fn, term));
            PUSH(fn->memory, &rare, term);
        }
    }

    ir_value branch = begin_rare_branch(rv, any);
    for (ir_value v = last; v >= first; v--)
        pass_all_down(rv, &rare, v);
    factored_list leaving = {0};
    for (factored_term term; rare.count && take_merged(rv, &rare, rare.items[0].value, &term);)
        PUSH(fn->memory, &leaving, term);
    end_rare_branch(rv, branch, leaving.items, leaving.count, NULL);
    for (uint32_t i = 0; i < leaving.count; i++)
        add_term(rv, waiting, leaving.items[i]);
}

static void reverse_local_terms(reverser *rv, factored_list *waiting, ir_value v)
{
    ir_func *fn = rv->r.to;
    const ir_inst *inst = ir_at(rv->r.from, v);
    term_cells cells = rv->term_cells[inst->arg[0]];
    ir_value index = rv->r.map[inst->arg[1]];
    factored_term term;
    if (inst->op == IR_LOCAL_STORE) {
        add_term(rv, waiting, load_term(fn, cells, index, inst->arg[2]));
        ir_local_store(fn, cells.weights, index, ir_real(fn, inst->type, 0));
    } else if (take_merged(rv, waiting, v, &term)) {
        term = screen_term(rv, term);
        ir_value branch = begin_rare_branch(rv, term_is_present(fn, term));
        store_term(fn, cells, index, merge_terms(rv, term, load_term(fn, cells, index, v)));
        end_rare_branch(rv, branch, NULL, 0, NULL);
    }
}

void reverse_factored(reverser *rv, factored_list *waiting, ir_value first, ir_value v)
{
    const ir_inst *inst = ir_at(rv->r.from, v);
    if (inst->op == IR_LOCAL_LOAD || inst->op == IR_LOCAL_STORE) {
        if (rv->factoring.keeps[inst->arg[0]])
            reverse_local_terms(rv, waiting, v);
        return;
    }

    bool has_term = false;
    for (uint32_t i = 0; i < waiting->count; i++)
        has_term |= waiting->items[i].value == v;
    if (has_term && rv->factoring.is_rare[v])
        pass_rare_terms_down(rv, waiting, start_of_rare_run(rv, first, v), v);
    else if (has_term)
        pass_all_down(rv, waiting, v);
}

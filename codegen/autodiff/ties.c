/* Derivatives through a decomposition whose values tie.
 *
 * U f(S) V' is smooth where two values of S are equal, though U and V can then turn freely. Its
 * derivative holds (f(a) - f(b)) / (a - b), which no cotangent of U or V tells at the tie itself.
 * So what follows the decomposition is computed a second time, from values that are spread apart.
 * The difference between how the two copies respond to the turn, over the spread, is that term.
 * All else, and each branch, index and stored value, comes from the first copy.
 *
 * The library marks each part with IR_NEARBY. For a value, b is the spread one. For an entry of a
 * factor, b is the same entry, whose derivative is the turn over the spread; `bits` has its column;
 * c says whether that column's value is near another, and d whether it is near but not equal.
 *
 * A factor may leave the function in a form that the turn changes. The term may then arise out of
 * sight, or the turn itself may matter, so the derivative is refused near a tie. The exception is
 * an exact tie when no value leaves: what is made of factors alone is level, or has no derivative.
 */
#include "codegen/autodiff/companions.h"
#include "codegen/autodiff/condition.h"
#include "codegen/autodiff/lengths.h"
#include "codegen/autodiff/partials.h"

/* How a value depends on the decompositions. One that is always zero has none of these. */
enum {
    COLUMNS = 7,     /* a bit for each column of the factors */
    VALUES = 1 << 3, /* on the singular values or eigenvalues */
    MIXED = 1 << 4,  /* on both, and not just as a sum */
    ODD = 1 << 5,    /* it has a term whose sign follows a column's */
    EVEN = 1 << 6,   /* it has another term */
    PICKED = 1 << 7, /* on a column that was chosen from several */
    MOVES = COLUMNS | VALUES
};

typedef struct {
    rewriter r;
    uint8_t *dependence;
    ir_value *nearby; /* each value that moves, in the second copy */
    unsigned leaving; /* the dependence of all that leaves the function */
    unsigned exposed; /* the columns whose turn changes something that leaves */
} splitter;

static const char exposed_at_tie[] =
    "this decomposition has no known derivative here, because two of its values are equal or "
    "nearly so; put its factors together again in this kernel, outside any custom derivative, or "
    "use polar2 or polar3, which have second derivatives too";

/* ----------------------------------------------------------------------------------- analysis */

static unsigned of_product(unsigned a, unsigned b)
{
    if (!a || !b)
        return 0;
    unsigned both = (a | b) & ~(unsigned)(ODD | EVEN);
    if ((a & ODD && b & EVEN) || (a & EVEN && b & ODD))
        both |= ODD;
    if (a & b & (ODD | EVEN))
        both |= EVEN;
    if ((a & COLUMNS && b & VALUES) || (a & VALUES && b & COLUMNS))
        both |= MIXED;
    return both;
}

static unsigned of_choice(unsigned a, unsigned b)
{
    bool picks = a & b & ODD && (a ^ b) & COLUMNS;
    return a | b | (picks ? PICKED : 0);
}

static unsigned of_arithmetic(const splitter *s, const ir_inst *inst)
{
    unsigned a = s->dependence[inst->arg[0]];
    unsigned b = s->dependence[inst->arg[1]];
    unsigned c = s->dependence[inst->arg[2]];
    switch (differentiated_as(inst->op)) {
    case IR_ADD:
    case IR_SUB:
    case IR_NEG:
        return a | b;
    case IR_MUL:
        return of_product(a, b);
    case IR_DIV:
        return of_product(a, b) | (of_product(b, b) & MIXED);
    case IR_FMA:
        return of_product(a, b) | c;
    case IR_SELECT:
        return of_choice(b, c);
    default:
        if (!partial_exists(inst->op, 0))
            return EVEN;
        /* Any other function of a column is taken to change as that turns. */
        return EVEN | of_product(a | b | c, a | b | c) | ((a | b | c) & ODD ? PICKED : 0);
    }
}

static unsigned dependence_of(const splitter *s, const ir_inst *inst)
{
    unsigned a = s->dependence[inst->arg[0]];
    if (ir_is_arithmetic(differentiated_as(inst->op)))
        return of_arithmetic(s, inst);
    switch (inst->op) {
    case IR_NEARBY:
        return inst->bits ? (unsigned)inst->bits | ODD : VALUES | EVEN;
    case IR_RULE_OUTPUT:
        return (a & VALUES) | EVEN;
    case IR_PHI:
    case IR_CARRY:
        return of_choice(a, s->dependence[inst->arg[1]]);
    case IR_LOCAL:
        return 0;
    case IR_CONSTANT:
        return ir_to_double(inst->type, inst->bits) == 0 ? 0 : EVEN;
    case IR_CAST:
        return ir_is_float(ir_type_of(s->r.from, inst->arg[0])) ? a : EVEN;
    case IR_MASKED:
    case IR_RESULT:
    case IR_LOCAL_LOAD:
        return a;
    default:
        return ir_is_mark(inst->op) ? a : EVEN;
    }
}

static bool spread_dependence(splitter *s)
{
    const ir_func *fn = s->r.from;
    bool changed = false;
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        if (inst->op == IR_RULE)
            v = inst->link;
        if (!ir_is_float(inst->type))
            continue;
        ir_value target = inst->op == IR_LOCAL_STORE ? inst->arg[0] : v;
        unsigned before = s->dependence[target];
        s->dependence[target] |= inst->op == IR_LOCAL_STORE
                                     ? of_choice(before, s->dependence[inst->arg[2]])
                                     : dependence_of(s, inst);
        changed |= s->dependence[target] != before;
    }
    return changed;
}

/* The operand whose derivative passes to memory or to a rule; else -1. */
static int leaving_operand(const ir_inst *inst)
{
    if (inst->op == IR_PROPAGATE)
        return 0;
    return ir_usage_of(inst->op) & IR_WRITES ? 1 : -1;
}

static void find_what_leaves(splitter *s)
{
    for (ir_value v = 1; v < s->r.from->insts.count; v++) {
        const ir_inst *inst = ir_at(s->r.from, v);
        int operand = leaving_operand(inst);
        unsigned of = operand < 0 ? 0 : s->dependence[inst->arg[operand]];
        s->leaving |= of;
        if ((of & COLUMNS) != COLUMNS || of & (ODD | PICKED))
            s->exposed |= of & COLUMNS;
    }
}

/* ---------------------------------------------------------------------------- the second copy */

static bool moves(const void *context, ir_value v)
{
    const splitter *s = context;
    return s->dependence[v] & MOVES;
}

static ir_value nearby_value(void *context, ir_value v)
{
    splitter *s = context;
    if (s->nearby[v])
        return s->nearby[v];
    bool is_float = ir_is_float(ir_type_of(s->r.from, v));
    return is_float ? ir_unary(s->r.to, IR_DETACH, s->r.map[v]) : s->r.map[v];
}

static void split_part(splitter *s, ir_value v)
{
    ir_func *fn = s->r.to;
    ir_inst part = rewrite_operands(&s->r, v);
    s->nearby[v] = part.arg[1];
    s->r.map[v] = part.arg[0];
    if (!part.bits)
        return;

    ir_value entry = ir_binary(fn, IR_REJOIN, part.arg[0], ir_unary(fn, IR_NEG, part.arg[1]));
    if (part.bits & s->exposed) {
        ir_inst refused = {.op = IR_REFUSED, .type = part.type, .text = exposed_at_tie};
        refused.arg[0] = entry;
        refused.arg[1] = part.arg[s->leaving & VALUES ? 2 : 3];
        entry = ir_emit(fn, refused);
    }
    s->r.map[v] = entry;
}

/* Whether any of the seeds that a mask tests is not zero in the second copy. */
static ir_value nearby_mask(splitter *s, ir_value mask)
{
    const ir_inst *test = ir_at(s->r.from, mask);
    if (test->op == IR_OR) {
        ir_value first = nearby_mask(s, test->arg[0]);
        return ir_binary(s->r.to, IR_OR, first, nearby_mask(s, test->arg[1]));
    }
    if (test->op != IR_NE || !s->nearby[test->arg[0]])
        return s->r.map[mask];
    return ir_binary(s->r.to, IR_NE, s->nearby[test->arg[0]], s->r.map[test->arg[1]]);
}

/* On the side of a kink that the first copy is on, or halfway between the sides. */
static ir_value beside_kink(ir_func *fn, ir_value low, ir_value high, ir_value if_ordered,
                            ir_value if_not)
{
    ir_value sum = ir_binary(fn, IR_ADD, if_ordered, if_not);
    ir_value mean = ir_binary(fn, IR_MUL, sum, ir_real(fn, ir_type_of(fn, sum), 0.5));
    ir_value other = ir_ternary(fn, IR_SELECT, ir_binary(fn, IR_LT, high, low), if_not, mean);
    return ir_ternary(fn, IR_SELECT, ir_binary(fn, IR_LT, low, high), if_ordered, other);
}

static ir_value compute_nearby(splitter *s, ir_value v)
{
    ir_func *fn = s->r.to;
    const ir_inst *old = ir_at(s->r.from, v);
    ir_inst exact = rewrite_operands(&s->r, v);
    ir_inst inst = exact;
    for (int i = 0; i < IR_MAX_OPERANDS && old->arg[i]; i++)
        inst.arg[i] = nearby_value(s, old->arg[i]);

    switch (inst.op) {
    case IR_MIN:
        return beside_kink(fn, exact.arg[0], exact.arg[1], inst.arg[0], inst.arg[1]);
    case IR_MAX:
        return beside_kink(fn, exact.arg[0], exact.arg[1], inst.arg[1], inst.arg[0]);
    case IR_ABS:
        return beside_kink(fn, ir_real(fn, inst.type, 0), exact.arg[0], inst.arg[0],
                           ir_unary(fn, IR_NEG, inst.arg[0]));
    case IR_RULE_OUTPUT:
        return ir_unary(fn, IR_DETACH, inst.arg[0]);
    case IR_REJOIN:
        if (inst.bits == REJOIN_ADDED)
            return ir_binary(fn, IR_ADD, inst.arg[0], inst.arg[1]);
        return inst.bits == REJOIN_INSTEAD ? inst.arg[1] : ir_emit(fn, inst);
    case IR_MASKED:
        inst.arg[1] = nearby_mask(s, old->arg[1]);
        return ir_emit(fn, inst);
    default:
        return ir_emit(fn, inst);
    }
}

/* The value that leaves, with the derivatives of both copies. */
static ir_value rejoin(splitter *s, ir_value v)
{
    if (!(s->dependence[v] & COLUMNS))
        return s->r.map[v];
    return ir_binary(s->r.to, IR_REJOIN, s->r.map[v], s->nearby[v]);
}

static void copy_rule(splitter *s, ir_value rule)
{
    const ir_func *from = s->r.from;
    ir_value end = ir_at(from, rule)->link;
    for (ir_value v = rule + 1; v < end; v++) {
        if (ir_at(from, v)->op == IR_PROPAGATE)
            s->nearby[v] = rejoin(s, ir_at(from, v)->arg[0]);
    }
    for (ir_value v = rule; v <= end; v++) {
        ir_inst inst = rewrite_operands(&s->r, v);
        if (inst.op == IR_PROPAGATE)
            ir_binary(s->r.to, IR_PROPAGATE, s->nearby[v], inst.arg[1]);
        else
            rewrite_copy(&s->r, v);
    }
}

static void copy_twice(void *context, ir_value v)
{
    splitter *s = context;
    const ir_inst *old = ir_at(s->r.from, v);
    if (old->op == IR_RULE) {
        copy_rule(s, v);
    } else if (old->op == IR_NEARBY) {
        split_part(s, v);
    } else if (ir_usage_of(old->op) & IR_WRITES) {
        ir_inst write = rewrite_operands(&s->r, v);
        write.arg[1] = rejoin(s, old->arg[1]);
        s->r.map[v] = ir_emit(s->r.to, write);
    } else {
        rewrite_copy(&s->r, v);
        if (moves(s, old->op == IR_LOCAL_STORE ? old->arg[0] : v))
            s->nearby[v] = compute_nearby(s, v);
    }
}

static ir_value only_companion(void *context, uint32_t which, ir_value value)
{
    (void)which;
    return nearby_value(context, value);
}

ir_func *pass_split_ties(arena *memory, const ir_func *fn)
{
    splitter s = {.r = rewrite_begin(memory, fn)};
    s.dependence = NEW_ARRAY(memory, uint8_t, fn->insts.count);
    s.nearby = NEW_ARRAY(memory, ir_value, fn->insts.count);
    while (spread_dependence(&s))
        continue;
    find_what_leaves(&s);
    if (!s.exposed && !(s.leaving & MIXED))
        return NULL;

    companions second_copy = {&s.r, 1, &s.nearby, &s, moves, only_companion, copy_twice};
    copy_with_companions(&second_copy, 1, fn->insts.count);
    return s.r.to;
}

#include "codegen/autodiff/rest_terms.h"

#include <float.h>
#include <math.h>

#include "codegen/autodiff/lengths.h"
#include "codegen/autodiff/partials.h"
#include "codegen/ir/evaluate.h"

static const rest_value unknown = {.at_rest = NAN, .limit = NAN};
static const rest_value zero = {0};

/* ----------------------------------------------------------------------------------- families */

/* The roots of which a thread may load more than one element. */
static uint64_t find_gathered(arena *memory, const ir_func *fn)
{
    ir_value *first = NEW_ARRAY(memory, ir_value, fn->roots.count);
    uint64_t gathered = 0;
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        if (inst->op == IR_LOAD && !first[inst->root])
            first[inst->root] = inst->arg[0];
        else if (inst->op == IR_LOAD && !is_same_value(fn, first[inst->root], inst->arg[0]))
            gathered |= source_bit((uint32_t)inst->root);
    }
    return gathered;
}

/* Whether the result may stay zero while the operands move, as x[i] - x[j] does if i is j. */
static bool may_mask(const ir_func *fn, const ir_inst *inst, const uint64_t *of, uint64_t gathered)
{
    if (inst->op == IR_CAST)
        return !ir_is_float(ir_type_of(fn, inst->arg[0]));
    if (inst->op == IR_CONSTANT || inst->op == IR_PARAM || inst->op == IR_LOAD ||
        ir_is_mark(inst->op))
        return false;
    if (!ir_is_arithmetic(inst->op) || inst->op == IR_SELECT || inst->op == IR_MIN ||
        inst->op == IR_MAX)
        return true;
    bool multiplies_data = is_product(inst->op) && of[0] & ~SOURCE_PARAMS && of[1] & ~SOURCE_PARAMS;
    return multiplies_data || ((of[0] & of[1]) | ((of[0] | of[1]) & of[2])) & gathered;
}

static uint64_t sources_of(const ir_func *fn, const ir_inst *inst, const uint64_t *sources,
                           uint64_t gathered)
{
    if (inst->op == IR_UNIT)
        return sources[inst->arg[1]] | (sources[inst->arg[2]] & ~SOURCE_MASK);
    uint64_t found = inst->op == IR_PARAM ? SOURCE_PARAMS : 0;
    found |= inst->op == IR_LOAD ? source_bit((uint32_t)inst->root) : 0;
    uint64_t of[IR_MAX_OPERANDS];
    for (int i = 0; i < IR_MAX_OPERANDS; i++)
        found |= of[i] = sources[inst->arg[i]];
    return may_mask(fn, inst, of, gathered) ? found | SOURCE_MASK : found;
}

/* Gives whether any has grown, as carries and locals need another round. */
static bool spread_sources(const ir_func *fn, uint64_t *sources, uint64_t gathered)
{
    bool has_grown = false;
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        if (!ir_is_float(inst->type) || inst->op == IR_DETACH)
            continue;
        uint64_t found = sources_of(fn, inst, sources, gathered);
        ir_value target = inst->op == IR_LOCAL_STORE ? inst->arg[0] : v;
        has_grown |= (found & ~sources[target]) != 0;
        sources[target] |= found;
    }
    return has_grown;
}

/* Of a length, a sum of squares or a sign. */
static components vector_of(const ir_func *fn, ir_value v)
{
    ir_value number = signed_by(fn, ir_at(fn, v));
    if (number && ir_is_float(ir_type_of(fn, number)))
        return (components){{number}, 1};
    components vector = length_components(fn, v);
    if (vector.count)
        return vector;
    vector = squared_components(fn, v);
    return vector.count > 1 ? vector : (components){0};
}

static uint8_t family_for(vector_families *all, vector_family wanted)
{
    for (uint8_t i = 0; i < all->count; i++) {
        if (all->items[i].sources == wanted.sources &&
            all->items[i].components == wanted.components)
            return i + 1;
    }
    if (!wanted.sources || all->count == MOST_FAMILIES)
        return 0;
    all->items[all->count++] = wanted;
    return all->count;
}

/* Gives the family of each value that has a vector_of(). */
static uint8_t *find_families(arena *memory, rest_terms *r)
{
    const ir_func *fn = r->fn;
    uint64_t *sources = NEW_ARRAY(memory, uint64_t, fn->insts.count);
    uint8_t *families = NEW_ARRAY(memory, uint8_t, fn->insts.count);
    uint64_t gathered = find_gathered(memory, fn);
    while (spread_sources(fn, sources, gathered)) {
    }
    for (ir_value v = 1; v < fn->insts.count; v++) {
        components vector = vector_of(fn, v);
        vector_family wanted = {0, vector.count};
        for (uint32_t i = 0; i < vector.count; i++)
            wanted.sources |= sources[vector.items[i]];
        families[v] = family_for(&r->families, wanted);
        for (uint32_t i = 0; i < vector.count; i++)
            r->component_of[vector.items[i]] = families[v];
    }
    return families;
}

rest_value seen_by(rest_value value, uint8_t family)
{
    return !value.family || value.family == family ? value : unknown;
}

/* A value follows one vector. This says which, where several meet. */
static unsigned rank_of(const rest_terms *r, rest_value value)
{
    if (!value.family)
        return 0;
    bool is_given = false;
    for (uint32_t i = 0; r->given && i < r->fn->roots.count; i++)
        is_given |= r->given[i].family == value.family;
    bool is_number =
        value.family <= r->families.count && r->families.items[value.family - 1].components == 1;
    unsigned rank = value.terms != 0;
    rank = rank << 1 | is_given;
    rank = rank << 1 | !is_number;
    return 1 + (rank << 1 | (value.terms & TERM_DIRECTION));
}

/* --------------------------------------------------------------------------------- arithmetic */

static uint8_t terms_of_product(rest_value a, rest_value b)
{
    return (vanishes_at_rest(b) ? 0 : a.terms) | (vanishes_at_rest(a) ? 0 : b.terms);
}

static uint8_t terms_of_sum(rest_value a, rest_value b)
{
    bool is_pure = (is_direction(a) || a.limit == 0) && (is_direction(b) || b.limit == 0);
    return a.terms | b.terms | (is_pure ? 0 : TERM_OFFSET);
}

static uint8_t terms_of_quotient(rest_value a, rest_value b)
{
    if (b.limit != 0)
        return terms_of_product(a, b);
    return is_length(b) && !vanishes_at_rest(a) ? TERM_DIRECTION | (b.terms & ~TERM_LENGTH) : 0;
}

static uint8_t terms_of_function(ir_op op, const rest_value *of)
{
    bool is_level = is_level_at_zero(op, of[1]) && vanishes_at_rest(of[0]);
    uint8_t terms = 0;
    for (unsigned i = 0; i < ir_operand_count(op); i++) {
        if (partial_exists(op, i) && !(i == 0 && is_level))
            terms |= of[i].terms;
    }
    return op == IR_NEG ? terms : terms | TERM_OFFSET;
}

/* An unknown operand is taken to be finite, and positive where that decides. */
static double evaluate(ir_op op, double a, double b, double c)
{
    if (op == IR_FMA)
        return evaluate(IR_MUL, a, b, 0) + c;
    if (op == IR_AND || op == IR_OR) {
        double decisive = op == IR_OR;
        return a == decisive || b == decisive ? decisive : (a + b) / 2;
    }
    if (op == IR_NOT)
        return 1 - a;
    bool is_test = op == IR_LT || op == IR_LE || op == IR_EQ || op == IR_NE;
    if (isnan(a) || isnan(b) || isnan(c)) {
        bool is_zero = (op == IR_MUL || op == IR_MIN) && b == 0;
        is_zero |= (op == IR_MUL || op == IR_MIN || op == IR_DIV || op == IR_ATAN2) && a == 0;
        return is_zero ? 0 : NAN;
    }
    if (!ir_op_accepts(op, IR_F64))
        return NAN;
    ir_bits made = ir_evaluate_op(op, IR_F64, ir_from_double(IR_F64, a), ir_from_double(IR_F64, b),
                                  ir_from_double(IR_F64, c));
    return ir_to_double(is_test ? IR_BOOL : IR_F64, made);
}

/* A side that vanishes is still above zero, and below any bound that is not known. */
static rest_value compared(ir_op op, rest_value a, rest_value b)
{
    rest_value sides[] = {a, b};
    for (int i = 0; i < 2; i++) {
        if (!sides[i].family || sides[i].limit != 0)
            continue;
        sides[i].limit = DBL_MIN;
        if (!sides[!i].family && isnan(sides[!i].limit))
            sides[!i].limit = sides[!i].at_rest = 1;
    }
    return (rest_value){.at_rest = evaluate(op, sides[0].at_rest, sides[1].at_rest, 0),
                        .limit = evaluate(op, sides[0].limit, sides[1].limit, 0)};
}

static rest_value computed(ir_op op, const rest_value *of)
{
    if (op == IR_LT || op == IR_LE || op == IR_EQ || op == IR_NE)
        return compared(op, of[0], of[1]);
    rest_value made = {.at_rest = evaluate(op, of[0].at_rest, of[1].at_rest, of[2].at_rest),
                       .limit = evaluate(op, of[0].limit, of[1].limit, of[2].limit)};
    if (op == IR_FMA)
        made.terms = terms_of_sum(computed(IR_MUL, of), of[2]);
    else if (op == IR_MUL)
        made.terms = terms_of_product(of[0], of[1]);
    else if (op == IR_DIV)
        made.terms = terms_of_quotient(of[0], of[1]);
    else if (op == IR_ADD || op == IR_SUB)
        made.terms = terms_of_sum(of[0], of[1]);
    else if ((op == IR_MIN || op == IR_MAX) && islessgreater(of[0].limit, of[1].limit))
        made.terms = of[made.limit == of[1].limit].terms;
    else
        made.terms = terms_of_function(op, of);
    return made;
}

/* Either of two. One that depends on no vector does not count against the other. */
static rest_value joined(rest_value a, rest_value b)
{
    if (!a.family != !b.family)
        return a.family ? a : b;
    return (rest_value){a.family, a.terms | b.terms, a.at_rest == b.at_rest ? a.at_rest : NAN,
                        a.limit == b.limit ? a.limit : NAN};
}

static rest_value chosen(rest_value condition, rest_value yes, rest_value no)
{
    if (isnan(condition.limit)) {
        rest_value made = joined(yes, no);
        made.terms |= !yes.family || !no.family ? TERM_MASKED : 0;
        return made;
    }
    rest_value made = condition.limit != 0 ? yes : no;
    if (is_guard(condition))
        made.at_rest = (condition.at_rest != 0 ? yes : no).at_rest;
    return made;
}

/* ------------------------------------------------------------------------------------- values */

uint32_t scalar_bit(const ir_inst *access)
{
    uint64_t scalar = access->bits / ir_type_size(access->type);
    return scalar < 32 ? 1U << scalar : 0;
}

static rest_value loaded(const rest_terms *r, const ir_inst *load)
{
    const rest_parts *parts = r->given ? &r->given[load->root] : NULL;
    if (!parts || !ir_is_float(load->type))
        return unknown;
    uint32_t bit = scalar_bit(load);
    if (parts->directions & bit)
        return (rest_value){(uint8_t)parts->family, TERM_DIRECTION | TERM_STORED,
                            parts->nonzero & bit ? NAN : 0, NAN};
    if (parts->lengths & bit)
        return (rest_value){(uint8_t)parts->family, TERM_LENGTH | TERM_STORED, 0, 0};
    return unknown;
}

/* Whether a factor is data that may be zero, and has nothing to do with that family's vector. */
static bool is_other_data(const rest_terms *r, ir_value factor, uint8_t family)
{
    rest_value value = seen_by(r->of[factor], family);
    const ir_inst *inst = ir_at(r->fn, factor);
    return !value.family && isnan(value.limit) && r->component_of[factor] != family &&
           inst->op != IR_PARAM && !signed_by(r->fn, inst);
}

static rest_value from_operands(const rest_terms *r, const ir_inst *inst)
{
    rest_value of[3];
    rest_value leader = unknown;
    for (int i = 0; i < 3; i++) {
        of[i] = inst->arg[i] ? r->of[inst->arg[i]] : zero;
        leader = rank_of(r, of[i]) > rank_of(r, leader) ? of[i] : leader;
    }
    if (!leader.family && inst->op != IR_SELECT)
        return unknown;
    for (int i = 0; i < 3; i++)
        of[i] = seen_by(of[i], leader.family);
    rest_value made = inst->op == IR_SELECT ? chosen(of[0], of[1], of[2]) : computed(inst->op, of);
    for (int i = 0; i < 2 && is_product(inst->op); i++) {
        if (is_other_data(r, inst->arg[i], leader.family))
            made.terms |= TERM_MASKED;
    }
    if (!(made.terms & TERM_DIRECTION))
        made.terms &= made.terms & TERM_LENGTH ? ~TERM_OFFSET : 0;
    made.family = made.terms || !isnan(made.limit) || !isnan(made.at_rest) ? leader.family : 0;
    return made.family || !leader.family ? made : unknown;
}

static rest_value value_of(const rest_terms *r, ir_value v, uint8_t family)
{
    const ir_func *fn = r->fn;
    ir_inst inst = as_select(fn, ir_at(fn, v));
    if (!ir_is_float(inst.type) && inst.type != IR_BOOL)
        return unknown;
    if (family && inst.op == IR_SELECT) /* a sign */
        return (rest_value){family, TERM_DIRECTION, 1, NAN};
    if (family && !(inst.op == IR_ABS && is_length(r->of[inst.arg[0]])))
        return (rest_value){family, length_components(fn, v).count ? TERM_LENGTH : 0, 0, 0};

    switch (inst.op) {
    case IR_CONSTANT: {
        double number = ir_to_double(inst.type, inst.bits);
        return (rest_value){.at_rest = number, .limit = number};
    }
    case IR_LOAD:
        return loaded(r, &inst);
    case IR_UNIT:
        family = r->of[inst.arg[2]].family;
        return family ? (rest_value){family, TERM_DIRECTION, r->of[inst.arg[0]].at_rest, NAN}
                      : unknown;
    case IR_DETACH:
    case IR_HELD:
        return unknown;
    case IR_CAST:
        return ir_is_float(inst.type) ? r->of[inst.arg[0]] : unknown;
    case IR_FORMAL:
    case IR_LOCAL_LOAD:
    case IR_RESULT:
        return r->of[inst.arg[0]];
    default:
        if (ir_is_mark(inst.op))
            return r->of[inst.arg[0]];
        return ir_is_arithmetic(inst.op) ? from_operands(r, &inst) : unknown;
    }
}

/* Gives whether that has changed what a carry or a local may hold. */
static bool add_content(rest_terms *r, ir_value place, ir_value value)
{
    rest_value was = r->of[place];
    rest_value added = was.family ? seen_by(r->of[value], was.family) : r->of[value];
    rest_value now = r->of[place] = joined(was, added);
    return now.family != was.family || now.terms != was.terms ||
           isnan(now.at_rest) != isnan(was.at_rest) || isnan(now.limit) != isnan(was.limit);
}

/* Gives whether another round is needed. */
static bool sweep(rest_terms *r, const uint8_t *families, bool is_first)
{
    const ir_func *fn = r->fn;
    bool has_changed = false;
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        if (inst->op == IR_RULE) {
            v = inst->link;
        } else if (inst->op == IR_LOCAL_STORE) {
            has_changed |= add_content(r, inst->arg[0], inst->arg[2]);
        } else if (inst->op == IR_CARRY && is_first) {
            r->of[v] = r->of[inst->arg[0]];
            has_changed = true;
        } else if (inst->op == IR_CARRY) {
            has_changed |= add_content(r, v, inst->arg[0]);
            has_changed |= add_content(r, v, inst->arg[1]);
        } else if (inst->op != IR_LOCAL) { /* which starts as zero */
            r->of[v] = value_of(r, v, families[v]);
        }
    }
    return has_changed;
}

rest_terms find_rest_terms(arena *memory, const ir_func *fn, const rest_parts *given)
{
    rest_terms r = {.fn = fn, .given = given};
    bool has_vector = given != NULL;
    for (ir_value v = 1; v < fn->insts.count && !has_vector; v++)
        has_vector = ir_is_float(ir_type_of(fn, v)) && vector_of(fn, v).count;
    if (!has_vector)
        return r;
    r.of = NEW_ARRAY(memory, rest_value, fn->insts.count);
    r.component_of = NEW_ARRAY(memory, uint8_t, fn->insts.count);
    const uint8_t *families = find_families(memory, &r);
    for (bool is_first = true; sweep(&r, families, is_first);)
        is_first = false;
    return r;
}

/* Stopping at the first NaN or infinity that matters.
 *
 * Correct programs compute them too: on the side of a `where` that is not chosen, under a zero
 * cotangent, or inside a builtin that goes on to a finite limit. So each value gets an origin
 * (origin.h), which follows it through operations, and is checked only where the value would have
 * an effect. Constants have none, and neither does an infinity that a forward kernel is given.
 *
 * Sums, products and selects never make a finite value of what they take in. So where a builtin or
 * a derivative has a chain of them on one line, only its end is tested. */
#include <math.h>

#include "codegen/instrument/origin.h"
#include "codegen/instrument/tool.h"

typedef struct {
    const ir_func *from;
    ir_func *fn;
    ir_value *map;
    bool in_adjoint;
    ir_type type;     /* of origins. Classes are i32. */
    ir_value *origin; /* of each old value; 0 if it surely has none */
    ir_value *shadow; /* of each old local, phi and carry: a local with its origins */

    bool *ends_chain;  /* of each old value */
    bool *is_untested; /* it is in a chain, and may be of a worse class than `excused` */
    ir_value *excused; /* the worst class that entered the chain before it */
} verifier;

static bool *find_chain_ends(arena *memory, const verifier *fp);

static void begin(instrumenter *in)
{
    arena *memory = in->r.to->memory;
    verifier *fp = NEW(memory, verifier);
    *fp = (verifier){.from = in->r.from, .fn = in->r.to, .map = in->r.map};
    fp->in_adjoint = in->which == TOOL_VERIFY_ADJOINT;
    fp->type = fp->in_adjoint ? IR_I32 : IR_I64;
    fp->origin = NEW_ARRAY(memory, ir_value, fp->from->insts.count);
    fp->shadow = NEW_ARRAY(memory, ir_value, fp->from->insts.count);
    fp->ends_chain = find_chain_ends(memory, fp);
    fp->is_untested = NEW_ARRAY(memory, bool, fp->from->insts.count);
    fp->excused = NEW_ARRAY(memory, ir_value, fp->from->insts.count);
    in->state = fp;

    struct fp_origins *origins = NEW(in->lasting, struct fp_origins);
    *origins = (struct fp_origins){fp->from, fp->in_adjoint};
    fp->fn->origins = origins;
}

/* ------------------------------------------------------------------------------------- origins */

static ir_value number(const verifier *fp, int64_t value)
{
    return ir_int(fp->fn, fp->type, value);
}

static ir_value class_number(const verifier *fp, fp_class class)
{
    return ir_int(fp->fn, IR_I32, class);
}

static ir_value or_zero(const verifier *fp, ir_value origin)
{
    return origin ? origin : number(fp, 0);
}

static ir_value larger(const verifier *fp, ir_value a, ir_value b)
{
    if (!a || !b)
        return a ? a : b;
    return ir_binary(fp->fn, IR_MAX, a, b);
}

static ir_value choose(const verifier *fp, ir_value condition, ir_value yes, ir_value no)
{
    if (!yes && !no)
        return 0;
    return ir_ternary(fp->fn, IR_SELECT, condition, or_zero(fp, yes), or_zero(fp, no));
}

static ir_value is_none(const verifier *fp, ir_value origin)
{
    return ir_binary(fp->fn, IR_EQ, or_zero(fp, origin), number(fp, 0));
}

/* The fp_class of a new value, from its bits, so that no compiler's flag can change the test. */
static ir_value class_of(const verifier *fp, ir_value value)
{
    ir_func *fn = fp->fn;
    ir_type type = ir_type_of(fn, value);
    if (!ir_is_float(type))
        return class_number(fp, CLASS_FINITE);
    ir_type as_bits = ir_unsigned_like(type);
    ir_value infinity = ir_constant(fn, as_bits, ir_from_double(type, INFINITY));
    ir_value no_sign = ir_constant(fn, as_bits, ~ir_from_double(type, -0.0));
    ir_value size = ir_binary(fn, IR_AND, ir_bitcast(fn, as_bits, value), no_sign);
    ir_value one = ir_int(fn, as_bits, 1);
    ir_value largest = ir_binary(fn, IR_SUB, infinity, one);
    size = ir_binary(fn, IR_MIN, size, ir_binary(fn, IR_ADD, infinity, one));
    return ir_cast(fn, IR_I32,
                   ir_binary(fn, IR_SUB, ir_binary(fn, IR_MAX, size, largest), largest));
}

/* Whether the user wrote the op. The forward kernel has checked what an adjoint replays. */
static bool is_firm(const verifier *fp, ir_value v)
{
    const source_loc *loc = ir_at(fp->from, v)->loc;
    return !fp->in_adjoint && !(loc && loc->in_builtin);
}

/* The op `v` itself, if its result is of a worse class than `allowed`. `operands` is optional. */
static ir_value new_origin(const verifier *fp, ir_value v, ir_value result, ir_value allowed,
                           ir_value operands)
{
    ir_value class = class_of(fp, result);
    ir_value op = number(fp, origin_of_op(fp->from, v, is_firm(fp, v), fp->in_adjoint));
    ir_value is_worse = ir_binary(fp->fn, IR_LT, allowed, class);
    if (operands)
        op = ir_binary(fp->fn, IR_OR, op, operands);
    return choose(fp, is_worse, ir_binary(fp->fn, IR_OR, op, ir_cast(fp->fn, fp->type, class)), 0);
}

/* Of a value that comes from outside the kernel. */
static ir_value origin_of_input(const verifier *fp, ir_value v)
{
    if (!ir_is_float(ir_type_of(fp->from, v)))
        return 0;
    ir_value allowed = class_number(fp, fp->in_adjoint ? CLASS_FINITE : CLASS_INFINITE);
    return new_origin(fp, v, fp->map[v], allowed, 0);
}

/* ---------------------------------------------------------------------------------- operations */

/* As isnan() and isinf() do. */
static bool tests_finiteness(const ir_func *fn, const ir_inst *inst)
{
    if (inst->type != IR_BOOL || !inst->arg[1] || !ir_is_float(ir_operand_type(fn, inst)))
        return false;
    for (int i = 0; i < 2; i++) {
        const ir_inst *operand = ir_at(fn, inst->arg[i]);
        if (operand->op == IR_CONSTANT && isinf(ir_to_double(operand->type, operand->bits)))
            return true;
    }
    return inst->arg[0] == inst->arg[1];
}

/* A sound operand that decides `and` or `or` alone makes the other one irrelevant. */
static ir_value through_logic(const verifier *fp, const ir_inst *inst)
{
    ir_func *fn = fp->fn;
    ir_value origin = larger(fp, fp->origin[inst->arg[0]], fp->origin[inst->arg[1]]);
    for (int i = 0; i < 2 && origin; i++) {
        ir_value operand = fp->map[inst->arg[i]];
        ir_value decides = inst->op == IR_OR ? operand : ir_unary(fn, IR_NOT, operand);
        ir_value is_sound = is_none(fp, fp->origin[inst->arg[i]]);
        origin = choose(fp, ir_binary(fn, IR_AND, decides, is_sound), 0, origin);
    }
    return origin;
}

static ir_value inherited_origin(const verifier *fp, const ir_inst *inst)
{
    ir_value a = fp->origin[inst->arg[0]];
    ir_value b = fp->origin[inst->arg[1]];
    ir_value c = fp->origin[inst->arg[2]];
    if (inst->op == IR_SELECT)
        return larger(fp, a, choose(fp, fp->map[inst->arg[0]], b, c));
    if (inst->type == IR_BOOL && (inst->op == IR_AND || inst->op == IR_OR))
        return through_logic(fp, inst);
    return tests_finiteness(fp->from, inst) ? 0 : larger(fp, larger(fp, a, b), c);
}

/* What is left of an origin once a builtin or a derivative has computed `result` from it. */
static ir_value unless_absorbed(const verifier *fp, ir_value origin, ir_value result)
{
    ir_func *fn = fp->fn;
    ir_value kept = 0;
    if (!fp->in_adjoint)
        kept = choose(fp, ir_binary(fn, IR_LE, number(fp, ORIGIN_FIRM), origin), origin, 0);
    if (!ir_is_float(ir_type_of(fn, result)))
        return kept;
    ir_value is_finite = ir_binary(fn, IR_EQ, class_of(fp, result), class_number(fp, CLASS_FINITE));
    return choose(fp, is_finite, kept, origin);
}

/* Whether the result can be of a worse class than every operand. */
static bool can_originate(const verifier *fp, const ir_inst *inst)
{
    switch (inst->op) {
    case IR_BITCAST:
        return fp->in_adjoint; /* which is how it reads its logs */
    case IR_ADD:
    case IR_SUB:
    case IR_MUL:
    case IR_FMA:
    case IR_CAST:
    case IR_SIN:
    case IR_COS:
    case IR_TAN:
        return true;
    default:
        return ir_ops[inst->op].traits & IR_OP_SINGULAR;
    }
}

static bool is_in_chain(const verifier *fp, ir_value v)
{
    const ir_inst *inst = ir_at(fp->from, v);
    ir_op op = inst->op;
    bool keeps_class = op == IR_ADD || op == IR_SUB || op == IR_MUL || op == IR_FMA ||
                       op == IR_NEG || op == IR_SELECT;
    return keeps_class && ir_is_float(inst->type) && !is_firm(fp, v);
}

static bool are_on_one_line(const source_loc *a, const source_loc *b)
{
    return a == b || (a && b && a->line == b->line && a->file == b->file && a->call == b->call);
}

static bool *find_chain_ends(arena *memory, const verifier *fp)
{
    const ir_func *fn = fp->from;
    bool *ends = NEW_ARRAY(memory, bool, fn->insts.count);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *user = ir_at(fn, v);

        /* A derivative's test for a zero has no origin to pass on. */
        if (fp->in_adjoint && user->type == IR_BOOL && ir_is_arithmetic(user->op))
            continue;
        for (int i = 0; i < IR_MAX_OPERANDS; i++) {
            const ir_inst *operand = ir_at(fn, user->arg[i]);
            ends[user->arg[i]] |= !is_in_chain(fp, v) || !are_on_one_line(user->loc, operand->loc);
        }
    }
    return ends;
}

static ir_value excused_by(const verifier *fp, ir_value operand)
{
    return fp->is_untested[operand] ? fp->excused[operand] : class_of(fp, fp->map[operand]);
}

/* The worst class that an op's result has from its operands. A derivative has no excuse. */
static ir_value excused_class(const verifier *fp, const ir_inst *inst)
{
    if (fp->in_adjoint)
        return class_number(fp, CLASS_FINITE);
    if (inst->op == IR_SELECT)
        return choose(fp, fp->map[inst->arg[0]], excused_by(fp, inst->arg[1]),
                      excused_by(fp, inst->arg[2]));

    ir_value worst = 0;
    for (int i = 0; inst->arg[i]; i++)
        worst = larger(fp, worst, excused_by(fp, inst->arg[i]));
    return worst;
}

/* Those of a derivative, or of a chain's end, are no values of the user's. */
static ir_value operands_to_report(const verifier *fp, ir_value v)
{
    if (fp->in_adjoint || is_in_chain(fp, v))
        return 0;
    ir_inst copy = *ir_at(fp->from, v);
    for (int i = 0; i < IR_MAX_OPERANDS; i++)
        copy.arg[i] = fp->map[copy.arg[i]];
    return origin_of_operands(fp->fn, &copy);
}

static ir_value origin_of_operation(const verifier *fp, ir_value v)
{
    const ir_inst *inst = ir_at(fp->from, v);
    ir_value origin = inherited_origin(fp, inst);
    if (origin && !is_firm(fp, v) && !is_in_chain(fp, v))
        origin = unless_absorbed(fp, origin, fp->map[v]);

    bool needs_test = can_originate(fp, inst);
    for (int i = 0; inst->arg[i]; i++)
        needs_test |= fp->is_untested[inst->arg[i]];
    if (!ir_is_float(inst->type) || !needs_test)
        return origin;

    fp->excused[v] = excused_class(fp, inst);
    fp->is_untested[v] = is_in_chain(fp, v) && !fp->ends_chain[v];
    if (fp->is_untested[v])
        return origin;
    ir_value own = new_origin(fp, v, fp->map[v], fp->excused[v], operands_to_report(fp, v));
    return choose(fp, is_none(fp, origin), own, origin);
}

/* ------------------------------------------------------------------------------------- effects */

static void stop_at(const verifier *fp, ir_value origin)
{
    if (!origin)
        return;
    ir_value reported = ir_cast(fp->fn, IR_I64, origin);
    ir_emit(fp->fn, (ir_inst){.op = IR_ASSERT, .arg = {is_none(fp, origin), reported}});
}

static void check_operands(const verifier *fp, const ir_inst *inst)
{
    ir_value origin = 0;
    for (int i = 0; i < IR_MAX_OPERANDS; i++)
        origin = larger(fp, origin, fp->origin[inst->arg[i]]);
    stop_at(fp, origin);
}

/* What a tape logs is not an effect of the kernel's. */
static bool writes_result(const ir_func *fn, const ir_inst *inst)
{
    if (!(ir_usage_of(inst->op) & IR_WRITES))
        return false;
    ir_root_role role = fn->roots.items[inst->root].role;
    return role != IR_ROOT_LOG && role != IR_ROOT_POOL && role != IR_ROOT_POOL_USED;
}

/* A sum of finite terms may overflow in its cell, so each addition must give the value before. */
static void visit_sum(instrumenter *in, ir_value v)
{
    const verifier *fp = in->state;
    ir_inst sum = rewrite_operands(&in->r, v);
    sum.op = IR_ATOMIC_ADD;
    ir_value before = ir_emit(fp->fn, sum);
    ir_value after = ir_binary(fp->fn, IR_ADD, before, sum.arg[1]);
    ir_value allowed = larger(fp, class_of(fp, before), class_of(fp, sum.arg[1]));
    stop_at(fp, new_origin(fp, v, after, allowed, 0));
    fp->map[v] = before;
}

static void visit_access(instrumenter *in, ir_value v)
{
    const verifier *fp = in->state;
    const ir_inst *inst = ir_at(fp->from, v);
    if (writes_result(fp->from, inst))
        check_operands(fp, inst);
    if (ir_combiner_of(inst->op) == IR_ADD && ir_is_float(inst->type))
        visit_sum(in, v);
    else
        copy_with_joins(in, v);
    if (inst->op == IR_LOAD || ir_is_atomic(inst->op))
        fp->origin[v] = origin_of_input(fp, v);
}

/* -------------------------------------------------------------------------- locals and regions */

static void add_shadow(const verifier *fp, ir_value v, uint32_t cells, uint32_t flags)
{
    ir_inst local = {.op = IR_LOCAL, .type = fp->type, .bits = cells, .flags = flags};
    if (!fp->in_adjoint || ir_is_float(ir_type_of(fp->from, v)))
        fp->shadow[v] = ir_emit(fp->fn, local);
}

static void visit_local(instrumenter *in, ir_value v)
{
    const verifier *fp = in->state;
    const ir_inst *inst = ir_at(fp->from, v);
    ir_value shadow = fp->shadow[inst->arg[0]];
    ir_value index = fp->map[inst->arg[1]];
    copy_with_joins(in, v);
    if (inst->op == IR_LOCAL)
        add_shadow(fp, v, (uint32_t)inst->bits, inst->flags);
    else if (shadow && inst->op == IR_LOCAL_LOAD)
        fp->origin[v] = ir_local_load(fp->fn, shadow, index);
    else if (shadow)
        ir_local_store(fp->fn, shadow, index, or_zero(fp, fp->origin[inst->arg[2]]));
}

static bool has_effects(const ir_func *fn, ir_value branch)
{
    ir_value end = ir_end_of(fn, branch);
    for (ir_value v = branch + 1; v < end; v++) {
        const ir_inst *inst = ir_at(fn, v);
        bool writes_outer_local = inst->op == IR_LOCAL_STORE && inst->arg[0] < branch;
        if (writes_result(fn, inst) || writes_outer_local || inst->op == IR_NATIVE)
            return true;
    }
    return false;
}

/* The instruction that a region's phis or carries follow. */
static ir_value joins_follow(const ir_func *fn, ir_value opener)
{
    return ir_at(fn, opener)->op == IR_LOOP ? opener : ir_end_of(fn, opener);
}

/* Gives each of the region's phis or carries the origin of one of its operands. */
static void pass_origins(const verifier *fp, ir_value opener, int operand)
{
    ir_value before = joins_follow(fp->from, opener);
    ir_value last = after_joins(fp->from, before);
    for (ir_value join = before + 1; join < last; join++) {
        ir_value origin = fp->origin[ir_at(fp->from, join)->arg[operand]];
        if (fp->shadow[join])
            ir_set(fp->fn, fp->shadow[join], or_zero(fp, origin));
    }
}

/* For the phis, carries or results that follow `v`. A phi depends on its condition too. */
static void receive_origins(const verifier *fp, ir_value v)
{
    ir_value last = after_joins(fp->from, v);
    for (ir_value join = v + 1; join < last; join++) {
        const ir_inst *inst = ir_at(fp->from, join);
        ir_value shadow = fp->shadow[inst->op == IR_RESULT ? inst->arg[0] : join];
        ir_value condition = inst->op == IR_PHI ? ir_at(fp->from, inst->link)->arg[0] : 0;
        fp->origin[join] = larger(fp, shadow ? ir_get(fp->fn, shadow) : 0, fp->origin[condition]);
    }
}

/* A branch without effects is only a choice between values, which may yet go unused. */
static void open_region(const verifier *fp, ir_value opener)
{
    const ir_inst *inst = ir_at(fp->from, opener);
    if (inst->op == IR_LOOP || has_effects(fp->from, opener))
        check_operands(fp, inst);
    ir_value before = joins_follow(fp->from, opener);
    ir_value last = after_joins(fp->from, before);
    for (ir_value join = before + 1; join < last; join++)
        add_shadow(fp, join, 1, 0);
    if (inst->op == IR_LOOP)
        pass_origins(fp, opener, 0);
}

static void visit_control(instrumenter *in, ir_value v)
{
    const verifier *fp = in->state;
    const ir_inst *inst = ir_at(fp->from, v);
    if (inst->op == IR_ELSE) {
        pass_origins(fp, ir_opener(fp->from, v), 0);
    } else if (inst->op == IR_END) {
        check_operands(fp, inst);
        pass_origins(fp, inst->link, 1);
    } else {
        open_region(fp, v);
    }
    copy_with_joins(in, v);
    receive_origins(fp, v);
}

static void visit(instrumenter *in, ir_value v)
{
    const verifier *fp = in->state;
    const ir_inst *inst = ir_at(fp->from, v);
    switch (inst->op) {
    case IR_IF:
    case IR_ELSE:
    case IR_LOOP:
    case IR_END:
        visit_control(in, v);
        break;
    case IR_LOCAL:
    case IR_LOCAL_LOAD:
    case IR_LOCAL_STORE:
        visit_local(in, v);
        break;
    case IR_PARAM:
    case IR_NATIVE_RESULT:
        copy_with_joins(in, v);
        fp->origin[v] = origin_of_input(fp, v);
        break;
    case IR_INDEX:
    case IR_DIVISOR:
    case IR_ASSERT:
    case IR_NATIVE:
        check_operands(fp, inst);
        copy_with_joins(in, v);
        break;
    case IR_ARGUMENT:
        copy_with_joins(in, v);
        fp->origin[v] = larger(fp, fp->origin[inst->arg[0]], fp->origin[inst->arg[1]]);
        break;
    default:
        if (ir_is_access(inst->op)) {
            visit_access(in, v);
            break;
        }
        copy_with_joins(in, v);
        if (ir_is_arithmetic(inst->op) || inst->op == IR_CAST || inst->op == IR_BITCAST)
            fp->origin[v] = origin_of_operation(fp, v);
    }
}

const tool verify_tool = {begin, visit, NULL};

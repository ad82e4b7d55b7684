/* Values as C expressions: arithmetic, casts and checks, on scalars and on vectors. */
#include <limits.h>
#include <math.h>

#include "codegen/emit/simd_internal.h"

enum {
    LONGEST_WITH_QUICK_CHECKS = 1500 /* instructions */
};

static unsigned bits_of(ir_type type)
{
    return (unsigned)ir_type_size(type) * CHAR_BIT;
}

/* A bool vector is already a mask of 32-bit lanes. */
static bool has_mask_size(ir_type type)
{
    return type == IR_BOOL || ir_type_size(type) == sizeof(int32_t);
}

static const char *convert(const simd_emitter *e, ir_type type, const char *vector)
{
    return FORMAT(e, "AJ_CONVERT(v%s, %s)", ir_type_name(type), vector);
}

const char *simd_type(const simd_emitter *e, ir_value v)
{
    const char *name = ir_type_name(ir_type_of(e->fn, v));
    return e->values[v].form == FORM_VECTOR ? FORMAT(e, "v%s", name) : name;
}

const char *simd_vector(const simd_emitter *e, ir_value v)
{
    const value_info *info = &e->values[v];
    ir_type type = ir_type_of(e->fn, v);
    if (info->form == FORM_VECTOR)
        return info->name;
    if (type == IR_BOOL)
        return FORMAT(e, "(vbool)-%s", info->name);
    if (info->form == FORM_SCALAR)
        return FORMAT(e, "(v%s)%s", ir_type_name(type), info->name);
    const char *lanes = type == IR_I32 ? "aj_iota" : convert(e, type, "aj_iota");
    if (info->step == 1)
        return FORMAT(e, "(%s + %s)", info->name, lanes);
    const char *step = c_constant(e->memory, type, ir_wrap(type, (uint64_t)info->step));
    return FORMAT(e, "(%s + %s * %s)", info->name, lanes, step);
}

const char *simd_like(const simd_emitter *e, ir_value v, ir_value model)
{
    return simd_is_scalar(e, model) ? simd_name(e, v) : simd_vector(e, v);
}

const char *simd_select(const simd_emitter *e, ir_type type, const char *mask, const char *a,
                        const char *b)
{
    if (has_mask_size(type))
        return FORMAT(e, "%s ? %s : %s", mask, a, b);
    return FORMAT(e, "AJ_CONVERT(vi%u, %s) ? %s : %s", bits_of(type), mask, a, b);
}

const char *simd_as_mask(const simd_emitter *e, ir_type type, const char *comparison)
{
    return has_mask_size(type) ? FORMAT(e, "(%s)", comparison) : convert(e, IR_BOOL, comparison);
}

void simd_define(simd_emitter *e, ir_value v, const char *expression)
{
    if (e->values[v].declared)
        LINE(e, "%s = %s;", simd_name(e, v), expression);
    else
        LINE(e, "%s %s = %s;", simd_type(e, v), simd_name(e, v), expression);
    e->values[v].declared = true;
}

/* ---------------------------------------------------------------------------------- arithmetic */

/* The compiler divides by such a constant with a multiplication. */
static bool is_safe_divisor(const ir_func *fn, ir_value v)
{
    const ir_inst *inst = ir_at(fn, v);
    return inst->op == IR_CONSTANT && inst->bits != 0 && (int64_t)inst->bits != -1;
}

static const char *arithmetic(const simd_emitter *e, const ir_inst *inst, bool is_vector)
{
    ir_type type = ir_operand_type(e->fn, inst);
    const char *operands[3] = {0};
    for (unsigned i = 0; i < ir_operand_count(inst->op); i++)
        operands[i] = is_vector ? simd_vector(e, inst->arg[i]) : simd_name(e, inst->arg[i]);

    /* A scalar takes the vector's code, so that a value's bits never depend on its form. */
    if (simd_is_math(e->fn, inst)) {
        const char *call = c_operation(e->memory, "aj_", inst->op, type, operands);
        return is_vector ? call : FORMAT(e, "%s[0]", call);
    }
    if (inst->op == IR_SELECT && simd_is_scalar(e, inst->arg[0]))
        return FORMAT(e, "%s ? %s : %s", simd_name(e, inst->arg[0]), operands[1], operands[2]);
    if (inst->op == IR_SELECT)
        return simd_select(e, type, operands[0], operands[1], operands[2]);
    if (inst->op == IR_NOT)
        return FORMAT(e, "%c%s", type == IR_BOOL && !is_vector ? '!' : '~', operands[0]);
    bool divides = inst->op == IR_DIV || inst->op == IR_REM;
    if (divides && (ir_is_float(type) || is_safe_divisor(e->fn, inst->arg[1])))
        return FORMAT(e, "%s %c %s", operands[0], inst->op == IR_DIV ? '/' : '%', operands[1]);

    const char *result =
        c_operation(e->memory, is_vector ? "aj_" : "aj_scalar_", inst->op, type, operands);
    bool needs_mask = is_vector && inst->type == IR_BOOL && !has_mask_size(type);
    return needs_mask ? simd_as_mask(e, type, result) : result;
}

/* --------------------------------------------------------------------------------------- casts */

static const char *saturating_cast(const simd_emitter *e, ir_type to, ir_type from, const char *a,
                                   bool is_vector)
{
    double limit = ldexp(1, (int)bits_of(to) - ir_is_signed(to));
    const char *low =
        c_constant(e->memory, from, ir_from_double(from, ir_is_signed(to) ? -limit : 0));
    const char *high = c_constant(e->memory, from, ir_from_double(from, limit));
    const char *largest = c_constant(e->memory, to, ir_from_double(to, limit));
    if (!is_vector)
        return FORMAT(e, "aj_scalar_saturate(%s, %s, %s, %s, %s)", ir_type_name(to), a, low, high,
                      largest);
    return FORMAT(e, "aj_saturate(v%s, vi%u, %s, %s, %s, %s)", ir_type_name(to), bits_of(to), a,
                  low, high, largest);
}

static const char *cast(const simd_emitter *e, const ir_inst *inst, bool is_vector)
{
    ir_type to = inst->type;
    ir_type from = ir_type_of(e->fn, inst->arg[0]);
    const char *a = is_vector ? simd_vector(e, inst->arg[0]) : simd_name(e, inst->arg[0]);
    if (ir_is_half(to) || ir_is_half(from))
        return FORMAT(e, "aj_%s_from_%s(%s)%s", ir_type_name(to), ir_type_name(from), a,
                      is_vector ? "" : "[0]");
    if (ir_is_float(from) && ir_is_integer(to))
        return saturating_cast(e, to, from, a, is_vector);
    if (!is_vector)
        return FORMAT(e, "(%s)%s", ir_type_name(to), a);
    if (to == IR_BOOL)
        return simd_as_mask(e, from, FORMAT(e, "%s != 0", a));
    return convert(e, to, from == IR_BOOL ? FORMAT(e, "-%s", a) : a);
}

static const char *bitcast(const simd_emitter *e, ir_type type, ir_type from, const char *scalar)
{
    return FORMAT(e, "__builtin_bit_cast(%s, (%s)%s)", ir_type_name(type), ir_type_name(from),
                  scalar);
}

static const char *parameter(const simd_emitter *e, const ir_inst *inst)
{
    const char *bits = FORMAT(e, "arguments->params[%u]", (unsigned)inst->bits);
    if (inst->type != IR_F32 && inst->type != IR_F64)
        return bits;
    return FORMAT(e, "aj_%s_from_bits(%s)", ir_type_name(inst->type), bits);
}

static const char *lane_max(const simd_emitter *e, const ir_inst *inst)
{
    ir_value a = inst->arg[0];
    if (simd_is_scalar(e, a))
        return simd_name(e, a);
    return FORMAT(e, "aj_lane_max_%s(%s, %s)", ir_type_name(inst->type), simd_vector(e, a),
                  e->mask);
}

static const char *team_swap(const simd_emitter *e, const ir_inst *inst)
{
    if (simd_is_scalar(e, inst->arg[0]))
        return simd_name(e, inst->arg[0]);
    int partners[SIMD_MAX_LANES] = {0};
    for (uint32_t lane = 0; lane < e->lanes; lane++)
        partners[lane] = (int)(lane ^ inst->bits);
    const char *vector = simd_vector(e, inst->arg[0]);
    return simd_shuffle(e, vector, vector, partners);
}

static const char *expression(const simd_emitter *e, ir_value v)
{
    const ir_inst *inst = ir_at(e->fn, v);
    ir_value a = inst->arg[0];
    bool is_vector = e->values[v].form == FORM_VECTOR;
    switch (inst->op) {
    case IR_PARAM:
        return parameter(e, inst);
    case IR_DIM:
        return FORMAT(e, "arguments->dim[%u]", (unsigned)inst->bits);
    case IR_SHAPE:
        return FORMAT(e, "arguments->roots[%d].shape[%u]", inst->root, (unsigned)inst->bits);
    case IR_CAST:
        return cast(e, inst, is_vector);
    case IR_BITCAST:
        if (is_vector)
            return FORMAT(e, "(v%s)%s", ir_type_name(inst->type), simd_vector(e, a));
        return bitcast(e, inst->type, ir_type_of(e->fn, a), simd_name(e, a));
    case IR_POINTER:
        return FORMAT(e, "(u64)%s", simd_name(e, a));
    case IR_NATIVE_RESULT:
        return FORMAT(e, "*(%s *)&%s[%u]", ir_type_name(simd_stored_type(inst->type)),
                      simd_name(e, a), (unsigned)inst->bits);
    case IR_FORMAL:
        return simd_like(e, a, v);
    case IR_LANE_MAX:
        return lane_max(e, inst);
    case IR_TEAM_FIRST:
        return FORMAT(e, "(%s)[0]", simd_vector(e, a));
    case IR_TEAM_SWAP:
        return team_swap(e, inst);
    default:
        if (!ir_is_arithmetic(inst->op))
            raise_at(AJ_ERR_INTERNAL, inst->loc, "the CPU backend cannot run '%s'",
                     ir_ops[inst->op].name);
        return arithmetic(e, inst, is_vector);
    }
}

void simd_emit_value(simd_emitter *e, ir_value v)
{
    const char *value = expression(e, v);
    simd_define(e, v, e->values[v].takes_mask ? FORMAT(e, "%s & (%s)", e->mask, value) : value);
}

/* -------------------------------------------------------------------------------------- checks */

static const char *in_lane(const simd_emitter *e, ir_value v)
{
    if (!v)
        return "0";
    return simd_is_scalar(e, v) ? simd_name(e, v) : FORMAT(e, "%s[lane]", simd_vector(e, v));
}

/* `failed` is in the form of the check's operands. */
static void fail_if(simd_emitter *e, ir_value v, const char *failed)
{
    const ir_inst *inst = ir_at(e->fn, v);
    bool is_index = inst->op == IR_INDEX;
    const char *site = FORMAT(e, "%u, %s, %s", v, in_lane(e, is_index ? inst->arg[0] : 0),
                              in_lane(e, inst->arg[1]));
    if (simd_is_scalar(e, v))
        LINE(e, "aj_fail_if(%s, %s, %s);", failed,
             e->serial ? "0" : FORMAT(e, "aj_first_lane(%s)", e->mask), site);
    else
        LINE(e, "aj_fail_lanes(%s & %s, %s);", e->mask, failed, site);
}

static const char *is_outside(const simd_emitter *e, ir_value v)
{
    const ir_inst *inst = ir_at(e->fn, v);
    bool is_scalar = simd_is_scalar(e, v);
    const char *as_unsigned = FORMAT(e, "(%su%u)", is_scalar ? "" : "v", bits_of(inst->type));
    const char *outside = FORMAT(e, "%s%s >= %s%s", as_unsigned, simd_name(e, v), as_unsigned,
                                 simd_like(e, inst->arg[1], v));
    return is_scalar ? outside : simd_as_mask(e, inst->type, outside);
}

/* Whether an index, as it is given, may need wrapping or fail its check. */
static const char *needs_care(const simd_emitter *e, ir_value v)
{
    const ir_inst *inst = ir_at(e->fn, v);
    if (simd_is_scalar(e, v))
        return is_outside(e, v);

    /* When the first and last lanes are inside, so are those between. */
    const value_info *line = &e->values[inst->arg[0]];
    if (line->form == FORM_LINEAR && line->step > 0 && line->step <= SIMD_MAX_RUN &&
        simd_is_scalar(e, inst->arg[1]))
        return FORMAT(e, "%s < 0 || %s >= %s - %u", line->name, line->name,
                      simd_name(e, inst->arg[1]), (unsigned)line->step * (e->lanes - 1));
    return FORMAT(e, "aj_any_i32(%s & %s)", e->mask, is_outside(e, v));
}

/* One branch compiles faster than two. Beside a gather the wrapping costs little, and an adjoint
 * repeats its checks in each replay. */
static bool checks_in_one_branch(const simd_emitter *e, ir_value v)
{
    const ir_inst *inst = ir_at(e->fn, v);
    value_form form = e->values[inst->arg[0]].form;
    bool is_replayed = form == FORM_SCALAR && inst->flags & IR_REMOVABLE;
    return (form == FORM_VECTOR || is_replayed) && e->fn->insts.count > LONGEST_WITH_QUICK_CHECKS;
}

/* The usual index takes one comparison, and nothing waits for it. */
static void emit_index(simd_emitter *e, ir_value v)
{
    const ir_inst *inst = ir_at(e->fn, v);
    const char *index = simd_like(e, inst->arg[0], v);
    const char *extent = simd_like(e, inst->arg[1], v);
    const char *wrapped = FORMAT(e, "%s < 0 ? %s + %s : %s", index, index, extent, index);
    if (inst->flags & IR_UNCHECKED) {
        simd_define(e, v, wrapped);
        return;
    }

    if (checks_in_one_branch(e, v)) {
        simd_define(e, v, wrapped);
        fail_if(e, v, is_outside(e, v));
        return;
    }
    simd_define(e, v, index);
    LINE(e, "if (AJ_RARELY(%s)) {", needs_care(e, v));
    simd_define(e, v, wrapped);
    fail_if(e, v, is_outside(e, v));
    LINE(e, "}");
}

void simd_emit_check(simd_emitter *e, ir_value v)
{
    const ir_inst *inst = ir_at(e->fn, v);
    if (inst->op == IR_INDEX) {
        emit_index(e, v);
        return;
    }
    const char *a = simd_like(e, inst->arg[0], v);
    const char *is_zero = FORMAT(e, "%s == 0", a);
    ir_type type = ir_type_of(e->fn, inst->arg[0]);
    fail_if(e, v, simd_is_scalar(e, v) ? is_zero : simd_as_mask(e, type, is_zero));
    e->values[v].name = a;
}

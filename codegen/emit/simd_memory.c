/* Addresses, and the accesses that are not runs.
 *
 * An address is a pointer. If it differs between lanes, it also has a vector of byte offsets from
 * that pointer, 32 bits wide unless the array needs more. */
#include "codegen/emit/simd_internal.h"

static const ir_root *root_of(const simd_emitter *e, const ir_inst *inst)
{
    return &e->fn->roots.items[inst->root];
}

static ir_type offset_type(const simd_emitter *e, const ir_inst *inst)
{
    return root_of(e, inst)->facts.wide ? IR_I64 : IR_I32;
}

static const char *stride_of(const simd_emitter *e, const ir_inst *element, uint32_t operand)
{
    const ir_root *root = root_of(e, element);
    if (operand == IR_BYTE_OFFSET)
        return "1";
    if (operand == root->ndim - 1 && root->facts.contiguous)
        return FORMAT(e, "%u", root->element_size);
    return FORMAT(e, "stride%d%c", element->root, 'a' + operand);
}

static const char *offset_term(const simd_emitter *e, const ir_inst *element, ir_value index,
                               const char *indices, const char *stride)
{
    ir_type type = offset_type(e, element);
    const char *name = ir_type_name(type);
    if (ir_type_of(e->fn, index) != type)
        indices = FORMAT(e, "AJ_CONVERT(v%s, %s)", name, indices);
    return FORMAT(e, "%s * (%s)%s", indices, name, stride);
}

void simd_emit_element(simd_emitter *e, ir_value v)
{
    const ir_inst *inst = ir_at(e->fn, v);
    const value_info *info = &e->values[v];
    const char *pointer = FORMAT(e, "data%d", inst->root);
    const char *offsets = NULL;
    for (uint32_t i = 0; i < IR_MAX_OPERANDS; i++) {
        ir_value index = inst->arg[i];
        if (!index)
            continue;
        const char *stride = stride_of(e, inst, i);
        if (simd_is_scalar(e, index)) {
            pointer = FORMAT(e, "%s + (i64)%s * %s", pointer, simd_name(e, index), stride);
            continue;
        }
        const char *indices = simd_vector(e, index);
        if (info->form == FORM_LINEAR) {
            const char *first = simd_name(e, info->wrapped ? ir_at(e->fn, index)->arg[0] : index);
            pointer = FORMAT(e, "%s + (i64)%s * %s", pointer, first, stride);
            indices = FORMAT(e, "(%s - %s)", indices, first);
        }
        const char *term = offset_term(e, inst, index, indices, stride);
        offsets = offsets ? FORMAT(e, "%s + %s", offsets, term) : term;
    }
    LINE(e, "char *%s = %s;", info->name, pointer);
    if (offsets)
        LINE(e, "v%s offsets%u = %s;", ir_type_name(offset_type(e, inst)), v, offsets);
}

/* The one operand of an element that differs between lanes, or -1. */
static int only_varying_operand(const simd_emitter *e, const ir_inst *element)
{
    int found = -1;
    for (int i = 0; i < IR_MAX_OPERANDS; i++) {
        if (simd_is_scalar(e, element->arg[i]))
            continue;
        if (found >= 0)
            return -1;
        found = i;
    }
    return found;
}

/* A test of the index from before it was wrapped serves each array that it indexes, and leaves the
 * offsets to the other branch. */
const char *simd_open_run(simd_emitter *e, ir_value element, uint32_t distance)
{
    const ir_inst *inst = ir_at(e->fn, element);
    int operand = only_varying_operand(e, inst);
    ir_value index = operand < 0 ? 0 : inst->arg[operand];
    if (ir_at(e->fn, index)->op == IR_INDEX)
        index = ir_at(e->fn, index)->arg[0];
    if (ir_type_of(e->fn, index) != IR_I32) {
        LINE(e, "if (aj_is_run(offsets%u, %u, %s)) {", element, distance, e->mask);
        return FORMAT(e, "%s + offsets%u[0]", simd_name(e, element), element);
    }
    bool is_linear = e->values[index].form == FORM_LINEAR && e->values[index].step == 1;
    const char *indices = simd_vector(e, index);
    const char *first = is_linear ? simd_name(e, index) : FORMAT(e, "%s[0]", indices);
    const char *counts_up =
        is_linear ? "" : FORMAT(e, " && aj_is_run(%s, 1, %s)", indices, e->mask);
    LINE(e, "if (AJ_USUALLY(%s == %u && aj_never_wraps(%s)%s)) {",
         stride_of(e, inst, (uint32_t)operand), distance, first, counts_up);
    return FORMAT(e, "%s + %s * %ul", simd_name(e, element), first, distance);
}

ir_type simd_stored_type(ir_type type)
{
    return type == IR_BOOL ? IR_U8 : type;
}

const char *simd_to_stored(const simd_emitter *e, ir_value v)
{
    const char *vector = simd_vector(e, v);
    return ir_type_of(e->fn, v) == IR_BOOL ? FORMAT(e, "AJ_CONVERT(vu8, -%s)", vector) : vector;
}

const char *simd_from_stored(const simd_emitter *e, ir_type type, const char *vector)
{
    return type == IR_BOOL ? FORMAT(e, "AJ_CONVERT(vbool, %s != 0)", vector) : vector;
}

static const char *stored_name(const ir_inst *inst)
{
    return ir_type_name(simd_stored_type(inst->type));
}

static const char *cell_at(const simd_emitter *e, const ir_inst *access, const char *address)
{
    return access->bits ? FORMAT(e, "%s + %u", address, (unsigned)access->bits) : address;
}

/* One thread's access as an expression, given its address and operands. */
static const char *scalar_access(const simd_emitter *e, const ir_inst *inst, const char *address,
                                 const char *b, const char *c)
{
    const char *cell = cell_at(e, inst, address);
    const char *type = stored_name(inst);
    const char *place = FORMAT(e, "*(%s%s *)(%s)", e->waits ? "volatile " : "", type, cell);
    if (inst->op == IR_LOAD)
        return place;
    if (inst->op == IR_STORE)
        return FORMAT(e, "%s = %s", place, b);
    if (simd_adds_plainly(e, inst))
        return FORMAT(e, "%s += %s", place, b);
    if (inst->op == IR_ACCUMULATE && e->options->defers_sums && !ir_is_half(inst->type))
        return FORMAT(e, "aj_defer_%s(task, %s, %s)", type, cell, b);
    if (inst->op == IR_ATOMIC_CAS)
        return FORMAT(e, "aj_atomic_cas_%s(%s, %s, %s)", type, cell, b, c);
    const char *name = ir_ops[inst->op == IR_ACCUMULATE ? IR_ATOMIC_ADD : inst->op].name;
    return FORMAT(e, "aj_%s_%s(%s, %s)", name, type, cell, b);
}

/* An access that the vector's threads make as one, with these operands. */
static void emit_once(simd_emitter *e, ir_value v, const char *b, const char *c)
{
    const ir_inst *inst = ir_at(e->fn, v);
    const char *access = scalar_access(e, inst, simd_name(e, inst->arg[0]), b, c);
    if (inst->op == IR_STORE || inst->op == IR_ACCUMULATE)
        LINE(e, "%s;", access);
    else if (inst->type == IR_BOOL && !simd_is_scalar(e, v))
        simd_define(e, v, FORMAT(e, "-(%s != 0)", access));
    else
        simd_define(e, v, access);
}

static const char *active_addends(const simd_emitter *e, const ir_inst *inst)
{
    const char *zero = FORMAT(e, "(v%s)0", ir_type_name(inst->type));
    return simd_select(e, inst->type, e->mask, simd_vector(e, inst->arg[1]), zero);
}

static void add_to_register(simd_emitter *e, ir_value v)
{
    const ir_inst *inst = ir_at(e->fn, v);
    const char *sum = FORMAT(e, "sum%u", v);
    const char *added = FORMAT(e, "%s + %s", sum, simd_vector(e, inst->arg[1]));
    if (simd_is_avx512(e))
        LINE(e, "%s = %s;", sum, simd_select(e, inst->type, e->mask, added, sum));
    else if (e->values[v].needs_no_mask)
        LINE(e, "%s = %s;", sum, added);
    else
        LINE(e, "%s += %s;", sum, active_addends(e, inst));
    if (!e->variance[inst->arg[0]].invariant)
        LINE(e, "cell%u = %s;", v, simd_name(e, inst->arg[0]));
}

/* Spills an operand, so that a loop can index its lanes, and gives the present lane's value. */
static const char *spill(simd_emitter *e, ir_value access, int operand)
{
    ir_value v = ir_at(e->fn, access)->arg[operand];
    if (!v || simd_is_scalar(e, v))
        return v ? simd_name(e, v) : NULL;
    const char *name = FORMAT(e, "lanes%u%c", access, 'a' + operand);
    LINE(e, "aj_lanes_%s %s = {%s};", stored_name(ir_at(e->fn, access)), name,
         simd_to_stored(e, v));
    return FORMAT(e, "%s.at[lane]", name);
}

/* The lanes that may change memory. For a minimum or maximum of one cell, a look at it rules out
 * nearly all. */
static const char *lanes_that_count(simd_emitter *e, ir_value v)
{
    const ir_inst *inst = ir_at(e->fn, v);
    bool is_extremum = inst->op == IR_ATOMIC_MIN || inst->op == IR_ATOMIC_MAX;
    if (!is_extremum || ir_is_half(inst->type) || !simd_is_scalar(e, inst->arg[0]) || e->uses[v])
        return e->mask;
    const char *loses = FORMAT(e, "%s %s aj_atomic_load_%s(%s)", simd_vector(e, inst->arg[1]),
                               inst->op == IR_ATOMIC_MIN ? ">=" : "<=", stored_name(inst),
                               cell_at(e, inst, simd_name(e, inst->arg[0])));
    return FORMAT(e, "%s & ~%s", e->mask, simd_as_mask(e, inst->type, loses));
}

/* Writes and atomics, one active lane after another. */
static void emit_by_lane(simd_emitter *e, ir_value group)
{
    const ir_inst *first = ir_at(e->fn, group);
    ir_value element = first->arg[0];
    const char *address = simd_name(e, element);
    if (!simd_is_scalar(e, element)) {
        LINE(e, "aj_lanes_%s lanes%ua = {offsets%u};", ir_type_name(offset_type(e, first)), group,
             element);
        address = FORMAT(e, "%s + lanes%ua.at[lane]", address, group);
    }
    LIST(const char *) accesses = {0};
    for (ir_value v = group; v; v = e->values[v].next) {
        const char *b = spill(e, v, 1);
        const char *c = spill(e, v, 2);
        PUSH(e->memory, &accesses, scalar_access(e, ir_at(e->fn, v), "cell", b, c));
    }
    bool has_result = ir_is_atomic(first->op);
    const char *result = has_result ? FORMAT(e, "before%u.at[lane] = ", group) : "";
    if (has_result)
        LINE(e, "aj_lanes_%s before%u = {0};", stored_name(first), group);
    LINE(e, "aj_each_lane(%s) {", lanes_that_count(e, group));
    LINE(e, "char *cell = %s;", address);
    for (uint32_t i = 0; i < accesses.count; i++)
        LINE(e, "%s%s;", result, accesses.items[i]);
    LINE(e, "}");
    if (has_result)
        simd_define(e, group, simd_from_stored(e, first->type, FORMAT(e, "before%u.all", group)));
}

static bool stores_scalars(const simd_emitter *e, ir_value group)
{
    for (ir_value v = group; v; v = e->values[v].next) {
        if (!simd_is_scalar(e, ir_at(e->fn, v)->arg[1]))
            return false;
    }
    return ir_at(e->fn, group)->op == IR_STORE;
}

static void emit_member(simd_emitter *e, ir_value v)
{
    const ir_inst *inst = ir_at(e->fn, v);
    if (e->values[v].in_register)
        add_to_register(e, v);
    else if (inst->op == IR_ACCUMULATE && !e->serial)
        emit_once(e, v, FORMAT(e, "aj_sum_%s(%s)", stored_name(inst), active_addends(e, inst)),
                  NULL);
    else
        emit_once(e, v, simd_name(e, inst->arg[1]), simd_name(e, inst->arg[2]));
}

static bool goes_by_lane(const simd_emitter *e, ir_value group)
{
    const ir_inst *first = ir_at(e->fn, group);
    if (e->serial || first->op == IR_LOAD)
        return false;
    bool sums_lanes = first->op == IR_ACCUMULATE && !ir_is_half(first->type);
    return !simd_is_scalar(e, first->arg[0]) || !(sums_lanes || stores_scalars(e, group));
}

static bool is_counter(const simd_emitter *e, const ir_inst *inst)
{
    return !e->serial && inst->op == IR_ATOMIC_ADD && ir_is_integer(inst->type) &&
           simd_is_scalar(e, inst->arg[0]);
}

void simd_emit_apart(simd_emitter *e, ir_value group)
{
    const ir_inst *first = ir_at(e->fn, group);
    if (is_counter(e, first)) {
        simd_define(e, group,
                    FORMAT(e, "aj_count_%s(%s, %s, %s)", stored_name(first),
                           cell_at(e, first, simd_name(e, first->arg[0])),
                           simd_vector(e, first->arg[1]), e->mask));
    } else if (goes_by_lane(e, group)) {
        emit_by_lane(e, group);
    } else if (!simd_is_scalar(e, first->arg[0])) {
        simd_emit_gathers(e, group);
    } else {
        for (ir_value member = group; member; member = e->values[member].next)
            emit_member(e, member);
    }
}

void simd_emit_access(simd_emitter *e, ir_value v)
{
    ir_value group = e->values[v].group;
    if (e->values[v].line)
        simd_add_to_line(e, v);
    else if (group && !simd_emit_run(e, group))
        simd_emit_apart(e, group);
}

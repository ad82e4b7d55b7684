/* Flipping one bit of one result. The site is given by parameters, so one binary serves them all.
 *
 * Each thread counts the ops with a result that it runs, a stretch of straight code at a time.
 * Lowering checks an index once and trusts all that it then computes from it. Here any value may be
 * wrong, so each access is checked again, with the very index that it uses. */
#include "codegen/instrument/tool.h"

typedef struct {
    ir_value params[FLIP_PARAMS];
    int32_t status;
    int32_t totals;
    ir_value thread;
    ir_value target; /* the op to flip in this thread, or -1 */
    ir_value done;   /* a variable: the ops that this thread has run, with the present stretch */

    ir_value chosen; /* i32: the position of the target in the present stretch, or -1 */
    uint32_t position;
    uint32_t length;
} flipping;

static void begin(instrumenter *in)
{
    static const char *const names[FLIP_PARAMS] = {
        [FLIP_THREAD] = "flip_thread", [FLIP_OP] = "flip_op",       [FLIP_BIT] = "flip_bit",
        [FLIP_ARMED] = "flip_armed",   [FLIP_BUDGET] = "op_budget",
    };
    ir_func *fn = in->r.to;
    flipping *state = NEW(fn->memory, flipping);
    for (int i = 0; i < FLIP_PARAMS; i++) {
        uint32_t param = ir_add_param(fn, (ir_param){.name = names[i], .type = IR_I64});
        state->params[i] = ir_param_value(fn, param);
    }
    state->status = add_tool_root(in, "status");
    state->totals = add_tool_root(in, "totals");

    state->thread = ir_thread_number(fn);
    ir_value is_chosen = ir_binary(fn, IR_EQ, state->thread, state->params[FLIP_THREAD]);
    state->target =
        ir_ternary(fn, IR_SELECT, is_chosen, state->params[FLIP_OP], ir_int(fn, IR_I64, -1));
    state->done = ir_local(fn, IR_I64, 1);
    in->state = state;
}

/* ------------------------------------------------------------------------------------ flipping */

static bool can_flip(const instrumenter *in, ir_value v)
{
    const ir_inst *inst = ir_at(in->r.from, v);
    bool only_writes =
        inst->op == IR_STORE || inst->op == IR_ACCUMULATE || inst->op == IR_LOCAL_STORE;
    return in->is_op[v] && inst->type != IR_VOID && !only_writes;
}

static uint32_t stretch_length(const instrumenter *in, ir_value first)
{
    const ir_func *fn = in->r.from;
    uint32_t length = 1;
    for (ir_value v = first + 1; v < fn->insts.count; v++) {
        ir_op op = ir_at(fn, v)->op;
        if (ir_opens_region(op) || op == IR_ELSE || op == IR_END)
            break;
        length += can_flip(in, v);
    }
    return length;
}

static void set_status(instrumenter *in, ir_value condition, int cell, ir_value value)
{
    const flipping *state = in->state;
    ir_if(in->r.to, condition);
    ir_write(in->r.to, IR_STORE, tool_cell(in, state->status, cell), 0, value);
    ir_end(in->r.to);
}

/* The site is noted before the flip, since a trap may follow. */
static void start_stretch(instrumenter *in, ir_value first)
{
    flipping *state = in->state;
    ir_func *fn = in->r.to;
    state->position = 0;
    state->length = stretch_length(in, first);

    ir_value length = ir_int(fn, IR_I64, state->length);
    ir_value done = ir_get(fn, state->done);
    ir_value ahead = ir_binary(fn, IR_SUB, state->target, done);
    ir_value is_here =
        ir_binary(fn, IR_LT, ir_cast(fn, IR_U64, ahead), ir_cast(fn, IR_U64, length));
    ir_set(fn, state->done, ir_binary(fn, IR_ADD, done, length));

    ir_value first_site = ir_int(fn, IR_I64, (int64_t)in->out->sites.count + 1);
    set_status(in, is_here, STATUS_SITE, ir_binary(fn, IR_ADD, first_site, ahead));
    state->chosen =
        ir_ternary(fn, IR_SELECT, is_here, ir_cast(fn, IR_I32, ahead), ir_int(fn, IR_I32, -1));
}

static ir_value flipped_if(instrumenter *in, ir_value value, ir_value condition)
{
    const flipping *state = in->state;
    ir_func *fn = in->r.to;
    ir_type type = ir_type_of(fn, value);
    ir_type as_bits = ir_is_float(type) ? ir_unsigned_like(type) : type;
    ir_value bit = ir_cast(fn, as_bits, state->params[FLIP_ARMED]);
    if (type != IR_BOOL)
        bit = ir_binary(fn, IR_SHL, bit, ir_cast(fn, as_bits, state->params[FLIP_BIT]));
    ir_value mask = ir_ternary(fn, IR_SELECT, condition, bit, ir_int(fn, as_bits, 0));
    return ir_bitcast(fn, type, ir_binary(fn, IR_XOR, ir_bitcast(fn, as_bits, value), mask));
}

static void offer_flip(instrumenter *in, ir_value v)
{
    flipping *state = in->state;
    ir_func *fn = in->r.to;
    if (state->position == state->length)
        start_stretch(in, v);
    ir_value position = ir_int(fn, IR_I32, state->position++);
    in->r.map[v] = flipped_if(in, in->r.map[v], ir_binary(fn, IR_EQ, state->chosen, position));
    PUSH(in->lasting, &in->out->sites, (op_site){.value = v});
}

static void check_budget(instrumenter *in)
{
    const flipping *state = in->state;
    ir_func *fn = in->r.to;
    ir_value spent = ir_binary(fn, IR_LT, state->params[FLIP_BUDGET], ir_get(fn, state->done));
    set_status(in, spent, STATUS_HUNG, ir_int(fn, IR_I64, 1));
    ir_assert(fn, ir_unary(fn, IR_NOT, spent), "this loop is still running past the op budget");
}

/* -------------------------------------------------------------------------------------- guards */

static ir_value guard_element(ir_func *fn, ir_inst element)
{
    for (uint32_t axis = 0; axis < fn->roots.items[element.root].ndim; axis++) {
        ir_value index = ir_cast(fn, IR_I64, element.arg[axis]);
        ir_value extent = ir_shape(fn, element.root, axis);
        element.arg[axis] = ir_index(fn, index, extent, element.root, axis);
    }
    return ir_emit(fn, element);
}

static ir_value guard_local_access(ir_func *fn, ir_inst access)
{
    ir_value cells = ir_int(fn, IR_I32, (int64_t)ir_at(fn, access.arg[0])->bits);
    access.arg[1] = ir_index(fn, access.arg[1], cells, IR_NO_ROOT, 0);
    return ir_emit(fn, access);
}

/* A misaligned access would end a GPU's context. */
static ir_value guard_access(ir_func *fn, ir_inst access)
{
    ir_value offset = ir_at(fn, access.arg[0])->arg[IR_BYTE_OFFSET];
    if (offset) {
        int64_t size = (int64_t)ir_type_size(access.type);
        int64_t last = fn->roots.items[access.root].element_size - (int64_t)access.bits - size;
        offset = ir_cast(fn, IR_U32, offset);
        ir_value inside = ir_binary(fn, IR_LE, offset, ir_int(fn, IR_U32, last));
        ir_value low_bits = ir_binary(fn, IR_AND, offset, ir_int(fn, IR_U32, size - 1));
        ir_value aligned = ir_binary(fn, IR_EQ, low_bits, ir_int(fn, IR_U32, 0));
        ir_assert(fn, ir_binary(fn, IR_AND, inside, aligned),
                  "the address is not that of a component of the array's element");
    }
    return ir_emit(fn, access);
}

static void copy_guarded(instrumenter *in, ir_value v)
{
    rewriter *r = &in->r;
    const ir_inst *inst = ir_at(r->from, v);
    if (inst->op == IR_NATIVE)
        raise_at(AJ_ERR_UNSUPPORTED, inst->loc,
                 "faults cannot be injected into kernel '%s': nothing would stop its native code "
                 "from hanging or writing out of bounds once it is given a wrong value",
                 r->from->name);
    if (inst->op == IR_ELEMENT)
        r->map[v] = guard_element(r->to, rewrite_operands(r, v));
    else if (inst->op == IR_LOCAL_LOAD || inst->op == IR_LOCAL_STORE)
        r->map[v] = guard_local_access(r->to, rewrite_operands(r, v));
    else if (ir_is_access(inst->op))
        r->map[v] = guard_access(r->to, rewrite_operands(r, v));
    else
        copy_with_joins(in, v);
}

static void visit(instrumenter *in, ir_value v)
{
    copy_guarded(in, v);
    if (can_flip(in, v))
        offer_flip(in, v);
    if (ir_at(in->r.from, v)->op == IR_LOOP)
        check_budget(in);
}

static void end(instrumenter *in)
{
    const flipping *state = in->state;
    ir_func *fn = in->r.to;
    ir_value total = ir_element(fn, state->totals, &state->thread, 0);
    ir_write(fn, IR_STORE, total, 0, ir_get(fn, state->done));
}

const tool flip_tool = {begin, visit, end};

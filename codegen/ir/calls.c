#include "codegen/ir/calls.h"

#include <string.h>

bool ir_is_in_call(const ir_func *fn, ir_value v)
{
    do
        v = ir_at(fn, v)->region;
    while (v && !ir_is_call(ir_at(fn, v)));
    return v != 0;
}

ir_value_list ir_call_locals(arena *memory, const ir_func *fn, ir_value call)
{
    ir_value_list locals = {0};
    for (ir_value v = call + 1; v < ir_at(fn, call)->link; v++) {
        ir_value local = ir_at(fn, v)->arg[0];
        if (local > call || ir_at(fn, local)->op != IR_LOCAL)
            continue;
        uint32_t i = 0;
        while (i < locals.count && locals.items[i] != local)
            i++;
        if (i == locals.count)
            PUSH(memory, &locals, local);
    }
    return locals;
}

ir_value ir_call_body(const ir_func *fn, ir_value call)
{
    ir_value body = call + 1;
    while (ir_at(fn, body)->op == IR_FORMAL)
        body++;
    return body;
}

/* The second operand of a call's own phi is never taken. */
static int operand_count(const ir_func *fn, ir_value call, ir_value v)
{
    return ir_at(fn, v)->op == IR_PHI && ir_at(fn, v)->link == call ? 1 : IR_MAX_OPERANDS;
}

static ir_bits own_bits(const ir_inst *inst)
{
    return inst->op == IR_ELSE ? 0 : inst->bits;
}

uint64_t ir_call_hash(const ir_func *fn, ir_value call)
{
    const uint64_t golden_ratio = 0x9E3779B97F4A7C15U;
    uint64_t hash = 0;
    ir_value after = ir_next(fn, call);
    for (ir_value v = call + 1; v < after; v++) {
        const ir_inst *inst = ir_at(fn, v);
        hash = (hash + inst->op + own_bits(inst)) * golden_ratio;
        for (int i = 0; i < operand_count(fn, call, v); i++)
            hash = (hash + (inst->arg[i] > call ? inst->arg[i] - call : 0)) * golden_ratio;
    }
    return hash;
}

static bool are_same_but_for_operands(const ir_inst *a, const ir_inst *b)
{
    bool has_code = a->op == IR_PRINT || a->op == IR_NATIVE;
    return a->op == b->op && a->type == b->type && a->flags == b->flags && a->root == b->root &&
           own_bits(a) == own_bits(b) && (!has_code || strcmp(a->text, b->text) == 0);
}

bool ir_calls_match(const ir_func *fn, ir_value a, ir_value b, ir_outer_test agree, void *context)
{
    uint32_t length = ir_next(fn, a) - a;
    if (ir_next(fn, b) - b != length)
        return false;
    for (uint32_t place = 1; place < length; place++) {
        const ir_inst *first = ir_at(fn, a + place);
        const ir_inst *second = ir_at(fn, b + place);
        if (!are_same_but_for_operands(first, second))
            return false;
        for (int i = 0; i < operand_count(fn, a, a + place); i++) {
            ir_value x = first->arg[i];
            ir_value y = second->arg[i];
            bool is_outer = x && y && x < a && y < b;
            if (is_outer ? !agree(context, a + place, x, y)
                         : (x || y) && (x < a || !y || x - a != y - b))
                return false;
        }
    }
    return true;
}

typedef struct {
    const ir_func *fn;
    const uint8_t *kinds;
    ir_value call;
} callee_search;

static bool is_same_input(void *context, ir_value user, ir_value in_a, ir_value in_b)
{
    const callee_search *search = context;
    const ir_inst *inst = ir_at(search->fn, user);
    if (inst->op == IR_FORMAL && inst->region == search->call)
        return !search->kinds || search->kinds[in_a] == search->kinds[in_b];
    ir_op op = ir_at(search->fn, in_a)->op;
    return in_a == in_b && (op == IR_CONSTANT || op == IR_LOCAL);
}

const ir_value *ir_find_callees(arena *memory, const ir_func *fn, const uint8_t *kinds)
{
    ir_value *callees = NEW_ARRAY(memory, ir_value, fn->insts.count);
    LIST(ir_value) written = {0};
    for (ir_value call = 1; call < fn->insts.count; call++) {
        if (!ir_is_call(ir_at(fn, call)))
            continue;

        /* A call that does not match itself uses more than its formals. */
        for (uint32_t i = 0; i <= written.count && !callees[call]; i++) {
            callee_search search = {fn, kinds, i < written.count ? written.items[i] : call};
            if (ir_calls_match(fn, search.call, call, is_same_input, &search))
                callees[call] = search.call;
        }
        if (callees[call] == call)
            PUSH(memory, &written, call);
        else if (callees[call])
            call = ir_end_of(fn, call);
    }
    return callees;
}

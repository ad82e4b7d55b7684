/* Giving formals to the calls that share a function or split a long one, and inlining the
 * rest. Needs:     a specialised function, all of whose constants come first. Invariant: every
 * result keeps its bits. */
#include "codegen/ir/calls.h"
#include "codegen/ir/rewrite.h"
#include "codegen/passes/passes.h"

enum {
    /* A body must be this many times as long as its arguments and results are many. */
    LEAST_BODY_PER_VALUE = 2
};

/* Calls with the same code. */
typedef struct {
    ir_value model;
    uint64_t hash;
    uint32_t members;
    bool *is_passed; /* each input: it is no local, nor the same constant in all members */
} family;

typedef struct {
    LIST(ir_value) inputs; /* from outside, in the order of their first uses */
    family *family;
} call_info;

typedef struct {
    rewriter r;
    arena *memory;
    call_info *of;
    ir_value *listed_for; /* each value: the call whose inputs last took it in */
    ir_value *partner;    /* of each input of a model, while it is being matched */
} sharer;

/* An address cannot be passed, so what it is made of is. */
static void add_input(sharer *s, ir_value call, ir_value v)
{
    const ir_inst *inst = ir_at(s->r.from, v);
    if (!v || v > call || s->listed_for[v] == call)
        return;
    s->listed_for[v] = call;
    for (int i = 0; inst->op == IR_ELEMENT && i < IR_MAX_OPERANDS; i++)
        add_input(s, call, inst->arg[i]);
    PUSH(s->memory, &s->of[call].inputs, v);
}

static void find_inputs(sharer *s, ir_value call)
{
    const ir_func *fn = s->r.from;
    ir_value end = ir_end_of(fn, call);
    ir_value after = ir_next(fn, call);
    for (ir_value v = call + 1; v < after; v++) {
        const ir_inst *inst = ir_at(fn, v);
        for (int i = 0; i < (v > end ? 1 : IR_MAX_OPERANDS); i++)
            add_input(s, call, inst->arg[i]);
    }
}

static bool are_partners(void *context, ir_value user, ir_value in_a, ir_value in_b)
{
    (void)user;
    return ((const sharer *)context)->partner[in_a] == in_b;
}

static bool inputs_match(const sharer *s, ir_value a, ir_value b)
{
    const ir_inst *first = ir_at(s->r.from, a);
    const ir_inst *second = ir_at(s->r.from, b);
    if (first->op == IR_LOCAL || second->op == IR_LOCAL)
        return a == b;
    bool match = first->type == second->type;
    if (first->type != IR_ADDRESS)
        return match;
    for (int i = 0; match && i < IR_MAX_OPERANDS; i++)
        match = s->partner[first->arg[i]] == second->arg[i];
    return match && first->root == second->root;
}

static bool belongs_to(sharer *s, const family *f, ir_value call)
{
    const call_info *model = &s->of[f->model];
    const call_info *info = &s->of[call];
    if (model->inputs.count != info->inputs.count)
        return false;
    for (uint32_t i = 0; i < info->inputs.count; i++) {
        s->partner[model->inputs.items[i]] = info->inputs.items[i];
        if (!inputs_match(s, model->inputs.items[i], info->inputs.items[i]))
            return false;
    }
    return ir_calls_match(s->r.from, f->model, call, are_partners, s);
}

static void join(sharer *s, family *f, ir_value call)
{
    const call_info *info = &s->of[call];
    for (uint32_t i = 0; i < info->inputs.count; i++) {
        ir_value input = info->inputs.items[i];
        ir_op op = ir_at(s->r.from, input)->op;
        bool is_common = input == s->of[f->model].inputs.items[i];
        f->is_passed[i] |= op != IR_LOCAL && !(op == IR_CONSTANT && is_common);
    }
    f->members++;
    s->of[call].family = f;
}

static void find_families(sharer *s)
{
    const ir_func *fn = s->r.from;
    LIST(family *) families = {0};
    for (ir_value call = 1; call < fn->insts.count; call++) {
        if (!ir_is_call(ir_at(fn, call)))
            continue;
        find_inputs(s, call);
        uint64_t hash = ir_call_hash(fn, call);
        uint32_t i = 0;
        while (i < families.count &&
               (families.items[i]->hash != hash || !belongs_to(s, families.items[i], call)))
            i++;
        if (i == families.count) {
            family first = {call, hash, 0, NEW_ARRAY(s->memory, bool, s->of[call].inputs.count)};
            PUSH(s->memory, &families, arena_copy(s->memory, &first, 1, sizeof first));
        }
        join(s, families.items[i], call);
    }
}

static bool stays_call(const sharer *s, ir_value call)
{
    const family *f = s->of[call].family;
    ir_value end = ir_end_of(s->r.from, call);
    bool is_part =
        s->r.from->insts.count > IR_LONGEST_WHOLE_FUNCTION && end - call >= IR_SHORTEST_PART;
    if (f->members < 2 && !is_part)
        return false;
    uint32_t values = ir_next(s->r.from, call) - end;
    for (uint32_t i = 0; i < s->of[call].inputs.count; i++)
        values += f->is_passed[i];
    return end - call >= LEAST_BODY_PER_VALUE * values;
}

static void copy_range(sharer *s, ir_value first, ir_value last);

static void inline_call(sharer *s, ir_value call)
{
    const ir_func *fn = s->r.from;
    copy_range(s, call + 1, ir_at(fn, call)->link);
    ir_value after = ir_next(fn, call);
    for (ir_value phi = ir_end_of(fn, call) + 1; phi < after; phi++)
        s->r.map[phi] = s->r.map[ir_at(fn, phi)->arg[0]];
}

static void add_formals(sharer *s, ir_value call)
{
    const call_info *info = &s->of[call];
    for (uint32_t i = 0; i < info->inputs.count; i++) {
        ir_value input = info->inputs.items[i];
        ir_inst formal = {.op = IR_FORMAL, .arg = {s->r.map[input]}};
        formal.type = ir_type_of(s->r.from, input);
        formal.text = ir_at(s->r.from, input)->text;
        if (formal.type != IR_ADDRESS && info->family->is_passed[i])
            s->r.map[input] = ir_emit(s->r.to, formal);
    }
    for (uint32_t i = 0; i < info->inputs.count; i++) {
        if (ir_type_of(s->r.from, info->inputs.items[i]) == IR_ADDRESS)
            rewrite_copy(&s->r, info->inputs.items[i]);
    }
}

static void share_call(sharer *s, ir_value call)
{
    const ir_func *fn = s->r.from;
    const call_info *info = &s->of[call];
    ir_value *outside = NEW_ARRAY(s->memory, ir_value, info->inputs.count);
    for (uint32_t i = 0; i < info->inputs.count; i++)
        outside[i] = s->r.map[info->inputs.items[i]];

    ir_value end = ir_end_of(fn, call);
    ir_value after = ir_next(fn, call);
    for (ir_value phi = end + 1; phi < after; phi++)
        ir_constant(s->r.to, ir_type_of(fn, phi), 0);
    ir_inst opener = rewrite_operands(&s->r, call);
    opener.arg[0] = ir_int(s->r.to, IR_BOOL, true);
    ir_emit(s->r.to, opener);
    add_formals(s, call);
    copy_range(s, call + 1, ir_at(fn, call)->link);
    ir_end(s->r.to);

    for (ir_value phi = end + 1; phi < after; phi++) {
        ir_inst result = rewrite_operands(&s->r, phi);
        result.arg[1] = ir_constant(s->r.to, result.type, 0);
        s->r.map[phi] = ir_emit(s->r.to, result);
    }
    for (uint32_t i = 0; i < info->inputs.count; i++)
        s->r.map[info->inputs.items[i]] = outside[i];
}

static void copy_range(sharer *s, ir_value first, ir_value last)
{
    for (ir_value v = first; v < last;) {
        if (!ir_is_call(ir_at(s->r.from, v))) {
            rewrite_copy(&s->r, v++);
            continue;
        }
        if (stays_call(s, v))
            share_call(s, v);
        else
            inline_call(s, v);
        v = ir_next(s->r.from, v);
    }
}

ir_func *pass_share_calls(arena *memory, const ir_func *fn)
{
    sharer s = {.r = rewrite_begin(memory, fn), .memory = memory};
    s.of = NEW_ARRAY(memory, call_info, fn->insts.count);
    s.listed_for = NEW_ARRAY(memory, ir_value, fn->insts.count);
    s.partner = NEW_ARRAY(memory, ir_value, fn->insts.count);
    find_families(&s);
    copy_range(&s, 1, fn->insts.count);
    return s.r.to;
}

ir_func *pass_constants_first(arena *memory, const ir_func *fn)
{
    rewriter r = rewrite_begin(memory, fn);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        if (!inst->arg[0] && ir_ops[inst->op].traits & IR_OP_PURE)
            rewrite_copy(&r, v);
    }
    rewrite_range(&r, 1, fn->insts.count);
    return r.to;
}

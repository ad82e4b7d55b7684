#include "codegen/fusion/fuse.h"

#include <string.h>

#include "codegen/codegen.h"
#include "codegen/ir/rewrite.h"
#include "codegen/loops/nest.h"

enum {
    MOST_INSTRUCTIONS = 200, /* a longer kernel does not wait for memory */
    MOST_CELLS = 16          /* scalars of an element that pass in registers */
};

typedef struct {
    arena *lasting;
    arena scratch;
    const fusion_member *members;
    uint32_t count;
    uint32_t root_count;
    uint64_t zeros;
    const ir_func *result;
} job;

bool is_fusable(const ir_func *fn)
{
    if (fn->insts.count > MOST_INSTRUCTIONS || fn->roots.count > FUSED_MOST_ROOTS || fn->team ||
        fn->mirrored || fn->ordered_axes || fn->origins || fn->block.form != IR_ONE_THREAD)
        return false;
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        bool is_plain = !(ir_ops[inst->op].traits & IR_OP_EFFECT) || inst->op == IR_STORE ||
                        inst->op == IR_ACCUMULATE || inst->op == IR_INDEX;
        if (!is_plain || ir_can_fault(inst) || inst->op == IR_LOOP || inst->op == IR_POINTER)
            return false;
    }
    return true;
}

uint64_t pointwise_roots(const ir_func *fn)
{
    uint64_t others = 0;
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        if (inst->op != IR_ELEMENT)
            continue;
        const ir_root *root = &fn->roots.items[inst->root];
        bool is_own = root->ndim == fn->rank && !root->facts.self_overlaps;
        for (uint32_t axis = 0; axis < root->ndim; axis++) {
            const ir_inst *index = ir_at(fn, inst->arg[axis]);
            is_own &= index->op == IR_TID && index->bits == axis;
        }
        others |= (uint64_t)!is_own << inst->root;
    }
    return ~others;
}

/* -------------------------------------------------------------------------------------- joining */

static const char *copy_name(job *j, const char *name)
{
    return name ? arena_strndup(j->lasting, name, strlen(name)) : NULL;
}

static ir_func *begin_function(job *j)
{
    const ir_func *first = j->members[0].fn;
    const char *last = j->members[j->count - 1].fn->name;
    ir_func *fn = ir_new(
        &j->scratch, arena_printf(j->lasting, "%s to %s (%u fused)", first->name, last, j->count));
    fn->rank = first->rank;
    fn->fuses = first->fuses;
    fn->keeps_branches = first->keeps_branches;
    for (uint32_t i = 0; i < j->root_count; i++)
        ir_add_root(fn, (ir_root){0});
    for (const fusion_member *member = j->members; member < j->members + j->count; member++) {
        for (uint32_t i = 0; i < member->fn->roots.count; i++) {
            ir_root *root = &fn->roots.items[member->roots[i]];
            if (root->usage)
                continue;
            *root = member->fn->roots.items[i];
            root->name = copy_name(j, root->name);
            root->facts.alias = member->roots[i];
            root->facts.coincides = root->constant = false;
        }
    }
    return fn;
}

static void append_member(job *j, ir_func *fn, const fusion_member *member)
{
    ir_func *own = ir_clone(&j->scratch, member->fn);
    for (ir_value v = 1; v < own->insts.count; v++) {
        ir_inst *inst = &own->insts.items[v];
        inst->text = NULL;
        inst->loc = NULL;
        inst->root = inst->root == IR_NO_ROOT ? IR_NO_ROOT : member->roots[inst->root];
        inst->bits += inst->op == IR_PARAM ? fn->params.count : 0;
    }
    for (uint32_t i = 0; i < own->params.count; i++) {
        ir_param param = own->params.items[i];
        param.name = copy_name(j, param.name);
        ir_add_param(fn, param);
    }
    rewriter r = {own, fn, NEW_ARRAY(&j->scratch, ir_value, own->insts.count)};
    rewrite_range(&r, 1, own->insts.count);
}

/* ----------------------------------------------------------------------------------- forwarding */

/* A root that every thread loads and stores at one address, in one type. */
typedef struct {
    ir_value address;
    ir_type type;
    bool is_irregular;
    ir_value last_store[MOST_CELLS];
    ir_value held[MOST_CELLS]; /* in the new function */
} element_state;

static uint32_t cell_of(const ir_inst *access)
{
    return (uint32_t)(access->bits / ir_type_size(access->type));
}

static element_state *find_states(arena *memory, const ir_func *fn)
{
    element_state *states = NEW_ARRAY(memory, element_state, fn->roots.count);
    uint64_t pointwise = pointwise_roots(fn);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        if (!ir_is_access(inst->op))
            continue;
        element_state *state = &states[inst->root];
        state->is_irregular |=
            inst->region || inst->op == IR_ACCUMULATE || cell_of(inst) >= MOST_CELLS ||
            !(pointwise >> inst->root & 1) ||
            (state->address && (state->address != inst->arg[0] || state->type != inst->type));
        state->address = inst->arg[0];
        state->type = inst->type;
        if (inst->op == IR_STORE && !state->is_irregular)
            state->last_store[cell_of(inst)] = v;
    }
    return states;
}

static ir_func *forward_stores(arena *memory, const ir_func *fn, uint64_t zeros)
{
    element_state *states = find_states(memory, fn);
    rewriter r = rewrite_begin(memory, fn);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        if (!ir_is_access(inst->op) || states[inst->root].is_irregular) {
            rewrite_copy(&r, v);
            continue;
        }
        ir_value *held = &states[inst->root].held[cell_of(inst)];
        ir_value initial = zeros >> inst->root & 1 ? ir_constant(r.to, inst->type, 0) : 0;
        if (inst->op == IR_LOAD) {
            *held = *held ? *held : initial;
            *held = r.map[v] = *held ? *held : rewrite_copy(&r, v);
            continue;
        }
        *held = r.map[inst->arg[1]];
        if (states[inst->root].last_store[cell_of(inst)] == v && *held != initial)
            rewrite_copy(&r, v);
    }
    return r.to;
}

static void fuse(void *context)
{
    job *j = context;
    ir_func *fn = begin_function(j);
    for (uint32_t i = 0; i < j->count; i++)
        append_member(j, fn, &j->members[i]);
    fn = forward_stores(&j->scratch, fn, j->zeros);
    ir_find_usage(fn);
    ir_facts *facts = NEW_ARRAY(&j->scratch, ir_facts, fn->roots.count);
    for (uint32_t i = 0; i < fn->roots.count; i++)
        facts[i] = fn->roots.items[i].facts;
    or_raise(codegen_specialise(j->lasting, fn, facts, fn->rank, 0, &j->result));
}

aj_status codegen_fuse(arena *memory, const fusion_member *members, uint32_t count,
                       uint32_t root_count, uint64_t zeros, const ir_func **out)
{
    job j = {.lasting = memory,
             .members = members,
             .count = count,
             .root_count = root_count,
             .zeros = zeros};
    aj_status status = attempt(fuse, &j);
    arena_free(&j.scratch);
    *out = j.result;
    return status;
}

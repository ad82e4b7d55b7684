#include "codegen/autodiff/final_loads.h"

#include "codegen/autodiff/adjoint_roots.h"
#include "codegen/autodiff/overwrites.h"
#include "codegen/ir/rewrite.h"

enum {
    TO_REPLAYED = 3 /* a load is followed by an address, another load, and its IR_REPLAYED */
};

static bool is_final(const ir_func *fn, ir_value load, const ir_value *stores, uint32_t count)
{
    const ir_inst *inst = ir_at(fn, load);
    if (inst->op != IR_LOAD || !ir_is_float(inst->type) || !ir_is_in_loop(fn, inst) ||
        ir_at(fn, inst->arg[0])->op != IR_ELEMENT ||
        fn->roots.items[inst->root].facts.self_overlaps ||
        ir_shared_usage(fn, inst->root) != (IR_READS | IR_STORES))
        return false;
    uint32_t alias = fn->roots.items[inst->root].facts.alias;
    for (uint32_t i = 0; i < count; i++) {
        int32_t root = ir_at(fn, stores[i])->root;
        if (fn->roots.items[root].facts.alias == alias &&
            (root != inst->root || !never_overwrites(fn, load, stores[i], 0)))
            return false;
    }
    return true;
}

ir_func *pass_replay_final_loads(arena *memory, ir_func *fn)
{
    ir_value stores[MOST_COMPARED_STORES];
    uint32_t count = 0;
    for (ir_value v = 1; v < fn->insts.count; v++) {
        ir_op op = ir_at(fn, v)->op;

        /* With atomics or native code, threads may take turns. */
        if (ir_is_atomic(op) || op == IR_NATIVE || op == IR_RULE ||
            (op == IR_STORE && count == MOST_COMPARED_STORES))
            return fn;
        if (op == IR_STORE)
            stores[count++] = v;
    }
    bool *finals = NEW_ARRAY(memory, bool, fn->insts.count);
    bool any = false;
    for (ir_value v = 1; v < fn->insts.count; v++) {
        finals[v] = is_final(fn, v, stores, count);
        if (finals[v])
            require_root(fn, IR_ROOT_AFTER, ir_at(fn, v)->root);
        any |= finals[v];
    }
    if (!any)
        return fn;

    rewriter r = rewrite_begin(memory, fn);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        ir_value copy = rewrite_copy(&r, v);
        if (!finals[v])
            continue;
        ir_inst load = *ir_at(r.to, copy);
        ir_value after = ir_load(r.to, load.type, address_in(r.to, IR_ROOT_AFTER, load.arg[0]),
                                 (uint32_t)load.bits);
        r.map[v] = ir_binary(r.to, IR_REPLAYED, copy, after);
    }
    r.to->memory = fn->memory;
    return r.to;
}

bool is_final_load(const ir_func *fn, ir_value v)
{
    for (ir_value next = v + 1; next <= v + TO_REPLAYED && next < fn->insts.count; next++) {
        const ir_inst *inst = ir_at(fn, next);
        if (inst->op == IR_REPLAYED && inst->arg[0] == v)
            return ir_at(fn, inst->arg[1])->op == IR_LOAD;
    }
    return false;
}

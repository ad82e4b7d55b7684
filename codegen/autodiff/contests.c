#include "codegen/autodiff/contests.h"

#include "codegen/autodiff/adjoint_roots.h"
#include "codegen/ir/build.h"
#include "codegen/ir/collisions.h"
#include "codegen/ir/tables.h"

static ir_root_role role_for(activity_mode mode)
{
    return mode == ACTIVITY_REVERSE ? IR_ROOT_AFTER : IR_ROOT_REHEARSED;
}

void require_contest_roots(ir_func *fn, const activity *a)
{
    /* Forward mode learns the outcome from a rehearsal, which must repeat. */
    const bool *contested = ir_contested_roots(a->memory, a->fn, a->mode != ACTIVITY_REVERSE);
    for (uint32_t root = 0, count = fn->roots.count; root < count; root++) {
        if (contested[root] && a->carries_gradient[root] &&
            !ir_stores_agree(a->memory, a->fn, (int32_t)root, NULL))
            require_root(fn, role_for(a->mode), (int32_t)root);
    }
}

bool is_contested_root(const activity *a, int32_t root)
{
    return ir_shared_usage(a->fn, root) == IR_STORES &&
           find_root(a->fn, role_for(a->mode), root) != IR_NO_ROOT;
}

bool is_contested(const activity *a, ir_value v)
{
    const ir_inst *inst = ir_at(a->fn, v);
    return inst->op == IR_STORE && passes_gradient(a, inst) && is_contested_root(a, inst->root);
}

ir_value compared_value(const ir_func *fn, ir_value store)
{
    ir_value value = ir_at(fn, store)->arg[1];
    return ir_at(fn, value)->op == IR_REPLAYED ? ir_at(fn, value)->arg[1] : value;
}

ir_value store_stays(ir_func *fn, const ir_inst *store, activity_mode mode)
{
    ir_value cell = address_in(fn, role_for(mode), store->arg[0]);
    ir_value final = ir_load(fn, store->type, cell, (uint32_t)store->bits);
    ir_value value = store->arg[1];

    /* A NaN may come out of the same operation with other bits. */
    ir_value both_nan = ir_binary(fn, IR_AND, ir_binary(fn, IR_NE, final, final),
                                  ir_binary(fn, IR_NE, value, value));
    return ir_binary(fn, IR_OR, ir_binary(fn, IR_EQ, value, final), both_nan);
}

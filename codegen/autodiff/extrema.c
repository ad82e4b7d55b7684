#include "codegen/autodiff/extrema.h"

#include "codegen/autodiff/adjoint_roots.h"
#include "codegen/autodiff/needs.h"
#include "codegen/ir/rewrite.h"

bool is_differentiated_extremum(const activity *a, ir_value v)
{
    ir_op op = ir_at(a->fn, v)->op;
    return (op == IR_ATOMIC_MIN || op == IR_ATOMIC_MAX) && a->has_adjoint[v];
}

bool require_extremum_roots(ir_func *fn, const activity *a)
{
    bool any = false;
    for (ir_value v = 1; v < a->fn->insts.count; v++) {
        if (!is_differentiated_extremum(a, v))
            continue;
        require_root(fn, IR_ROOT_AFTER, ir_at(a->fn, v)->root);
        require_root(fn, IR_ROOT_SCRATCH, ir_at(a->fn, v)->root);
        any = true;
    }
    return any;
}

static ir_value load_cell(ir_func *fn, const ir_inst *atomic, ir_root_role role, ir_type type)
{
    ir_value address = atomic->arg[0];
    if (role != IR_ROOT_ARGUMENT)
        address = address_in(fn, role, address);
    return ir_load(fn, type, address, (uint32_t)atomic->bits);
}

static ir_value is_final(ir_func *fn, const ir_inst *atomic, ir_value value)
{
    return ir_binary(fn, IR_EQ, value, load_cell(fn, atomic, IR_ROOT_AFTER, atomic->type));
}

static ir_value cell_is_unchanged(ir_func *fn, const ir_inst *atomic)
{
    return is_final(fn, atomic, load_cell(fn, atomic, IR_ROOT_ARGUMENT, atomic->type));
}

static ir_value share_if(ir_func *fn, const ir_inst *atomic, ir_value wins, ir_value winners)
{
    ir_value unchanged = ir_cast(fn, atomic->type, cell_is_unchanged(fn, atomic));
    ir_value parts = ir_binary(fn, IR_ADD, ir_cast(fn, atomic->type, winners), unchanged);
    ir_value gradient = load_cell(fn, atomic, IR_ROOT_GRADIENT, atomic->type);
    ir_value share = ir_binary(fn, IR_DIV, gradient, parts);
    return ir_ternary(fn, IR_SELECT, wins, share, ir_real(fn, atomic->type, 0));
}

ir_value winners_share(ir_func *fn, const ir_inst *atomic)
{
    ir_value winners = load_cell(fn, atomic, IR_ROOT_SCRATCH, ir_unsigned_like(atomic->type));
    return share_if(fn, atomic, is_final(fn, atomic, atomic->arg[1]), winners);
}

static void count_winner(ir_func *fn, const ir_inst *atomic)
{
    ir_write(fn, IR_ACCUMULATE, address_in(fn, IR_ROOT_SCRATCH, atomic->arg[0]),
             (uint32_t)atomic->bits, ir_int(fn, ir_unsigned_like(atomic->type), 1));
}

/* The first winner to take the count rewrites the cell's gradient. */
static void settle(ir_func *fn, const ir_inst *atomic)
{
    uint32_t offset = (uint32_t)atomic->bits;
    ir_value none = ir_int(fn, ir_unsigned_like(atomic->type), 0);
    ir_value count = address_in(fn, IR_ROOT_SCRATCH, atomic->arg[0]);
    ir_value winners = ir_write(fn, IR_ATOMIC_EXCHANGE, count, offset, none);

    ir_if(fn, ir_binary(fn, IR_NE, winners, none));
    ir_value rest = share_if(fn, atomic, cell_is_unchanged(fn, atomic), winners);
    ir_write(fn, IR_STORE, address_in(fn, IR_ROOT_GRADIENT, atomic->arg[0]), offset, rest);
    ir_end(fn);
}

/* Replays the kernel as far as its extrema, and has each winner `act`. */
static ir_func *for_each_winner(arena *memory, const activity *a,
                                void (*act)(ir_func *, const ir_inst *))
{
    liveness live = liveness_begin(memory, a->fn);
    keep_adjoint_needs(&live, a, 1, a->fn->insts.count);

    rewriter r = rewrite_begin(memory, a->fn);
    r.to->flags = IR_REMOVABLE;
    for (ir_value v = 1; v < a->fn->insts.count; v++) {
        if (is_differentiated_extremum(a, v)) {
            ir_inst atomic = rewrite_operands(&r, v);
            ir_if(r.to, is_final(r.to, &atomic, atomic.arg[1]));
            act(r.to, &atomic);
            ir_end(r.to);
        } else if (live.kept[v]) {
            rewrite_copy(&r, v);
        }
    }
    return r.to;
}

ir_func *count_winners(arena *memory, const activity *a)
{
    return for_each_winner(memory, a, count_winner);
}

ir_func *settle_extrema(arena *memory, const activity *a)
{
    return for_each_winner(memory, a, settle);
}

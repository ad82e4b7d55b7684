/* The adjoints of a block's parallel loops and products.
 *
 * No trip of a parallel loop sees what another wrote, so each is replayed from the state before the
 * loop, and the adjoint is one more parallel loop. It needs no checkpoints. */
#include "codegen/autodiff/terms.h"
#include "codegen/block/block.h"

static bool is_stored_in(const ir_func *fn, ir_value loop, ir_value local)
{
    for (ir_value v = loop + 1; v < ir_at(fn, loop)->link; v++) {
        if (ir_at(fn, v)->op == IR_LOCAL_STORE && ir_at(fn, v)->arg[0] == local)
            return true;
    }
    return false;
}

/* A nested region would be replayed after its trip's stores. And where trips store into one cell,
 * only one of them may take its cotangent. */
bool reverses_in_parallel(const reverser *rv, ir_value loop)
{
    const ir_func *fn = rv->r.from;
    if (!block_is_parallel(fn, loop))
        return false;
    for (ir_value v = loop + 1; v < ir_at(fn, loop)->link; v++) {
        const ir_inst *inst = ir_at(fn, v);
        if (!block_shares_local(fn, inst))
            continue;
        bool is_load = inst->op == IR_LOCAL_LOAD;
        if (is_load ? !is_stored_in(fn, loop, inst->arg[0]) : inst->bits != 0)
            continue;
        if (is_load && inst->region != loop)
            return false;
        if (is_active(rv->activity, inst->arg[0]) && !block_owns_cell(fn, loop, inst))
            return false;
    }
    return true;
}

/* A scalar from before the loop, whose cotangent is a sum over the trips. */
typedef struct {
    ir_value value;
    ir_value outer; /* its variable outside the loop */
    ir_value total;
} loop_input;

typedef LIST(loop_input) input_list;

static input_list find_inputs(const reverser *rv, ir_value loop)
{
    const ir_func *from = rv->r.from;
    input_list inputs = {0};
    for (ir_value v = loop + 1; v < ir_at(from, loop)->link; v++) {
        for (int i = 0; i < IR_MAX_OPERANDS; i++) {
            ir_value value = ir_at(from, v)->arg[i];
            bool is_new = value < loop && is_active(rv->activity, value) &&
                          ir_at(from, value)->op != IR_LOCAL;
            for (uint32_t k = 0; is_new && k < inputs.count; k++)
                is_new = inputs.items[k].value != value;
            if (!is_new)
                continue;
            ir_value total = ir_local(rv->r.to, ir_type_of(from, value), 1);
            PUSH(rv->r.to->memory, &inputs, ((loop_input){value, rv->cotangent[value], total}));
        }
    }
    return inputs;
}

void reverse_parallel_loop(reverser *rv, ir_value loop)
{
    ir_func *fn = rv->r.to;
    ir_value end = ir_at(rv->r.from, loop)->link;
    input_list inputs = find_inputs(rv, loop);
    const loop_input *past = inputs.items + inputs.count;

    rewrite_copy(&rv->r, loop);
    for (const loop_input *input = inputs.items; input < past; input++)
        rv->cotangent[input->value] =
            ir_variable(fn, ir_real(fn, ir_type_of(fn, input->total), -0.0));
    keep_adjoint_needs(&rv->live, rv->activity, loop + 1, end);
    replay_block(rv, loop + 1, end);
    begin_cotangents(rv, loop + 1, end);
    factored_list waiting = {0};
    sweep_block(rv, &waiting, loop + 1, end);
    multiply_out(rv, &waiting);
    for (const loop_input *input = inputs.items; input < past; input++)
        block_update(fn, IR_ADD, input->total, ir_int(fn, IR_I32, 0),
                     get_cotangent(rv, input->value));
    ir_end(fn);

    for (const loop_input *input = inputs.items; input < past; input++) {
        rv->cotangent[input->value] = input->outer;
        add_cotangent(rv, input->value, ir_get(fn, input->total));
    }
}

/* An operand of a product as it lies in the adjoint, in the local that `locals` gives for its own.
 */
static block_matrix matrix_in(const reverser *rv, const ir_value *locals, ir_value matrix)
{
    block_matrix found = block_matrix_of(rv->r.from, matrix);
    found.local = locals[found.local];
    found.offset = rv->r.map[found.offset];
    return found;
}

void reverse_product(reverser *rv, ir_value v)
{
    ir_func *fn = rv->r.to;
    const ir_inst *product = ir_at(rv->r.from, v);
    ir_value a = product->arg[IR_PRODUCT_LEFT];
    ir_value b = product->arg[IR_PRODUCT_RIGHT];
    double scale = block_scale_of(rv->r.from, product);
    restore_snapshots(rv, rv->snapshots[v]);
    block_matrix seed = matrix_in(rv, rv->cotangent, product->arg[IR_PRODUCT_OUT]);
    if (is_active(rv->activity, a))
        block_product(fn, matrix_in(rv, rv->cotangent, a), seed,
                      block_transposed(matrix_in(rv, rv->r.map, b)), scale, product->bits);
    if (is_active(rv->activity, b))
        block_product(fn, matrix_in(rv, rv->cotangent, b),
                      block_transposed(matrix_in(rv, rv->r.map, a)), seed, scale, product->bits);
}

/* Products of tiles on a GPU, and the copies that feed them. builtins/cuda/tiles.inc does the work.
 */
#include <inttypes.h>

#include "codegen/emit/cuda_emitter.h"

enum {
    VECTOR_BYTES = 16,
    FRAGMENT = 16, /* the rows and columns that tensor cores take at a time */
    TF32_DEPTH = 8,
    LARGEST_WARP_PATCH = 64,
    THREAD_PATCH_BYTES = 32,   /* along each side */
    MOST_SUM_REGISTERS = 32768 /* in a block */
};

/* With its steps as they are in shared memory. */
static block_matrix placed_matrix(const ir_func *fn, const cuda_block_plan *plan, ir_value v)
{
    block_matrix matrix = block_matrix_of(fn, v);
    cuda_local local = plan->locals[matrix.local];
    matrix.row_step = (int32_t)cuda_padded(local, matrix.row_step);
    matrix.column_step = (int32_t)cuda_padded(local, matrix.column_step);
    return matrix;
}

static bool has_aligned_rows(const ir_func *fn, const cuda_block_plan *plan, ir_value v)
{
    block_matrix matrix = placed_matrix(fn, plan, v);
    int32_t cells = VECTOR_BYTES / (int32_t)ir_type_size(ir_type_of(fn, v));
    if (matrix.row_step == 1)
        matrix = block_transposed(matrix);
    return matrix.column_step == 1 && matrix.row_step % cells == 0 &&
           ir_is_constant(fn, matrix.offset) &&
           (int32_t)ir_at(fn, matrix.offset)->bits % cells == 0;
}

static bool suits_tensor_cores(const ir_func *fn, const cuda_block_plan *plan,
                               const ir_inst *product)
{
    block_matrix out = block_matrix_of(fn, product->arg[IR_PRODUCT_OUT]);
    ir_value a = product->arg[IR_PRODUCT_LEFT];
    int32_t depth = block_matrix_of(fn, a).columns;
    if (out.rows % FRAGMENT || out.columns % FRAGMENT)
        return false;
    if (product->bits & IR_PRODUCT_TF32)
        return depth % TF32_DEPTH == 0;
    return ir_type_of(fn, a) != product->type && depth % FRAGMENT == 0 &&
           has_aligned_rows(fn, plan, a) &&
           has_aligned_rows(fn, plan, product->arg[IR_PRODUCT_RIGHT]);
}

/* Patches grow, as squarely as they can, until there is no more than one for each worker. */
cuda_product_shape cuda_shape_product(const ir_func *fn, const cuda_block_plan *plan,
                                      const ir_inst *product)
{
    block_matrix out = block_matrix_of(fn, product->arg[IR_PRODUCT_OUT]);
    bool by_warps = suits_tensor_cores(fn, plan, product);
    int32_t least = by_warps ? FRAGMENT : 1;
    int32_t most =
        by_warps ? LARGEST_WARP_PATCH : THREAD_PATCH_BYTES / (int32_t)ir_type_size(product->type);
    int32_t workers = (int32_t)plan->threads / (by_warps ? CUDA_WARP : 1);
    cuda_product_shape shape = {by_warps, least, least, 0};
    for (;;) {
        int32_t patches = out.rows / shape.rows * (out.columns / shape.columns);
        shape.passes = (patches + workers - 1) / workers;
        bool can_widen = shape.columns < most && out.columns % (2 * shape.columns) == 0;
        bool can_deepen = shape.rows < most && out.rows % (2 * shape.rows) == 0;
        if (shape.passes == 1 || (!can_widen && !can_deepen) ||
            2 * shape.rows * shape.columns * workers > MOST_SUM_REGISTERS)
            return shape;
        if (can_widen && (shape.columns <= shape.rows || !can_deepen))
            shape.columns *= 2;
        else
            shape.rows *= 2;
    }
}

static const char *cell_type(const cuda_emitter *e, ir_value matrix)
{
    ir_type type = ir_type_of(e->fn, matrix);
    return type == IR_BF16 ? "aj_brain_float" : ir_type_name(type);
}

static const char *matrix_type(cuda_emitter *e, ir_value v)
{
    block_matrix matrix = placed_matrix(e->fn, &e->block, v);
    return FORMAT(e, "aj_matrix<%s, %d, %d, %d, %d>", cell_type(e, v), matrix.rows, matrix.columns,
                  matrix.row_step, matrix.column_step);
}

static const char *first_cell(cuda_emitter *e, ir_value v)
{
    block_matrix matrix = block_matrix_of(e->fn, v);
    return FORMAT(e, "{(%s *)&%s}", cell_type(e, v),
                  cuda_tile_cell(e, matrix.local, cuda_value(e, matrix.offset)));
}

static void declare_sums(cuda_emitter *e, ir_value v, const char *pass)
{
    const ir_inst *product = ir_at(e->fn, v);
    cuda_product_shape shape = cuda_shape_product(e->fn, &e->block, product);
    write_line(&e->out, "aj_%s_sums<%s, %s, %d, %d> sums%" PRIu32 " = {%s};",
               shape.on_tensor_cores ? "tensor" : "plain",
               matrix_type(e, product->arg[IR_PRODUCT_LEFT]),
               matrix_type(e, product->arg[IR_PRODUCT_RIGHT]), shape.rows, shape.columns, v, pass);
}

static void add_sums(cuda_emitter *e, ir_value v)
{
    const ir_inst *product = ir_at(e->fn, v);
    ir_value out = product->arg[IR_PRODUCT_OUT];
    write_line(&e->out, "sums%" PRIu32 ".add_to(%s%s, %s);", v, matrix_type(e, out),
               first_cell(e, out), cuda_value(e, product->arg[IR_PRODUCT_SCALE]));
}

void cuda_start_product(cuda_emitter *e, ir_value v)
{
    declare_sums(e, v, "threadIdx.x");
}

void cuda_finish_product(cuda_emitter *e, ir_value v)
{
    if (e->block.waits_to_finish[v])
        cuda_emit_barrier(e);
    add_sums(e, v);
}

void cuda_emit_product(cuda_emitter *e, ir_value v)
{
    const ir_inst *product = ir_at(e->fn, v);
    bool is_held = e->block.holder[v] != v;
    if (!is_held) {
        write_line(&e->out, "#pragma unroll 1");
        write_line(&e->out, "for (u32 pass = 0; pass < %d; pass++) {",
                   cuda_shape_product(e->fn, &e->block, product).passes);
        declare_sums(e, v, FORMAT(e, "threadIdx.x + pass * %" PRIu32, e->block.threads));
    }
    write_line(&e->out, "sums%" PRIu32 ".multiply(%s, %s);", v,
               first_cell(e, product->arg[IR_PRODUCT_LEFT]),
               first_cell(e, product->arg[IR_PRODUCT_RIGHT]));
    if (!is_held) {
        add_sums(e, v);
        write_line(&e->out, "}");
    }
}

/* -------------------------------------------------------------------------------------- copies */

uint32_t cuda_copied_row(const ir_func *fn, const cuda_block_plan *plan, ir_value v)
{
    if (!block_is_parallel(fn, v))
        return 0;
    const ir_inst *store = ir_at(fn, ir_at(fn, v)->link - 1);
    const ir_inst *load = ir_at(fn, store->arg[2]);
    cuda_local placed = plan->locals[store->arg[0]];
    if (store->op != IR_LOCAL_STORE || store->bits || store->arg[1] != v || load->op != IR_LOAD ||
        load->arg[0] < v || placed.home != HOME_SHARED)
        return 0;
    for (const ir_inst *inst = ir_at(fn, v + 1); inst < store; inst++) {
        if (inst != load && (ir_ops[inst->op].traits & (IR_OP_PURE | IR_OP_EFFECT)) != IR_OP_PURE)
            return 0;
    }

    const ir_root *root = &fn->roots.items[load->root];
    if (!root->facts.contiguous || !root->constant || load->type == IR_BOOL ||
        root->element_size != ir_type_size(load->type))
        return 0;
    uint32_t row = block_row_of(fn, v, load->arg[0]);
    uint32_t cells = VECTOR_BYTES / root->element_size;
    uint64_t trips = ir_at(fn, ir_at(fn, v)->arg[0])->bits;
    return row % cells || placed.gap % cells || trips % (cells * plan->threads) ? 0 : row;
}

/* Opens a branch that makes such a copy if the array is aligned, and leaves its `else` open. */
bool cuda_try_bulk_copy(cuda_emitter *e, ir_value loop)
{
    const ir_func *fn = e->fn;
    uint32_t row = cuda_copied_row(fn, &e->block, loop);
    if (!row)
        return false;
    const ir_inst *store = ir_at(fn, ir_at(fn, loop)->link - 1);
    uint32_t cells = VECTOR_BYTES / (uint32_t)ir_type_size(store->type);
    uint32_t chunks = (uint32_t)ir_at(fn, ir_at(fn, loop)->arg[0])->bits / cells;
    const ir_inst *load = ir_at(fn, store->arg[2]);
    write_line(&e->out, "auto source%" PRIu32 " = [&](i32 %s) {", loop, cuda_value(e, loop));
    for (ir_value v = loop + 1; v <= load->arg[0]; v++)
        cuda_emit_pure(e, v);
    write_line(&e->out, "return %s;", cuda_value(e, load->arg[0]));
    write_line(&e->out, "};");
    write_line(&e->out,
               "if (((u64)source%" PRIu32 "(0) | (u64)source%" PRIu32 "(%" PRIu32
               ")) %% %d == 0) {",
               loop, loop, row, VECTOR_BYTES);
    write_line(&e->out, "#pragma unroll");
    write_line(&e->out, "for (u32 round = 0; round < %" PRIu32 "; round++) {",
               chunks / e->block.threads);
    write_line(&e->out, "i32 cell = (threadIdx.x + round * %" PRIu32 ") * %" PRIu32 ";",
               e->block.threads, cells);
    write_line(&e->out, "aj_start_copy(&%s, source%" PRIu32 "(cell));",
               cuda_tile_cell(e, store->arg[0], "cell"), loop);
    write_line(&e->out, "}");
    write_line(&e->out, "} else");
    return true;
}

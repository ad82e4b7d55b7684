/* The product of two matrices that lie in locals. */
#include "codegen/block/block.h"
#include "codegen/ir/evaluate.h"

enum {
    ROWS_SHIFT = 32
};

block_matrix block_matrix_of(const ir_func *fn, ir_value matrix)
{
    const ir_inst *inst = ir_at(fn, matrix);
    return (block_matrix){.local = inst->arg[0],
                          .offset = inst->arg[1],
                          .rows = (int32_t)(inst->bits >> ROWS_SHIFT),
                          .columns = (int32_t)(inst->bits & UINT32_MAX),
                          .row_step = (int32_t)ir_at(fn, inst->arg[2])->bits,
                          .column_step = (int32_t)ir_at(fn, inst->arg[3])->bits};
}

block_matrix block_transposed(block_matrix matrix)
{
    return (block_matrix){matrix.local, matrix.offset,      matrix.columns,
                          matrix.rows,  matrix.column_step, matrix.row_step};
}

ir_value block_emit_matrix(ir_func *fn, block_matrix matrix)
{
    ir_value row_step = ir_int(fn, IR_I32, matrix.row_step);
    ir_value column_step = ir_int(fn, IR_I32, matrix.column_step);
    return ir_emit(fn,
                   (ir_inst){.op = IR_MATRIX,
                             .type = ir_type_of(fn, matrix.local),
                             .arg = {matrix.local, matrix.offset, row_step, column_step},
                             .bits = (ir_bits)matrix.rows << ROWS_SHIFT | (ir_bits)matrix.columns});
}

void block_product(ir_func *fn, block_matrix out, block_matrix a, block_matrix b, double scale,
                   ir_bits bits)
{
    ir_inst product = {.op = IR_PRODUCT, .type = ir_type_of(fn, out.local), .bits = bits};
    product.arg[0] = out.local;
    product.arg[IR_PRODUCT_OUT] = block_emit_matrix(fn, out);
    product.arg[IR_PRODUCT_LEFT] = block_emit_matrix(fn, a);
    product.arg[IR_PRODUCT_RIGHT] = block_emit_matrix(fn, b);
    product.arg[IR_PRODUCT_SCALE] = ir_real(fn, product.type, scale);
    ir_emit(fn, product);
}

double block_scale_of(const ir_func *fn, const ir_inst *product)
{
    return ir_to_double(product->type, ir_at(fn, product->arg[IR_PRODUCT_SCALE])->bits);
}

static ir_bits *entry_in(block_matrix matrix, const ir_bits *values, ir_bits *const *cells,
                         int64_t row, int64_t column)
{
    int64_t start = (int64_t)values[matrix.offset];
    return &cells[matrix.local][start + row * matrix.row_step + column * matrix.column_step];
}

static ir_bits evaluate_multiply_add(const ir_func *fn, ir_type type, ir_bits a, ir_bits b,
                                     ir_bits c)
{
    if (fn->fuses)
        return ir_evaluate_op(IR_FMA, type, a, b, c);
    return ir_evaluate_op(IR_ADD, type, ir_evaluate_op(IR_MUL, type, a, b, 0), c, 0);
}

void block_evaluate_product(const ir_func *fn, const ir_inst *product, const ir_bits *values,
                            ir_bits *const *cells)
{
    block_matrix out = block_matrix_of(fn, product->arg[IR_PRODUCT_OUT]);
    block_matrix a = block_matrix_of(fn, product->arg[IR_PRODUCT_LEFT]);
    block_matrix b = block_matrix_of(fn, product->arg[IR_PRODUCT_RIGHT]);
    ir_type type = product->type;
    ir_bits scale = values[product->arg[IR_PRODUCT_SCALE]];
    for (int32_t row = 0; row < out.rows; row++) {
        for (int32_t column = 0; column < out.columns; column++) {
            ir_bits sum = 0;
            for (int32_t k = 0; k < a.columns; k++) {
                ir_bits left = *entry_in(a, values, cells, row, k);
                ir_bits right = *entry_in(b, values, cells, k, column);
                sum =
                    evaluate_multiply_add(fn, type, ir_convert(type, ir_type_of(fn, a.local), left),
                                          ir_convert(type, ir_type_of(fn, b.local), right), sum);
            }
            ir_bits *entry = entry_in(out, values, cells, row, column);
            *entry = evaluate_multiply_add(fn, type, sum, scale, *entry);
        }
    }
}

static ir_value cell_of(ir_func *fn, block_matrix matrix, ir_value row, ir_value column)
{
    ir_value down = ir_binary(fn, IR_MUL, row, ir_int(fn, IR_I32, matrix.row_step));
    ir_value across = ir_binary(fn, IR_MUL, column, ir_int(fn, IR_I32, matrix.column_step));
    return ir_binary(fn, IR_ADD, ir_binary(fn, IR_ADD, matrix.offset, down), across);
}

static ir_value entry_of(ir_func *fn, ir_type type, block_matrix matrix, ir_value row,
                         ir_value column)
{
    return ir_cast(fn, type, ir_local_load(fn, matrix.local, cell_of(fn, matrix, row, column)));
}

static ir_value multiply_add(ir_func *fn, ir_value a, ir_value b, ir_value c)
{
    if (fn->fuses)
        return ir_ternary(fn, IR_FMA, a, b, c);
    return ir_binary(fn, IR_ADD, ir_binary(fn, IR_MUL, a, b), c);
}

void block_expand_product(ir_func *fn, const ir_inst *product)
{
    block_matrix out = block_matrix_of(fn, product->arg[IR_PRODUCT_OUT]);
    block_matrix a = block_matrix_of(fn, product->arg[IR_PRODUCT_LEFT]);
    block_matrix b = block_matrix_of(fn, product->arg[IR_PRODUCT_RIGHT]);
    ir_type type = product->type;

    ir_value entry = block_parallel_loop(fn, (uint32_t)(out.rows * out.columns));
    ir_value width = ir_int(fn, IR_I32, out.columns);
    ir_value zero = ir_int(fn, IR_I32, 0);
    ir_value row = out.rows == 1 ? zero : ir_binary(fn, IR_DIV, entry, width);
    ir_value column = out.rows == 1 ? entry : zero;
    if (out.rows > 1 && out.columns > 1)
        column = ir_binary(fn, IR_REM, entry, width);

    ir_value sum = ir_local(fn, type, 1);
    ir_value k = ir_loop(fn, ir_int(fn, IR_I32, a.columns));
    ir_value left = entry_of(fn, type, a, row, k);
    ir_value right = entry_of(fn, type, b, k, column);
    ir_set(fn, sum, multiply_add(fn, left, right, ir_get(fn, sum)));
    ir_end(fn);

    ir_value before = entry_of(fn, type, out, row, column);
    ir_value after = multiply_add(fn, ir_get(fn, sum), product->arg[IR_PRODUCT_SCALE], before);
    ir_local_store(fn, out.local, cell_of(fn, out, row, column), after);
    ir_end(fn);
}

/* The product of two tiles. A patch of the result, some rows by two registers, stays in registers
 * while the whole depth passes. Each entry is summed in the order of that depth. A narrow patch
 * reads past its rows and writes that back, which the margin around the tiles allows. */

//@ aj_matrix_$T aj_product_$T for f32 f64
typedef struct {
    $T *cells;
    i64 down, across;
} aj_matrix_$T;

typedef $T aj_loose_$T __attribute__((vector_size(AJ_REGISTER), aligned(1), may_alias));
aj_register_$T aj_llvm_multiply_add_$T(aj_register_$T, aj_register_$T, aj_register_$T)
    aj_intrinsic_$T("fmuladd");

enum {
    AJ_HALF_PATCH_$T = AJ_REGISTER / sizeof($T),
    AJ_PATCH_$T = 2 * AJ_HALF_PATCH_$T,
    AJ_PATCH_ROWS_$T = AJ_REGISTER == 64 ? 8 : 6
};

AJ_INLINE aj_register_$T aj_spread_$T($T a)
{
    return a - (aj_register_$T){0};
}

/* A half of a patch's row, from `a` in the first `width` columns and from `rest` in the others. */
AJ_INLINE aj_register_$T aj_within_$T(i64 width, aj_register_$T a, aj_register_$T rest)
{
    aj_register_$I columns;
#pragma unroll
    for (int column = 0; column < AJ_HALF_PATCH_$T; column++)
        columns[column] = column;
    aj_register_$I inside = columns < ($I)width;
    return (aj_register_$T)((aj_register_$I)a & inside | (aj_register_$I)rest & ~inside);
}

/* Lays `width` columns of b side by side, with zeros after them. */
AJ_INLINE void aj_pack_$T(aj_register_$T *panel, aj_matrix_$T b, i64 depth, i64 width)
{
    if (b.across == 1 && width == AJ_PATCH_$T) {
        for (i64 k = 0; k < depth; k++) {
            panel[2 * k] = *(aj_loose_$T *)(b.cells + k * b.down);
            panel[2 * k + 1] = *(aj_loose_$T *)(b.cells + k * b.down + AJ_HALF_PATCH_$T);
        }
    } else if (b.across == 1) {
        for (i64 k = 0; k < depth; k++) {
            const aj_loose_$T *row = (aj_loose_$T *)(b.cells + k * b.down);
            panel[2 * k] = aj_within_$T(width, row[0], aj_spread_$T(0));
            panel[2 * k + 1] = aj_within_$T(width - AJ_HALF_PATCH_$T, row[1], aj_spread_$T(0));
        }
    } else if (width == AJ_PATCH_$T) {
        for (i64 k = 0; k < depth; k++) {
#pragma unroll
            for (i64 j = 0; j < AJ_PATCH_$T; j++)
                (($T *)(panel + 2 * k))[j] = b.cells[k * b.down + j * b.across];
        }
    } else {
        for (i64 k = 0; k < depth; k++) {
            panel[2 * k] = panel[2 * k + 1] = aj_spread_$T(0);
            for (i64 j = 0; j < width; j++)
                (($T *)(panel + 2 * k))[j] = b.cells[k * b.down + j * b.across];
        }
    }
}

AJ_COLD void aj_add_part_$T($T *row, i64 across, i64 width, aj_register_$T low, aj_register_$T high,
                            $T scale)
{
    aj_register_$T sums[2] = {low, high};
    for (i64 j = 0; j < width; j++) {
        aj_register_$T sum = aj_spread_$T((($T *)sums)[j]);
        row[j * across] =
            aj_llvm_multiply_add_$T(sum, aj_spread_$T(scale), aj_spread_$T(row[j * across]))[0];
    }
}

/* `rows` is a constant wherever this is inlined. */
AJ_INLINE void aj_patch_$T(i64 rows, i64 width, i64 depth, aj_matrix_$T out, aj_matrix_$T a,
                           const aj_register_$T *panel, $T scale)
{
    aj_register_$T low[AJ_PATCH_ROWS_$T] = {0}, high[AJ_PATCH_ROWS_$T] = {0};
    const $T *column = a.cells;
#pragma unroll 2
    for (i64 k = 0; k < depth; k++, column += a.across) {
#pragma unroll
        for (i64 i = 0; i < AJ_PATCH_ROWS_$T; i++) {
            if (i >= rows)
                continue;
            aj_register_$T factor = aj_spread_$T(column[i * a.down]);
            low[i] = aj_llvm_multiply_add_$T(factor, panel[2 * k], low[i]);
            high[i] = aj_llvm_multiply_add_$T(factor, panel[2 * k + 1], high[i]);
        }
    }
#pragma unroll
    for (i64 i = 0; i < AJ_PATCH_ROWS_$T; i++) {
        if (i >= rows)
            continue;
        aj_loose_$T *row = (aj_loose_$T *)(out.cells + i * out.down);
        if (AJ_RARELY(out.across != 1)) {
            aj_add_part_$T(($T *)row, out.across, width, low[i], high[i], scale);
            continue;
        }
        aj_register_$T left = aj_llvm_multiply_add_$T(low[i], aj_spread_$T(scale), row[0]);
        aj_register_$T right = aj_llvm_multiply_add_$T(high[i], aj_spread_$T(scale), row[1]);
        row[0] = aj_within_$T(width, left, row[0]);
        row[1] = aj_within_$T(width - AJ_HALF_PATCH_$T, right, row[1]);
    }
}

/* out += scale * a * b. `room` holds two registers for each step of the depth. */
static __attribute__((noinline)) void aj_product_$T(i64 rows, i64 columns, i64 depth, aj_matrix_$T out,
                                                    aj_matrix_$T a, aj_matrix_$T b, $T scale,
                                                    char *room)
{
    aj_register_$T *panel = (aj_register_$T *)room;
    for (i64 j = 0; j < columns; j += AJ_PATCH_$T) {
        i64 width = columns - j < AJ_PATCH_$T ? columns - j : AJ_PATCH_$T;
        aj_pack_$T(panel, (aj_matrix_$T){b.cells + j * b.across, b.down, b.across}, depth, width);
        for (i64 i = 0, done; i < rows; i += done) {
            aj_matrix_$T to = {out.cells + i * out.down + j * out.across, out.down, out.across};
            aj_matrix_$T left = {a.cells + i * a.down, a.down, a.across};

            /* Two patches of four keep more sums going than one of six and two of one. */
            if (rows - i >= AJ_PATCH_ROWS_$T && (rows - i != 8 || AJ_PATCH_ROWS_$T == 8))
                aj_patch_$T(done = AJ_PATCH_ROWS_$T, width, depth, to, left, panel, scale);
            else if (rows - i >= 4)
                aj_patch_$T(done = 4, width, depth, to, left, panel, scale);
            else
                aj_patch_$T(done = 1, width, depth, to, left, panel, scale);
        }
    }
}

#include "runtime/op/seeds/sketch.h"

#include <math.h>
#include <string.h>

#include "runtime/op/capture.h"
#include "runtime/op/strided.h"

/* As in the kernel of op/strided.c: a tile has a sum for each column. A launch takes a limited
 * number of them. */
enum {
    TILE_COLUMNS = 32,
    TILE_ROWS = 128,
    TILE_SCALARS = TILE_COLUMNS * TILE_ROWS,
    ROWS_AT_ONCE = 8,
    SKETCH_SCALARS = 1 << 30
};

typedef struct {
    ir_type scalar;
    char *values;
    int64_t count;
    int64_t stride;
    double *sums;
} sketch_part;

static int64_t sums_for(int64_t scalars)
{
    return (scalars + TILE_SCALARS - 1) / TILE_SCALARS * TILE_COLUMNS;
}

static double weight_of(uint32_t row)
{
    const uint32_t factors[] = {0x9e3779b1, 0x85ebca6b};
    const uint32_t shift = 15;
    const double half = 1 << 16;
    uint32_t h = row * factors[0];
    h = (h ^ (h >> shift)) * factors[1];
    double weight = ((double)(h >> shift) - half) / half;
    return weight + copysign(1, weight);
}

static void sketch_tile(const sketch_part *part, int64_t tile, double *sums)
{
    memset(sums, 0, TILE_COLUMNS * sizeof *sums);
    int64_t end = (tile + 1) * TILE_SCALARS;
    for (int64_t at = tile * TILE_SCALARS; at < end && at < part->count; at++) {
        ir_bits bits = ir_read_scalar(part->scalar, part->values + at * part->stride);
        double value = ir_to_double(part->scalar, bits);
        if (isfinite(value))
            sums[at % TILE_COLUMNS] += weight_of((uint32_t)(at / TILE_COLUMNS)) * value;
    }
}

/* A few rows are summed in f32 first, which is faster and adds little rounding. */
static void add_floats(double *restrict sums, const float *restrict values, int64_t first_row)
{
    float weights[ROWS_AT_ONCE];
    for (int row = 0; row < ROWS_AT_ONCE; row++)
        weights[row] = (float)weight_of((uint32_t)(first_row + row));
    values += first_row * TILE_COLUMNS;
    for (int i = 0; i < TILE_COLUMNS; i++) {
        float partial = 0;
#pragma GCC unroll 8
        for (int row = 0; row < ROWS_AT_ONCE; row++)
            partial += weights[row] * values[row * TILE_COLUMNS + i];
        sums[i] += partial;
    }
}

static void add_doubles(double *restrict sums, const double *restrict values, int64_t first_row)
{
    for (int64_t row = first_row; row < first_row + ROWS_AT_ONCE; row++) {
        double weight = weight_of((uint32_t)row);
        for (int i = 0; i < TILE_COLUMNS; i++)
            sums[i] += weight * values[row * TILE_COLUMNS + i];
    }
}

/* sketch_tile() for a whole tile of neighbouring f32 or f64, in loops that become vector code.
 * Returns false if a sum is not finite. */
static bool sketch_plain_tile(const sketch_part *part, int64_t tile, double *out)
{
    double sums[TILE_COLUMNS] = {0};
    const void *values = part->values;
    for (int64_t row = tile * TILE_ROWS; row < (tile + 1) * TILE_ROWS; row += ROWS_AT_ONCE) {
        if (part->scalar == IR_F32)
            add_floats(sums, values, row);
        else
            add_doubles(sums, values, row);
    }
    bool are_finite = true;
    for (int i = 0; i < TILE_COLUMNS; i++) {
        out[i] = sums[i];
        are_finite &= isfinite(sums[i]) != 0;
    }
    return are_finite;
}

static aj_status sketch_on_host(void *payload)
{
    const sketch_part *part = payload;
    bool is_plain = (part->scalar == IR_F32 || part->scalar == IR_F64) &&
                    part->stride == (int64_t)ir_type_size(part->scalar);
    for (int64_t tile = 0; tile * TILE_SCALARS < part->count; tile++) {
        double *sums = part->sums + tile * TILE_COLUMNS;
        bool is_whole = (tile + 1) * TILE_SCALARS <= part->count;
        if (!(is_plain && is_whole && sketch_plain_tile(part, tile, sums)))
            sketch_tile(part, tile, sums);
    }
    return AJ_OK;
}

static aj_status sketch_by_kernel(aj_device *device, const sketch_part *part)
{
    int64_t length = sums_for(part->count);
    aj_array values = {.device = device};
    aj_array sums = {.device = device};
    TRY(type_scalar(part->scalar, &values.type));
    TRY(type_scalar(IR_F64, &sums.type));
    TRY(layout_make(&values.layout, part->values, values.type->size, 1, &part->count,
                    &part->stride));
    TRY(layout_make(&sums.layout, part->sums, sizeof(double), 1, &length, NULL));
    return strided_sketch(&values, &sums);
}

/* Whether an element is floats of one type with no padding. Otherwise each leaf has its own sums.
 */
static bool is_uniform(const type *element)
{
    ir_type scalar = element->leaves[0].scalar;
    bool found = element->size == element->leaf_count * ir_type_size(scalar);
    for (uint32_t i = 0; i < element->leaf_count; i++)
        found &= element->leaves[i].scalar == scalar;
    return found;
}

int64_t sketch_length(const aj_array *array)
{
    const type *element = array->type;
    if (is_uniform(element))
        return sums_for(array->layout.count * element->leaf_count);
    int64_t length = 0;
    for (uint32_t i = 0; i < element->leaf_count; i++)
        length += ir_is_float(element->leaves[i].scalar) ? sums_for(array->layout.count) : 0;
    return length;
}

aj_status sketch_take(const aj_array *array, const aj_array *sums)
{
    const type *element = array->type;
    uint32_t joined = is_uniform(element) ? element->leaf_count : 1;
    sketch_part part = {.stride = element->size / joined, .sums = sums->layout.view.data};
    for (uint32_t i = 0; i < element->leaf_count; i += joined) {
        part.scalar = element->leaves[i].scalar;
        part.values = (char *)array->layout.view.data + element->leaves[i].offset;
        int64_t left = ir_is_float(part.scalar) ? array->layout.count * joined : 0;
        for (; left; left -= part.count) {
            part.count = left < SKETCH_SCALARS ? left : SKETCH_SCALARS;
            TRY(device_is_host(array->device)
                    ? step_submit(NULL, sketch_on_host, &part, sizeof part)
                    : sketch_by_kernel(array->device, &part));
            part.values += part.count * part.stride;
            part.sums += sums_for(part.count);
        }
    }
    return AJ_OK;
}

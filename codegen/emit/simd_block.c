/* A block on one core. Its own code is scalar, the trips of a parallel loop are the lanes of a
 * vector, and its tiles lie in the worker's scratch memory. */
#include <inttypes.h>

#include "codegen/block/storage.h"
#include "codegen/emit/simd_internal.h"
#include "codegen/ir/rewrite.h"
#include "codegen/passes/passes.h"

enum {
    SHORTEST_ROW = 4,        /* that is worth a loop of its own */
    SMALLEST_PRODUCT = 2048, /* in multiplies, that is worth a call */
    PANEL_REGISTERS = 2,     /* as in builtins/cpu/product.inc */
    TILE_ALIGNMENT = 64,
    TILE_MARGIN = 256, /* the widest vector */
    SCRATCH_ALIGNMENT = 256
};

/* ----------------------------------------------------------------------------------- reshaping */

static int64_t constant_in(const ir_func *fn, ir_value v)
{
    return ir_is_constant(fn, v) ? (int64_t)ir_at(fn, v)->bits : 0;
}

/* The length of the rows that the loop takes its counter apart into; 0 if there are none. */
static int64_t row_length(const ir_func *fn, ir_value loop)
{
    int64_t trips = constant_in(fn, ir_at(fn, loop)->arg[0]);
    for (ir_value v = loop + 1; v < ir_at(fn, loop)->link; v++) {
        const ir_inst *inst = ir_at(fn, v);
        int64_t length = constant_in(fn, inst->arg[1]);
        if ((inst->op == IR_REM || inst->op == IR_DIV) && inst->arg[0] == loop &&
            length >= SHORTEST_ROW && length < trips && trips % length == 0)
            return length;
    }
    return 0;
}

/* A plain loop over the rows around a parallel one, so that a vector's indices are consecutive. */
static void split_rows(rewriter *r, ir_value loop, int64_t length)
{
    ir_func *fn = r->to;
    const ir_inst *opener = ir_at(r->from, loop);
    int64_t rows = constant_in(r->from, opener->arg[0]) / length;
    ir_value row = ir_loop(fn, ir_int(fn, IR_I32, rows));
    ir_value column = block_parallel_loop(fn, (uint32_t)length);
    ir_value first = ir_binary(fn, IR_MUL, row, ir_int(fn, IR_I32, length));
    r->map[loop] = ir_binary(fn, IR_ADD, first, column);
    for (ir_value v = loop + 1; v <= opener->link; v++) {
        const ir_inst *inst = ir_at(r->from, v);
        if ((inst->op == IR_REM || inst->op == IR_DIV) && inst->arg[0] == loop &&
            constant_in(r->from, inst->arg[1]) == length)
            r->map[v] = inst->op == IR_REM ? column : row;
        else
            rewrite_copy(r, v);
    }
    ir_end(fn);
}

static const ir_func *split_all_rows(arena *memory, const ir_func *fn)
{
    rewriter r = rewrite_begin(memory, fn);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        int64_t length = block_is_parallel(fn, v) ? row_length(fn, v) : 0;
        if (length) {
            split_rows(&r, v, length);
            v = ir_at(fn, v)->link;
        } else {
            rewrite_copy(&r, v);
        }
    }
    return r.to;
}

/* The matrix in a local of the product's own type. */
static ir_value widened(ir_func *fn, ir_type type, ir_value matrix)
{
    block_matrix moved = block_matrix_of(fn, matrix);
    if (ir_type_of(fn, matrix) == type)
        return matrix;
    ir_value narrow = moved.local;
    uint32_t cells = (uint32_t)ir_at(fn, narrow)->bits;
    moved.local = ir_emit(fn, (ir_inst){.op = IR_LOCAL,
                                        .type = type,
                                        .bits = cells,
                                        .flags = IR_UNINITIALIZED | IR_TILE_CELLS});
    ir_value cell = block_parallel_loop(fn, cells);
    ir_local_store(fn, moved.local, cell, ir_cast(fn, type, ir_local_load(fn, narrow, cell)));
    ir_end(fn);
    return block_emit_matrix(fn, moved);
}

static const ir_func *prepare_products(arena *memory, const ir_func *fn)
{
    rewriter r = rewrite_begin(memory, fn);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        if (ir_at(fn, v)->op != IR_PRODUCT) {
            rewrite_copy(&r, v);
            continue;
        }
        ir_inst product = rewrite_operands(&r, v);
        block_matrix out = block_matrix_of(r.to, product.arg[IR_PRODUCT_OUT]);
        int64_t depth = block_matrix_of(r.to, product.arg[IR_PRODUCT_LEFT]).columns;
        if (!fn->fuses || depth * out.rows * out.columns < SMALLEST_PRODUCT) {
            block_expand_product(r.to, &product);
            continue;
        }
        for (int i = IR_PRODUCT_LEFT; i <= IR_PRODUCT_RIGHT; i++)
            product.arg[i] = widened(r.to, product.type, product.arg[i]);
        ir_emit(r.to, product);
    }
    return pass_promote(memory, r.to);
}

const ir_func *simd_reshape_block(arena *memory, const ir_func *fn)
{
    return pass_dce(memory, split_all_rows(memory, prepare_products(memory, fn)));
}

/* ------------------------------------------------------------------------------------- storage */

static uint64_t round_up(uint64_t bytes, uint64_t unit)
{
    return (bytes + unit - 1) / unit * unit;
}

/* The panel that a product packs its right factor into comes first. A vector that reaches past
 * either end of a tile stays in the worker's own memory. */
void simd_place_tiles(simd_emitter *e)
{
    const ir_func *fn = e->fn;
    const bool *is_shared = block_find_shared(e->memory, fn);
    uint64_t *bytes = NEW_ARRAY(e->memory, uint64_t, fn->insts.count);
    uint64_t panel = TILE_MARGIN;
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        bytes[v] = is_shared[v] ? inst->bits * ir_type_size(inst->type) : 0;
        if (inst->op != IR_PRODUCT)
            continue;
        uint64_t depth = (uint64_t)block_matrix_of(fn, inst->arg[IR_PRODUCT_LEFT]).columns;
        uint64_t needed = depth * PANEL_REGISTERS * e->options->register_bytes;
        panel = needed > panel ? needed : panel;
    }

    block_storage storage = block_place(e->memory, fn, bytes, TILE_ALIGNMENT);
    panel = round_up(panel, TILE_ALIGNMENT);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        e->values[v].is_tile = is_shared[v];
        e->values[v].tile_start = panel + storage.start[v];
    }
    e->scratch_bytes = round_up(panel + storage.bytes + TILE_MARGIN, SCRATCH_ALIGNMENT);
}

/* ------------------------------------------------------------------------------------ accesses */

static bool is_consecutive(const simd_emitter *e, ir_value index)
{
    return e->values[index].form == FORM_LINEAR && e->values[index].step == 1;
}

static const char *cell_of(const simd_emitter *e, const ir_inst *access)
{
    return FORMAT(e, "%s[%s]", simd_name(e, access->arg[0]), simd_name(e, access->arg[1]));
}

static const char *offsets_of(const simd_emitter *e, const ir_inst *access)
{
    return FORMAT(e, "%s * %zu", simd_vector(e, access->arg[1]), ir_type_size(access->type));
}

static const char *load_lanes(const simd_emitter *e, const ir_inst *access)
{
    const char *type = ir_type_name(simd_stored_type(access->type));
    if (is_consecutive(e, access->arg[1]))
        return FORMAT(e, "aj_load_tile_%s((char *)&%s, %s)", type, cell_of(e, access), e->mask);
    const char *gathered = FORMAT(e, "aj_gather_unrolled_%s((char *)%s, %s, %s)", type,
                                  simd_name(e, access->arg[0]), offsets_of(e, access), e->mask);
    if (e->values[access->arg[1]].form != FORM_LINEAR)
        return gathered;
    return FORMAT(e, "(aj_all(%s) ? aj_load_spaced_%s((char *)&%s, %" PRId64 ") : %s)", e->mask,
                  type, cell_of(e, access), e->values[access->arg[1]].step, gathered);
}

static void store_lanes(simd_emitter *e, const ir_inst *access, const char *vector)
{
    const char *type = ir_type_name(simd_stored_type(access->type));
    if (is_consecutive(e, access->arg[1]))
        LINE(e, "aj_store_tile_%s((char *)&%s, %s, %s);", type, cell_of(e, access), vector,
             e->mask);
    else if (e->values[access->arg[1]].form == FORM_LINEAR)
        LINE(e, "aj_store_spaced_%s((char *)&%s, %" PRId64 ", %s, %s);", type, cell_of(e, access),
             e->values[access->arg[1]].step, vector, e->mask);
    else
        LINE(e, "aj_scatter_%s((char *)%s, %s, %s, %s);", type, simd_name(e, access->arg[0]),
             offsets_of(e, access), vector, e->mask);
}

static const char *combined(const simd_emitter *e, const ir_inst *update, const char *prefix,
                            const char *a, const char *b)
{
    return c_operation(e->memory, prefix, (ir_op)update->bits, update->type,
                       (const char *[]){a, b});
}

/* A sum into one cell, which the loop does not otherwise touch, is kept in a vector meanwhile. */
static bool is_running_sum(const simd_emitter *e, ir_value v)
{
    const ir_inst *inst = ir_at(e->fn, v);
    return e->has_lanes && block_is_running_sum(e->fn, inst);
}

static void update_lanes(simd_emitter *e, ir_value v)
{
    const ir_inst *update = ir_at(e->fn, v);
    const char *type = ir_type_name(update->type);
    const char *operand = simd_vector(e, update->arg[2]);
    const char *addends = simd_select(e, update->type, e->mask, operand, FORMAT(e, "(v%s)0", type));
    if (is_running_sum(e, v)) {
        LINE(e, "sum%u += %s;", v, addends);
    } else if (update->bits == IR_ADD && simd_is_scalar(e, update->arg[1])) {
        LINE(e, "%s += aj_sum_%s(%s);", cell_of(e, update), type, addends);
    } else if (is_consecutive(e, update->arg[1])) {
        store_lanes(e, update, combined(e, update, "aj_", load_lanes(e, update), operand));
    } else {
        const char *cell = FORMAT(e, "%s[cells%u.at[lane]]", simd_name(e, update->arg[0]), v);
        LINE(e, "aj_lanes_i32 cells%u = {%s};", v, simd_vector(e, update->arg[1]));
        LINE(e, "aj_lanes_%s operands%u = {%s};", type, v, operand);
        LINE(e, "aj_each_lane(%s) %s = %s;", e->mask, cell,
             combined(e, update, "aj_scalar_", cell, FORMAT(e, "operands%u.at[lane]", v)));
    }
}

void simd_emit_tile(simd_emitter *e, ir_value v)
{
    const ir_inst *inst = ir_at(e->fn, v);
    const char *type = ir_type_name(inst->type);
    bool is_one_cell = simd_is_scalar(e, inst->arg[1]);
    const char *operand = simd_name(e, inst->arg[2]);
    if (inst->op == IR_LOCAL)
        LINE(e, "%s *%s = (%s *)(task->scratch + %" PRIu64 ");", type, simd_name(e, v), type,
             e->values[v].tile_start);
    else if (inst->op == IR_LOCAL_LOAD)
        simd_define(e, v,
                    is_one_cell ? cell_of(e, inst)
                                : simd_from_stored(e, inst->type, load_lanes(e, inst)));
    else if (inst->bits && e->serial)
        LINE(e, "%s = %s;", cell_of(e, inst),
             combined(e, inst, "aj_scalar_", cell_of(e, inst), operand));
    else if (inst->bits)
        update_lanes(e, v);
    else if (is_one_cell && simd_is_scalar(e, inst->arg[2]))
        LINE(e, "%s = %s;", cell_of(e, inst), operand);
    else
        store_lanes(e, inst, simd_to_stored(e, inst->arg[2]));
}

/* -------------------------------------------------------------------------- loops and products */

static bool reads_what_is_stored(const ir_func *fn, ir_value loop, const ir_inst *store)
{
    for (ir_value v = loop + 1; v < ir_at(fn, loop)->link; v++) {
        const ir_inst *inst = ir_at(fn, v);
        if (store->op == IR_LOCAL_STORE && inst->op == IR_LOCAL_LOAD &&
            inst->arg[0] == store->arg[0])
            return true;
        if (store->op == IR_STORE && inst->op == IR_LOAD &&
            fn->roots.items[inst->root].facts.alias == fn->roots.items[store->root].facts.alias)
            return true;
    }
    return false;
}

/* Whether running a trip twice is as running it once. */
static bool may_repeat_trips(const ir_func *fn, ir_value loop)
{
    for (ir_value v = loop + 1; v < ir_at(fn, loop)->link; v++) {
        const ir_inst *inst = ir_at(fn, v);
        bool is_shared_store = inst->op == IR_LOCAL_STORE && inst->arg[0] < loop;
        if ((is_shared_store && inst->bits) || inst->op == IR_ACCUMULATE || ir_is_atomic(inst->op))
            return false;
        if ((is_shared_store || inst->op == IR_STORE) && reads_what_is_stored(fn, loop, inst))
            return false;
    }
    return true;
}

static bool ends_a_row(const ir_func *fn, ir_value loop)
{
    const ir_inst *around = ir_at(fn, ir_at(fn, loop)->region);
    return around->op == IR_LOOP && around->link == ir_next(fn, loop) &&
           ir_is_constant(fn, around->arg[0]);
}

/* Where it may, the last vector of a row overlaps the one before, so that no lane is idle. A lone
 * row tends to be loaded next, and would wait for stores that overlap. */
static void open_parallel_loop(simd_emitter *e, ir_value loop)
{
    int64_t trips = constant_in(e->fn, ir_at(e->fn, loop)->arg[0]);
    const char *trip = simd_name(e, loop);
    bool is_ragged = trips % e->lanes;
    bool overlaps =
        is_ragged && trips > e->lanes && ends_a_row(e->fn, loop) && may_repeat_trips(e->fn, loop);
    const char *counter = overlaps ? FORMAT(e, "first%u", loop) : trip;
    LINE(e, "for (i32 %s = 0; %s < %" PRId64 "; %s += AJ_LANES) {", counter, counter, trips,
         counter);
    if (overlaps)
        LINE(e, "i32 %s = aj_scalar_min_i32(%s, %" PRId64 ");", trip, counter, trips - e->lanes);
    e->mask = FORMAT(e, "mask%u", loop);
    if (is_ragged && !overlaps)
        LINE(e, "vbool %s = aj_iota < (i32)%" PRId64 " - %s;", e->mask, trips, trip);
    else
        LINE(e, "vbool %s = -1;", e->mask);
}

void simd_emit_parallel_loop(simd_emitter *e, ir_value loop)
{
    const ir_func *fn = e->fn;
    ir_value end = ir_at(fn, loop)->link;
    for (ir_value v = loop + 1; v < end; v++) {
        if (is_running_sum(e, v))
            LINE(e, "v%s sum%u = 0;", ir_type_name(ir_type_of(fn, v)), v);
    }

    open_parallel_loop(e, loop);
    e->serial = false;
    simd_emit_range(e, loop + 1, end);
    e->serial = true;
    e->mask = NULL;
    LINE(e, "}");

    for (ir_value v = loop + 1; v < end; v++) {
        if (is_running_sum(e, v))
            LINE(e, "%s += aj_sum_%s(sum%u);", cell_of(e, ir_at(fn, v)),
                 ir_type_name(ir_type_of(fn, v)), v);
    }
}

static const char *matrix_argument(const simd_emitter *e, ir_type type, block_matrix matrix)
{
    return FORMAT(e, "(aj_matrix_%s){%s + %s, %d, %d}", ir_type_name(type),
                  simd_name(e, matrix.local), simd_name(e, matrix.offset), matrix.row_step,
                  matrix.column_step);
}

/* Vectors run along the result's rows, so a result of long columns is computed as its transpose. */
void simd_emit_product(simd_emitter *e, const ir_inst *product)
{
    block_matrix out = block_matrix_of(e->fn, product->arg[IR_PRODUCT_OUT]);
    block_matrix a = block_matrix_of(e->fn, product->arg[IR_PRODUCT_LEFT]);
    block_matrix b = block_matrix_of(e->fn, product->arg[IR_PRODUCT_RIGHT]);
    bool is_narrow = out.columns <= SHORTEST_ROW && out.rows > out.columns;
    if (is_narrow || (out.row_step == 1 && out.rows > SHORTEST_ROW)) {
        block_matrix left = block_transposed(b);
        b = block_transposed(a);
        a = left;
        out = block_transposed(out);
    }
    ir_type type = product->type;
    LINE(e, "aj_product_%s(%d, %d, %d, %s, %s, %s, %s, task->scratch);", ir_type_name(type),
         out.rows, out.columns, a.columns, matrix_argument(e, type, out),
         matrix_argument(e, type, a), matrix_argument(e, type, b),
         simd_name(e, product->arg[IR_PRODUCT_SCALE]));
}

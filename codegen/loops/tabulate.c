/* Computing once, in a step of its own, what a loop would load again and again.
 *
 * A table holds a formula for each value of its variables, in the order in which a tile reads it:
 * by the other axes, the tile, the loops, the copies and the lanes. So lanes that would gather from
 * rows of their own load whole vectors, and a long walk stays within a few lines of the cache. */
#include "codegen/loops/tiler.h"

enum {
    LEAST_REUSE_OF_GATHER = 4,
    LEAST_REUSE_OF_RUN = 256,
    MOST_TABLE_BYTES = 1 << 30,
    WIDEST_LOAD = 16 /* bytes that a GPU's thread loads at once */
};

/* What the tables of one loop and one set of variables share. */
typedef struct {
    ir_value loop;
    variable_set varies;
    const tile_side *side;
    LIST(ir_value) values;

    /* The digits of a place in the table. The side's own axis stands for its tiles. */
    uint32_t digit_count;
    uint32_t axes[NEST_MOST_VARIABLES];
    ir_value loops[NEST_MOST_VARIABLES]; /* 0 where the digit is an axis */
    plan_size extents[NEST_MOST_VARIABLES];
    plan_size reuse;
} table_layout;

typedef struct value_table {
    const table_layout *layout;
    int32_t root;
    uint32_t packed; /* copies in an element */
} value_table;

static void add_digit(table_layout *layout, uint32_t axis, ir_value loop, plan_size extent)
{
    layout->axes[layout->digit_count] = axis;
    layout->loops[layout->digit_count] = loop;
    layout->extents[layout->digit_count++] = extent;
}

/* False unless every thread makes every trip of the loops from this one outwards. */
static bool add_loops(const tiler *t, table_layout *layout, ir_value loop)
{
    const ir_inst *inst = ir_at(t->n.fn, loop);
    if (!loop)
        return true;
    if (!t->n.of[loop].extent || !add_loops(t, layout, inst->region))
        return false;
    plan_size trips = size_of(t->p, t->n.fn, t->n.of[loop].extent);
    if (layout->varies & nest_variable(&t->n, loop).bit)
        add_digit(layout, NO_AXIS, loop, trips);
    else
        layout->reuse = size_multiply(t->p, layout->reuse, trips);
    return size_reaches(t->p, trips, 1);
}

static bool lay_out(const tiler *t, table_layout *layout)
{
    layout->reuse = size_constant(t->p, 1);
    for (uint32_t axis = 0; axis < t->n.fn->rank; axis++) {
        if (t->n.chunk_axes >> axis & 1)
            continue;
        if (!(layout->varies >> axis & 1))
            layout->reuse = size_multiply(t->p, layout->reuse, t->step->dim[axis]);
        else if (axis != layout->side->axis)
            add_digit(layout, axis, 0, t->step->dim[axis]);
    }
    add_digit(layout, layout->side->axis, 0, layout->side->tiles);
    return add_loops(t, layout, layout->loop);
}

static plan_size count_places(planner *p, const table_layout *layout, uint32_t digits)
{
    plan_size places = size_constant(p, 1);
    for (uint32_t i = 0; i < digits; i++)
        places = size_multiply(p, places, layout->extents[i]);
    return places;
}

static ir_value table_cell(const value_table *table, ir_func *fn, ir_value place, uint32_t copy,
                           ir_value lane)
{
    const tile_side *side = table->layout->side;
    uint32_t groups = side->copies / table->packed;
    ir_value index = ir_binary(fn, IR_MUL, place, ir_int(fn, IR_I32, groups * side->lanes));
    index = ir_binary(fn, IR_ADD, index, lane);
    index = ir_binary(fn, IR_ADD, index, ir_int(fn, IR_I32, copy / table->packed * side->lanes));
    return ir_element(fn, table->root, &index, 0);
}

static uint32_t offset_in_cell(const value_table *table, ir_type type, uint32_t copy)
{
    return copy % table->packed * (uint32_t)ir_type_size(type);
}

ir_value look_up(const tiler *t, rewriter *r, ir_value v, uint32_t row, uint32_t column,
                 const ir_value *thread)
{
    const value_table *table = t->table_of[v];
    const table_layout *layout = table->layout;
    ir_func *fn = r->to;
    ir_value place = ir_int(fn, IR_I32, 0);
    for (uint32_t i = 0; i < layout->digit_count; i++) {
        ir_value digit = layout->side->tile;
        if (layout->loops[i])
            digit = r->map[t->n.of[layout->loops[i]].position];
        else if (layout->axes[i] != layout->side->axis)
            digit = thread[layout->axes[i]];
        place = ir_binary(fn, IR_MUL, place, size_in(t->p, fn, layout->extents[i]));
        place = ir_binary(fn, IR_ADD, place, digit);
    }
    uint32_t copy = layout->side == &t->rows ? row : column;
    ir_type type = ir_type_of(r->from, v);
    return ir_load(fn, type, table_cell(table, fn, place, copy, layout->side->lane),
                   offset_in_cell(table, type, copy));
}

/* Copies past the end repeat the last thread. */
static rewriter map_digits(const tiler *t, const table_layout *layout, ir_func *fn,
                           const ir_value *digits, uint32_t copy, ir_value lane)
{
    const tile_side *side = layout->side;
    rewriter r = {t->n.fn, fn, NEW_ARRAY(t->p->memory, ir_value, t->n.fn->insts.count)};
    ir_value thread[AJ_MAX_DIMS] = {0};
    for (uint32_t i = 0; i < layout->digit_count; i++) {
        if (layout->loops[i])
            r.map[t->n.of[layout->loops[i]].position] = digits[i];
        else
            thread[layout->axes[i]] = digits[i];
    }
    ir_value *own = &thread[side->axis];
    *own = tile_index(side, fn, *own, copy, lane);
    if (!side->is_exact) {
        ir_value last =
            ir_binary(fn, IR_SUB, size_in(t->p, fn, side->extent), ir_int(fn, IR_I32, 1));
        *own = ir_binary(fn, IR_MIN, *own, last);
    }
    for (ir_value v = 1; v < r.from->insts.count; v++) {
        if (ir_at(r.from, v)->op == IR_TID)
            r.map[v] = thread[ir_at(r.from, v)->bits];
    }
    return r;
}

/* Its axes are all digits but the last, the last, and the lanes if there are several. */
static plan_step fill_tables(tiler *t, const table_layout *layout)
{
    planner *p = t->p;
    const tile_side *side = layout->side;
    uint32_t last = layout->digit_count - 1;
    plan_step step = {.dim = {count_places(p, layout, last), layout->extents[last],
                              size_constant(p, side->lanes)}};
    ir_func *fn = step_begin(p, t->n.fn, side->lanes > 1 ? 3 : 2).to;
    fn->team = side->lanes > 1 ? (uint8_t)side->lanes : 0;
    ir_value lane = side->lanes > 1 ? ir_tid(fn, 2) : ir_int(fn, IR_I32, 0);
    ir_value digits[NEST_MOST_VARIABLES] = {0};
    unflatten(p, fn, ir_tid(fn, 0), layout->extents, last, digits);
    digits[last] = ir_tid(fn, 1);
    ir_value place = ir_binary(fn, IR_MUL, ir_tid(fn, 0), size_in(p, fn, layout->extents[last]));
    place = ir_binary(fn, IR_ADD, place, digits[last]);

    for (uint32_t i = 0; i < layout->values.count; i++) {
        ir_value v = layout->values.items[i];
        ir_type type = ir_type_of(t->n.fn, v);
        uint32_t size = (uint32_t)ir_type_size(type);
        value_table *table = t->table_of[v] = NEW(p->memory, value_table);
        table->layout = layout;
        table->packed = side->copies * size < WIDEST_LOAD ? side->copies : WIDEST_LOAD / size;
        table->packed = is_for_gpu(p) ? table->packed : 1;
        uint32_t per_place = side->copies / table->packed * side->lanes;
        plan_size cells = size_scale(p, count_places(p, layout, last + 1), per_place);
        table->root = temporary_new(p, fn, table->packed * size, 1, &cells);
        for (uint32_t copy = 0; copy < side->copies; copy++) {
            rewriter r = map_digits(t, layout, fn, digits, copy, lane);
            ir_value value = nest_copy_formula(&r, v);
            ir_write(fn, IR_STORE, table_cell(table, fn, place, copy, lane),
                     offset_in_cell(table, type, copy), value);
        }
    }
    step.fn = fn;
    return step;
}

/* ------------------------------------------------------------------------------------- choosing */

typedef struct {
    bool is_candidate; /* a load in a loop, or arithmetic on one that brings in no other variable */
    bool gathers;
    bool skips_lines; /* from one trip to the next */
    bool is_wanted;   /* by an instruction that is no candidate */
} candidacy;

static const candidacy *find_candidates(const tiler *t)
{
    const ir_func *fn = t->n.fn;
    variable column = nest_axis(t->columns.axis);
    candidacy *of = NEW_ARRAY(t->p->memory, candidacy, fn->insts.count);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        const nest_value *info = &t->n.of[v];
        bool qualifies = info->is_formula && (inst->type == IR_F32 || inst->type == IR_F64) &&
                         info->varies >> AJ_MAX_DIMS;
        of[v].is_candidate = qualifies && inst->op == IR_LOAD;
        ir_value loop = nest_loop_around(fn, v);
        of[v].gathers = inst->op == IR_LOAD && nest_gathers(&t->n, inst, column);
        of[v].skips_lines =
            inst->op == IR_LOAD && loop && nest_gathers(&t->n, inst, nest_variable(&t->n, loop));
        for (int i = 0; i < IR_MAX_OPERANDS && qualifies; i++) {
            ir_value operand = inst->arg[i];
            of[v].is_candidate |=
                of[operand].is_candidate && t->n.of[operand].varies == info->varies;
            of[v].gathers |= of[operand].gathers;
            of[v].skips_lines |= of[operand].skips_lines;
        }
        for (int i = 0; i < IR_MAX_OPERANDS; i++)
            of[inst->arg[i]].is_wanted |= !of[v].is_candidate;
    }
    return of;
}

static const tile_side *side_of(const tiler *t, variable_set varies, bool skips_lines)
{
    if (varies >> t->columns.axis & 1)
        return &t->columns;
    bool packs_rows =
        (is_for_gpu(t->p) || skips_lines) && t->rows.copies > 1 && varies >> t->rows.axis & 1;
    return packs_rows ? &t->rows : NULL;
}

static bool pays(const tiler *t, const table_layout *layout, bool gathers)
{
    planner *p = t->p;
    plan_size bytes =
        size_scale(p, count_places(p, layout, layout->digit_count),
                   (double)layout->side->copies * layout->side->lanes * sizeof(double));
    if (size_reaches(p, bytes, MOST_TABLE_BYTES))
        return false;
    if (ignores_cost(p))
        return true;
    if (gathers)
        return size_reaches(p, layout->reuse, LEAST_REUSE_OF_GATHER);
    return t->rows.copies > 1 && size_reaches(p, layout->reuse, LEAST_REUSE_OF_RUN);
}

bool tabulate(tiler *t, step_list *steps)
{
    const ir_func *fn = t->n.fn;
    const candidacy *of = find_candidates(t);
    LIST(table_layout *) layouts = {0};
    for (ir_value v = 1; v < fn->insts.count; v++) {
        if (!of[v].is_candidate || !of[v].is_wanted)
            continue;
        table_layout *layout = NEW(t->p->memory, table_layout);
        *layout = (table_layout){.loop = ir_at(fn, v)->region, .varies = t->n.of[v].varies};
        layout->side = side_of(t, layout->varies, of[v].skips_lines);
        if (!layout->side || !lay_out(t, layout) || !pays(t, layout, of[v].gathers))
            continue;
        uint32_t i = 0;
        while (i < layouts.count && (layouts.items[i]->loop != layout->loop ||
                                     layouts.items[i]->varies != layout->varies))
            i++;
        if (i == layouts.count)
            PUSH(t->p->memory, &layouts, layout);
        PUSH(t->p->memory, &layouts.items[i]->values, v);
    }
    for (uint32_t i = 0; i < layouts.count; i++) {
        plan_step step = fill_tables(t, layouts.items[i]);
        PUSH(t->p->memory, steps, step);
    }
    return layouts.count;
}

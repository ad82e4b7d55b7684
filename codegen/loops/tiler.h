/* What tile.c and tabulate.c share.
 *
 * A tile is `rows` threads along one axis, by `columns` times `lanes` along the last. Each lane
 * becomes one thread, which runs a copy of the code for each of its rows and columns. */
#pragma once

#include "codegen/loops/planner.h"

enum {
    NO_AXIS = AJ_MAX_DIMS
};

/* The rows or the columns. */
typedef struct {
    uint32_t axis;
    uint32_t copies;
    uint32_t lanes;
    plan_size extent;
    plan_size tiles;
    bool is_exact; /* no tile reaches past the end */
    ir_value tile; /* the thread's, in the new function */
    ir_value lane;
} tile_side;

typedef struct {
    planner *p;
    const plan_step *step;
    nest n;
    tile_side rows;
    tile_side columns;
    struct value_table **table_of; /* per value */
} tiler;

/* The index on the side's axis of one copy, which may be past the end. */
ir_value tile_index(const tile_side *side, ir_func *fn, ir_value tile, uint32_t copy,
                    ir_value lane);

/* Chooses the values to tabulate, and adds the steps that do so. Returns whether there are any. */
bool tabulate(tiler *t, step_list *steps);

/* A tabulated value, for the copy whose variables `r` maps. */
ir_value look_up(const tiler *t, rewriter *r, ir_value v, uint32_t row, uint32_t column,
                 const ir_value *thread);

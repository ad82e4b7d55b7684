/* The formulas of ranges.h, shared by the file that builds them and the one that evaluates them. */
#pragma once

#include "codegen/ir/ranges.h"

typedef enum {
    RANGE_ANY, /* the whole of its type */
    RANGE_CONSTANT,
    RANGE_PARAM,
    RANGE_DIM,
    RANGE_SHAPE,
    RANGE_COUNTER,  /* from 0 up to below a */
    RANGE_INDEX,    /* a, checked against b */
    RANGE_EITHER,   /* a or b */
    RANGE_AT_MOST,  /* a, given that it is at most b - `number` */
    RANGE_AT_LEAST, /* a, given that it is at least b + `number` */
    RANGE_OPERATION /* `op` of a and b */
} range_kind;

typedef struct {
    range_kind kind;
    ir_op op;
    ir_type type;
    range_formula a;
    range_formula b;
    int32_t root;
    int64_t number; /* the constant, parameter, axis or gap */
    bool is_open;
} range_node;

/* Each node refers only to earlier ones. */
void range_evaluate_nodes(const range_node *nodes, uint32_t count, const ir_arguments *arguments,
                          range *out);

/* An analysis's formulas, and the reverse: an analysis that can only be evaluated. */
range_node *range_nodes_of(const range_analysis *analysis, uint32_t *count);
range_analysis *range_analysis_of(arena *memory, range_node *nodes, uint32_t count);

/* Accesses to the cells of a local, or to the scalars of one element of an array, alike. */
#pragma once

#include "codegen/ir/build.h"

enum {
    /* Up to a 12 by 12 matrix, a value whose indices are all constant is best kept in scalars. */
    MOST_SCALARS_UNROLLED = 144
};

typedef struct {
    ir_value holder; /* the local, or the element's address */
    ir_value base;   /* a run-time part of a local's index, or 0 */
    int64_t offset;  /* in scalars */
} cell_place;

static inline bool is_local_access(const ir_inst *inst)
{
    return inst->op == IR_LOCAL_LOAD || inst->op == IR_LOCAL_STORE;
}

cell_place cell_of_access(const ir_func *fn, const ir_inst *access);

/* An access of `fn`, moved on by a number of scalars, which is an i32. */
ir_inst shifted_access(ir_func *fn, ir_inst access, ir_value scalars);

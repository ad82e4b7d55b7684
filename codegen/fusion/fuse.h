/* Joining launches of one dim into one, in which each thread does the work of them all in turn. A
 * value then passes from one to the next in a register, and a cell is stored only once. */
#pragma once

#include "codegen/ir/ir.h"

enum {
    FUSED_MOST_ROOTS = 64 /* of a member, and of the result */
};

/* Whether a specialised function can be a member: it is short, has no loop, and cannot fault. */
bool is_fusable(const ir_func *fn);

/* A bit for each root in which a thread touches only the element at its own indices. */
uint64_t pointwise_roots(const ir_func *fn);

typedef struct {
    const ir_func *fn;
    uint8_t roots[FUSED_MOST_ROOTS]; /* for each of its own, the result's */
} fusion_member;

/* The result is specialised, borrows nothing from the members, and takes their parameters one after
 * another. Its roots must not overlap where one is written. A root that is written and that several
 * of the members' stand for must be pointwise in each. `zeros` has a bit for each root
 * that is all zero when the launch starts. Does not raise. */
aj_status codegen_fuse(arena *memory, const fusion_member *members, uint32_t count,
                       uint32_t root_count, uint64_t zeros, const ir_func **out);

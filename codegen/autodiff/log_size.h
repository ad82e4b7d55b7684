/* What codegen_log_rows() works from. */
#pragma once

#include "codegen/ir/ir.h"

enum {
    LONGEST_COUNTING = 512 /* instructions */
};

/* A loop that logs, or holds one that does. */
typedef struct {
    ir_value trips; /* in `counting` */
    uint32_t words;
    uint32_t outer; /* position in the list, from 1; 0 if none */
} sized_loop;

struct log_size {
    uint32_t first_frame;
    const ir_func *counting; /* arithmetic on what the launch knows */
    LIST(sized_loop) loops;
};

/* What log_plan.c decides and log_code.c carries out. */
#pragma once

#include "codegen/autodiff/logs.h"

struct log_plan {
    bool *logged;          /* each value; for a store, that stands for what it stores */
    uint32_t *word;        /* each logged value: where it starts in its frame */
    ir_value *frame_of;    /* each logged value: the innermost loop around it, or 0 */
    uint32_t *frame_words; /* each loop, and 0 */
    uint32_t chunk_words;  /* 0 if the pool is not used */
    uint32_t link_word;    /* in frame 0: where the thread's first chunk is */
    const struct log_size *size;
};

static inline uint32_t log_words(ir_type type)
{
    return ir_type_size(type) > sizeof(uint32_t) ? 2 : 1;
}

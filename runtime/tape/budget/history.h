/* What a tape with a budget knows beyond its entries: for each launch, copy and fill, a trace of
 * the values that it took and gave. */
#pragma once

#include "runtime/tape/budget/effects.h"
#include "runtime/tape/budget/region.h"
#include "runtime/tape/recording.h"

/* The stretch of a buffer that an array lies in, and the values that must be there for an entry to
 * run. An array that may meet a written one shares the frame of its `leader`. */
typedef struct frame {
    region *region;   /* NULL if nothing is touched */
    uintptr_t origin; /* of the array's first element */
    struct frame *leader;
    span extent;
    uint32_t alignment;
    span read;
    span written;
    span overwritten; /* every byte of it is stored */

    value **inputs;
    uint32_t input_count;
    bool inexact;      /* an input is, or the output will be */
    bool keeps_output; /* which must not be made again */
    value *output;

    /* While the entry or its adjoint runs: see rerun.h. */
    uintptr_t shift;
    aj_array *block;
} frame;

typedef struct trace {
    struct trace *earlier;
    struct trace *later;
    struct trace *next_made;
    entry *step;
    uint64_t number; /* from 1 */
    bool repeatable;
    bool inexact; /* some input is */

    frame *frames; /* one per operand */
    frame *needs;  /* one per root of the adjoint, or array of a custom op */
    uint32_t need_count;

    value *log;
    size_t table_bytes; /* of the log's part whose size the launch knows */
    int64_t pool_words; /* of the rest; 0 if there is none */

    /* During backward: see schedule.h. */
    bool wanted;
    uint64_t offered;
    uint64_t chosen;
} trace;

typedef struct history {
    store values;
    effects_table effects;
    trace *last;
    trace *made; /* also those whose work failed */
    uint64_t clock;
    notice_box releases;
    uint64_t copies_charged;
    uint64_t recomputed;

    /* The first launch that could not be repeated, for messages. */
    const char *unrepeatable_kernel;
    const char *unrepeatable_why;

    /* During backward. */
    bool is_complete; /* no value is missing */
    uint64_t reserve; /* for working values, frames and gradients */
} history;

static inline bool span_is_empty(span of)
{
    return of.low >= of.high;
}

static inline size_t frame_bytes(const frame *of)
{
    return of->extent.high - of->extent.low;
}

static inline bool frame_leads(const frame *of)
{
    return of->region && of->leader == of;
}

/* The use that the adjoint's root stands for. */
static inline use *use_of_need(const trace *of, uint32_t root)
{
    if (op_is_custom(&of->step->op))
        return of->step->operands[root].use;
    const ir_root *info = &of->step->as.launch.derivation->signature->roots.items[root];
    return of->step->operands[info->role == IR_ROOT_ARGUMENT ? root : info->source].use;
}

/* Finds or adds the region of a buffer that is about to be used. */
aj_status region_get(recording *work, buffer_use *seen, region **out);

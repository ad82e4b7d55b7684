/* Runs passes one after another, holding only the last two functions in memory. */
#pragma once

#include "codegen/passes/passes.h"

/* Start from {.fn = ...}, and free it whether or not a pass raised. */
typedef struct {
    const ir_func *fn;
    arena halves[2];
    unsigned turn;
} pipeline;

/* Replaces the current function by what the pass makes of it. */
#define RUN(p, pass) pipeline_accept((p), #pass, pass(pipeline_next_arena(p), (p)->fn))
#define RUN_WITH(p, pass, ...) \
    pipeline_accept((p), #pass, pass(pipeline_next_arena(p), (p)->fn, __VA_ARGS__))

/* An emptied arena that the current function does not live in. */
arena *pipeline_next_arena(pipeline *p);

/* Makes `fn` current. Debug builds verify it. */
void pipeline_accept(pipeline *p, const char *step, const ir_func *fn);

/* Promotes, simplifies and drops dead code. */
void pipeline_tidy(pipeline *p);

/* The current function, verified and copied into `memory`, with its roots' usage set. */
ir_func *pipeline_result(const pipeline *p, arena *memory);

/* The result of tidying `fn`, which `step` has just derived, and stripping it. Unless `marked` is
 * NULL, it receives the function from before the stripping. */
ir_func *pipeline_finish(pipeline *p, const char *step, const ir_func *fn, arena *memory,
                         const ir_func **marked);

void pipeline_free(pipeline *p);

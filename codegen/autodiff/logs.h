/* Logs of what an adjoint needs and could not compute again: loads from arrays that the launch
 * also writes, and the results of atomics and native code. What a contested store compares is
 * logged too, if it would cost a loop.
 *
 * A thread's log is a sequence of frames: one for the code outside loops, then one for each trip of
 * a loop that logs. If the launch can count those trips, the log is a column of the IR_ROOT_LOG
 * array. Otherwise the trips' frames go into chunks from the pool, each linked to the next. All of
 * it is ordinary IR. */
#pragma once

#include "codegen/autodiff/activity.h"
#include "codegen/codegen.h"

typedef struct log_plan log_plan;

/* NULL if nothing needs a log. The plan's size lives in `lasting`. */
log_plan *plan_logs(arena *memory, arena *lasting, const activity *a);

const struct log_size *log_plan_size(const log_plan *plan);

void require_log_roots(ir_func *fn, const log_plan *plan);

/* `fn` is the planned function, with those roots. The first also writes the logs. The second takes
 * the logged values from them. */
ir_func *pass_write_logs(arena *memory, const ir_func *fn, const log_plan *plan);
ir_func *pass_read_logs(arena *memory, const ir_func *fn, const log_plan *plan);

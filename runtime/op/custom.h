/* Host code in the midst of the work. */
#pragma once

#include "runtime/op/op.h"

/* Both lists have an entry for each of the op's arrays, which may be NULL. */
typedef aj_status (*custom_function)(const op *work, aj_array *const *values,
                                     aj_array *const *derivatives);

/* Calls it with no tape recording: now, or if the thread captures, at each launch of the graph. */
aj_status custom_call_on_host(custom_function function, const op *work, aj_array *const *values,
                              aj_array *const *derivatives);

/* Calls it now, with no tape recording. */
aj_status custom_call(custom_function function, const op *work, aj_array *const *values,
                      aj_array *const *derivatives);

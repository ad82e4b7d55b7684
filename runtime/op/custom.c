#include "runtime/op/custom.h"

#include "runtime/op/capture.h"

enum {
    LISTS = 3 /* the op's arrays, the values and the derivatives */
};

typedef struct {
    custom_function function;
    op work;
    aj_array *arrays[];
} host_step;

aj_status custom_call(custom_function function, const op *work, aj_array *const *values,
                      aj_array *const *derivatives)
{
    recorder *paused = recorder_pause();
    aj_status status = function(work, values, derivatives);
    recorder_resume(paused);
    return status;
}

static aj_status run_host_step(void *payload)
{
    const host_step *step = payload;
    aj_array *const *values = step->arrays + step->work.count;
    return custom_call(step->function, &step->work, values, values + step->work.count);
}

aj_status custom_call_on_host(custom_function function, const op *work, aj_array *const *values,
                              aj_array *const *derivatives)
{
    if (!capture_current())
        return custom_call(function, work, values, derivatives);

    aj_array *const *lists[LISTS] = {work->arrays, values, derivatives};
    size_t count = (size_t)LISTS * work->count;
    TRY(capture_keep_custom(work->as.custom));
    for (size_t i = 0; i < count; i++)
        TRY(capture_keep(lists[i / work->count][i % work->count]));
    host_step *step = capture_step(NULL, run_host_step, sizeof *step + count * sizeof(aj_array *));
    if (!step)
        return AJ_ERR_MEMORY;
    step->function = function;
    step->work = *work;
    step->work.arrays = step->arrays;
    for (size_t i = 0; i < count; i++)
        step->arrays[i] = lists[i / work->count][i % work->count];
    return AJ_OK;
}

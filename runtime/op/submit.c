/* An op's way through the modes. */
#include "runtime/memory/pinned.h"
#include "runtime/op/barrier.h"
#include "runtime/op/capture.h"
#include "runtime/op/directions.h"
#include "runtime/op/elements.h"
#include "runtime/op/untracked.h"

OUT_OF_LINE static aj_status run_copy(aj_array *to, aj_array *from)
{
    if (pinned_can_queue(to, from) && !modes_name() && !thread_modes.callbacks)
        return pinned_queue(to, from);
    return elements_copy(to, from);
}

aj_status op_run(const op *work)
{
    const call *launch = work->as.launch;
    switch (work->kind) {
    case OP_LAUNCH:
        return function_run(&launch->prepared->primal, &launch->spec, launch->layouts);
    case OP_COPY:
        return run_copy(work->arrays[0], work->arrays[1]);
    case OP_FILL:
        return elements_fill(work->arrays[0], work->as.element);
    case OP_WRITE:
        return elements_write(work->arrays[0], work->as.data);
    default:
        return work->as.custom->run ? work->as.custom->run(work) : AJ_OK;
    }
}

aj_status op_perform(const op *work)
{
    write_mask *masks = NULL;
    aj_status status = before_op(work, &masks);
    if (status == AJ_OK)
        status = op_run(work);
    return masks ? masks_end(masks, status) : status;
}

/* A graph runs once the host's memory is gone. */
static aj_status submit_as_copy(const op *write)
{
    aj_array *data = NULL;
    aj_graph *graph = capture_pause();
    aj_status status = elements_upload(write->arrays[0], write->as.data, &data);
    capture_resume(graph);
    if (status == AJ_OK)
        status = op_submit(&(op){OP_COPY, 2, (aj_array *[]){write->arrays[0], data}, {NULL}});
    aj_array_release(data);
    return status;
}

/* Only a copy knows to pass no derivative from a constant view, so other ops read such a copy. */
static aj_status copy_if_constant(const op *work, uint32_t index, aj_array **copy)
{
    aj_array *array = work->arrays[index];
    bool is_differentiated = false;
    if (array && array->is_constant && !op_writes(work, index))
        TRY(modes_differentiate(array, &is_differentiated));
    if (!is_differentiated || !array->layout.count)
        return AJ_OK;
    TRY(array_like(array, array->device, false, copy));
    (*copy)->buffer->born_in = recording_serial();
    return op_submit(&(op){OP_COPY, 2, (aj_array *[]){*copy, array}, {NULL}});
}

static aj_status record_or_perform(const op *work)
{
    aj_graph *graph = thread_modes.graph;
    recorder *tape = recorder_current();
    TRY(untracked_check(work, tape));
    if (graph)
        TRY(capture_open_op(graph, work));
    aj_status status = tape ? tape->calls->record(tape, work) : op_perform(work);
    if (status == AJ_OK)
        status = untracked_spread(work, tape);
    return graph ? capture_close_op(graph, work, status) : status;
}

static aj_status submit_followed(const op *work)
{
    return thread_modes.tape || thread_modes.tangents ? directions_follow(work, record_or_perform)
                                                      : record_or_perform(work);
}

static aj_status submit_with_constants(const op *work)
{
    aj_array **arrays = (aj_array **)mem_alloc(work->count * sizeof *arrays);
    aj_status status = arrays ? AJ_OK : AJ_ERR_MEMORY;
    for (uint32_t i = 0; i < work->count && status == AJ_OK; i++) {
        status = copy_if_constant(work, i, &arrays[i]);
        if (!arrays[i])
            arrays[i] = aj_array_retain(work->arrays[i]);
    }
    if (status == AJ_OK)
        status = op_submit_on(work, arrays, submit_followed);
    for (uint32_t i = 0; arrays && i < work->count; i++)
        aj_array_release(arrays[i]);
    mem_free((void *)arrays);
    return status;
}

OUT_OF_LINE static aj_status submit_in_modes(const op *work)
{
    if (work->kind == OP_WRITE && thread_modes.graph)
        return submit_as_copy(work);

    bool has_constant = false;
    for (uint32_t i = 0; i < work->count; i++) {
        if (!work->arrays[i])
            continue;
        TRY(array_follow_gradient(work->arrays[i]));
        has_constant |= work->arrays[i]->is_constant && work->kind != OP_COPY;
    }
    return has_constant ? submit_with_constants(work) : submit_followed(work);
}

aj_status op_submit(const op *work)
{
    return any_mode_is_open() ? submit_in_modes(work) : op_perform(work);
}

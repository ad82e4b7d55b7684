#include "runtime/device/cuda/graph.h"

#include "runtime/device/cuda/device.h"
#include "support/memory.h"

struct native_graph {
    cuda_device *device;
    cu_graph_exec native;
};

typedef struct {
    aj_status (*issue)(void *context);
    void *context;
    cu_graph_exec *out;
} capture;

/* Relaxed mode restricts no other thread, and lets `issue` load a kernel's variant. */
static aj_status capture_on(cu_stream stream, const capture *job)
{
    TRY(DRIVER(cuStreamBeginCapture, stream, CU_RELAXED_CAPTURE));
    stream_divert(stream);
    aj_status status = job->issue(job->context);
    stream_divert(NULL);

    cu_graph nodes = NULL;
    cu_result ended = driver.cuStreamEndCapture(stream, &nodes);
    if (status == AJ_OK)
        status = driver_status(ended, "cuStreamEndCapture");
    if (status == AJ_OK)
        status = DRIVER(cuGraphInstantiateWithFlags, job->out, nodes, 0);
    if (nodes)
        (void)driver.cuGraphDestroy(nodes);
    return status;
}

/* On a stream that is not ordered with the legacy one, which therefore stays usable. */
static aj_status run_capture(cuda_device *device, const capture *job)
{
    context_guard guard;
    TRY(cuda_enter(device, &guard));
    cu_stream stream = NULL;
    aj_status status = DRIVER(cuStreamCreate, &stream, CU_FREE_STREAM);
    if (status == AJ_OK) {
        (void)pthread_rwlock_wrlock(&device->capture_turn);
        status = capture_on(stream, job);
        (void)pthread_rwlock_unlock(&device->capture_turn);
        (void)driver.cuStreamDestroy(stream);
    }
    cuda_leave(guard);
    return status;
}

aj_status cuda_graph_new(aj_device *base, aj_status (*issue)(void *context), void *context,
                         native_graph **out)
{
    *out = NULL;
    native_graph *graph = mem_alloc(sizeof *graph);
    if (!graph)
        return AJ_ERR_MEMORY;
    graph->device = cuda_device_of(base);
    aj_status status = run_capture(graph->device, &(capture){issue, context, &graph->native});
    if (status == AJ_OK)
        *out = graph;
    else
        mem_free(graph);
    return status;
}

aj_status cuda_graph_launch(native_graph *graph)
{
    return DRIVER_ON(graph->device, cuGraphLaunch, graph->native, stream_for_work(graph->device));
}

void cuda_graph_free(native_graph *graph)
{
    context_guard guard;
    if (graph && cuda_enter_started(graph->device, &guard)) {
        (void)driver.cuGraphExecDestroy(graph->native);
        cuda_leave(guard);
    }
    mem_free(graph);
}

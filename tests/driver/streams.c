/* The stand-in's streams, events, graphs and the work that goes on them, which is done at once. */
#include <stdlib.h>
#include <string.h>

#include "tests/driver/internal.h"

enum {
    MAX_THREADS = 1024,
    LAST_DEFAULT_STREAM = 2
};

/* A launch with its parameters, else a copy, else a fill. */
typedef struct work {
    struct work *next;
    cu_function function;
    unsigned blocks;
    unsigned threads;
    void *to;
    const void *from;
    size_t bytes;
    uint32_t word;
    size_t width;
} work;

static handle default_streams[STAND_IN_DEVICES] = {{.device = 0}, {.device = 1}, {.device = 2}};

handle *stream_of(cu_stream stream)
{
    return (uintptr_t)stream > LAST_DEFAULT_STREAM ? (handle *)stream
                                                   : &default_streams[current()->device];
}

void host_waits_for(const handle *awaited)
{
    if (awaited->follows > stand_in.host_follows)
        stand_in.host_follows = awaited->follows;
}

/* Of work that is queued on the stream now. */
static long latest_launch_before(cu_stream stream)
{
    long queued = stream_of(stream)->follows;
    return queued > stand_in.host_follows ? queued : stand_in.host_follows;
}

static void *new_handle(void)
{
    handle *made = calloc(1, sizeof *made);
    if (!made)
        abort();
    made->device = current()->device;
    stand_in.handles++;
    return made;
}

static cu_result free_handle(void *object)
{
    REQUIRE(object, INVALID_HANDLE);
    for (work *node = ((handle *)object)->nodes, *next; node; node = next) {
        next = node->next;
        free(node);
    }
    free(object);
    stand_in.handles--;
    return CU_OK;
}

static void run_kernel(const work *job)
{
    stand_in.last_blocks = job->blocks;
    stand_in.launches++;
}

static void add_node(handle *graph, work job)
{
    work *node = malloc(sizeof *node + (job.function ? job.bytes : 0));
    if (!node)
        abort();
    *node = job;
    node->next = NULL;
    if (job.function)
        node->from = memcpy(node + 1, job.from, job.bytes);
    work **end = &graph->nodes;
    while (*end)
        end = &(*end)->next;
    *end = node;
}

static cu_result submit(cu_stream stream, work job)
{
    REQUIRE(job.function || job.to, CU_INVALID_VALUE);
    handle *queue = stream_of(stream);
    if (queue->capture) {
        add_node(queue->capture, job);
    } else if (job.function) {
        run_kernel(&job);
        queue->follows = current()->follows = stand_in.launches;
    } else if (job.from) {
        memcpy(job.to, job.from, job.bytes);
    } else {
        for (size_t at = 0; at < job.bytes; at += job.width)
            memcpy((char *)job.to + at, &job.word, job.width);
    }
    return CU_OK;
}

/* ---------------------------------------------------------------------------------- streams */

cu_result cuStreamCreate(cu_stream *stream, unsigned flags)
{
    MAY_FAIL();
    IN_CONTEXT();
    REQUIRE(flags <= CU_FREE_STREAM, CU_INVALID_VALUE);
    *stream = new_handle();
    return CU_OK;
}

cu_result cuStreamCreateWithPriority(cu_stream *stream, unsigned flags, int priority)
{
    MAY_FAIL();
    IN_CONTEXT();
    (void)priority;
    REQUIRE(flags <= CU_FREE_STREAM, CU_INVALID_VALUE);
    *stream = new_handle();
    return CU_OK;
}

cu_result cuStreamDestroy_v2(cu_stream stream)
{
    return free_handle(stream);
}

cu_result cuStreamSynchronize(cu_stream stream)
{
    MAY_FAIL();
    ON_STREAM(stream);
    REQUIRE(!stream_of(stream)->capture, CAPTURE_UNSUPPORTED);
    host_waits_for(stream_of(stream));
    return CU_OK;
}

cu_result cuStreamQuery(cu_stream stream)
{
    MAY_FAIL();
    ON_STREAM(stream);
    return stand_in.busy ? CU_NOT_READY : CU_OK;
}

cu_result cuStreamWaitEvent(cu_stream stream, cu_event event, unsigned flags)
{
    MAY_FAIL();
    ON_STREAM(stream);
    REQUIRE(flags == 0, CU_INVALID_VALUE);
    handle *queue = stream_of(stream);
    if (((handle *)event)->follows > queue->follows)
        queue->follows = ((handle *)event)->follows;
    stand_in.waits[queue->device][device_of(event)]++;
    return CU_OK;
}

/* ----------------------------------------------------------------------------------- events */

cu_result cuEventCreate(cu_event *event, unsigned flags)
{
    MAY_FAIL();
    IN_CONTEXT();
    REQUIRE(flags == 0 || flags == CU_UNTIMED_EVENT, CU_INVALID_VALUE);
    *event = new_handle();
    return CU_OK;
}

cu_result cuEventDestroy_v2(cu_event event)
{
    return free_handle(event);
}

cu_result cuEventRecord(cu_event event, cu_stream stream)
{
    MAY_FAIL();
    ON_STREAM(stream);
    REQUIRE(device_of(event) == current()->device, INVALID_HANDLE);
    ((handle *)event)->follows = stream_of(stream)->follows;
    return CU_OK;
}

cu_result cuEventSynchronize(cu_event event)
{
    MAY_FAIL();
    REQUIRE(event, INVALID_HANDLE);
    host_waits_for((handle *)event);
    return CU_OK;
}

cu_result cuEventQuery(cu_event event)
{
    MAY_FAIL();
    REQUIRE(event, INVALID_HANDLE);
    return stand_in.busy ? CU_NOT_READY : CU_OK;
}

/* Each launch takes a millisecond. */
cu_result cuEventElapsedTime(float *milliseconds, cu_event start, cu_event end)
{
    MAY_FAIL();
    REQUIRE(device_of(start) == device_of(end), INVALID_HANDLE);
    *milliseconds = (float)(((handle *)end)->follows - ((handle *)start)->follows);
    return CU_OK;
}

/* ----------------------------------------------------------------------------------- graphs */

cu_result cuStreamBeginCapture_v2(cu_stream stream, cu_enum mode)
{
    MAY_FAIL();
    ON_STREAM(stream);
    REQUIRE((uintptr_t)stream > LAST_DEFAULT_STREAM, CAPTURE_UNSUPPORTED);
    REQUIRE(mode <= CU_RELAXED_CAPTURE && !stream_of(stream)->capture, CU_INVALID_VALUE);
    stream_of(stream)->capture = new_handle();
    return CU_OK;
}

/* A capture ends even if it has failed. */
cu_result cuStreamEndCapture(cu_stream stream, cu_graph *graph)
{
    ON_STREAM(stream);
    handle *captured = stream_of(stream)->capture;
    REQUIRE(captured, CU_INVALID_VALUE);
    stream_of(stream)->capture = NULL;
    bool fails = is_chosen_to_fail(__func__);
    if (fails)
        (void)free_handle(captured);
    *graph = fails ? NULL : (cu_graph)captured;
    return fails ? stand_in.failure : CU_OK;
}

cu_result cuGraphInstantiateWithFlags(cu_graph_exec *runnable, cu_graph graph,
                                      unsigned long long flags)
{
    MAY_FAIL();
    IN_CONTEXT();
    REQUIRE(graph && flags == 0, CU_INVALID_VALUE);
    *runnable = new_handle();
    for (const work *node = ((handle *)graph)->nodes; node; node = node->next)
        add_node((handle *)*runnable, *node);
    return CU_OK;
}

cu_result cuGraphDestroy(cu_graph graph)
{
    return free_handle(graph);
}

cu_result cuGraphExecDestroy(cu_graph_exec runnable)
{
    return free_handle(runnable);
}

cu_result cuGraphLaunch(cu_graph_exec runnable, cu_stream stream)
{
    MAY_FAIL();
    ON_STREAM(stream);
    for (const work *node = ((handle *)runnable)->nodes; node; node = node->next)
        (void)submit(stream, *node);
    return CU_OK;
}

/* ----------------------------------------------------------------------------------- copies */

static void *on_host(cu_pointer pointer)
{
    return (void *)(uintptr_t)pointer;
}

static cu_result fill(cu_pointer to, uint32_t word, size_t width, size_t count, cu_stream stream)
{
    ON_STREAM(stream);
    size_t bytes = width * count;
    REQUIRE(block_of(to, bytes) && to % width == 0, CU_INVALID_VALUE);
    return submit(stream, (work){.to = on_host(to), .bytes = bytes, .word = word, .width = width});
}

cu_result cuMemsetD8Async(cu_pointer to, unsigned char word, size_t count, cu_stream stream)
{
    MAY_FAIL();
    return fill(to, word, sizeof word, count, stream);
}

cu_result cuMemsetD16Async(cu_pointer to, unsigned short word, size_t count, cu_stream stream)
{
    MAY_FAIL();
    return fill(to, word, sizeof word, count, stream);
}

cu_result cuMemsetD32Async(cu_pointer to, unsigned word, size_t count, cu_stream stream)
{
    MAY_FAIL();
    return fill(to, word, sizeof word, count, stream);
}

cu_result cuMemcpyHtoDAsync_v2(cu_pointer to, const void *from, size_t bytes, cu_stream stream)
{
    MAY_FAIL();
    ON_STREAM(stream);
    REQUIRE(block_of(to, bytes), CU_INVALID_VALUE);
    stand_in.last_upload_follows = latest_launch_before(stream);
    return submit(stream, (work){.to = on_host(to), .from = from, .bytes = bytes});
}

cu_result cuMemcpyDtoHAsync_v2(void *to, cu_pointer from, size_t bytes, cu_stream stream)
{
    MAY_FAIL();
    ON_STREAM(stream);
    REQUIRE(block_of(from, bytes), CU_INVALID_VALUE);
    stand_in.last_download_follows = latest_launch_before(stream);
    return submit(stream, (work){.to = to, .from = on_host(from), .bytes = bytes});
}

cu_result cuMemcpyDtoDAsync_v2(cu_pointer to, cu_pointer from, size_t bytes, cu_stream stream)
{
    MAY_FAIL();
    ON_STREAM(stream);
    REQUIRE(block_of(to, bytes) && block_of(from, bytes), CU_INVALID_VALUE);
    return submit(stream, (work){.to = on_host(to), .from = on_host(from), .bytes = bytes});
}

cu_result cuMemcpyPeerAsync(cu_pointer to, cu_context to_context, cu_pointer from,
                            cu_context from_context, size_t bytes, cu_stream stream)
{
    MAY_FAIL();
    ON_STREAM(stream);
    REQUIRE(to_context && from_context && to_context != from_context, CU_INVALID_VALUE);
    REQUIRE(block_of(to, bytes) && block_of(from, bytes), CU_INVALID_VALUE);
    stand_in.last_peer_copy_follows = latest_launch_before(stream);
    return submit(stream, (work){.to = on_host(to), .from = on_host(from), .bytes = bytes});
}

cu_result cuStreamIsCapturing(cu_stream stream, cu_enum *status)
{
    *status = (uintptr_t)stream > 2 && stream_of(stream)->capture;
    return CU_OK;
}

/* ---------------------------------------------------------------------------------- kernels */

cu_result cuModuleLoadData(cu_module *module, const void *image)
{
    MAY_FAIL();
    IN_CONTEXT();
    REQUIRE(memcmp(image, "\177ELF", 4) == 0, INVALID_IMAGE);
    *module = (cu_module)current();
    stand_in.modules++;
    return CU_OK;
}

cu_result cuModuleUnload(cu_module module)
{
    REQUIRE(current() && (handle *)module == current(), INVALID_CONTEXT);
    stand_in.modules--;
    return CU_OK;
}

cu_result cuModuleGetFunction(cu_function *function, cu_module module, const char *name)
{
    MAY_FAIL();
    REQUIRE(module && name, CU_INVALID_VALUE);
    *function = (cu_function)module;
    return CU_OK;
}

cu_result cuFuncSetAttribute(cu_function function, cu_enum attribute, int value)
{
    MAY_FAIL();
    (void)attribute;
    REQUIRE(function && value >= 0, CU_INVALID_VALUE);
    return CU_OK;
}

cu_result cuOccupancyMaxActiveBlocksPerMultiprocessor(int *count, cu_function function, int threads,
                                                      size_t shared_bytes)
{
    MAY_FAIL();
    (void)shared_bytes;
    REQUIRE(function && threads > 0, CU_INVALID_VALUE);
    *count = MAX_THREADS / threads;
    return CU_OK;
}

cu_result cuLaunchKernel(cu_function function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                         unsigned block_x, unsigned block_y, unsigned block_z,
                         unsigned shared_bytes, cu_stream stream, void **parameters, void **extra)
{
    MAY_FAIL();
    (void)shared_bytes;
    ON_STREAM(stream);
    REQUIRE((handle *)function == current(), INVALID_HANDLE);
    unsigned threads = block_x * block_y * block_z;
    REQUIRE(grid_x && grid_x <= INT32_MAX && grid_y && grid_z, CU_INVALID_VALUE);
    REQUIRE(threads && threads <= MAX_THREADS && !(parameters && extra), CU_INVALID_VALUE);
    REQUIRE(extra && (uintptr_t)extra[0] == CU_EXTRA_BUFFER, CU_INVALID_VALUE);
    return submit(stream, (work){.function = function,
                                 .blocks = grid_x,
                                 .threads = threads,
                                 .from = extra[1],
                                 .bytes = *(size_t *)extra[3]});
}

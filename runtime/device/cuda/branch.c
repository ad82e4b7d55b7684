/* Ifs and whiles in a CUDA graph, as the conditional nodes of CUDA 12.4. */
#include <dlfcn.h>
#include <string.h>

#include "runtime/device/cuda/device.h"
#include "runtime/device/cuda/graph.h"

enum {
    FIRST_VERSION = 12040,
    CU_CONDITIONAL_NODE = 13,
    CU_NODE_IF = 0,
    CU_NODE_WHILE = 1,
    CU_SET_DEPENDENCIES = 1,
    NODE_PARAMETER_BYTES = 256
};

typedef struct CUgraphNode_st *cu_node;
typedef uint64_t cu_condition;

/* CUgraphNodeParams, for such a node. */
typedef union {
    struct {
        cu_enum node_type;
        int reserved[3];
        cu_condition condition;
        cu_enum type;
        unsigned body_count;
        cu_graph *bodies;
        cu_context context;
    } of;
    char bytes[NODE_PARAMETER_BYTES];
} node_parameters;

/* Older drivers lack these. */
static struct {
    cu_result (*cuStreamGetCaptureInfo)(cu_stream, cu_enum *, uint64_t *, cu_graph *,
                                        const cu_node **, size_t *);
    cu_result (*cuGraphConditionalHandleCreate)(cu_condition *, cu_graph, cu_context, unsigned,
                                                unsigned);
    cu_result (*cuGraphAddNode)(cu_node *, cu_graph, const cu_node *, size_t, node_parameters *);
    cu_result (*cuStreamUpdateCaptureDependencies)(cu_stream, cu_node *, size_t, unsigned);
    cu_result (*cuStreamBeginCaptureToGraph)(cu_stream, cu_graph, const cu_node *, const void *,
                                             size_t, cu_enum);
} newer;

static bool has_newer;

#define NEWER(function, ...) driver_status(newer.function(__VA_ARGS__), #function)

/* Sets `when_true` if any of the condition's bytes is not zero, and else `when_false`; only those
 * that `wanted` has a bit for. After a fault it sets neither, so that no loop runs for ever. As
 * PTX, it needs no NVRTC. */
static const char setter_source[] =
    ".version 8.3\n.target sm_50\n.address_size 64\n"
    ".extern .func cudaGraphSetConditional(.param .b64 handle, .param .b32 value);\n"
    ".func set(.reg .b64 handle, .reg .b32 value) {\n"
    "    .param .b64 first;\n"
    "    .param .b32 second;\n"
    "    st.param.b64 [first], handle;\n"
    "    st.param.b32 [second], value;\n"
    "    call.uni cudaGraphSetConditional, (first, second);\n"
    "    ret;\n"
    "}\n"
    ".visible .entry set_conditions(.param .u64 when_true, .param .u64 when_false,\n"
    "        .param .u64 condition, .param .u64 faulted, .param .u32 bytes, .param .u32 wanted) {\n"
    "    .reg .b64 at, handle;\n"
    "    .reg .b32 left, byte, bits, fault, value, sides, side;\n"
    "    .reg .pred more, is_sound, holds, is_wanted;\n"
    "    ld.param.u64 at, [faulted];\n"
    "    ld.global.u32 fault, [at];\n"
    "    setp.eq.u32 is_sound, fault, 0;\n"
    "    ld.param.u64 at, [condition];\n"
    "    ld.param.u32 left, [bytes];\n"
    "    mov.b32 bits, 0;\n"
    "next_byte:\n"
    "    ld.global.u8 byte, [at];\n"
    "    or.b32 bits, bits, byte;\n"
    "    add.u64 at, at, 1;\n"
    "    sub.u32 left, left, 1;\n"
    "    setp.ne.u32 more, left, 0;\n"
    "    @more bra next_byte;\n"
    "    ld.param.u32 sides, [wanted];\n"
    "    setp.ne.and.u32 holds, bits, 0, is_sound;\n"
    "    selp.u32 value, 1, 0, holds;\n"
    "    ld.param.u64 handle, [when_true];\n"
    "    and.b32 side, sides, 1;\n"
    "    setp.ne.u32 is_wanted, side, 0;\n"
    "    @is_wanted call set, (handle, value);\n"
    "    setp.eq.and.u32 holds, bits, 0, is_sound;\n"
    "    selp.u32 value, 1, 0, holds;\n"
    "    ld.param.u64 handle, [when_false];\n"
    "    and.b32 side, sides, 2;\n"
    "    setp.ne.u32 is_wanted, side, 0;\n"
    "    @is_wanted call set, (handle, value);\n"
    "    ret;\n"
    "}\n";

typedef struct {
    cu_condition sides[2];
    cu_pointer condition;
    cu_pointer faulted;
    uint32_t bytes;
    uint32_t wanted;
} setter_arguments;

static bool find(const char *symbol, void *slot)
{
    void *address = dlsym(driver.library, symbol);
    memcpy(slot, (const void *)&address, sizeof address);
    return address != NULL;
}

static void find_newer(void)
{
#define FIND(name, suffix) find(#name #suffix, (void *)&newer.name)
    has_newer = driver.version >= FIRST_VERSION && FIND(cuStreamGetCaptureInfo, _v2) &&
                FIND(cuGraphConditionalHandleCreate, ) && FIND(cuGraphAddNode, ) &&
                FIND(cuStreamUpdateCaptureDependencies, ) && FIND(cuStreamBeginCaptureToGraph, );
#undef FIND
}

bool cuda_graph_can_branch(aj_device *base)
{
    (void)base;
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    (void)pthread_once(&once, find_newer);
    return has_newer;
}

/* The thread has the device's turn to capture, so no other is here. */
static aj_status queue_setter(cuda_device *device, setter_arguments *arguments)
{
    if (!device->set_conditions) {
        cu_module module = NULL;
        TRY(DRIVER(cuModuleLoadData, &module, setter_source));
        TRY(DRIVER(cuModuleGetFunction, &device->set_conditions, module, "set_conditions"));
    }
    void *each[] = {&arguments->sides[0], &arguments->sides[1], &arguments->condition,
                    &arguments->faulted,  &arguments->bytes,    &arguments->wanted};
    return DRIVER(cuLaunchKernel, device->set_conditions, 1, 1, 1, 1, 1, 1, 0,
                  stream_for_work(device), each, NULL);
}

static aj_status add_node(cuda_device *device, cu_condition condition, bool repeats, cu_graph *body)
{
    cu_stream stream = stream_for_work(device);
    cu_enum state = 0;
    cu_graph graph = NULL;
    const cu_node *before = NULL;
    size_t count = 0;
    TRY(NEWER(cuStreamGetCaptureInfo, stream, &state, NULL, &graph, &before, &count));

    node_parameters parameters = {.bytes = {0}};
    parameters.of.node_type = CU_CONDITIONAL_NODE;
    parameters.of.condition = condition;
    parameters.of.type = repeats ? CU_NODE_WHILE : CU_NODE_IF;
    parameters.of.body_count = 1;
    parameters.of.context = device->context;
    cu_node node = NULL;
    TRY(NEWER(cuGraphAddNode, &node, graph, before, count, &parameters));
    *body = parameters.of.bodies[0];
    return NEWER(cuStreamUpdateCaptureDependencies, stream, &node, 1, CU_SET_DEPENDENCIES);
}

static aj_status capture_body_on(cu_stream stream, cuda_device *device, cu_graph graph,
                                 const native_condition *branch, int side, setter_arguments *setter)
{
    cu_stream outer = stream_for_work(device);
    TRY(NEWER(cuStreamBeginCaptureToGraph, stream, graph, NULL, NULL, 0, CU_RELAXED_CAPTURE));
    stream_divert(stream);
    aj_status status = branch->issue(branch->bodies[side]);
    if (status == AJ_OK && branch->repeats)
        status = queue_setter(device, setter);
    stream_divert(outer);
    cu_result ended = driver.cuStreamEndCapture(stream, &graph);
    return status == AJ_OK ? driver_status(ended, "cuStreamEndCapture") : status;
}

aj_status cuda_graph_branch(aj_device *base, const native_condition *branch)
{
    if (!stream_is_diverted())
        return AJ_ERR_NOT_FOUND;
    cuda_device *device = cuda_device_of(base);
    cu_enum state = 0;
    cu_graph graph = NULL;
    TRY(NEWER(cuStreamGetCaptureInfo, stream_for_work(device), &state, NULL, &graph, NULL, NULL));

    setter_arguments setter = {
        .condition = device_pointer(branch->condition),
        .faulted = device->faults.address + offsetof(cuda_fault_channel, claimed),
        .bytes = branch->bytes,
    };
    for (int side = 0; side < 2; side++) {
        if (!branch->bodies[side])
            continue;
        TRY(NEWER(cuGraphConditionalHandleCreate, &setter.sides[side], graph, device->context, 0,
                  0));
        setter.wanted |= 1U << side;
    }
    TRY(queue_setter(device, &setter));

    for (int side = 0; side < 2; side++) {
        if (!branch->bodies[side])
            continue;
        cu_graph body = NULL;
        cu_stream stream = NULL;
        TRY(add_node(device, setter.sides[side], branch->repeats, &body));
        TRY(DRIVER(cuStreamCreate, &stream, CU_FREE_STREAM));
        aj_status status = capture_body_on(stream, device, body, branch, side, &setter);
        (void)driver.cuStreamDestroy(stream);
        TRY(status);
    }
    return AJ_OK;
}

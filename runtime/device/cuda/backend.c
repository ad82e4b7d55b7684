/* The CUDA backend's table. */
#include "runtime/device/cuda/event.h"
#include "runtime/device/cuda/executable.h"
#include "runtime/device/cuda/graph.h"
#include "runtime/device/cuda/memory.h"
#include "runtime/device/cuda/peer.h"

/* Checkpoints live in local memory, which every resident thread has its own of and which spills
 * out of the caches: past this size, recomputing a state is cheaper than keeping it. */
const codegen_target cuda_target = {
    .fuse = true, .checkpoint_bytes = 512, .journal_bytes = 2048, .is_gpu = true};

const backend cuda_backend = {
    .name = "cuda",
    .host_memory = false,
    .open = cuda_open,
    .allocate = cuda_allocate,
    .free = cuda_free,
    .zero = cuda_zero,
    .copy = cuda_copy,
    .upload = cuda_upload,
    .download = cuda_download,
    .synchronize = cuda_synchronize,
    .emit = cuda_emit,
    .emit_latest = cuda_emit_latest,
    .build = cuda_build,
    .adopt = cuda_adopt,
    .prepare = cuda_prepare,
    .launch = cuda_launch,
    .unload = cuda_unload,
    .describe = cuda_describe,
    .fill = cuda_fill,
    .follow = cuda_follow,
    .copy_from_peer = cuda_copy_from_peer,
    .check_reach = peer_check_reach,
    .finish = cuda_finish,
    .is_borrowed = cuda_is_borrowed,
    .pin = cuda_pin,
    .unpin = cuda_unpin,
    .report = cuda_report,
    .copy_pinned = cuda_copy_pinned,
    .fence_new = cuda_fence_new,
    .fence_passed = cuda_fence_passed,
    .fence_free = cuda_fence_free,
    .graph_new = cuda_graph_new,
    .graph_launch = cuda_graph_launch,
    .graph_free = cuda_graph_free,
    .graph_can_branch = cuda_graph_can_branch,
    .graph_branch = cuda_graph_branch,
};

/* A stand-in for NVIDIA's driver, with the error codes that cuda.h documents. It offers three GPUs:
 * 0 and 1 have memory pools and can access each other; 2 has neither. Their memory is the host's,
 * and kernels are counted, not run. Only modules may be loaded by several threads at once. */
#pragma once

#include "runtime/device/cuda/driver.h"

enum {
    STAND_IN_DEVICES = 3,
    STAND_IN_MEMORY = 1 << 26 /* bytes in each */
};

typedef struct {
    /* The call with this number fails with `failure`, and is named in `failed`. */
    _Atomic long calls;
    long failing_call;
    cu_result failure;
    const char *failed;

    long allocations; /* these three count what is live */
    _Atomic long modules;
    _Atomic long handles; /* streams, events and graphs */

    bool busy; /* queries say that work is not done */

    long launches;
    unsigned last_blocks;

    /* The latest launch that each of these is sure to come after. */
    long host_follows;
    long last_free_follows; /* of those in stream order */
    long last_upload_follows;
    long last_download_follows;
    long last_peer_copy_follows;

    long waits[STAND_IN_DEVICES][STAND_IN_DEVICES]; /* [the waiting stream's device][the event's] */
    bool peer_access[STAND_IN_DEVICES][STAND_IN_DEVICES]; /* [owner][accessor], like the next */
    bool pool_access[STAND_IN_DEVICES][STAND_IN_DEVICES];
} stand_in_state;

extern stand_in_state stand_in;

/* How many contexts this thread has pushed. */
int stand_in_context_depth(void);

/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define FUNCTION(name, suffix, parameters) cu_result name##suffix parameters;
#include "runtime/device/cuda/driver.def"
#undef FUNCTION

/* What the stand-in's files share. */
#pragma once

#include "tests/driver/stand_in.h"

enum {
    NOT_INITIALIZED = 3,
    INVALID_DEVICE = 101,
    INVALID_IMAGE = 200,
    INVALID_CONTEXT = 201,
    PEER_UNSUPPORTED = 217,
    INVALID_HANDLE = 400,
    NOT_SUPPORTED = 801,
    CAPTURE_UNSUPPORTED = 900,

    LONE_DEVICE = 2
};

/* A context, pool, stream, event or graph. */
typedef struct handle {
    int device;
    long follows;           /* the latest launch that it is ordered after */
    struct handle *capture; /* the graph that a stream adds to */
    struct work *nodes;     /* of a graph */
} handle;

typedef struct {
    char *start;
    size_t bytes;
    int device;
    bool pooled;
} block;

#pragma GCC visibility push(hidden)

handle *current(void);
bool is_chosen_to_fail(const char *function);

/* The allocation that holds these bytes, or NULL. */
block *block_of(cu_pointer pointer, size_t bytes);

void host_waits_for(const handle *awaited);

/* Also takes the names of the default streams. */
handle *stream_of(cu_stream stream);

#pragma GCC visibility pop

static inline int device_of(const void *object)
{
    return ((const handle *)object)->device;
}

#define REQUIRE(condition, error) \
    do {                          \
        if (!(condition))         \
            return (error);       \
    } while (0)

/* Calls that give things back never fail, since nothing could then be expected of the caller. */
#define MAY_FAIL() REQUIRE(!is_chosen_to_fail(__func__), stand_in.failure)
#define ON_DEVICE(device) REQUIRE((device) >= 0 && (device) < STAND_IN_DEVICES, INVALID_DEVICE)
#define IN_CONTEXT() REQUIRE(current(), INVALID_CONTEXT)
#define ON_STREAM(stream) \
    REQUIRE(current() && stream_of(stream)->device == current()->device, INVALID_HANDLE)

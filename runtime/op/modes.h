/* What a thread is doing beside running its work: recording a tape, carrying tangents and capturing
 * a graph. tape/ and tangent/ each fill in a struct here, and know the others only through these.
 */
#pragma once

#include "runtime/op/dependency.h"
#include "runtime/op/op.h"

/* The start of a tape. */
typedef struct recorder {
    const struct recorder_calls *calls;
    _Atomic bool released; /* perhaps on another thread, by a garbage collector */
    uint64_t serial;       /* differs between any two recordings, and is never 0 */
    bool has_budget;
    bool forces_backward; /* whatever a kernel's option enable_backward says */
    dependency_set objects;
} recorder;

typedef struct recorder_calls {
    /* Keeps what the op's derivative will need, and performs it. */
    aj_status (*record)(recorder *self, const op *work);
    bool (*differentiates)(const recorder *self, const aj_array *array);
    aj_status (*note_map)(recorder *self, const aj_array *array);
    void (*stop)(void);
} recorder_calls;

/* Work that writes `to`, and is linear in the two arrays or gives constants. `from` may be NULL. */
typedef aj_status (*linear_work)(const aj_array *to, const aj_array *from, const void *context);

/* The start of a scope of forward mode. There any memory may have a shadow that holds its tangents,
 * and all work does the matching work on the shadows. A tape's snapshots, logs and gradients are
 * memory like any other, so a backward pass is differentiated too. */
typedef struct tangent_mode {
    uint64_t serial;     /* differs between any two scopes, and is never 0 */
    uint32_t directions; /* each float has a tangent for each */
    bool inside_tape;    /* it began while a tape recorded */
    aj_status (*run)(kernel_function *code, const launch_spec *spec, const layout *const *roots);

    /* `work` updates `to`, or with `replaces` ignores what that held. */
    aj_status (*apply)(linear_work work, bool replaces, const aj_array *to, const aj_array *from,
                       const void *context);
    aj_status (*has_tangent)(const aj_array *array, bool *out);
    aj_status (*note_map)(const aj_array *array);
    aj_status (*note_write)(const aj_array *array); /* of values whose tangents are written too */

    /* The array's tangents, for writing. */
    aj_status (*claim)(const aj_array *array, uint32_t direction, aj_array **out);
} tangent_mode;

/* A solve captures its function with the other modes paused, though they will follow its work. */
typedef struct {
    recorder *tape;
    tangent_mode *tangents;
    char *untracked; /* the first cause that was declared meanwhile; the solve frees it */
} paused_modes;

typedef struct {
    recorder *tape;
    tangent_mode *tangents;
    aj_graph *graph;
    paused_modes *behind_trace;
    const struct callback_scope *callback; /* see callback.h */
    uint32_t callbacks; /* how deep it is in backward passes and the callbacks of custom ops */
    uint32_t sweeps;    /* backward passes that are running */
} modes;

extern _Thread_local modes thread_modes;

/* In all threads. While there are none, work needs no look at the thread's. */
extern _Atomic uint32_t open_modes;
extern _Atomic uint32_t open_recordings;
extern _Atomic uint32_t open_tangents;
extern _Atomic uint64_t derivatives_began; /* no later than any of those two that is open */

/* For one of those two counts. */
void modes_open(_Atomic uint32_t *count, uint64_t began);

static inline bool any_mode_is_open(void)
{
    return atomic_load_explicit(&open_modes, memory_order_relaxed);
}

/* Each is NULL if the mode is off. */
static inline aj_graph *capture_current(void)
{
    return any_mode_is_open() ? thread_modes.graph : NULL;
}

static inline tangent_mode *tangent_current(void)
{
    return any_mode_is_open() ? thread_modes.tangents : NULL;
}

recorder *recorder_current(void);

/* Each is 0 if the mode is off. */
uint64_t recording_serial(void);
uint64_t tangent_serial(void);

/* "while a tape records", or the like; NULL if no mode is on. */
const char *modes_name(void);

/* Work between the two of a pair has no tangents, runs at once, or is not recorded. */
tangent_mode *tangent_pause(void);
void tangent_resume(tangent_mode *paused);
aj_graph *capture_pause(void);
void capture_resume(aj_graph *paused);
recorder *recorder_pause(void);
void recorder_resume(recorder *paused);

/* Fails if the array has a tangent, saying that `what` cannot carry it, and then the remedy. */
aj_status tangent_refuse(const aj_array *array, const char *what, const char *remedy);

/* Whether the thread's tape or forward mode takes derivatives through the array. */
aj_status modes_differentiate(aj_array *array, bool *out);

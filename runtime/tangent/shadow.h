/* Shadows: the tangents of a buffer, laid out as its values are, once for each direction. They are
 * found by address, so all views of some bytes share them. Memory without one has a tangent of
 * zero. A shadow lasts until its buffer is freed or its scope ends. */
#pragma once

#include "runtime/op/modes.h"
#include "runtime/op/watch.h"

typedef struct tangent_scope {
    tangent_mode mode;  /* first, so that the thread's mode is its scope */
    uint64_t capture;   /* the serial number of the graph that was being captured, or 0 */
    watch_set borrowed; /* the caller's arrays that serve as shadows */
} tangent_scope;

/* The scope's `run`. */
aj_status tangent_run(kernel_function *code, const launch_spec *spec, const layout *const *roots);

static inline tangent_scope *scope_pause(void)
{
    return (tangent_scope *)tangent_pause();
}

static inline void scope_resume(tangent_scope *paused)
{
    tangent_resume((tangent_mode *)paused);
}

typedef struct shadow shadow;

/* The shadow that holds the tangents of `where`, or NULL. */
aj_status shadow_find(tangent_scope *scope, const aj_device *device, const layout *where,
                      shadow **out);

/* The same before a write of elements of that type, so it is made if need be. With `replaces`, each
 * of their tangents will be written. */
aj_status shadow_claim(tangent_scope *scope, aj_device *device, const layout *where,
                       const type *element, bool replaces, shadow **out);

/* Uses `tangent` for one direction of the array's shadow until either is written, if their layouts
 * allow that. */
aj_status shadow_borrow(tangent_scope *scope, const aj_array *array, uint32_t direction,
                        aj_array *tangent, bool *done);

/* Gives zeros to the directions that nothing has set. `of` may be NULL. */
aj_status shadow_prepare_read(shadow *of);

/* Where the tangents of `where` are, once it is claimed or prepared. Valid until the next claim. */
layout shadow_layout(const shadow *of, const layout *where, uint32_t direction);

/* The buffer that they are in, once it is claimed. */
buffer *shadow_buffer(const shadow *of, uint32_t direction);

/* Whether `where` is among floats that were given tangents, as far as that is known. */
bool shadow_has_floats(const shadow *of, const layout *where);

/* Follows a write of the values, and a map. A change from then on is outside code's. */
aj_status shadow_take_checksum(shadow *of);

/* The same for any shadow of the array, whatever has become of its values. */
aj_status shadow_accept_values(tangent_scope *scope, const aj_array *array);

void shadows_free(tangent_scope *scope);

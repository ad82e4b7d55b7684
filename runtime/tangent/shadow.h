/* Shadows: the tangents of a buffer, laid out as its values are. They are found by address, so all
 * views of some bytes share them. Memory without one has a tangent of zero. A shadow lasts until
 * its buffer is freed or its scope ends. */
#pragma once

#include "runtime/memory/watch.h"
#include "runtime/tangent/mode.h"

enum {
    KEPT_ALIGNMENT = 64 /* a stand-in for some memory lies as far past a multiple of this */
};

struct tangent_scope {
    uint64_t serial;
    uint64_t capture;   /* the serial number of the graph that was being captured, or 0 */
    watch_set borrowed; /* the caller's arrays that serve as shadows */
};

typedef struct shadow shadow;

/* The shadow that holds the tangents of `where`, or NULL. */
aj_status shadow_find(tangent_scope *scope, const aj_device *device, const layout *where,
                      shadow **out);

/* The same before a write of elements of that type, so it is made if need be. With `replaces`, each
 * of their tangents will be written. */
aj_status shadow_claim(tangent_scope *scope, aj_device *device, const layout *where,
                       const type *element, bool replaces, shadow **out);

/* Makes `tangent` the array's shadow until either is written, if their layouts allow that. */
aj_status shadow_borrow(tangent_scope *scope, const aj_array *array, aj_array *tangent, bool *done);

/* Where the tangents of `where` are. Valid until the next claim. */
layout shadow_layout(const shadow *of, const layout *where);

/* The buffer that they are in, once it is claimed. */
buffer *shadow_buffer(const shadow *of);

/* Whether `where` is among floats that were given tangents, as far as that is known. */
bool shadow_has_floats(const shadow *of, const layout *where);

/* Follows a write of the values, and a map. A change from then on is outside code's. */
void shadow_take_checksum(shadow *of);

void shadows_free(tangent_scope *scope);

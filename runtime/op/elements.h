/* Copying, filling and adding the elements of arrays, with any strides and on any devices.
 * No tape or watch hears of these, but a capture and forward mode do. Two arrays have one type and
 * shape, and may overlap. */
#pragma once

#include "runtime/memory/array.h"

/* array_allocate(), for an array that a capture may have to zero again at each launch. */
aj_status array_make(aj_device *device, const type *element, int ndim, const int64_t *shape,
                     uint32_t flags, aj_array **out);
aj_status array_new(aj_device *device, const type *element, int ndim, const int64_t *shape,
                    bool zeroed, aj_array **out);
aj_status array_of_scalars(aj_device *device, ir_type scalar, int ndim, const int64_t *shape,
                           bool zeroed, aj_array **out);
aj_status array_like(const aj_array *model, aj_device *device, bool zeroed, aj_array **out);

aj_status elements_copy(const aj_array *to, const aj_array *from);

/* To or from row-major host memory, of any alignment. */
aj_status elements_read(const aj_array *array, void *host);
aj_status elements_write(const aj_array *array, const void *host);

/* A new array like `model`, with those elements. Release it even after a failure. */
aj_status elements_upload(const aj_array *model, const void *host, aj_array **out);

/* NULL means zero. */
aj_status elements_fill(const aj_array *array, const void *element);

/* The same for plain memory, whose last element may be cut short. Forward mode hears nothing. */
aj_status elements_repeat(aj_device *device, void *memory, size_t bytes, const void *element,
                          size_t element_bytes);

/* These two leave scalars that are not floats alone. */
aj_status elements_add(const aj_array *to, const aj_array *from);
aj_status elements_subtract(const aj_array *to, const aj_array *from);

/* Zeroes each scalar of `array` where the bits of `a` and `b` are equal, or where they are not. */
aj_status elements_clear_where(const aj_array *array, const aj_array *a, const aj_array *b,
                               bool equal);

/* Bit for bit. */
aj_status elements_equal(const aj_array *a, const aj_array *b, bool *equal);

/* A hash of the bytes in [low, high), which waits for a GPU. Devices differ in their hashes. */
aj_status elements_checksum(aj_device *device, uintptr_t low, uintptr_t high, uint64_t *out);

/* Whether each float is. */
aj_status elements_are_zero(const aj_array *array, bool *are_zero);

/* A row-major copy, with no gradient. */
aj_status elements_clone(const aj_array *array, aj_device *device, aj_array **out);

/* A copy for reading, on the same device, that repeats elements where the array does. */
aj_status elements_snapshot(const aj_array *array, aj_array **out);

/* Bytes at `data`, as an array that lives on the stack and so must not be retained. */
aj_status borrow_bytes(aj_device *device, uintptr_t data, size_t bytes, aj_array *out);

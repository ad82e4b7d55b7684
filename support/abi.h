/* Checks on what callers pass to the public API. */
#pragma once

#include <stdbool.h>

#include "support/error.h"

#define REQUIRE(pointer)                                                          \
    do {                                                                          \
        if (!(pointer))                                                           \
            return fail(AJ_ERR_ARGUMENT, "%s: '%s' is NULL", __func__, #pointer); \
    } while (0)

/* Also clears the handle, so that a failure leaves it NULL. */
#define REQUIRE_OUT(pointer) \
    do {                     \
        REQUIRE(pointer);    \
        *(pointer) = NULL;   \
    } while (0)

/* Copies the caller's size-prefixed struct into ours, of `size` bytes. Fields that it lacks are
 * zero, and those that we do not know must be. */
aj_status abi_read(void *ours, size_t size, const void *theirs, const char *name);

/* The other way: keeps the caller's `size`, and zeroes fields that we do not know. */
aj_status abi_write(void *theirs, const void *ours, size_t size, const char *name);

aj_status abi_check_flags(uint32_t flags, uint32_t known, const char *name);

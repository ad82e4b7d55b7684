/* Loads a shared object from memory, so that what runs is what was checked, and a cache folder
 * mounted noexec does no harm. */
#pragma once

#include "cache/cache.h"

/* Gives a handle for dlsym() and dlclose(). */
aj_status image_load(const char *name, blob image, void **out);

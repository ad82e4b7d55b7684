/* From C source to code in this process, through Clang and the cache. */
#pragma once

#include "cache/cache.h"
#include "runtime/device/cpu/toolchain_find.h"

typedef struct loaded_code loaded_code;

/* Compiles `source`, which includes no headers, with `flags` (a NULL-terminated list, added to
 * those that every build needs), and loads it. The code may call the C and math libraries.
 * `label` names it in messages, and `name` in profilers. Safe from several threads. */
aj_status toolchain_load_as(const char *label, const char *name, const char *source,
                            const char *const *flags, loaded_code **out);

static inline aj_status toolchain_load(const char *label, const char *source,
                                       const char *const *flags, loaded_code **out)
{
    return toolchain_load_as(label, label, source, flags, out);
}

/* The same in two steps, which may be on different machines. `foreign` is the triple of another
 * architecture, or NULL. The caller frees the image. */
aj_status toolchain_make_portable(const char *label, const char *source, const char *const *flags,
                                  const char *foreign, blob *out);
aj_status toolchain_load_portable(const char *label, blob image, loaded_code **out);

/* NULL if the code does not export `name`. */
void *toolchain_symbol(const loaded_code *code, const char *name);

void toolchain_unload(loaded_code *code);

/* The linker that would be tried first. */
aj_status toolchain_find_linker(const tool *clang, tool *out);

/* The `import` lines of a file of kernel IR. */
#pragma once

#include "support/arena.h"

/* One text with the files that `source` imports, each once and before its importer, and then
 * `source` itself. It needs no file again, so a bundle can store it. NULL if there is no import.
 * Paths start from the folder of the importing file, here `path`. Raises. */
const char *imports_join(arena *memory, const char *path, const char *source, size_t length);

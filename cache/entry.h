/* One entry of the cache as a file: a checksum, the key, a label and the bytes. */
#pragma once

#include "cache/cache.h"

enum {
    ENTRY_LABEL_BYTES = 96
};

/* Reads the entry from the open folder and marks it as used. Any defect gives false. */
bool entry_read(int folder, cache_key key, blob *out);

/* Publishes the entry in one step, replacing what had its name. Returns 0 or an errno value. */
int entry_write(int folder, cache_key key, const char *label, blob contents);

/* Whether the file of this name would be a hit. If so, gives its label; otherwise "". */
bool entry_inspect(int folder, const char *name, char label[ENTRY_LABEL_BYTES]);

/* The size of the file that holds `contents`. */
uint64_t entry_file_size(blob contents);

/* Whether a file of this name is an entry, finished or not. */
bool entry_is_name(const char *name);

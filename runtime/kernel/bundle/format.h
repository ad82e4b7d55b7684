/* A bundle as bytes. In every format these are: 8 bytes of magic; the format's number, in 4 bytes;
 * the contents; and the XXH3-128 of all that, low half first. Numbers are little-endian.
 *
 * Released bundles must stay readable, and their binaries must keep running. So a format never
 * changes. Whatever adds to it, or alters what the runtime hands to a binary, needs a new number,
 * and a reader that still serves the old ones. tests/bundles/ keeps a file of each. */
#pragma once

#include "runtime/kernel/bundle/archive.h"
#include "runtime/kernel/bundle/contents.h"

enum {
    BUNDLE_FORMAT = 1
};

/* Whether the bytes start like a bundle, which kernel IR never does. */
bool format_is_bundle(blob bytes);

/* `out` starts from {0}, and takes copies. Free its arena even after a failure. `name` stands for
 * the file in messages. */
aj_status format_read(const char *name, blob bytes, bundle *out);

/* The bytes live in `memory`. Raises. */
blob format_write(arena *memory, const bundle *contents);

/* Adds what comes before and after the contents. Raises. */
blob format_seal(arena *memory, uint32_t format, blob contents);

/* In format_function.c. Each changes a copy, as archive_items() gives. */
void format_pass_function(archive *file, stored_function *code, const char *name, bool on_gpu);
const struct log_size *format_pass_log_size(archive *file, const struct log_size *given,
                                            const ir_func *signature);
const type *format_pass_type(archive *file, const type *given);

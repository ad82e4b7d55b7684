/* A bundle as bytes. In every format these are: 8 bytes of magic; the format's number, in 4 bytes;
 * the contents; and the XXH3-128 of all that, low half first. Numbers are little-endian.
 *
 * The contents have two parts:
 *
 * - The manifest, from which the bundle can be made again: its targets, its sources, and each
 *   kernel's options and types. Every later release must read it, so a change needs a new number
 * and a reader for the old one. tests/bundles/ keeps a file of each.
 * - The code: binaries, and what launches need to know of them. It starts with the hash of the
 *   sources of the library that wrote it, and no other library reads on. So it is free to change,
 *   as are the launch ABI and the code generator. */
#pragma once

#include "runtime/kernel/bundle/archive.h"
#include "runtime/kernel/bundle/contents.h"

enum {
    BUNDLE_FORMAT = 2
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

/* Each of these changes a copy, as archive_items() gives, and raises. */

/* The parts of the manifest that all formats share. The origin is the release, targets and sources.
 */
void format_pass_origin(archive *file, bundle *contents);
void format_pass_options(archive *file, stored_kernel *kernel);
void format_pass_types(archive *file, stored_types *types);

/* In format_1.c. */
void format_read_1(archive *file, bundle *contents);

/* In format_code.c: what follows the hash. */
void format_pass_code(archive *file, bundle *contents);

/* In format_function.c. */
void format_pass_function(archive *file, stored_function *code, const char *name, bool on_gpu);
const struct log_size *format_pass_log_size(archive *file, const struct log_size *given,
                                            const ir_func *signature);
const type *format_pass_type(archive *file, const type *given);

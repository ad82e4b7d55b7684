/* The front end: from kernel IR text to the SSA. None of these raises. A parsed program does not
 * change, so several threads may lower from it at once. */
#pragma once

#include "codegen/front/type.h"
#include "codegen/ir/ir.h"

typedef struct program program;

typedef struct {
    const char *name;
    const type *type; /* NULL if the parameter is generic */
} kernel_param;

/* An option that the source sets on a kernel. */
typedef struct {
    const char *name;
    int64_t value;
    const source_loc *loc;
} kernel_option;

typedef struct {
    const char *name;
    const source_loc *loc;
    const kernel_param *params;
    uint32_t param_count;
    const kernel_option *options;
    uint32_t option_count;
    const struct declaration *declaration;
} kernel_info;

/* Copies `file` and `source`. */
aj_status program_parse(const char *file, const char *source, size_t length, program **out);
void program_free(program *parsed);

const char *program_file(const program *parsed);
const char *program_source(const program *parsed);

/* Lets a source of the runtime's own use the library's private names, except in its kernels'
 * parameters. Call it before lowering. */
void program_open_library(program *parsed);

/* type_parse(), with the program's own names. */
aj_status program_type(const program *parsed, const char *spelling, const type **out);

uint32_t program_kernel_count(const program *parsed);
const kernel_info *program_kernel(const program *parsed, uint32_t index);

/* Checks a kernel's types and lowers it, with every call inlined. `types` gives one concrete type
 * per parameter, and may be NULL if none is generic. A type that a generic parameter does not
 * admit is AJ_ERR_TYPE. The function borrows from the program and from `memory`. */
aj_status front_lower(arena *memory, const program *parsed, const kernel_info *kernel,
                      const type *const *types, const ir_func **out);

/* front_lower() takes blocks of 256 threads, whose lanes tid() does not reach. This takes any.
 * Given a size of 0, it sets `*out` to NULL for a kernel that depends on its blocks. */
aj_status front_lower_in_blocks(arena *memory, const program *parsed, const kernel_info *kernel,
                                const type *const *types, ir_block block, const ir_func **out);

/* Lowers a call of the function `name`, with no arguments, for one thread. The function stores the
 * result in element 0 of its only root. If there is no result, it has no root and `*result` is
 * NULL. */
aj_status front_lower_call(arena *memory, const program *parsed, const char *name,
                           const ir_func **out, const type **result);

/* What the pass and its tools share. */
#pragma once

#include "codegen/instrument/instrument.h"
#include "codegen/ir/rewrite.h"

typedef struct {
    rewriter r;
    instrument_tool which;
    arena *lasting;
    instrumented *out;
    const bool *is_op; /* whether each old value is work of the kernel's, and not bookkeeping */
    void *state;       /* the tool's own */
} instrumenter;

/* `visit` is called for each instruction but the phis, carries and results, and stands for it in
 * the new function. Values of its own leave a region through locals. `end` may be NULL. */
typedef struct {
    void (*begin)(instrumenter *in);
    void (*visit)(instrumenter *in, ir_value v);
    void (*end)(instrumenter *in);
} tool;

extern const tool count_tool;
extern const tool flip_tool;
extern const tool verify_tool;

/* The position after an instruction and the phis, carries or results that directly follow it. */
ir_value after_joins(const ir_func *fn, ir_value v);

/* Copies all of those. */
void copy_with_joins(instrumenter *in, ir_value v);

/* Adds an i64[] for the tool, and gives the address of one of its cells. */
int32_t add_tool_root(instrumenter *in, const char *name);
ir_value tool_cell(instrumenter *in, int32_t root, int64_t index);

/* What the parts of the SIMD emitter share. Everything here may raise.
 *
 * Code runs under a mask of the lanes that reach it, and is skipped when there are none. So scalar
 * code needs no mask. Other lanes hold arbitrary values, and never touch memory or fail a check. */
#pragma once

#include "codegen/emit/common.h"
#include "codegen/emit/simd.h"
#include "codegen/ir/variance.h"
#include "support/table.h"

enum {
    SIMD_OWNED = 1 << 30, /* a flag: no other thread shares this accumulation's cell */
    SIMD_MAX_LANES = 32,
    SIMD_BLOCK_BYTES = 16,
    SIMD_MAX_RUN = 16 /* the most scalars from one lane's address to the next's, in a run */
};

typedef enum {
    FORM_SCALAR, /* the same in every lane */
    FORM_LINEAR, /* held as the first lane's value; each lane after it has `step` more */
    FORM_VECTOR
} value_form;

/* How long a value stays the same. */
typedef enum {
    STEADY_NOT,
    STEADY_IN_ROW, /* along the launch's last axis, and on every trip of every loop */
    STEADY_IN_TASK
} steadiness;

/* Where the next lane's address probably is, when that cannot be proved. */
typedef enum {
    LIKELY_NOWHERE,
    LIKELY_NEXT_ELEMENT,
    LIKELY_NEXT_ROW
} likely_step;

typedef struct {
    value_form form;
    steadiness steady;
    int64_t step;     /* in bytes, for an address */
    ir_value wrapped; /* of a linear address: the IR_INDEX that moves its negative lanes, if any */
    bool nearly_linear; /* often, though not surely, of step 1 */
    bool nearly_scalar; /* often the same in every lane, as a flat index's row is */
    likely_step likely;
    bool declared;
    const char *name; /* a C expression that needs no parentheses */

    /* Like accesses through one address form a group, which is emitted as a whole. */
    ir_value group; /* its first member, at the member where it is emitted; else 0 */
    ir_value next;  /* the member after this one */

    bool in_register;    /* an accumulation that is summed there while its address is steady */
    bool needs_no_mask;  /* and whose addend is zero in idle lanes */
    bool takes_mask;     /* a test that is made false in idle lanes */
    ir_value line;       /* of an accumulation that is part of one: its first */
    int shift;           /* and how many cells past the line's lowest this one adds */
    const char *mask;    /* of a local: the mask where it is declared */
    bool is_tile;        /* a local of a block that lies in scratch memory */
    uint64_t tile_start; /* and where */
} value_info;

typedef struct {
    arena *memory;
    const ir_func *fn;
    const simd_options *options;
    const ir_variance *variance;
    const uint32_t *uses;
    value_info *values;
    simd_sum *sums;
    const ir_value *callees; /* see ir_find_callees() */
    LIST(ir_value) lines;
    uint32_t last_axis;
    uint32_t lanes; /* of the vector types, which math uses even when `serial` */
    bool serial;    /* every value is a scalar */
    bool has_lanes; /* a block that is `serial` only outside its parallel loops */
    bool in_order;  /* serial, and on one worker */
    bool prints;    /* or calls native code, which may */
    bool waits;     /* a loop may be waiting for another thread */
    bool can_defer; /* this and the next are as in simd_kernel */
    bool counts;
    bool is_light; /* it has no loop or math, so memory is what it waits for */

    source_writer out;
    const char *mask;  /* NULL when `serial` */
    text natives;      /* the native code, which goes before the kernel */
    text functions;    /* those that calls share, which go there too */
    table prefixes;    /* from each native code to the prefix of its functions */
    uint32_t in_block; /* instructions since the last branch */
    bool streams;      /* a store may bypass the caches */
    uint32_t guessed_runs;
    uint32_t record_gathers;
    uint32_t unrolled_gathers;
    size_t stack_bytes;
    size_t scratch_bytes;
} simd_emitter;

#define FORMAT(e, ...) arena_printf((e)->memory, __VA_ARGS__)
#define LINE(e, ...) write_line(&(e)->out, __VA_ARGS__)

static inline bool simd_is_scalar(const simd_emitter *e, ir_value v)
{
    return e->values[v].form == FORM_SCALAR;
}

static inline const char *simd_name(const simd_emitter *e, ir_value v)
{
    return e->values[v].name;
}

/* Only there does a mask cost nothing, and a shuffle as little across blocks as within one. */
static inline bool simd_is_avx512(const simd_emitter *e)
{
    return e->options->register_bytes == 4 * SIMD_BLOCK_BYTES;
}

/* simd_plan.c: fills in everything above `out`, but for groups, sums and lines. */
void simd_plan(simd_emitter *e);

/* A row of ops.def that is a call of a polynomial or worse. */
bool simd_is_math(const ir_func *fn, const ir_inst *inst);

/* simd_rewrite.c */
const ir_func *simd_reshape(arena *memory, const ir_func *fn, bool has_mask_registers);
const ir_func *simd_swap_axes(arena *memory, const ir_func *fn, uint32_t a, uint32_t b);

/* simd_width.c: needs the forms. */
uint32_t simd_choose_lanes(const simd_emitter *e);

/* simd_groups.c */
void simd_group_accesses(simd_emitter *e);

/* simd_sums.c */
void simd_plan_sums(simd_emitter *e);
void simd_open_sums(simd_emitter *e, steadiness level);
void simd_close_sums(simd_emitter *e, steadiness level);

/* Whether an accumulation can do without atomics. */
bool simd_adds_plainly(const simd_emitter *e, const ir_inst *inst);

/* Whether `v` is the thread's index on `axis` plus a constant. */
bool simd_find_offset(const ir_func *fn, ir_value v, uint32_t axis, int64_t *offset);

/* simd_lines.c: needs the sums. */
typedef enum {
    LINES_BEFORE_ROW,
    LINES_AFTER_VECTOR,
    LINES_AFTER_ROW
} line_stage;

void simd_plan_lines(simd_emitter *e);
void simd_add_to_line(simd_emitter *e, ir_value v);
void simd_emit_lines(simd_emitter *e, line_stage stage);

/* simd_values.c. The C type of a value in its own form, and any value as a vector. */
const char *simd_type(const simd_emitter *e, ir_value v);
const char *simd_vector(const simd_emitter *e, ir_value v);

/* `v` in the form of `model`, which is not linear. */
const char *simd_like(const simd_emitter *e, ir_value v, ir_value model);

/* `a` in the lanes of `mask`, else `b`; and a vector comparison of `type` as a mask. */
const char *simd_select(const simd_emitter *e, ir_type type, const char *mask, const char *a,
                        const char *b);
const char *simd_as_mask(const simd_emitter *e, ir_type type, const char *comparison);

/* Declares the value's variable, unless that is done, and sets it. */
void simd_define(simd_emitter *e, ir_value v, const char *expression);
void simd_emit_value(simd_emitter *e, ir_value v);
void simd_emit_check(simd_emitter *e, ir_value v);

/* simd_memory.c */
void simd_emit_element(simd_emitter *e, ir_value v);

/* Opens a branch that is taken if the active lanes' addresses lie `distance` bytes apart, in order.
 * Gives the address that the first lane then has. */
const char *simd_open_run(simd_emitter *e, ir_value element, uint32_t distance);

void simd_emit_access(simd_emitter *e, ir_value v);
void simd_emit_apart(simd_emitter *e, ir_value group); /* not as a run */

/* Vectors as memory holds them: a bool is a byte there, and all else is itself. */
ir_type simd_stored_type(ir_type type);
const char *simd_to_stored(const simd_emitter *e, ir_value v);
const char *simd_from_stored(const simd_emitter *e, ir_type type, const char *vector);

/* simd_runs.c: emits a group whose lanes lie side by side in memory, or returns false. */
bool simd_emit_run(simd_emitter *e, ir_value group);

/* simd_gather.c */
void simd_emit_gathers(simd_emitter *e, ir_value group);

/* simd_shuffle.c */
typedef struct {
    uint32_t width; /* scalars in a record */
    uint32_t block; /* lanes in a block: all of them, if the parts lie as memory does */
} simd_records;

/* A field may be NULL, and a part that holds no other is NULL too. */
const char *simd_shuffle(const simd_emitter *e, const char *a, const char *b, const int *lanes);
const char *simd_field_of(const simd_emitter *e, const char *const *parts, simd_records shape,
                          uint32_t field);
const char *simd_part_of(const simd_emitter *e, const char *const *fields, simd_records shape,
                         uint32_t part);
const char *simd_reblock(const simd_emitter *e, const char *const *parts, simd_records from,
                         simd_records to, uint32_t part);

/* simd_cost.c: the first needs the forms for vectors, and the second the sums too. */
bool simd_prefers_scalars(const simd_emitter *e);
const struct simd_cost *simd_find_cost(simd_emitter *e);
simd_scatter simd_find_scatter(const ir_func *fn);

/* simd_calls.c: planning needs the forms. */
void simd_plan_calls(simd_emitter *e);
void simd_emit_call(simd_emitter *e, ir_value call);

/* simd.c: what a function with these instructions starts with. */
void simd_emit_invariants(simd_emitter *e, ir_value first, ir_value last);

/* simd_block.c */
const ir_func *simd_reshape_block(arena *memory, const ir_func *fn);
void simd_place_tiles(simd_emitter *e);
void simd_emit_tile(simd_emitter *e, ir_value v);
void simd_emit_parallel_loop(simd_emitter *e, ir_value loop);
void simd_emit_product(simd_emitter *e, const ir_inst *product);

static inline bool simd_runs_blocks(const simd_emitter *e)
{
    return e->fn->block.form == IR_PARALLEL_BLOCK;
}

/* simd_locals.c */
void simd_emit_local(simd_emitter *e, ir_value v);

/* simd_control.c: the instructions from `first` up to `last`, but for the invariant ones. */
void simd_emit_range(simd_emitter *e, ir_value first, ir_value last);
void simd_emit_instruction(simd_emitter *e, ir_value v);

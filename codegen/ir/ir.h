/* The scalar SSA: what one thread of a launch does, as a flat list of instructions with structured
 * regions. A value is the position of the instruction that defines it. builtins/ops.def and
 * instructions.def say what each instruction means.
 *
 * A function lives in an arena, and is only ever appended to (build.h); a pass builds a new one.
 * Names, texts and locations are borrowed from the source, which must outlive the function. */
#pragma once

#include "codegen/ir/scalar.h"
#include "support/arena.h"

typedef uint32_t ir_value; /* 0 means none */

typedef enum {
#define INSTRUCTION(id, name, traits) IR_##id,
#include "codegen/ir/instructions.def"
#undef INSTRUCTION
#define OP(id, name, signature, c, traits, partials) IR_##id,
#include "builtins/ops.def"
#undef OP
    IR_OP_COUNT
} ir_op;

enum {
    IR_OP_PURE = 1 << 0,
    IR_OP_EFFECT = 1 << 1,
    IR_OP_EXACT = 1 << 2,
    IR_OP_COMMUTES = 1 << 3,
    IR_OP_SINGULAR = 1 << 4,
    IR_OP_SATURATES = 1 << 5,
    IR_OP_SLOW = 1 << 6,
    IR_OP_MARK = 1 << 7
};

typedef struct {
    const char *name;
    unsigned traits;
    const char *signature; /* this and the next two are NULL outside ops.def */
    const char *c;
    const char *partials;
} ir_op_info;

extern const ir_op_info ir_ops[IR_OP_COUNT];

enum {
    IR_BYTE_OFFSET = AJ_MAX_DIMS, /* the last operand of IR_ELEMENT */
    IR_MAX_OPERANDS,
    IR_NO_ROOT = -1,
    IR_MAX_INSTRUCTIONS = 1 << 19,
    IR_MAX_DRAFTED = 1 << 22, /* in a draft, most of which is never placed */
    IR_MAX_DEPTH = 256,
    IR_MOST_LOOKUP_FIELDS = 64
};

enum {
    IR_PASSIVE = 1 << 0,       /* a memory access or native call that no gradient flows through */
    IR_UNINITIALIZED = 1 << 1, /* a local whose cells are written before they are read */
    IR_UNCHECKED = 1 << 2,     /* an index that is wrapped but never faults */
    IR_REMOVABLE = 1 << 3,     /* a check that has passed before, and is dropped if unused */
    IR_ROUNDED = 1 << 4,       /* an add or sub that must not be fused with a mul */
    IR_PROVEN = 1 << 5,        /* an index that is in range, and stands only to say so */
    IR_SKIPS_TERM = 1 << 6,  /* a select that keeps a term out of a sum; it may add zero instead */
    IR_AT_LAUNCH = 1 << 7,   /* an lt that becomes false unless the launch's test proves it */
    IR_TILE_CELLS = 1 << 8,  /* a local that a block's threads share */
    IR_PROVABLE = 1 << 9,    /* an unsigned `index < extent`, which a launch may find to hold */
    IR_CALL = 1 << 10,       /* an `if true` that holds a call: see calls.h */
    IR_ONE_TO_ONE = 1 << 11, /* a load from an array that has that fact */
    IR_SEGMENT = 1 << 12,    /* a load of a[i] from an ascending table, and an add to it that stays
                               below a[i + 1] */
    IR_RARE = 1 << 13,       /* an if that is hardly ever taken, so it stays a branch */
    IR_THREAD_EXISTS = 1 << 14 /* the if that leaves out the spare threads of a short block */
};

enum {
    IR_PARALLEL = 1,     /* the `bits` of a loop: see codegen/block/block.h */
    IR_PRODUCT_TF32 = 1, /* the `bits` of a product that may round f32 operands to 10 bits */

    /* The operands of a product. */
    IR_PRODUCT_OUT = 1,
    IR_PRODUCT_LEFT,
    IR_PRODUCT_RIGHT,
    IR_PRODUCT_SCALE
};

typedef struct {
    ir_op op;
    ir_type type; /* of the result; of the scalar, for a store or accumulation */
    uint32_t flags;
    int32_t root; /* an array, or IR_NO_ROOT */
    ir_value arg[IR_MAX_OPERANDS];
    ir_value region; /* the IF, ELSE, LOOP or RULE around it; 0 at the top. An ELSE or END is
                        outside the region that it closes. */
    ir_value link;   /* IF: its ELSE. ELSE, LOOP, RULE: its END. END, PHI, RESULT: its IF,
 LOOP or RULE. */
    ir_bits bits;
    const char *text; /* as the instruction says; else the user's name for the value, or NULL */
    const source_loc *loc;
} ir_inst;

/* One scalar of a by-value argument. */
typedef struct {
    const char *name; /* "p.gravity" */
    ir_type type;
    uint32_t argument; /* the kernel's parameter that holds it */
    uint32_t offset;   /* in bytes, within that */
} ir_param;

/* Where the array behind a root comes from. */
typedef enum {
    IR_ROOT_ARGUMENT,       /* the caller's. An adjoint reads it as it was before the launch. */
    IR_ROOT_GRADIENT,       /* the gradient of root `source` */
    IR_ROOT_AFTER,          /* root `source` as the launch left it */
    IR_ROOT_SCRATCH,        /* the type and shape of root `source`; zero when the adjoint starts */
    IR_ROOT_LOG,            /* u32[rows, threads]: written when recording, read by the adjoint */
    IR_ROOT_POOL,           /* u32[]: the same, for logs whose size is not known at launch */
    IR_ROOT_POOL_USED,      /* i64[1]: words asked of the pool; past its size, the logs are lost */
    IR_ROOT_PARAM_GRADIENT, /* f64[params]: accumulates the gradients of scalar parameters */
    IR_ROOT_INSTRUMENT,     /* i64[]: a tool's own; see codegen/instrument/instrument.h */

    /* In forward mode. Each has the type and shape of root `source`. */
    IR_ROOT_TANGENT,
    IR_ROOT_REHEARSED, /* as the launch will leave it */
    IR_ROOT_TIE_SUM,   /* zero when the launch starts */
    IR_ROOT_TIE_COUNT, /* likewise */

    /* Zero when the launch starts. It lies as root `source` does, with each distance grown by the
     * ratio of their elements' sizes; or densely, if its elements are the smaller. */
    IR_ROOT_STAGING
} ir_root_role;

/* What a launch knows of an array, beyond its type. Code is specialised on these. */
typedef struct {
    bool contiguous;     /* the last axis's stride is the element's size */
    bool wide;           /* an extent, or the distance between two of its bytes, is 2^31 or more */
    bool self_overlaps;  /* two indices may reach the same bytes, as with a zero stride */
    bool differentiated; /* it has a gradient */
    bool coincides; /* it is root `alias` again, element for element, as in an update in place */

    bool stores_meet; /* for differentiation: see codegen/autodiff/ownership.h */

    /* For differentiation, of a table whose integers lie in [0, 2^31). */
    bool one_to_one; /* they all differ */
    bool ascending;  /* none is below the one before */

    /* The lowest root of those that it overlaps, even through others; else itself. */
    uint32_t alias;
} ir_facts;

enum {
    IR_READS = 1 << 0,       /* loads */
    IR_STORES = 1 << 1,      /* stores */
    IR_ACCUMULATES = 1 << 2, /* accumulations */
    IR_ATOMICS = 1 << 3,     /* any other atomic */
    IR_WRITES = IR_STORES | IR_ACCUMULATES | IR_ATOMICS
};

/* An array that the function is given. Slices and struct fields resolve to these. Its scalars are
 * naturally aligned. */
typedef struct {
    const char *name;           /* "cloth.positions" */
    const struct type *element; /* codegen/front/type.h; for the runtime, not for passes */
    uint32_t element_size;
    uint32_t ndim;
    ir_root_role role;
    uint32_t source;
    uint32_t argument; /* for IR_ROOT_ARGUMENT: the kernel's parameter that holds it */
    uint32_t offset;   /* in bytes, within that */
    ir_facts facts;
    unsigned usage; /* IR_READS and so on; set in every function that codegen.h returns */
    bool constant;  /* specialised, and neither it nor anything that it overlaps is written */
} ir_root;

typedef enum {
    IR_ID_PARAM,
    IR_ID_CONSTANT,
    IR_ID_ANY
} ir_id_source;

/* The struct that an id stands for, whose fields the launch adds after the kernel's own parameters
 * and roots. Each array field is a root.
 *
 * For a parameter or constant, the first added parameter says whether the id was found, and the
 * others are the scalars of the fields. A float comes as its bits, so it is never differentiated.
 *
 * For IR_ID_ANY, each root joins that field's arrays of all objects along the first axis. Before
 * them comes a u64[,] directory with a row for each object, in order of id: the id, then for each
 * field either its scalars, or its array's start and shape. */
typedef struct {
    const struct type *type;
    ir_id_source source;
    ir_bits id; /* the parameter's number, or the constant */
    uint32_t first_param;
    uint32_t first_root;
    const source_loc *loc;
} ir_lookup;

/* What one thread of a launch runs. */
enum {
    IR_ONE_THREAD,
    IR_PARALLEL_BLOCK,
    IR_SERIAL_BLOCK /* with no parallel loop, product or update left */
};

/* How the kernel's threads form blocks. All is zero if the kernel never asks. */
typedef struct {
    uint16_t threads;
    uint8_t lane_axis; /* of the kernel's launch: one block long, or past the last */

    /* If not 0, blocks are cut in row-major order from a launch of this many axes instead. Its
     * extents are the function's first parameters. */
    uint8_t flat_rank;
    uint8_t form;
} ir_block;

typedef struct {
    arena *memory;
    const char *name;
    uint32_t rank; /* the launch's axes once specialised; before, those that the kernel asks for */
    bool fuses;    /* multiplies may be fused into adds */
    bool keeps_branches; /* no small branch may become selects */
    bool mirrored; /* each thread stands for the one as far from the other end of the launch */
    uint8_t ordered_axes; /* threads must run in order along these; once specialised, they do */
    uint8_t team; /* if not 0, the last axis has just this many threads, which run in lockstep */
    const struct fp_origins *origins; /* under the option verify_fp: codegen/instrument/origin.h */
    ir_block block;
    LIST(ir_param) params;
    LIST(ir_root) roots;
    LIST(ir_inst) insts;     /* items[0] is IR_NONE */
    LIST(ir_lookup) lookups; /* only in the function that lowering gives */

    /* The builder's state. */
    const source_loc *loc; /* given to each new instruction */
    uint32_t flags;        /* likewise, where they apply */
    ir_value region;
    uint32_t depth;
    bool is_draft; /* codegen/autodiff/draft.h */
    struct ir_value_table *known;
} ir_func;

/* Valid until the function next grows. */
static inline const ir_inst *ir_at(const ir_func *fn, ir_value value)
{
    return &fn->insts.items[value];
}

static inline ir_type ir_type_of(const ir_func *fn, ir_value value)
{
    return ir_at(fn, value)->type;
}

static inline bool ir_is_constant(const ir_func *fn, ir_value value)
{
    return ir_at(fn, value)->op == IR_CONSTANT;
}

/* Whether it is the constant `number`. */
static inline bool ir_equals(const ir_func *fn, ir_value value, double number)
{
    const ir_inst *inst = ir_at(fn, value);
    return inst->op == IR_CONSTANT && ir_to_double(inst->type, inst->bits) == number;
}

/* A row of ops.def. */
static inline bool ir_is_arithmetic(ir_op op)
{
    return ir_ops[op].signature != NULL;
}

/* It has the value of its first operand, and matters only to differentiation. */
static inline bool ir_is_mark(ir_op op)
{
    return ir_ops[op].traits & IR_OP_MARK;
}

static inline bool ir_is_atomic(ir_op op)
{
    return op >= IR_ATOMIC_MAX_BYTES && op <= IR_ATOMIC_CAS;
}

static inline bool ir_is_access(ir_op op)
{
    return op >= IR_LOAD && op <= IR_ATOMIC_CAS;
}

/* Its first operand is a local that it writes. */
static inline bool ir_writes_local(ir_op op)
{
    return op == IR_LOCAL_STORE || op == IR_PRODUCT;
}

static inline bool ir_can_fault(const ir_inst *inst)
{
    return inst->op == IR_DIVISOR || inst->op == IR_ASSERT ||
           (inst->op == IR_INDEX && !(inst->flags & IR_UNCHECKED));
}

static inline bool ir_opens_region(ir_op op)
{
    return op == IR_IF || op == IR_LOOP || op == IR_RULE;
}

/* A region's IF, LOOP or RULE: for an ELSE, its IF. */
static inline ir_value ir_opener(const ir_func *fn, ir_value region)
{
    const ir_inst *inst = ir_at(fn, region);
    return inst->op == IR_ELSE ? (ir_value)inst->bits : region;
}

/* An index before its check, if it has one. */
static inline ir_value ir_unchecked(const ir_func *fn, ir_value index)
{
    return ir_at(fn, index)->op == IR_INDEX ? ir_at(fn, index)->arg[0] : index;
}

/* The same before all checks, and before the casts that keep each value in [0, 2^31). */
ir_value ir_index_as_written(const ir_func *fn, ir_value index);

/* The row of ops.def with this name, or IR_NONE. */
ir_op ir_find_op(const char *name, size_t length);

/* For a row of ops.def: how many operands it takes, and whether `type` may stand for the letter
 * in its signature. */
unsigned ir_operand_count(ir_op op);
bool ir_op_accepts(ir_op op, ir_type type);

/* The type that the letter in an arithmetic instruction's signature stands for. */
ir_type ir_operand_type(const ir_func *fn, const ir_inst *inst);

/* The END of an IF, ELSE, LOOP or RULE. */
ir_value ir_end_of(const ir_func *fn, ir_value opener);

/* The position after an instruction, and after its regions, phis and results if it has any. */
ir_value ir_next(const ir_func *fn, ir_value value);

/* The position after a loop's carries. */
ir_value ir_loop_body(const ir_func *fn, ir_value loop);

bool ir_has_loop(const ir_func *fn);
bool ir_is_in_loop(const ir_func *fn, const ir_inst *inst);

/* Of the launch. A rank of 0 counts as 1. */
uint32_t ir_last_axis(const ir_func *fn);

/* How many operands refer to each value. */
uint32_t *ir_count_uses(arena *memory, const ir_func *fn);

/* IR_READS or the like for an access, else 0. */
unsigned ir_usage_of(ir_op op);

/* The row of ops.def that an accumulation or atomic applies to its cell, or IR_NONE. */
ir_op ir_combiner_of(ir_op op);

/* Sets each root's `usage`. Rules do not count. */
void ir_find_usage(ir_func *fn);

/* The usage of a root and all that it overlaps. */
unsigned ir_shared_usage(const ir_func *fn, int32_t root);

/* ---------------------------------------------------------------------------- running a function
 */

typedef struct {
    void *data;
    int64_t shape[AJ_MAX_DIMS];
    int64_t strides[AJ_MAX_DIMS]; /* in bytes */
} ir_array;

typedef struct {
    int32_t dim[AJ_MAX_DIMS]; /* all positive; 1 past the rank */
    const ir_bits *params;
    const ir_array *roots;
} ir_arguments;

/* The `bits` of an IR_ASSERT whose failure means that there is no right derivative. */
enum {
    IR_REFUSAL = 1
};

/* A failed check. */
typedef struct {
    ir_value site; /* the instruction; 0 if nothing failed */
    int32_t thread[AJ_MAX_DIMS];
    int64_t index;  /* for IR_INDEX, its two operands */
    int64_t extent; /* for IR_ASSERT too, its second */
} ir_fault;

/* Changes the thread that ran to the one that it stood for. */
void ir_unmirror(const ir_func *fn, const int32_t *dim, ir_fault *fault);

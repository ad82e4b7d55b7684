/* Values as Laurent series in a length t, whose coefficients are values of a draft.
 *
 * No series is cut off. For each k, a value is its terms below t^k, plus t^k times a *tail*, and
 * the tail is computed without cancellation and without dividing by t. Only the elementary
 * functions are approximated, so a tail comes with the condition under which that holds.
 *
 * Any value may stand as a coefficient, even one that depends on t out of sight. All stays exact,
 * and only a cancellation may go unseen. In what follows, 0 stands for a value that is zero. */
#pragma once

#include "codegen/autodiff/draft.h"
#include "codegen/autodiff/lengths.h"

enum {
    LOWEST_POWER = -5,
    ENDLESS = 100
};

typedef struct {
    draft *d;
    ir_value length;
    ir_value square;
    ir_value is_short; /* whether the vector counts as zero */
    LIST(struct stored_part *) unwritten;
} series_variable;

typedef enum {
    SERIES_VALUE,
    SERIES_LENGTH,
    SERIES_SAME, /* a, as far as the `condition` holds if there is one */
    SERIES_RISE, /* a, less its value at t = 0 */
    SERIES_SUM,
    SERIES_PRODUCT,
    SERIES_QUOTIENT,
    SERIES_CHOICE, /* a if `condition`, else b */
    SERIES_MASKED, /* a, as an IR_MASKED with the mask `condition` */
    SERIES_CAST,
    SERIES_FUNCTION, /* `op` of a, with the exponent `condition` for a power */
    SERIES_STORED    /* the cell `condition` of `store`, before `position` */
} series_kind;

enum {
    SERIES_MOVES = 1 << 0, /* it depends on t */
    SERIES_HAS_VECTOR =
        1 << 1,                /* a value that depends on the vector, and so is zero only at rest */
    SERIES_HIDDEN = 1 << 2,    /* a value that depends on t in a way that cannot be followed */
    SERIES_HAS_SUM = 1 << 3,   /* so its value may be small by cancellation */
    SERIES_UNSOUND = 1 << 4,   /* its value or that one's derivative is of no use near t = 0 */
    SERIES_STANDS_IN = 1 << 5, /* at rest, its value need not be the limit */
    SERIES_DIVIDED = 1 << 6,   /* at rest, its value may be NaN */
    SERIES_HIDES_POLE = 1 << 7, /* it is made of a hidden value that a direction went into */
    SERIES_IS_LIMIT = 1 << 8,   /* it is of a guarded side that is tried at rest */

    SERIES_INHERITED = SERIES_MOVES | SERIES_HAS_SUM | SERIES_UNSOUND | SERIES_STANDS_IN |
                       SERIES_DIVIDED | SERIES_HIDES_POLE | SERIES_IS_LIMIT
};

typedef struct {
    ir_value value;
    ir_value vanishes; /* whether it is zero for any vector; 0 if that is where its value is zero */
    bool is_hidden;    /* it may vanish out of sight */
} coefficient;

typedef struct {
    ir_value value;
    ir_value holds; /* 0 if it always does */
} tail;

typedef struct series series;

typedef struct {
    ir_value position;
    ir_value index;
    series *value;
} series_write;

/* A loop's carry or a local array. Each coefficient and tail that is asked for gets a local. */
typedef struct {
    ir_value position;
    ir_type type;
    uint32_t cells;
    int low;
    LIST(series_write) writes;
    struct stored_part *parts;
} series_store;

struct series {
    series_kind kind;
    ir_type type;
    unsigned flags;
    int low;        /* no term has a lower power */
    int high;       /* nor a higher one, unless this is ENDLESS */
    ir_value value; /* as the function has it, or 0 */
    series *a;
    series *b;
    ir_value condition;
    ir_op op;
    series_store *store;
    ir_value position;

    series *steep; /* for a value that stands for a series with too high a pole: that series */

    bool is_low_exact;
    int8_t is_firm; /* 0 until it is known, then 1 or -1 */
    struct series_memo *known;
};

series *series_new(series_variable *t, series made);
series *series_value(series_variable *t, ir_value value);
series *series_number(series_variable *t, ir_type type, double number);
series *series_length(series_variable *t, ir_type type);
series *series_sum(series_variable *t, series *a, series *b);
series *series_product(series_variable *t, series *a, series *b);
series *series_quotient(series_variable *t, series *a, series *b);
series *series_choice(series_variable *t, ir_value condition, series *yes, series *no);

/* The power of the first term that is not plainly zero, looking only a few terms far. */
int lowest_power(series_variable *t, series *x);

coefficient coefficient_of(series_variable *t, series *x, int power);
tail tail_of(series_variable *t, series *x, int power);

/* Emits whether a coefficient is zero for any vector. */
ir_value vanishes(ir_func *fn, coefficient c);

/* Drafts the writes for all that has been asked of stores. Their series must be complete. */
void write_stored_parts(series_variable *t);

/* Arithmetic in which 0 is zero, and what plainly cancels gives 0. */
ir_value plus(ir_func *fn, ir_value a, ir_value b);
ir_value times(ir_func *fn, ir_value a, ir_value b);
ir_value scaled(ir_func *fn, ir_value a, double factor);
ir_value or_zero(ir_func *fn, ir_type type, ir_value value);

/* Of conditions, in which 0 is true. */
ir_value both(ir_func *fn, ir_value a, ir_value b);

/* Terms of a cotangent that are kept as two factors (factored.h), and their sums. */
#pragma once

#include "codegen/autodiff/reverser.h"

/* A term `weight * factor` in the cotangent of `value`. The two are values of the adjoint. */
typedef struct {
    ir_value value;
    ir_value weight;
    ir_value factor;
    bool may_vanish;        /* the factor may be zero where the weight is not */
    bool may_hide_infinity; /* the value may be infinite or NaN where the weight is neither */
    bool is_screened;       /* the weight is zero unless the product is very large or small */
} factored_term;

/* The terms that wait while one block is swept. */
struct factored_list {
    factored_term *items;
    uint32_t count;
    uint32_t capacity;
};

/* Locals of the adjoint that hold a term in each cell. They start at zero. */
typedef struct term_cells {
    ir_value weights;
    ir_value factors;
} term_cells;

term_cells declare_term_cells(ir_func *fn, ir_type type, uint32_t count);
factored_term load_term(ir_func *fn, term_cells cells, ir_value index, ir_value value);
void store_term(ir_func *fn, term_cells cells, ir_value index, factored_term term);

/* Emits the product, or zero where the weight is. */
ir_value weighted(ir_func *fn, ir_value weight, ir_value factor);

/* A power of two and its reciprocal. Neither has a derivative, as they only cancel. */
typedef struct {
    ir_value power;
    ir_value reciprocal;
} power_of_two;

/* Within a factor of two of `size`, unless that is near the ends of the type `narrowest`. */
power_of_two power_near(ir_func *fn, ir_value size, ir_type narrowest);

/* Emits whether the product is very large, or very small and yet has a weight. */
ir_value term_is_extreme(ir_func *fn, factored_term term);

/* Gives the product to the plain cotangent unless `is_extreme`, and returns what is left. */
factored_term screen_term_by(reverser *rv, factored_term term, ir_value is_extreme);

/* The same by the term's own size, if its value has terms only rarely. */
factored_term screen_term(reverser *rv, factored_term term);

/* Emits whether the weight is not zero. */
ir_value term_is_present(ir_func *fn, factored_term term);

/* These stand around code that hardly ever runs. The second closes the branch and gives each term
 * as it is after it; where the branch is skipped, that is the one in `otherwise`, or else zero. */
ir_value begin_rare_branch(reverser *rv, ir_value condition);
void end_rare_branch(reverser *rv, ir_value branch, factored_term *terms, uint32_t count,
                     const factored_term *otherwise);

/* Emits the sum of two terms for one value, whatever their sizes. */
factored_term merge_terms(reverser *rv, factored_term a, factored_term b);

/* Adds a term to the list or, at a leaf, to the plain cotangent. */
void add_term(reverser *rv, factored_list *waiting, factored_term term);

/* The same for a term whose factors may have another type than its value. */
void add_converted_term(reverser *rv, factored_list *waiting, factored_term term);

/* These take one of a value's terms off the list, or all as one. False if it has none. */
bool take_term(factored_list *waiting, ir_value value, factored_term *taken);
bool take_merged(reverser *rv, factored_list *waiting, ir_value value, factored_term *merged);

/* Adds all the terms to the plain cotangents, and empties the list. */
void multiply_out(reverser *rv, factored_list *waiting);

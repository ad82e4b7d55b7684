/* The gradient or Hessian of a function, as code inside a kernel. */
#pragma once

#include "codegen/ir/ir.h"

/* Starts the function to differentiate. It has the roots of `caller` and no parameters: add one for
 * each scalar that goes in, then lower the body into it. */
ir_func *gradient_begin(const ir_func *caller);

/* Appends to `caller` the gradient of `result`, a float value at the top level of `callee`.
 * `inputs` gives the caller's value for each parameter. `gradients` gets one value for each: zero
 * of its type if it is not a float. That code can itself be differentiated.
 * Raises if the function writes to an array. */
void gradient_finish(ir_func *caller, ir_func *callee, ir_value result, const ir_value *inputs,
                     ir_value *gradients);

/* The same by the first `size` parameters alone. It leaves `callee` as it is, for the next row. */
void jacobian_row(ir_func *caller, const ir_func *callee, ir_value result, const ir_value *inputs,
                  uint32_t size, ir_value *entries);

/* The same for the second derivatives by the first `size` parameters, which are floats of one type.
 * `entries` gets a symmetric matrix of that many rows. */
void hessian_finish(ir_func *caller, ir_func *callee, ir_value result, const ir_value *inputs,
                    uint32_t size, ir_value *entries);

/* Lowering expressions. */
#pragma once

#include "codegen/front/place.h"

const value *lower_expression(lowering *l, const node *expression);

/* The same, without reading it yet. */
place lower_place(lowering *l, const node *expression);

/* An expression that must give a type. */
const type *lower_type(lowering *l, const node *expression);

/* Items, with each `*item` spread. */
value_list lower_items(lowering *l, const node_list *items);

/* A literal bool if the condition is decided when compiling, else a bool scalar. */
const value *lower_condition(lowering *l, const node *expression);

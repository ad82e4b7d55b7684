/* print() and printf(), as IR_PRINT with a format that is known to match its arguments. */
#pragma once

#include "codegen/front/call.h"

void print_values(lowering *l, const call *made);
void print_formatted(lowering *l, const call *made);

/* Strings, types and constants, joined into a message. */
const char *print_constants(lowering *l, const value_list *parts);

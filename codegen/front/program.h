/* A parsed source. */
#pragma once

#include "codegen/front/front.h"
#include "codegen/front/syntax.h"

struct program {
    arena memory;
    const char *file;
    const char *source;
    declaration_index declarations;
    LIST(kernel_info) kernels;
};

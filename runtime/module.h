/* Modules and their kernels. A kernel is part of its module, and a handle to it holds the module.
 */
#pragma once

#include "codegen/front/front.h"
#include "runtime/memo.h"
#include "runtime/options.h"

struct aj_kernel {
    aj_module *module;
    const kernel_info *info;
    uint32_t generic_count; /* of its parameters */
    option_level options;
    memo instances;
};

struct aj_module {
    _Atomic size_t references;
    aj_module *parent; /* for a kernel with a source of its own: where its options come from */
    char *name;
    program *program;
    option_level options;
    uint32_t kernel_count;
    aj_kernel *kernels;
};

/* Returns its argument. */
aj_kernel *kernel_retain(aj_kernel *kernel);

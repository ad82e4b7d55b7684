/* Modules and their kernels. A kernel is part of its module, and a handle to it holds the module.
 */
#pragma once

#include "codegen/front/front.h"
#include "runtime/kernel/options.h"
#include "support/memo.h"

struct aj_kernel {
    aj_module *module;
    const program *program;
    const kernel_info *info;
    const struct stored_kernel *stored; /* NULL unless it comes from a bundle */
    uint32_t generic_count;             /* of its parameters */
    option_level options;
    memo typed_kernels;
    _Atomic bool has_uploaded; /* see api/uploads.h */
    _Atomic uint64_t verified_launches;
    _Atomic(const struct kernel_binary *) latest[2]; /* that ran: the primal, and the adjoint */
};

struct aj_module {
    _Atomic size_t references;
    aj_module *parent; /* for a kernel with a source of its own: where its options come from */
    char *name;
    program *program; /* NULL for a bundle, which has its own */
    struct bundle *bundle;
    option_level options;
    uint32_t kernel_count;
    bool is_own; /* the runtime's: its native code touches no array, and always gives the same */
    uint32_t hidden_count; /* of further kernels, which are the runtime's own */
    aj_kernel *kernels;
};

/* `kernel` starts as zeros. */
aj_status kernel_set_up(aj_kernel *kernel, aj_module *module, const program *parsed,
                        const kernel_info *info);

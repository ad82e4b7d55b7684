/* The CPU's arrays and workspaces. Safe from several threads, and after fork. */
#pragma once

#include <stdbool.h>

#include "adjit.h"

enum {
    CPU_ALIGNMENT = 256 /* that of the widest vector */
};

aj_status cpu_allocate(size_t bytes, bool zeroed, void **out);

/* `bytes` is as allocated. Memory that `is_zero` is cheaper to hand out zeroed again. */
void cpu_free(void *memory, size_t bytes, bool is_zero);

/* These use several workers where that pays. A copy's two ranges may overlap. */
void cpu_zero(void *memory, size_t bytes);
void cpu_copy(void *to, const void *from, size_t bytes);

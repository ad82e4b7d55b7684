/* Finds accumulations such as a stencil's adjoint makes: into a[j - 1], a[j] and a[j + 1], where j
 * grows by one from lane to lane. Lanes hand the outer two to their neighbours, which leaves one
 * atomic per cell. */
#pragma once

#include "codegen/emit/cuda_plan.h"

/* Groups those of the `candidates` that form rows, as WRITE_ROW, unless `dry_run`. Says whether
 * there are any. */
bool plan_rows(arena *memory, const ir_func *fn, cuda_plan *plan, const bool *candidates,
               bool dry_run);

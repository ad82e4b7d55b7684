/* Compiling a bundle's variants, on all cores. */
#pragma once

#include "runtime/kernel/bundle/contents.h"

typedef struct {
    const bundle_target *target;
    const ir_func *fn; /* not yet specialised */
    build_options options;
    ir_facts *facts;
    uint64_t proven;
    uint32_t vector_axis;
    bool tuned;
    stored_variant *out; /* has its rank, and is completed by the job */

    /* Start as zeros. */
    arena memory;
    aj_status status;
    char *message; /* its error, or else its first warning */
} compile_job;

aj_status compile_jobs_run(compile_job *jobs, uint32_t count);

/* Ends what the jobs gave to their variants. */
void compile_jobs_free(compile_job *jobs, uint32_t count);

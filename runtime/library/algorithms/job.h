/* One call of an array algorithm: where it runs, and the temporaries and views that it has made. */
#pragma once

#include "runtime/library/algorithms/algorithms.h"
#include "runtime/library/own_kernel.h"

enum {
    MOST_JOB_ARRAYS = 32
};

/* Start from {.device = ..., .flags = ...}. */
typedef struct {
    aj_device *device;
    uint32_t flags; /* of its launches */
    uint32_t count;
    aj_array *arrays[MOST_JOB_ARRAYS];
} job;

/* Releases the arrays that the functions below have given, and returns `status`. */
aj_status job_finish(job *work, aj_status status);

/* The same for a job that makes the caller an array, which it takes back if it failed. */
aj_status job_finish_making(job *work, aj_status status, aj_array **out);

/* Whether the device wants a thread for each element, rather than a few with long loops. */
bool job_wants_many_threads(const job *work);

/* If the first launch to take it may read it, it must be `zeroed` or empty, or else a tape with a
 * budget keeps it as an input. */
aj_status job_array(job *work, const type *element, int ndim, const int64_t *shape, bool zeroed,
                    aj_array **out);
aj_status job_scalars(job *work, ir_type scalar, int ndim, const int64_t *shape, bool zeroed,
                      aj_array **out);

/* As aj_array_view(). A view that changes nothing is `base` itself, which a tape can then list. */
aj_status job_view(job *work, aj_array *base, const type *element, int64_t offset, int ndim,
                   const int64_t *shape, const int64_t *strides, aj_array **out);

/* A row-major copy, which a tape records. */
aj_status job_copy(job *work, aj_array *array, aj_array **out);

static inline aj_status job_launch(const job *work, own_kernel *kernel, int64_t threads,
                                   const aj_arg *args, size_t count)
{
    return own_launch(kernel, work->device, threads, work->flags, args, count);
}

static inline int64_t parts_of(int64_t count, int64_t part_size)
{
    return (count + part_size - 1) / part_size;
}

/* vec<length, scalar> */
aj_status type_of_vector(ir_type scalar, uint32_t length, const type **out);

/* What sums of this scalar are kept in: an f64 for any float, and 32 bits or more. */
ir_type scalar_for_sums(ir_type scalar);

/* Prefix sums: see builtins/kernels/scan.aj. */
#include "runtime/algorithms/job.h"

enum {
    GPU_RUN = 32,
    CPU_RUN = 1040 /* no power of two, or the lanes' runs would share their sets of the cache */
};

static own_kernel total_runs = OWN_KERNEL("scan.aj", "total_runs");
static own_kernel scan_runs = OWN_KERNEL("scan.aj", "scan_runs");

static aj_status scan_level(job *work, const type *wide, aj_array *in, aj_array *out,
                            bool inclusive)
{
    int64_t run = job_wants_many_threads(work) ? GPU_RUN : CPU_RUN;
    run = run < in->layout.count ? run : in->layout.count;
    int64_t runs = parts_of(in->layout.count, run);
    int64_t start_count = runs > 1 ? runs : 0;
    aj_array *starts = NULL;
    TRY(job_array(work, wide, 1, &start_count, false, &starts));
    if (start_count) {
        aj_array *totals = NULL;
        TRY(job_array(work, wide, 1, &runs, false, &totals));
        TRY(job_launch(work, &total_runs, runs,
                       OWN_ARGS(aj_arg_array(in), aj_arg_int(run), aj_arg_array(totals))));
        TRY(scan_level(work, wide, totals, starts, false));
    }
    return job_launch(work, &scan_runs, runs,
                      OWN_ARGS(aj_arg_array(in), aj_arg_int(run), aj_arg_array(starts),
                               aj_arg_int(inclusive), aj_arg_array(out)));
}

/* The kernels see each element as a vector. */
static aj_status view_as(job *work, aj_array *array, const type *vector, aj_array **out)
{
    const ir_array *where = &array->layout.view;
    return job_view(work, array, vector, 0, 1, where->shape, where->strides, out);
}

static aj_status scan(job *work, aj_array *in, aj_array *out, bool inclusive)
{
    const type *element = in->type;
    const type *vector = NULL;
    const type *wide = NULL;
    TRY(type_of_vector(element->scalar, element->leaf_count, &vector));
    TRY(type_of_vector(scalar_for_sums(element->scalar), element->leaf_count, &wide));
    TRY(view_as(work, in, vector, &in));
    TRY(view_as(work, out, vector, &out));
    return scan_level(work, wide, in, out, inclusive);
}

aj_status scan_array(aj_array *in, aj_array *out, bool inclusive, uint32_t flags)
{
    job work = {.device = in->device, .flags = flags};
    return in->layout.count ? job_finish(&work, scan(&work, in, out, inclusive)) : AJ_OK;
}

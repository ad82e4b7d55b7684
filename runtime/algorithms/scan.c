/* Prefix sums: see builtins/kernels/scan.aj. */
#include "runtime/abi.h"
#include "runtime/algorithms/operands.h"

enum {
    GPU_RUN = 32,
    CPU_RUN = 4096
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

static aj_status scan(job *work, aj_array *in, aj_array *out, bool inclusive)
{
    if (!in->layout.count)
        return AJ_OK;
    const type *wide = NULL;
    TRY(type_of_numbers(scalar_for_sums(in->type->scalar), in->type->leaf_count, &wide));
    TRY(job_flatten(work, in, &in));
    TRY(job_flatten(work, out, &out));
    return scan_level(work, wide, in, out, inclusive);
}

aj_status scan_array(aj_array *in, aj_array *out, bool inclusive, uint32_t flags)
{
    job work = {.device = in->device, .flags = flags};
    return job_finish(&work, scan(&work, in, out, inclusive));
}

static aj_status check_and_scan(job *work, aj_array *out, aj_array *values, bool inclusive)
{
    const char *output = "the output of a scan";
    TRY(check_operand(work, "the input of a scan", values, NEEDS_NUMBERS | NEEDS_ONE_AXIS));
    TRY(check_operand(work, output, out, NEEDS_WRITABLE));
    TRY(array_check_like(out, values, output));
    if (!arrays_equal(values, out))
        TRY(job_apart_from(work, values, out, &values));
    return scan(work, values, out, inclusive);
}

aj_status aj_array_scan(aj_array *out, aj_array *values, bool inclusive)
{
    REQUIRE(out);
    REQUIRE(values);
    job work = {.device = values->device};
    return job_finish(&work, check_and_scan(&work, out, values, inclusive));
}

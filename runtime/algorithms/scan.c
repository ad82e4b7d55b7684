/* Prefix sums: see builtins/kernels/scan.aj. */
#include "runtime/abi.h"
#include "runtime/algorithms/operands.h"

enum {
    CPU_RUN = 4096,
    GPU_RUN = 32,
    GPU_BLOCK = 16,
    LEAST_FOR_BLOCKS = 1 << 16
};

static own_kernel total_runs = OWN_KERNEL("scan.aj", "total_runs");
static own_kernel scan_runs = OWN_KERNEL("scan.aj", "scan_runs");
static own_kernel total_blocks = OWN_KERNEL("scan.aj", "total_blocks");
static own_kernel scan_blocks = OWN_KERNEL("scan.aj", "scan_blocks");

/* One level of a scan. The next is a scan of its totals. */
typedef struct {
    job *work;
    aj_array *in;
    aj_array *out;
    const type *wide;
    bool inclusive;
} level;

static aj_status finish_runs(const level *scan, int64_t run, aj_array *starts)
{
    return job_launch(scan->work, &scan_runs, parts_of(scan->in->layout.count, run),
                      OWN_ARGS(aj_arg_array(scan->in), aj_arg_int(run), aj_arg_array(starts),
                               aj_arg_int(scan->inclusive), aj_arg_array(scan->out)));
}

static aj_status scan_in_runs(const level *scan)
{
    job *work = scan->work;
    int64_t run = job_wants_many_threads(work) ? GPU_RUN : CPU_RUN;
    int64_t runs = parts_of(scan->in->layout.count, run);
    aj_array *starts = NULL;
    TRY(job_array(work, scan->wide, 1, &(int64_t){runs > 1 ? runs : 0}, false, &starts));
    if (runs > 1) {
        aj_array *totals = NULL;
        TRY(job_array(work, scan->wide, 1, &runs, false, &totals));
        TRY(job_launch(work, &total_runs, runs,
                       OWN_ARGS(aj_arg_array(scan->in), aj_arg_int(run), aj_arg_array(totals))));
        TRY(scan_array(totals, starts, false, work->flags));
    }
    return finish_runs(scan, run, starts);
}

static aj_status view_rest(job *work, aj_array *array, int64_t start, aj_array **out)
{
    int64_t count = array->layout.count - start;
    return job_view(work, array, array->type, start * array->type->size, 1, &count, NULL, out);
}

/* What follows the last whole block is one run. */
static aj_status scan_rest(level rest, aj_array *ends)
{
    int64_t blocks = ends->layout.count;
    TRY(view_rest(rest.work, rest.in, blocks * GPU_BLOCK, &rest.in));
    TRY(view_rest(rest.work, rest.out, blocks * GPU_BLOCK, &rest.out));
    TRY(view_rest(rest.work, ends, blocks - 1, &ends));
    return finish_runs(&rest, GPU_BLOCK, ends);
}

static aj_status scan_in_blocks(const level *scan)
{
    job *work = scan->work;
    int64_t blocks = scan->in->layout.count / GPU_BLOCK;
    const type *block = NULL;
    aj_array *in = NULL;
    aj_array *out = NULL;
    aj_array *ends = NULL;
    TRY(type_of_vector(scan->in->type->scalar, GPU_BLOCK, &block));
    TRY(job_view(work, scan->in, block, 0, 1, &blocks, NULL, &in));
    TRY(job_view(work, scan->out, block, 0, 1, &blocks, NULL, &out));
    TRY(job_array(work, scan->wide, 1, &blocks, false, &ends));

    TRY(job_launch(work, &total_blocks, blocks, OWN_ARGS(aj_arg_array(in), aj_arg_array(ends))));
    TRY(scan_array(ends, ends, true, work->flags));
    TRY(job_launch(work, &scan_blocks, blocks,
                   OWN_ARGS(aj_arg_array(in), aj_arg_array(ends), aj_arg_int(scan->inclusive),
                            aj_arg_array(out))));
    return scan->in->layout.count % GPU_BLOCK ? scan_rest(*scan, ends) : AJ_OK;
}

static bool can_be_blocks(const aj_array *array)
{
    return array->type->kind == TYPE_SCALAR && array->layout.count >= LEAST_FOR_BLOCKS &&
           array->layout.dense && gradient_is_congruent(array);
}

static aj_status scan_level(job *work, aj_array *in, aj_array *out, bool inclusive)
{
    if (!in->layout.count)
        return AJ_OK;
    level scan = {.work = work, .inclusive = inclusive};
    TRY(type_of_numbers(scalar_for_sums(in->type->scalar), in->type->leaf_count, &scan.wide));
    TRY(job_flatten(work, in, &scan.in));
    TRY(job_flatten(work, out, &scan.out));
    if (job_wants_many_threads(work) && can_be_blocks(scan.in) && can_be_blocks(scan.out))
        return scan_in_blocks(&scan);
    return scan_in_runs(&scan);
}

aj_status scan_array(aj_array *in, aj_array *out, bool inclusive, uint32_t flags)
{
    job work = {.device = in->device, .flags = flags};
    return job_finish(&work, scan_level(&work, in, out, inclusive));
}

static aj_status check_and_scan(job *work, aj_array *out, aj_array *values, bool inclusive)
{
    const char *output = "the output of a scan";
    TRY(check_operand(work, "the input of a scan", values, NEEDS_NUMBERS | NEEDS_ONE_AXIS));
    TRY(check_operand(work, output, out, NEEDS_WRITABLE));
    TRY(array_check_like(out, values, output));
    if (!arrays_equal(values, out))
        TRY(job_apart_from(work, values, out, &values));
    return scan_level(work, values, out, inclusive);
}

aj_status aj_array_scan(aj_array *out, aj_array *values, bool inclusive)
{
    REQUIRE(out);
    REQUIRE(values);
    job work = {.device = values->device};
    return job_finish(&work, check_and_scan(&work, out, values, inclusive));
}

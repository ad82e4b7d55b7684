/* Prefix sums: see builtins/kernels/scan.aj. */
#include "runtime/library/algorithms/operands.h"
#include "runtime/library/algorithms/totals.h"
#include "support/abi.h"
#include "support/pool.h"

/* In elements. */
enum {
    CPU_BLOCK = 8, /* fits in registers */
    CPU_SHARE = 4096,
    GPU_BLOCK = 16,
    GPU_SHARE = 32
};

static own_kernel total_shares = OWN_KERNEL("scan.aj", "total_shares");
static own_kernel scan_shares = OWN_KERNEL("scan.aj", "scan_shares");

/* An array as blocks and what is left over. If it is not cut, the kernels ignore `rest`. */
typedef struct {
    aj_array *blocks;
    aj_array *rest;
} cut_array;

static bool can_be_cut(const aj_array *array, uint32_t size)
{
    return array->type->kind == TYPE_SCALAR && array->layout.count >= size && array->layout.dense &&
           gradient_is_congruent(array);
}

static aj_status cut(job *work, aj_array *array, uint32_t size, cut_array *out)
{
    const type *block = NULL;
    int64_t blocks = array->layout.count / size;
    int64_t rest = array->layout.count % size;
    TRY(type_of_vector(array->type->scalar, size, &block));
    TRY(job_view(work, array, block, 0, 1, &blocks, NULL, &out->blocks));
    return job_view(work, array, array->type, blocks * block->size, 1, &rest, NULL, &out->rest);
}

/* A lone worker can do without totals, but not for floats, whose last bits depend on the shares. */
static int64_t share_of(const job *work, const aj_array *array)
{
    if (job_wants_many_threads(work))
        return GPU_SHARE;
    return pool_size() == 1 && !ir_is_float(array->type->scalar) ? array->layout.count : CPU_SHARE;
}

static aj_status scan(job *work, aj_array *in, aj_array *out, bool inclusive)
{
    if (!in->layout.count)
        return AJ_OK;
    TRY(job_flatten(work, in, &in));
    TRY(job_flatten(work, out, &out));
    cut_array values = {in, in};
    cut_array sums = {out, out};
    uint32_t block = job_wants_many_threads(work) ? GPU_BLOCK : CPU_BLOCK;
    int64_t share = share_of(work, in);
    if (can_be_cut(in, block) && can_be_cut(out, block)) {
        TRY(cut(work, in, block, &values));
        TRY(cut(work, out, block, &sums));
        share /= block;
    }

    const type *wide = NULL;
    aj_array *tree = NULL;
    int64_t threads = parts_of(values.blocks->layout.count, share);
    TRY(type_of_numbers(scalar_for_sums(in->type->scalar), in->type->leaf_count, &wide));
    TRY(totals_create(work, wide, threads > 1 ? threads : 0, &tree));
    if (threads > 1) {
        TRY(job_launch(work, &total_shares, threads,
                       OWN_ARGS(aj_arg_array(values.blocks), aj_arg_int(share), aj_arg_int(threads),
                                aj_arg_array(tree))));
        TRY(totals_scan(work, tree, threads));
    }
    return job_launch(work, &scan_shares, threads,
                      OWN_ARGS(aj_arg_array(values.blocks), aj_arg_array(values.rest),
                               aj_arg_int(share), aj_arg_int(threads), aj_arg_array(tree),
                               aj_arg_int(inclusive), aj_arg_array(sums.blocks),
                               aj_arg_array(sums.rest)));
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

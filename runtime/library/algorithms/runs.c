/* Run-length encoding: see builtins/kernels/scan.aj. */
#include <inttypes.h>

#include "runtime/library/algorithms/operands.h"
#include "runtime/library/algorithms/totals.h"
#include "support/abi.h"

enum {
    WORD = 32, /* as in scan.aj */

    /* In words. */
    CPU_SHARE = 128,
    GPU_SHARE = 1
};

static own_kernel mark_heads = OWN_KERNEL("scan.aj", "mark_heads");
static own_kernel place_runs = OWN_KERNEL("scan.aj", "place_runs");

typedef struct {
    aj_array *values;
    aj_array *lengths;
    aj_array *count;
} run_list;

static aj_status check_output(const job *work, const char *name, const aj_array *array,
                              int64_t least, unsigned needs)
{
    TRY(check_operand(work, name, array, NEEDS_ONE_AXIS | NEEDS_WRITABLE | needs));
    if (array->layout.count < least)
        return fail(AJ_ERR_ARGUMENT, "%s needs a length of at least %" PRId64 ", but has %" PRId64,
                    name, least, array->layout.count);
    return AJ_OK;
}

static aj_status check_arrays(const job *work, const aj_array *values, const run_list *runs)
{
    int64_t count = values->layout.count;
    TRY(check_operand(work, "the array to encode", values, NEEDS_ONE_AXIS));
    if (values->type->kind != TYPE_SCALAR)
        return fail(AJ_ERR_TYPE, "the array to encode needs scalars, but has %s",
                    values->type->name);
    if (runs->values->type != values->type)
        return fail(AJ_ERR_TYPE, "run_values needs elements of type %s, but has %s",
                    values->type->name, runs->values->type->name);
    TRY(check_output(work, "run_values", runs->values, count, 0));
    TRY(check_output(work, "run_lengths", runs->lengths, count, NEEDS_I32));
    TRY(check_output(work, "run_count", runs->count, 1, NEEDS_I32));
    if (share_bytes(runs->values, runs->lengths) || share_bytes(runs->values, runs->count) ||
        share_bytes(runs->lengths, runs->count))
        return fail(AJ_ERR_ARGUMENT, "run_values, run_lengths and run_count must not overlap");
    return AJ_OK;
}

static aj_status encode(job *work, aj_array *values, const run_list *runs)
{
    int64_t count = values->layout.count;
    if (!count) {
        aj_array *first = NULL;
        TRY(job_view(work, runs->count, runs->count->type, 0, 1, &(int64_t){1}, NULL, &first));
        return aj_array_fill(first, NULL, 0);
    }
    TRY(job_apart_from(work, values, runs->values, &values));
    TRY(job_apart_from(work, values, runs->lengths, &values));
    TRY(job_apart_from(work, values, runs->count, &values));

    int64_t words = parts_of(count, WORD);
    int64_t share = job_wants_many_threads(work) ? GPU_SHARE : CPU_SHARE;
    int64_t threads = parts_of(words, share);
    const type *heads = NULL;
    aj_array *marks = NULL;
    aj_array *tree = NULL;
    TRY(type_parse("struct Heads { count: i32, last: i32 }", &heads));
    TRY(job_scalars(work, IR_U32, 1, &words, false, &marks));
    TRY(totals_create(work, heads, threads, &tree));
    TRY(job_launch(work, &mark_heads, threads,
                   OWN_ARGS(aj_arg_array(values), aj_arg_int(share), aj_arg_int(threads),
                            aj_arg_array(marks), aj_arg_array(tree))));
    TRY(totals_scan(work, tree, threads));
    return job_launch(work, &place_runs, threads,
                      OWN_ARGS(aj_arg_array(values), aj_arg_int(share), aj_arg_int(threads),
                               aj_arg_array(marks), aj_arg_array(tree), aj_arg_array(runs->values),
                               aj_arg_array(runs->lengths), aj_arg_array(runs->count)));
}

aj_status aj_runlength_encode(aj_array *values, aj_array *run_values, aj_array *run_lengths,
                              aj_array *run_count)
{
    REQUIRE(values);
    REQUIRE(run_values);
    REQUIRE(run_lengths);
    REQUIRE(run_count);
    job work = {.device = values->device};
    run_list runs = {run_values, run_lengths, run_count};
    TRY(check_arrays(&work, values, &runs));
    return job_finish(&work, encode(&work, values, &runs));
}

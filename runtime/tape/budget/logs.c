#include "runtime/tape/budget/logs.h"

#include <inttypes.h>

#include "runtime/op/bytes.h"
#include "runtime/op/elements.h"

enum {
    WORD_BYTES = sizeof(uint32_t),
    COUNT_BYTES = sizeof(int64_t),

    /* Inputs that round differently the second time may make a loop take other trips. */
    SLACK_WORDS = 256,
    SLACK_DIVISOR = 16
};

static size_t count_offset(const trace *of)
{
    return (of->table_bytes + COUNT_BYTES - 1) / COUNT_BYTES * COUNT_BYTES;
}

static size_t log_bytes(const trace *of)
{
    if (!of->pool_words)
        return of->table_bytes;
    return count_offset(of) + COUNT_BYTES + (size_t)of->pool_words * WORD_BYTES;
}

const layout *log_layout(const trace *of, const aj_array *block, uint32_t root,
                         const layout *expected, log_layouts *room)
{
    uintptr_t start = (uintptr_t)block->layout.view.data;
    switch (of->step->as.launch.derivation->signature->roots.items[root].role) {
    case IR_ROOT_LOG:
        room->table = layout_moved(expected, (void *)start);
        return &room->table;
    case IR_ROOT_POOL_USED:
        room->used = layout_moved(expected, (void *)(start + count_offset(of)));
        return &room->used;
    case IR_ROOT_POOL:
        room->words = *expected;
        room->words.view.shape[0] = of->pool_words;
        room->words = layout_moved(&room->words, (void *)(start + count_offset(of) + COUNT_BYTES));
        return &room->words;
    default:
        return NULL;
    }
}

/* Unless `used` is NULL, it waits for the launch and gives the words that were asked of the pool.
 */
static aj_status run_into(const trace *of, const aj_array *block, const layout **roots,
                          int64_t *used)
{
    const launch_entry *launch = &of->step->as.launch;
    derivation *derived = launch->derivation;
    log_layouts room;
    for (uint32_t i = 0; i < derived->signature->roots.count; i++) {
        const layout *part = log_layout(of, block, i, roots[i], &room);
        roots[i] = part ? part : roots[i];
    }
    uintptr_t count = (uintptr_t)block->layout.view.data + count_offset(of);
    if (of->pool_words)
        TRY(bytes_zero(block->device, (void *)count, COUNT_BYTES));
    TRY(function_run(&derived->recording, &launch->call->spec, roots));
    if (!used)
        return AJ_OK;
    aj_array bytes;
    TRY(borrow_bytes(block->device, count, COUNT_BYTES, &bytes));
    return elements_read(&bytes, used);
}

static aj_status run_into_new(store *values, const trace *of, const layout **roots, int64_t *used,
                              aj_array **out)
{
    TRY(block_new(values, of->step->as.launch.call->spec.device, log_bytes(of), out));
    aj_status status = run_into(of, *out, roots, used);
    if (status != AJ_OK) {
        block_free(values, *out);
        *out = NULL;
    }
    return status;
}

aj_status log_run_again(history *past, trace *of, const layout **roots, aj_array **out)
{
    int64_t used = 0;
    TRY(run_into_new(&past->values, of, roots, of->pool_words && of->inexact ? &used : NULL, out));
    if (used <= of->pool_words)
        return AJ_OK;
    block_free(&past->values, *out);
    *out = NULL;
    const kernel_info *info = of->step->as.launch.kernel->info;
    return fail_at(AJ_ERR_GRADIENT, info->loc,
                   "kernel '%s' took far more trips when it was run again on sums that had rounded "
                   "differently, and backward stopped part of the way; record without a memory "
                   "budget, or with one that holds everything",
                   info->name);
}

static aj_status add_log_value(store *values, trace *of)
{
    of->log = store_add_value(values, NULL, (span){0, log_bytes(of)}, of->number);
    if (!of->log)
        return AJ_ERR_MEMORY;
    of->log->producer = of->repeatable ? of : NULL;
    of->log->last_use = of->number;
    of->log->for_adjoint = true;
    return AJ_OK;
}

static aj_status first_run_with_table(store *values, trace *of, const layout **roots)
{
    launch_entry *launch = &of->step->as.launch;
    aj_array *block = NULL;
    TRY(add_log_value(values, of));
    bool admitted = value_admit(values, of->log);
    if (admitted && !values->given_up)
        TRY(run_into_new(values, of, roots, NULL, &block));
    else
        TRY(function_run(&launch->call->prepared->primal, &launch->call->spec,
                         launch->call->layouts));
    if (admitted)
        value_hold(values, of->log, of->repeatable ? HOLD_SPARE : HOLD_FIXED, block);
    return AJ_OK;
}

/* Keeps as much of the pool as was used. Both blocks exist for a moment. */
static aj_status keep_used_part(store *values, trace *of, const aj_array *whole)
{
    size_t bytes = log_bytes(of);
    size_t both = bytes + whole->buffer->bytes;
    aj_array *block = NULL;
    if (!of->repeatable)
        store_require(values, 2 * bytes);
    bool fits = !values->given_up && bytes <= whole->buffer->bytes &&
                values->fixed + both <= values->budget;
    if (fits) {
        store_trim(values, values->budget - values->fixed - both);
        TRY(block_new(values, whole->device, bytes, &block));
    }
    if (fits || !of->repeatable)
        value_hold(values, of->log, of->repeatable ? HOLD_SPARE : HOLD_FIXED, block);
    return fits ? bytes_copy(block->device, block->layout.view.data, whole->device,
                             whole->layout.view.data, bytes)
                : AJ_OK;
}

static aj_status refuse_overflow(recording *work, const trace *of, int64_t words)
{
    const kernel_info *info = of->step->as.launch.kernel->info;
    set_error(info->loc,
              "the values that kernel '%s' logs for its gradient did not fit in their pool; raise "
              "the option log_pool_bytes to at least %" PRId64 ", and record again",
              info->name, words * WORD_BYTES);
    return keep_refusal(work);
}

/* The log's size is known only afterwards, so it goes into half of the free budget at first. */
static aj_status first_run_with_pool(recording *work, trace *of, const layout **roots)
{
    store *values = &work->history->values;
    int64_t most = of->pool_words;
    of->pool_words = 1;
    store_require(values, log_bytes(of));
    uint64_t half = values->given_up ? 0 : (values->budget - values->fixed) / 2;
    if (half > log_bytes(of)) {
        uint64_t more = (half - log_bytes(of)) / WORD_BYTES;
        of->pool_words = more < (uint64_t)most ? 1 + (int64_t)more : most;
        store_trim(values, values->budget - values->fixed - log_bytes(of));
    }

    aj_array *whole = NULL;
    int64_t used = 0;
    TRY(run_into_new(values, of, roots, &used, &whole));
    of->pool_words = used ? used : 1;
    if (of->repeatable && of->inexact)
        of->pool_words += SLACK_WORDS + used / SLACK_DIVISOR;
    aj_status status = add_log_value(values, of);
    if (status == AJ_OK)
        status = used > most && (!of->repeatable || used > INT32_MAX)
                     ? refuse_overflow(work, of, used)
                     : keep_used_part(values, of, whole);
    block_free(values, whole);
    return status;
}

aj_status log_first_run(recording *work, trace *of, const layout **roots)
{
    const ir_func *fn = of->step->as.launch.derivation->signature;
    for (uint32_t i = 0; i < fn->roots.count; i++) {
        if (fn->roots.items[i].role == IR_ROOT_LOG)
            of->table_bytes = layout_bytes(roots[i]);
        if (fn->roots.items[i].role == IR_ROOT_POOL)
            of->pool_words = roots[i]->count;
    }
    return of->pool_words ? first_run_with_pool(work, of, roots)
                          : first_run_with_table(&work->history->values, of, roots);
}

#include "runtime/tape/logs.h"

#include "runtime/op/capture.h"

static const int64_t MOST_POOL_WORDS = INT32_MAX;

void pool_free(log_pool *pool)
{
    aj_array_release(pool->words);
    aj_array_release(pool->used);
    mem_free(pool);
}

static aj_status add_pool(recording *work, aj_device *device, int64_t words, log_pool **out)
{
    const int64_t one = 1;
    log_pool *pool = mem_alloc(sizeof *pool);
    if (!pool)
        return AJ_ERR_MEMORY;
    aj_status status = array_of_scalars(device, IR_U32, 1, &words, false, &pool->words);
    if (status == AJ_OK)
        status = array_of_scalars(device, IR_I64, 1, &one, true, &pool->used);
    if (status != AJ_OK) {
        pool_free(pool);
        return status;
    }
    pool->capture = capture_serial();
    pool->next = work->pools;
    work->pools = pool;
    *out = pool;
    return AJ_OK;
}

/* The newest pool that will do, which is as large as this derivative has ever needed. */
static aj_status find_pool(recording *work, launch_entry *launch)
{
    const launch_spec *spec = &launch->call->spec;
    int64_t words = spec->settings.of[OPTION_LOG_POOL_BYTES] / (int64_t)sizeof(uint32_t);
    int64_t needed = launch->derivation->grown_pool_words;
    words = needed > words ? needed : words;
    for (log_pool *pool = work->pools; pool && !launch->pool; pool = pool->next) {
        if (pool->words->device == spec->device && pool->capture == capture_serial() &&
            pool->words->layout.count >= words)
            launch->pool = pool;
    }
    return launch->pool ? AJ_OK : add_pool(work, spec->device, words, &launch->pool);
}

static aj_status bind_pool(entry *step, const layout **roots)
{
    const launch_entry *launch = &step->as.launch;
    const ir_func *fn = launch->derivation->result.recording;
    for (uint32_t i = 0; i < fn->roots.count; i++) {
        ir_root_role role = fn->roots.items[i].role;
        if (role != IR_ROOT_POOL && role != IR_ROOT_POOL_USED)
            continue;
        aj_array *part = role == IR_ROOT_POOL ? launch->pool->words : launch->pool->used;
        aj_array_release(step->kept[i].log);
        step->kept[i].log = aj_array_retain(part);
        roots[i] = &part->layout;
        TRY(capture_keep(part));
    }
    launch->pool->launches++;
    return AJ_OK;
}

aj_status make_logs(recording *work, entry *step, const layout **roots)
{
    launch_entry *launch = &step->as.launch;
    const ir_func *fn = launch->derivation->result.recording;
    for (uint32_t i = 0; i < fn->roots.count; i++) {
        const ir_root *root = &fn->roots.items[i];
        if (!root->usage && !derivation_usage(launch->derivation, i))
            continue;
        if (root->role == IR_ROOT_POOL || root->role == IR_ROOT_POOL_USED)
            TRY(find_pool(work, launch));
        if (root->role != IR_ROOT_LOG)
            continue;
        aj_array **log = &step->kept[i].log;
        TRY(array_of_scalars(launch->call->spec.device, IR_U32, 2, roots[i]->view.shape, false,
                             log));
        work->log_bytes += layout_bytes(&(*log)->layout);
        roots[i] = &(*log)->layout;
        TRY(capture_keep(*log));
    }
    return launch->pool ? bind_pool(step, roots) : AJ_OK;
}

/* -------------------------------------------------------------------------------------- growing */

/* The rows that a launch may write of one array, and their values from before it. */
typedef struct {
    aj_array *rows;
    aj_array *before;
} undo;

static aj_status save_rows(const call *launch, const row_span *written, undo *saved)
{
    for (uint32_t i = 0; written && i < launch->prepared->primal.fn->roots.count; i++) {
        if (!call_writes(launch, i))
            continue;
        const aj_array *array = launch->arrays[i];
        layout rows = layout_of_rows(&array->layout, written[i]);
        TRY(array_in(array->buffer, array->type, &rows, &saved[i].rows));
        TRY(elements_clone(saved[i].rows, array->device, &saved[i].before));
    }
    return AJ_OK;
}

/* The logs of earlier launches stay in the full pool. */
static aj_status leave_full_pool(recording *work, log_pool *full)
{
    if (--full->launches)
        return elements_write(full->used, &full->words->layout.count);
    log_pool **link = &work->pools;
    while (*link != full)
        link = &(*link)->next;
    *link = full->next;
    pool_free(full);
    return AJ_OK;
}

static aj_status run_until_it_fits(recording *work, entry *step, const layout **roots,
                                   const undo *saved)
{
    launch_entry *launch = &step->as.launch;
    for (;;) {
        int64_t used = 0;
        log_pool *pool = launch->pool;
        TRY(function_run(&launch->derivation->recording, &launch->call->spec, roots));
        TRY(elements_read(pool->used, &used));
        bool was_alone = pool->launches == 1;
        if (used <= pool->words->layout.count)
            return AJ_OK;
        if (was_alone && used > MOST_POOL_WORDS) {
            const kernel_info *info = launch->kernel->info;
            set_error(info->loc,
                      "kernel '%s' logs more than 8 GiB for its gradient; split the launch",
                      info->name);
            return keep_refusal(work);
        }

        int64_t words = used + used / 2 < MOST_POOL_WORDS ? used + used / 2 : MOST_POOL_WORDS;
        TRY(add_pool(work, pool->words->device, words, &launch->pool));
        if (was_alone)
            launch->derivation->grown_pool_words = words;
        TRY(bind_pool(step, roots));
        TRY(leave_full_pool(work, pool));
        for (uint32_t i = 0; i < step->op.count; i++) {
            if (saved[i].rows)
                TRY(elements_copy(saved[i].rows, saved[i].before));
        }
    }
}

aj_status run_into_pool(recording *work, entry *step, const layout **roots, const row_span *written)
{
    const launch_entry *launch = &step->as.launch;
    if (capture_current())
        return function_run(&launch->derivation->recording, &launch->call->spec, roots);
    undo *saved = mem_alloc(step->op.count * sizeof *saved);
    aj_status status = saved ? save_rows(launch->call, written, saved) : AJ_ERR_MEMORY;
    if (status == AJ_OK)
        status = run_until_it_fits(work, step, roots, saved);
    for (uint32_t i = 0; saved && i < step->op.count; i++) {
        aj_array_release(saved[i].rows);
        aj_array_release(saved[i].before);
    }
    mem_free(saved);
    return status;
}

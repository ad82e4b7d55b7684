#include "runtime/kernel/side_by_side.h"

#include <string.h>

#include "support/log.h"
#include "support/memory.h"
#include "support/pool.h"

typedef struct held_message {
    struct held_message *next;
    aj_log_level level;
    char text[];
} held_message;

typedef struct {
    aj_status status;
    char *error;
    held_message *messages;
} outcome;

typedef struct {
    aj_status (*task)(void *context, uint32_t index);
    void *context;
    outcome *outcomes;
} batch;

static void hold_message(aj_log_level level, const char *message, void *context)
{
    size_t bytes = strlen(message) + 1;
    held_message *held = mem_alloc(sizeof *held + bytes);
    if (!held)
        return;
    held->level = level;
    memcpy(held->text, message, bytes);
    held_message **end = &((outcome *)context)->messages;
    while (*end)
        end = &(*end)->next;
    *end = held;
}

static void run_task(void *context, uint64_t index, uint32_t worker)
{
    (void)worker;
    const batch *work = context;
    outcome *result = &work->outcomes[index];
    log_redirect(hold_message, result);
    result->status = work->task(work->context, (uint32_t)index);
    log_redirect(NULL, NULL);
    if (result->status != AJ_OK)
        result->error = mem_strdup(aj_last_error());
}

static void pass_on_messages(outcome *result)
{
    while (result->messages) {
        held_message *held = result->messages;
        result->messages = held->next;
        log_message(held->level, "%s", held->text);
        mem_free(held);
    }
}

aj_status run_side_by_side(uint32_t count, bool alone,
                           aj_status (*task)(void *context, uint32_t index), void *context)
{
    batch work = {task, context, mem_alloc(count * sizeof(outcome))};
    if (!work.outcomes)
        return AJ_ERR_MEMORY;
    pool_run(alone || count == 1 ? 1 : pool_size(), count, run_task, &work);

    for (uint32_t i = 0; i < count; i++)
        pass_on_messages(&work.outcomes[i]);
    aj_status status = AJ_OK;
    for (uint32_t i = 0; i < count; i++) {
        const outcome *result = &work.outcomes[i];
        if (status == AJ_OK && result->status != AJ_OK)
            status =
                fail(result->status, "%s", result->error ? result->error : "out of host memory");
        mem_free(result->error);
    }
    mem_free(work.outcomes);
    return status;
}

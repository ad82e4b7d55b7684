#include "runtime/kernel/side_by_side.h"

#include <stdatomic.h>
#include <stdlib.h>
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
    uint32_t index;
    uint32_t instructions;
} turn;

typedef struct {
    compile_tasks tasks;
    void *context;
    outcome *outcomes;
    turn *turns;
    _Atomic uint32_t started;
} batch;

static int longest_first(const void *one, const void *other)
{
    const turn *a = one;
    const turn *b = other;
    if (a->instructions != b->instructions)
        return a->instructions > b->instructions ? -1 : 1;
    return a->index < b->index ? -1 : 1;
}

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

/* The pool deals its tasks out in ranges, so each takes the next turn instead of its own. */
static void run_task(void *context, uint64_t task, uint32_t worker)
{
    (void)task;
    (void)worker;
    batch *work = context;
    uint32_t index = work->turns[work->started++].index;
    outcome *result = &work->outcomes[index];
    log_redirect(hold_message, result);
    result->status = work->tasks.compile(work->context, index);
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

aj_status run_side_by_side(uint32_t count, bool alone, compile_tasks tasks, void *context)
{
    batch work = {.tasks = tasks, .context = context};
    work.outcomes = mem_alloc(count * (sizeof(outcome) + sizeof(turn)));
    if (!work.outcomes)
        return AJ_ERR_MEMORY;
    work.turns = (turn *)(work.outcomes + count);
    for (uint32_t i = 0; i < count; i++)
        work.turns[i] = (turn){i, tasks.function(context, i)->insts.count};
    qsort(work.turns, count, sizeof(turn), longest_first);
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

#include "support/memo.h"

#include <string.h>

#include "support/memory.h"

typedef struct {
    const memo_kind *kind;
    void *entry;
    void *context;
} filling;

void *memo_entry_new(size_t size, const uint64_t *key, size_t words)
{
    memo_entry *entry = mem_alloc(size + words * sizeof *key);
    if (!entry)
        return NULL;
    if (words)
        entry->key = memcpy((char *)entry + size, key, words * sizeof *key);
    entry->words = words;
    return entry;
}

void memo_entry_free(void *entry, memo_cleanup cleanup)
{
    if (cleanup)
        cleanup(entry);
    arena_free(&((memo_entry *)entry)->memory);
    mem_free(entry);
}

void *memo_publish(memo *in, void *entry, memo_cleanup cleanup)
{
    memo_entry *fresh = entry;
    for (;;) {
        fresh->next = in->first;
        void *rival = memo_find(in, fresh->key, fresh->words);
        if (rival) {
            memo_entry_free(entry, cleanup);
            return rival;
        }
        memo_entry *expected = fresh->next;
        if (atomic_compare_exchange_strong(&in->first, &expected, fresh))
            return entry;
    }
}

void memo_clear(memo *in, memo_cleanup cleanup)
{
    memo_entry *entry = atomic_exchange(&in->first, NULL);
    while (entry) {
        memo_entry *next = entry->next;
        memo_entry_free(entry, cleanup);
        entry = next;
    }
}

static void fill(void *context)
{
    const filling *work = context;
    work->kind->fill(work->entry, work->context);
}

aj_status memo_add(memo *in, const memo_kind *kind, const uint64_t *key, size_t words,
                   void *context, void **out)
{
    filling work = {kind, memo_entry_new(kind->size, key, words), context};
    if (!work.entry)
        return AJ_ERR_MEMORY;
    aj_status status = attempt(fill, &work);
    if (status == AJ_OK)
        *out = memo_publish(in, work.entry, kind->cleanup);
    else
        memo_entry_free(work.entry, kind->cleanup);
    return status;
}

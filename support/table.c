#include "support/table.h"

#include <string.h>

#include "support/hash.h"

enum {
    FIRST_CAPACITY = 16
};

struct table_entry {
    const char *key;
    void *value;
};

static struct table_entry *find_entry(const table *in, const char *key)
{
    uint32_t mask = in->capacity - 1;
    uint32_t slot = (uint32_t)hash_of(key, strlen(key)).low & mask;
    while (in->entries[slot].key && strcmp(in->entries[slot].key, key) != 0)
        slot = (slot + 1) & mask;
    return &in->entries[slot];
}

static void grow(arena *memory, table *in)
{
    table larger = {.count = in->count};
    larger.capacity = in->capacity ? 2 * in->capacity : FIRST_CAPACITY;
    larger.entries = NEW_ARRAY(memory, struct table_entry, larger.capacity);
    for (uint32_t i = 0; i < in->capacity; i++) {
        if (in->entries[i].key)
            *find_entry(&larger, in->entries[i].key) = in->entries[i];
    }
    *in = larger;
}

void *table_get(const table *in, const char *key)
{
    return in->count ? find_entry(in, key)->value : NULL;
}

void table_set(arena *memory, table *in, const char *key, void *value)
{
    if (2 * in->count >= in->capacity)
        grow(memory, in);
    struct table_entry *entry = find_entry(in, key);
    if (!entry->key)
        in->count++;
    *entry = (struct table_entry){key, value};
}

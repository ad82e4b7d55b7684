#include "runtime/device/cpu/spares.h"

#include <stdatomic.h>
#include <string.h>

#include "support/memory.h"

enum {
    GRAIN = 4096,
    CLASSES = MOST_SPARE / GRAIN + 1,
    MOST_KEPT_BYTES = 128 << 20
};

typedef struct spare {
    struct spare *next;
} spare;

/* Whoever sets `busy` owns the rest. Nobody waits for it, so a fork cannot leave a thread stuck. */
static atomic_bool busy;
static spare *kept[CLASSES];
static size_t kept_bytes;

static size_t class_of(size_t bytes)
{
    return (bytes + GRAIN - 1) / GRAIN;
}

static spare *pop(size_t size_class)
{
    spare *block = kept[size_class];
    if (block) {
        kept[size_class] = block->next;
        kept_bytes -= size_class * GRAIN;
    }
    return block;
}

/* Frees blocks of the other classes until no more than `bytes` are kept, if that can be. */
static void shrink_to(size_t bytes, size_t spared_class)
{
    for (size_t size_class = 0; size_class < CLASSES && kept_bytes > bytes; size_class++) {
        while (size_class != spared_class && kept[size_class] && kept_bytes > bytes)
            mem_free(pop(size_class));
    }
}

void *spare_take(size_t bytes, bool zeroed)
{
    spare *block = NULL;
    if (!atomic_exchange(&busy, true)) {
        block = pop(class_of(bytes));
        atomic_store(&busy, false);
    }
    if (block && zeroed)
        memset(block, 0, bytes);
    if (block)
        return block;
    bytes = class_of(bytes) * GRAIN;
    return zeroed ? mem_alloc(bytes) : mem_resize(NULL, bytes);
}

void spare_give(void *block, size_t bytes)
{
    size_t size_class = class_of(bytes);
    size_t room = MOST_KEPT_BYTES - size_class * GRAIN;
    if (!atomic_exchange(&busy, true)) {
        shrink_to(room, size_class);
        if (kept_bytes <= room) {
            *(spare *)block = (spare){kept[size_class]};
            kept[size_class] = block;
            kept_bytes += size_class * GRAIN;
            block = NULL;
        }
        atomic_store(&busy, false);
    }
    mem_free(block);
}

void spares_drop(void)
{
    if (atomic_exchange(&busy, true))
        return;
    shrink_to(0, CLASSES);
    atomic_store(&busy, false);
}

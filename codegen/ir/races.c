#include "codegen/ir/races.h"

#include <stdio.h>
#include <string.h>

#include "codegen/ir/interpret.h"
#include "support/memory.h"

enum {
    FIRST_CAPACITY = 1024,
    THREAD_TEXT = 64,
    OTHER_LINE_TEXT = 1536
};

typedef enum {
    READ,
    STORE,
    ATOMIC,
    KIND_COUNT
} access_kind;

static const char *const verbs[KIND_COUNT] = {"reads", "writes", "atomically updates"};

typedef struct {
    ir_value site; /* 0 if there has been none */
    int32_t thread[AJ_MAX_DIMS];
} visit;

/* Threads run one after another, so a cell's first visit of each kind stands for all before. */
typedef struct {
    const void *cell;
    visit first[KIND_COUNT];
    ir_bits stored;
    bool stores_differ;
} history;

typedef struct {
    const ir_func *fn;
    history *cells; /* open addressing */
    size_t count;
    size_t capacity;
} detector;

static history *find_slot(const detector *d, const void *cell)
{
    const uint64_t golden_ratio = 0x9E3779B97F4A7C15U;
    size_t slot = (((uintptr_t)cell * golden_ratio) >> 24) & (d->capacity - 1);
    while (d->cells[slot].cell && d->cells[slot].cell != cell)
        slot = (slot + 1) & (d->capacity - 1);
    return &d->cells[slot];
}

static void grow(detector *d)
{
    detector larger = *d;
    larger.capacity = d->capacity ? 2 * d->capacity : FIRST_CAPACITY;
    larger.cells = mem_alloc(larger.capacity * sizeof(history));
    if (!larger.cells)
        raise_status(AJ_ERR_MEMORY);
    for (size_t i = 0; i < d->capacity; i++) {
        if (d->cells[i].cell)
            *find_slot(&larger, d->cells[i].cell) = d->cells[i];
    }
    mem_free(d->cells);
    *d = larger;
}

static history *history_of(detector *d, const void *cell)
{
    if (2 * d->count >= d->capacity)
        grow(d);
    history *slot = find_slot(d, cell);
    d->count += !slot->cell;
    slot->cell = cell;
    return slot;
}

static access_kind kind_of(const ir_inst *inst)
{
    if (inst->op == IR_LOAD)
        return READ;
    return inst->op == IR_STORE ? STORE : ATOMIC;
}

/* Sets the message to one side of the race, followed by `rest`. */
static void describe(const ir_func *fn, const visit *who, const char *lead, const char *rest)
{
    char thread[THREAD_TEXT];
    int length = snprintf(thread, sizeof thread, "%d", who->thread[0]);
    for (uint32_t axis = 1; axis < fn->rank; axis++)
        length +=
            snprintf(thread + length, sizeof thread - (size_t)length, ", %d", who->thread[axis]);

    const ir_inst *inst = ir_at(fn, who->site);
    set_error(inst->loc, "%s thread (%s) %s an element of '%s'%s", lead, thread,
              verbs[kind_of(inst)], fn->roots.items[inst->root].name, rest);
}

_Noreturn static void report(const ir_func *fn, const visit *earlier, const visit *later)
{
    char second_half[OTHER_LINE_TEXT];
    describe(fn, earlier, "while", ", the same one");
    (void)snprintf(second_half, sizeof second_half, "%s", aj_last_error());
    describe(fn, later, "data race:", "");
    raise_error(AJ_ERR_FAULT,
                "%s\n%s\nIn kernel '%s', write to a separate array, or use atomics on both lines.",
                aj_last_error(), second_half, fn->name);
}

static void watch(void *context, const ir_access *access)
{
    detector *d = context;
    const ir_inst *inst = ir_at(d->fn, access->site);
    if (d->fn->roots.items[inst->root].constant)
        return;

    history *past = history_of(d, access->cell);
    access_kind kind = kind_of(inst);
    visit now = {.site = access->site};
    memcpy(now.thread, access->thread, sizeof now.thread);
    if (kind == STORE) {
        past->stores_differ |= past->first[STORE].site && past->stored != access->operand;
        past->stored = access->operand;
    }

    for (access_kind other = READ; other < KIND_COUNT; other++) {
        const visit *earlier = &past->first[other];
        bool conflicts = other != kind || (kind == STORE && past->stores_differ);
        if (conflicts && earlier->site &&
            memcmp(earlier->thread, now.thread, sizeof now.thread) != 0)
            report(d->fn, earlier, &now);
    }
    if (!past->first[kind].site)
        past->first[kind] = now;
}

aj_status ir_check_races(const ir_func *fn, const ir_arguments *arguments, ir_fault *fault)
{
    detector d = {.fn = fn};
    aj_status status = ir_interpret_watched(fn, arguments, fault, watch, &d);
    mem_free(d.cells);
    return status;
}

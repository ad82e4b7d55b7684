#include "codegen/ir/races.h"

#include <stdio.h>
#include <string.h>

#include "codegen/ir/interpret.h"
#include "support/memory.h"

enum {
    FIRST_CAPACITY = 1024,
    WHOLE_BLOCK = -1,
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
    int32_t in_block; /* the thread's number there, or WHOLE_BLOCK */
} visit;

/* Threads run one after another, so a cell's first visit of each kind stands for all before. */
typedef struct {
    const void *cell;
    uint64_t phase; /* that it holds for */
    visit first[KIND_COUNT];
    ir_bits stored;
    bool stores_differ;
} history;

typedef struct {
    history *cells; /* open addressing */
    size_t count;
    size_t capacity;
} histories;

/* The threads of a block race only within one phase, since each ends with a barrier. */
typedef struct {
    const ir_func *fn;
    histories of_launch;
    histories of_phase;
} detector;

static history *find_slot(const histories *d, const void *cell)
{
    const uint64_t golden_ratio = 0x9E3779B97F4A7C15U;
    size_t slot = (((uintptr_t)cell * golden_ratio) >> 24) & (d->capacity - 1);
    while (d->cells[slot].cell && d->cells[slot].cell != cell)
        slot = (slot + 1) & (d->capacity - 1);
    return &d->cells[slot];
}

static void grow(histories *d)
{
    histories larger = *d;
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

static history *history_of(histories *d, const void *cell, uint64_t phase)
{
    if (2 * d->count >= d->capacity)
        grow(d);
    history *slot = find_slot(d, cell);
    d->count += !slot->cell;
    if (!slot->cell || slot->phase != phase)
        *slot = (history){.cell = cell, .phase = phase};
    return slot;
}

static access_kind kind_of(const ir_inst *inst)
{
    if (inst->op == IR_LOAD)
        return READ;
    return inst->op == IR_STORE || inst->op == IR_LOCAL_STORE ? STORE : ATOMIC;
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
    char member[THREAD_TEXT] = "";
    if (who->in_block != WHOLE_BLOCK)
        (void)snprintf(member, sizeof member, " %d of block", who->in_block);
    if (inst->op == IR_LOCAL_STORE)
        set_error(inst->loc, "%s thread%s (%s) writes an element of a tile%s", lead, member, thread,
                  rest);
    else
        set_error(inst->loc, "%s thread%s (%s) %s an element of '%s'%s", lead, member, thread,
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

static bool is_same_thread(const visit *a, const visit *b)
{
    return a->in_block == b->in_block && memcmp(a->thread, b->thread, sizeof a->thread) == 0;
}

static void add_visit(const ir_func *fn, history *past, const ir_access *access, int32_t in_block)
{
    access_kind kind = kind_of(ir_at(fn, access->site));
    visit now = {.site = access->site, .in_block = in_block};
    memcpy(now.thread, access->thread, sizeof now.thread);
    if (kind == STORE) {
        past->stores_differ |= past->first[STORE].site && past->stored != access->operand;
        past->stored = access->operand;
    }

    for (access_kind other = READ; other < KIND_COUNT; other++) {
        const visit *earlier = &past->first[other];
        bool conflicts = other != kind || (kind == STORE && past->stores_differ);
        if (conflicts && earlier->site && !is_same_thread(earlier, &now))
            report(fn, earlier, &now);
    }
    if (!past->first[kind].site)
        past->first[kind] = now;
}

static void watch(void *context, const ir_access *access)
{
    detector *d = context;
    const ir_inst *inst = ir_at(d->fn, access->site);
    bool is_in_array = inst->op != IR_LOCAL_STORE;
    if (is_in_array && d->fn->roots.items[inst->root].constant)
        return;
    if (is_in_array)
        add_visit(d->fn, history_of(&d->of_launch, access->cell, 0), access, WHOLE_BLOCK);
    if (access->phase)
        add_visit(d->fn, history_of(&d->of_phase, access->cell, access->phase), access,
                  access->trip);
}

aj_status ir_check_races(const ir_func *fn, const ir_arguments *arguments, ir_fault *fault)
{
    detector d = {.fn = fn};
    aj_status status = ir_interpret_watched(fn, arguments, fault, watch, &d);
    mem_free(d.of_launch.cells);
    mem_free(d.of_phase.cells);
    return status;
}

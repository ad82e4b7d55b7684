#include "runtime/device/cpu/deferred_adds.h"

#include <string.h>

#include "runtime/device/cpu/memory.h"
#include "support/pool.h"

enum {
    GROWTH = 8,
    LEAST_ADDS_PER_WORKER = 1 << 14,
    PAGE_BITS = 12
};

static void make_add(simd_add add)
{
    /* NOLINTBEGIN(performance-no-int-to-ptr) */
    if (add.cell & 1)
        *(double *)(add.cell - 1) += add.amount;
    else
        *(float *)add.cell += (float)add.amount;
    /* NOLINTEND(performance-no-int-to-ptr) */
}

static size_t bytes_of(const add_list *list)
{
    return (size_t)(list->task.end_of_adds - list->items) * sizeof(simd_add);
}

static void free_items(add_list *list)
{
    if (list->items != list->first_items)
        cpu_free(list->items, bytes_of(list), false);
}

static void make_room(simd_task *task)
{
    add_list *list = (add_list *)task;
    size_t bytes = bytes_of(list);
    void *larger = NULL;
    task->next_add = list->items;
    if (list->is_alone) {
        for (const simd_add *add = list->items; add < task->end_of_adds; add++)
            make_add(*add);
    } else if (cpu_allocate(GROWTH * bytes, false, &larger) == AJ_OK) {
        memcpy(larger, list->items, bytes);
        free_items(list);
        list->items = larger;
        task->next_add = list->items + bytes / sizeof(simd_add);
        task->end_of_adds = list->items + GROWTH * bytes / sizeof(simd_add);
    } else {
        list->lost = true;
    }
}

void add_list_start(add_list *list, bool is_alone)
{
    list->items = list->first_items;
    list->is_alone = is_alone;
    list->lost = false;
    list->task.next_add = list->items;
    list->task.end_of_adds = list->items + FIRST_ADDS;
    list->task.make_room = make_room;
    list->task.fault = (ir_fault){0};
}

typedef struct {
    const add_list *lists;
    size_t count;
    uint32_t parts; /* a power of two; each takes the cells of its own pages */
} finishing;

static void finish_part(void *context, uint64_t part, uint32_t worker)
{
    (void)worker;
    const finishing *job = context;
    for (const add_list *list = job->lists; list < job->lists + job->count; list++) {
        for (const simd_add *add = list->items; add < list->task.next_add; add++) {
            if ((add->cell >> PAGE_BITS & (job->parts - 1)) == part)
                make_add(*add);
        }
    }
}

aj_status add_lists_finish(add_list *lists, size_t count, uint32_t workers)
{
    size_t adds = 0;
    bool lost = false;
    for (size_t i = 0; i < count; i++) {
        adds += (size_t)(lists[i].task.next_add - lists[i].items);
        lost |= lists[i].lost;
    }
    finishing job = {lists, count, 1};
    while (2 * job.parts <= workers && adds / job.parts >= (size_t)2 * LEAST_ADDS_PER_WORKER)
        job.parts *= 2;
    if (adds)
        pool_run(job.parts, job.parts, finish_part, &job);
    for (size_t i = 0; i < count; i++)
        free_items(&lists[i]);
    return lost ? fail(AJ_ERR_MEMORY, "out of host memory for a launch's sums") : AJ_OK;
}

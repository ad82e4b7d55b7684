#include "runtime/tape/cut_writes.h"

#include "runtime/op/untracked.h"

typedef struct {
    interval interval; /* first, so that an interval is its write */
    layout where;
} cut_write;

static bool has_layout(interval *found, void *where)
{
    return layouts_equal(&((cut_write *)found)->where, where);
}

static aj_status add_write(recording *work, const layout *where)
{
    if (intervals_find_equal(&work->cut_writes, where->low, where->high, has_layout, (void *)where))
        return AJ_OK;
    cut_write *write = mem_alloc(sizeof *write);
    if (!write)
        return AJ_ERR_MEMORY;
    *write = (cut_write){{.low = where->low, .high = where->high}, *where};
    intervals_insert(&work->cut_writes, &write->interval);
    return AJ_OK;
}

aj_status cut_writes_note(aj_tape *tape, const op *launch)
{
    if (!is_cut_launch(launch, &tape->recorder)) {
        cut_writes_clear(tape->work);
        return AJ_OK;
    }
    for (uint32_t i = 0; i < launch->count; i++) {
        const aj_array *array = launch->arrays[i];
        if (op_writes(launch, i) && array->grad && array->layout.count)
            TRY(add_write(tape->work, &array->layout));
    }
    return AJ_OK;
}

/* Views that interleave overlap in range alone. */
static bool is_nested(interval *found, void *where)
{
    const layout *written = &((cut_write *)found)->where;
    return layout_covers(written, where) || layout_covers(where, written);
}

bool cut_writes_include(const recording *work, const aj_array *array)
{
    const layout *where = &array->layout;
    return intervals_find(&work->cut_writes, where->low, where->high, is_nested, (void *)where);
}

void cut_writes_clear(recording *work)
{
    while (work->cut_writes.root) {
        interval *write = work->cut_writes.root;
        intervals_remove(&work->cut_writes, write);
        mem_free(write);
    }
}

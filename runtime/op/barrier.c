#include "runtime/op/barrier.h"

#include <limits.h>

#include "runtime/op/flows.h"
#include "runtime/op/seeds/captured.h"
#include "runtime/op/seeds/recipe.h"
#include "support/abi.h"
#include "support/lock.h"

/* ---------------------------------------------------------------------------------------- hooks */

typedef struct write_hook {
    struct write_hook *next;
    aj_write_hook call;
    void *context;
} write_hook;

static void add_hook(buffer *memory, write_hook *hook)
{
    runtime_lock();
    hook->next = memory->hooks;
    memory->hooks = hook;
    runtime_unlock();
}

/* The hooks are the caller's code, so they run while no list has them. */
static void call_hooks(buffer *memory, aj_hook_event event)
{
    runtime_lock();
    write_hook *hook = atomic_exchange(&memory->hooks, NULL);
    runtime_unlock();
    while (hook) {
        write_hook *next = hook->next;
        if (hook->call(hook->context, event) && event != AJ_HOOK_END)
            add_hook(memory, hook);
        else
            mem_free(hook);
        hook = next;
    }
}

static void end_hooks(buffer *memory)
{
    call_hooks(memory, AJ_HOOK_END);
}

aj_status aj_array_add_write_hook(aj_array *array, aj_write_hook hook, void *context)
{
    REQUIRE(array);
    REQUIRE(hook);
    write_hook *added = mem_alloc(sizeof *added);
    if (!added)
        return AJ_ERR_MEMORY;
    *added = (write_hook){NULL, hook, context};
    call_hooks(array->buffer, AJ_HOOK_CHECK);
    array->buffer->forget[NOTES_OF_HOOKS] = end_hooks;
    add_hook(array->buffer, added);
    return AJ_OK;
}

/* -------------------------------------------------------------------------------------- barrier */

typedef struct {
    write_kind kind;
    bool is_seed; /* in a capture */
    uint64_t spared;
} cause;

static inline aj_status announce(aj_array *array, const layout *part, cause why)
{
    buffer *memory = array->buffer;
    if (!part->count)
        return AJ_OK;
    if (capture_current() && thread_modes.behind_trace) /* that capture never runs */
        return capture_note_write(array);
    const aj_graph *graph = capture_current();
    if (graph)
        TRY(why.is_seed ? captured_note_write(array, why.kind) : capture_note_write(array));
    else
        TRY(parts_note_write(array, why.kind));
    contents_set(memory, CONTENTS_UNKNOWN);
    /* Two threads may count as one write, which is still a change. */
    uint64_t version = atomic_load_explicit(&memory->version, memory_order_relaxed);
    if (!graph || !(graph->parent || graph->paused_tape)) { /* else a tape hears of it later */
        if (graph)
            set_alias(&memory->captured, version + 1, version_of_values(memory));
        atomic_store_explicit(&memory->version, version + 1, memory_order_relaxed);
    }
    if (memory->hooks)
        call_hooks(memory, AJ_HOOK_WRITE);
    return watches_before_write(array, part, why.spared);
}

aj_status before_write(aj_array *array)
{
    return announce(array, &array->layout, (cause){WRITE_OF_VALUES, true, 0});
}

static aj_status find_kind(const call *launch, uint32_t root, unsigned usage, write_kind *out)
{
    bool updates = false;
    if (usage != IR_STORES && usage != IR_ACCUMULATES)
        TRY(call_updates(launch, launch->arrays[root], &updates));
    if (usage == IR_ACCUMULATES)
        *out = WRITE_OF_ADDS;
    else if (updates)
        *out = WRITE_OF_UPDATES;
    else if (call_fills(launch, root))
        *out = WRITE_OF_VALUES;
    else
        *out = usage & (IR_READS | IR_ATOMICS) ? WRITE_OF_EDITS : WRITE_OF_SOME;
    return AJ_OK;
}

/* The root may be in a gradient. What the caller's steps of a backward pass write is no seed. */
OUT_OF_LINE static aj_status before_gradient_write(const call *launch, uint32_t root,
                                                   const layout *part, write_mask **masks)
{
    aj_array *array = launch->arrays[root];
    bool is_captured = capture_current() != NULL;
    op work = op_of_call(launch);
    unsigned usage = op_usage_of(&work, array);
    write_kind kind = WRITE_OF_VALUES;
    if (!thread_modes.sweeps && (is_captured || parts_are_buried(array) || parts_need_mask(array)))
        TRY(find_kind(launch, root, usage, &kind));
    if (is_captured || kind == WRITE_OF_VALUES)
        return announce(array, part, (cause){kind, true, 0});
    TRY(announce(array, &array->layout, (cause){kind, true, 0}));
    return masks_begin(array, usage, masks);
}

static void note_writer(buffer *memory, const aj_kernel *kernel)
{
    uint64_t bit = UINT64_C(1) << (uintptr_t)kernel / sizeof *kernel % (sizeof bit * CHAR_BIT);
    if (!(atomic_load_explicit(&memory->writers, memory_order_relaxed) & bit))
        memory->writers |= bit;
}

aj_status before_root_write(const call *launch, uint32_t root, const layout *part,
                            write_mask **masks)
{
    aj_array *array = launch->arrays[root];
    note_writer(array->buffer, launch->prepared->typed->kernel);
    if (array->buffer->forget[NOTES_OF_STALE_PARTS] || capture_current())
        return before_gradient_write(launch, root, part, masks);
    return announce(array, part, (cause){WRITE_OF_VALUES, true, 0});
}

static aj_status before_fill(aj_array *array, const void *element)
{
    TRY(announce(array, &array->layout,
                 (cause){element ? WRITE_OF_VALUES : WRITE_OF_ZEROS, true, 0}));
    if (is_whole_buffer(array))
        contents_set(array->buffer, CONTENTS_FILLED);
    return AJ_OK;
}

/* The array may be a state that a loop resets. */
OUT_OF_LINE static aj_status before_state_copy(aj_array *array, aj_array *source)
{
    TRY(before_write(array));
    if (is_whole_buffer(array))
        contents_set(array->buffer, contents_of_copy(source));
    return AJ_OK;
}

aj_status before_op(const op *work, write_mask **masks)
{
    if (work->kind == OP_FILL)
        return before_fill(work->arrays[0], work->as.element);
    if (op_is_custom(work) && work->kind != OP_CUSTOM && capture_current())
        return AJ_OK; /* its bodies announce their writes, each with its kind */
    if (work->kind == OP_COPY && work->arrays[0]->grad && !capture_current())
        return before_state_copy(work->arrays[0], work->arrays[1]);
    for (uint32_t i = 0; i < work->count; i++) {
        if (!op_writes(work, i))
            continue;
        aj_array *array = work->arrays[i];
        TRY(work->kind == OP_LAUNCH ? before_root_write(work->as.launch, i, &array->layout, masks)
                                    : before_write(array));
    }
    bool has_recipes = capture_current() && (work->kind == OP_COPY || work->kind == OP_LAUNCH);
    return has_recipes ? recipes_capture(work) : AJ_OK;
}

aj_status before_backward_write(aj_array *gradient)
{
    TRY(buffer_settle(gradient->buffer));
    return announce(gradient, &gradient->layout, (cause){WRITE_BY_BACKWARD, false, 0});
}

aj_status before_backward_sum(aj_array *gradient)
{
    TRY(buffer_settle(gradient->buffer));
    return announce(gradient, &gradient->layout, (cause){WRITE_OF_SUMS, true, 0});
}

aj_status before_zeroing(aj_array *gradient)
{
    TRY(buffer_settle(gradient->buffer));
    TRY(announce(gradient, &gradient->layout, (cause){WRITE_OF_ZEROS, false, 0}));
    return capture_note_zeroing(gradient);
}

aj_status before_graph_write(aj_array *array, write_kind kind, uint64_t graph_serial)
{
    return announce(array, &array->layout, (cause){kind, true, graph_serial});
}

aj_status before_map(aj_array *array)
{
    /* A checksum will show whether a tape's results were edited, or a fill that no tape recorded.
     * That loses its name. */
    buffer *memory = array->buffer;
    bool is_filled = kind_of(memory->contents) == CONTENTS_FILLED && array->grad &&
                     memory->recorded.last != memory->version;
    if (!(is_by_tape(memory->contents) || is_filled) || !device_is_host(array->device))
        contents_set(memory, CONTENTS_UNKNOWN);
    else if (is_filled)
        contents_set(memory, CONTENTS_FILLED);
    TRY(parts_note_map(array));
    return watches_before_map(array);
}

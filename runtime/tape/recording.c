#include "runtime/tape/recording.h"

#include <string.h>

#include "runtime/memory/checksum.h"
#include "runtime/memory/stamp.h"
#include "runtime/op/capture.h"
#include "runtime/op/elements.h"
#include "runtime/op/modes.h"
#include "runtime/op/seeds/starts.h"
#include "runtime/tape/budget/budget.h"
#include "runtime/tape/checkpoints.h"
#include "runtime/tape/cut_writes.h"
#include "runtime/tape/logs.h"
#include "runtime/tape/mapped.h"
#include "runtime/tape/pattern.h"
#include "runtime/tape/tape.h"

enum {
    FIRST_LIST_CAPACITY = 16
};

static const char written_outside[] =
    "was written by the tape, and then again while the tape was not recording; make that write "
    "while the tape records, on the same thread";

static const char written_as_integers[] =
    "writes integers over floats that carry a gradient; write through a view of floats, or use an "
    "array of its own for the integers";

recording *recording_new(uint64_t serial, uint64_t budget)
{
    recording *work = mem_alloc(sizeof *work);
    if (!work || (budget != AJ_NO_BUDGET && budget_create(work, budget) != AJ_OK)) {
        mem_free(work);
        return NULL;
    }
    work->serial = serial;
    return work;
}

static void free_uses(recording *work)
{
    while (work->buffer_list) {
        buffer_use *seen = work->buffer_list;
        work->buffer_list = seen->next;
        seen->buffer->active_in -= seen->active;
        aj_array_release(seen->first_copy);
        mem_free(seen);
    }
    while (work->uses) {
        use *seen = work->uses;
        work->uses = seen->next;
        aj_array_release(seen->array);
        aj_array_release(seen->mapped_copy);
        aj_array_release(seen->found.values);
        start_release(seen->start);
        aj_array_release(seen->hash_change);
        aj_array_release(seen->source_gradient);
        mem_free(seen);
    }
    mem_free((void *)work->listed);
}

void recording_free(recording *work)
{
    if (!work)
        return;
    watches_clear(&work->needs);
    budget_free(work);
    while (work->last) {
        entry *step = work->last;
        work->last = step->earlier;
        entry_free(step);
    }
    while (work->pools) {
        log_pool *pool = work->pools;
        work->pools = pool->next;
        pool_free(pool);
    }
    free_uses(work);
    cut_writes_clear(work);
    aj_graph_release(work->graph);
    mem_free(work->refusal);
    mem_free(work);
}

aj_status keep_refusal(recording *work)
{
    if (!work->refusal)
        work->refusal = mem_strdup(aj_last_error());
    return work->refusal ? AJ_OK : AJ_ERR_MEMORY;
}

/* ----------------------------------------------------------------------------- uses and buffers */

/* A set of intervals also serves as a map from pointers. */
static interval handle_interval(const void *handle)
{
    return (interval){.low = (uintptr_t)handle, .high = (uintptr_t)handle + 1};
}

static interval *find_handle(const interval_set *set, const void *handle)
{
    interval wanted = handle_interval(handle);
    return intervals_find_equal(set, wanted.low, wanted.high, NULL, NULL);
}

use *use_find(const recording *work, const aj_array *array)
{
    interval *found = find_handle(&work->handles, array);
    return found ? (use *)((char *)found - offsetof(use, by_handle)) : NULL;
}

bool knows_buffer(const recording *work, const buffer *memory)
{
    return find_handle(&work->buffers, memory) != NULL;
}

const buffer_use *replayed_use(const recording *work, const buffer *memory)
{
    return work->replayed ? (buffer_use *)find_handle(&work->replayed->buffers, memory) : NULL;
}

bool owns_gradients(const buffer_use *seen, const buffer **out)
{
    size_t count = 0;
    *out = NULL;
    for (const use *each = seen->uses; each; each = each->next_in_buffer) {
        const aj_array *grad = each->array->grad;
        if (!grad)
            continue;
        if (grad->references > 1 || (*out && *out != grad->buffer))
            return false;
        *out = grad->buffer;
        count++;
    }
    return !*out || (*out)->references == count;
}

void accept_writes(const recording *work, buffer *memory)
{
    checksum_check(memory);
    buffer_use *seen = (buffer_use *)find_handle(&work->buffers, memory);
    if (seen)
        seen->version = memory->version;
}

static buffer_use *buffer_use_get(recording *work, buffer *memory)
{
    buffer_use *seen = (buffer_use *)find_handle(&work->buffers, memory);
    if (seen)
        return seen;
    seen = mem_alloc(sizeof *seen);
    if (!seen)
        return NULL;
    *seen = (buffer_use){handle_interval(memory), work->buffer_list, memory,
                         .first_version = version_as_recorded(memory), .version = memory->version};
    bool follows_tape = memory->recorded.last == seen->first_version && memory->active_in;
    seen->recorded_since = follows_tape ? memory->recorded.first : seen->first_version;
    seen->found = contents_of(memory);
    seen->was_edited =
        kind_of(memory->contents) == CONTENTS_REVERSED && kind_of(seen->found) != CONTENTS_REVERSED;
    work->buffer_list = seen;
    intervals_insert(&work->buffers, &seen->by_handle);
    return seen;
}

static use *use_new(recording *work, aj_array *array)
{
    use *seen = mem_alloc(sizeof *seen);
    if (seen)
        seen->buffer = buffer_use_get(work, array->buffer);
    if (!seen || !seen->buffer) {
        mem_free(seen);
        return NULL;
    }
    seen->by_address = (interval){.low = array->layout.low, .high = array->layout.high};
    seen->by_handle = handle_interval(array);
    seen->array = aj_array_retain(array);
    seen->next = work->uses;
    work->uses = seen;
    seen->next_in_buffer = seen->buffer->uses;
    seen->buffer->uses = seen;
    seen->buffer->use_count++;
    intervals_insert(&work->handles, &seen->by_handle);
    return seen;
}

static aj_status list_use(recording *work, use *seen)
{
    if (work->listed_count == work->listed_capacity) {
        size_t capacity = work->listed_capacity ? 2 * work->listed_capacity : FIRST_LIST_CAPACITY;
        use **larger = (use **)mem_resize((void *)work->listed, capacity * sizeof *larger);
        if (!larger)
            return AJ_ERR_MEMORY;
        work->listed = larger;
        work->listed_capacity = capacity;
    }
    work->listed[work->listed_count++] = seen;
    seen->listed = true;
    return AJ_OK;
}

aj_status use_get(recording *work, aj_array *array, use **out)
{
    use *seen = use_find(work, array);
    *out = seen ? seen : use_new(work, array);
    if (!*out)
        return AJ_ERR_MEMORY;
    return array->grad && !(*out)->listed ? list_use(work, *out) : AJ_OK;
}

void use_retire(recording *work, use *seen)
{
    if (seen->in_active)
        intervals_remove(&work->active, &seen->by_address);
    seen->in_active = false;
    if (!seen->listed)
        return;
    size_t index = work->listed_count - 1;
    while (work->listed[index] != seen)
        index--;
    work->listed_count--;
    memmove((void *)&work->listed[index], (void *)&work->listed[index + 1],
            (work->listed_count - index) * sizeof *work->listed);
    seen->listed = false;
}

static use *find_active(const recording *work, const aj_array *array, interval_filter accept)
{
    const layout *where = &array->layout;
    return (use *)intervals_find(&work->active, where->low, where->high, accept, (void *)array);
}

static bool is_on_device(interval *found, void *array)
{
    return ((use *)found)->array->device == ((aj_array *)array)->device;
}

bool is_active(const recording *work, const aj_array *array)
{
    return find_active(work, array, is_on_device) != NULL;
}

bool has_gradient_path(const recording *work, const aj_array *array)
{
    return type_has_floats(array->type) &&
           ((array->grad && !work->has_sources) || is_active(work, array));
}

static bool has_layout(interval *found, void *array)
{
    return arrays_equal(((use *)found)->array, array);
}

void use_activate(recording *work, use *seen)
{
    interval *where = &seen->by_address;
    if (!seen->written && where->low < where->high &&
        !intervals_find_equal(&work->active, where->low, where->high, has_layout, seen->array)) {
        intervals_insert(&work->active, where);
        seen->in_active = true;
    }
    seen->written = true;
    if (!seen->buffer->active)
        seen->array->buffer->active_in++;
    seen->buffer->active = true;
}

/* A source counts as written, so that all views of it share its gradient. */
aj_status tape_add_source(aj_tape *tape, aj_array *source, aj_array *gradient)
{
    use *seen = NULL;
    TRY(use_get(tape->work, source, &seen));
    tape->work->has_sources = true;
    if (!seen->source_gradient)
        seen->source_gradient = aj_array_retain(gradient);
    seen->differentiated = true;
    use_activate(tape->work, seen);
    return AJ_OK;
}

bool tape_reaches(const aj_tape *tape, const aj_array *array)
{
    return is_active(tape->work, array);
}

/* -------------------------------------------------------------------------------------- entries */

entry *entry_new(const op *work)
{
    size_t operand_bytes = work->count * sizeof(operand);
    entry *step = mem_alloc(sizeof *step + operand_bytes + op_bytes(work));
    if (!step)
        return NULL;
    step->operands = (operand *)(step + 1);
    step->op = op_keep(work, step->operands + work->count);
    return step;
}

void entry_free(entry *step)
{
    const derivation *derived = step->op.kind == OP_LAUNCH ? step->as.launch.derivation : NULL;
    for (uint32_t i = 0; derived && step->kept && i < derived->signature->roots.count; i++)
        aj_array_release(step->kept[i].log);
    if (step->op.kind == OP_EDIT) {
        aj_array_release(step->as.edit.before);
        aj_array_release(step->as.edit.after);
    }
    if (step->op.kind == OP_UNTRACKED)
        mem_free(step->as.untracked);
    mem_free(step->kept);
    op_release(&step->op);
    mem_free(step);
}

static void append(recording *work, entry *step)
{
    step->earlier = work->last;
    *(work->last ? &work->last->later : &work->first) = step;
    work->last = step;
}

entry *entry_add_outside(recording *work, op_kind kind, use *seen)
{
    entry *step = entry_new(&(op){kind, 1, &seen->array, {NULL}});
    if (!step)
        return NULL;
    step->operands[0] = (operand){seen, .differentiated = true, .written = true};
    seen->differentiated = true;
    use_activate(work, seen);
    append(work, step);
    return step;
}

aj_status admit_untracked(recording *work, aj_array *array)
{
    if (!work->began || !stamp_overlaps(array, work->began) || !type_has_floats(array->type) ||
        array->is_constant)
        return AJ_OK;
    use *seen = NULL;
    TRY(use_get(work, array, &seen));
    if (seen->stamp_time == array->buffer->untracked.time)
        return AJ_OK;
    TRY(settle_mapped_copies(work, array));
    char *cause = stamp_cause(array->buffer);
    entry *step = cause ? entry_add_outside(work, OP_UNTRACKED, seen) : NULL;
    if (!step) {
        mem_free(cause);
        return AJ_ERR_MEMORY;
    }
    step->as.untracked = cause;
    seen->stamp_time = array->buffer->untracked.time;
    work->has_untracked = true;
    stamp_clear(array);
    return AJ_OK;
}

/* ----------------------------------------------------------------------- around an entry's work */

static aj_status copy_buffer(buffer *memory, aj_array **out)
{
    aj_array *bytes = NULL;
    TRY(array_of_buffer(memory, &bytes));
    aj_status status = elements_clone(bytes, memory->device, out);
    aj_array_release(bytes);
    return status;
}

static aj_status keep_first_contents(recording *work, buffer_use *seen)
{
    buffer *memory = seen->buffer;
    const buffer_use *before = replayed_use(work, memory);
    if (before) {
        seen->restores = before->restores;
        seen->starts_as_pattern = before->starts_as_pattern;
        seen->is_copied = before->is_copied;
        seen->first_copy = aj_array_retain(before->first_copy);
    } else if (memory->born_in == work->serial) {
        seen->starts_as_pattern = work->history && pattern_is_intact(memory);
        seen->is_copied = !seen->starts_as_pattern && (memory->version || memory->ever_mapped);
        seen->restores = seen->starts_as_pattern || seen->is_copied || memory->born_zero;
        if (seen->is_copied && !budget_has_given_up(work))
            TRY(copy_buffer(memory, &seen->first_copy));
    }
    work->copied_bytes += seen->is_copied ? memory->bytes : 0;
    return AJ_OK;
}

static bool is_all_floats_there(interval *found, void *context)
{
    const aj_array *floats = ((use *)found)->array;
    const aj_array *array = context;
    return floats->device == array->device && ir_is_float(floats->type->scalar) &&
           (layout_covers(&floats->layout, &array->layout) ||
            layout_covers(&array->layout, &floats->layout));
}

static aj_status refuse_operand(recording *work, const entry *step, uint32_t index, const char *why)
{
    if (step->op.kind == OP_LAUNCH) {
        const launch_entry *launch = &step->as.launch;
        const kernel_info *info = launch->kernel->info;
        set_error(info->loc, "argument '%s' of kernel '%s' %s",
                  launch->call->prepared->fn->roots.items[index].name, info->name, why);
    } else {
        set_error(NULL, "an array in a copy, fill or custom op %s", why);
    }
    return keep_refusal(work);
}

static aj_status open_operand(recording *work, const entry *step, uint32_t index)
{
    const operand *used = &step->operands[index];
    aj_array *array = used->use->array;
    buffer_use *memory = used->use->buffer;
    if (memory->active)
        checksum_check(array->buffer);
    if (memory->active && memory->version != array->buffer->version)
        TRY(refuse_operand(work, step, index, written_outside));
    if (used->written && !type_has_floats(array->type) &&
        find_active(work, array, is_all_floats_there))
        TRY(refuse_operand(work, step, index, written_as_integers));
    if (work->mapped_copy_count)
        TRY(settle_mapped_copies(work, array));
    if (used->written && !memory->written) {
        TRY(keep_first_contents(work, memory));
        memory->written = true;
    }
    return used->written ? checkpoint_note_write(work, step, index) : AJ_OK;
}

aj_status entry_open(recording *work, entry *step)
{
    for (uint32_t i = 0; i < step->op.count; i++) {
        if (step->operands[i].use)
            TRY(open_operand(work, step, i));
    }
    return AJ_OK;
}

static void note_recorded(const recording *work, const buffer_use *seen)
{
    if (kind_of(seen->buffer->contents) != CONTENTS_FILLED)
        contents_set(seen->buffer, contents_by(work->serial, CONTENTS_RECORDED));
    version_span *span = &seen->buffer->recorded;
    atomic_store_explicit(&span->first, seen->recorded_since, memory_order_relaxed);
    atomic_store_explicit(&span->last, seen->version, memory_order_relaxed);
}

static void note_read(const operand *used)
{
    buffer_use *seen = used->use->buffer;
    const layout *where = &used->use->array->layout;
    if (!seen->read_high || where->low < seen->read_low)
        seen->read_low = where->low;
    if (where->high > seen->read_high)
        seen->read_high = where->high;
    if (used->differentiated && !used->use->written)
        atomic_store_explicit(&seen->buffer->ever_input, true, memory_order_relaxed);
}

aj_status entry_close(recording *work, entry *step)
{
    append(work, step);
    step->tangent_serial = tangent_serial();
    aj_graph *graph = capture_current();
    if (graph && graph != work->graph) {
        aj_graph_release(work->graph);
        work->graph = aj_graph_retain(graph);
    }
    if (graph)
        work->last_captured = step;
    for (uint32_t i = 0; i < step->op.count; i++) {
        const operand *used = &step->operands[i];
        if (!used->use)
            continue;
        used->use->differentiated |= used->differentiated;
        used->use->buffer->version = used->use->array->buffer->version;
        used->use->buffer->last_entry = step;
        if (!used->written)
            note_read(used);
        if (used->use->array->buffer->read_in == work->serial)
            used->use->array->buffer->read_in = 0;
        used->use->buffer->in_callers_step |= op_is_custom(&step->op) && !step->op.as.custom->run;
        if (used->written)
            note_recorded(work, used->use->buffer);
        if (used->differentiated && used->written)
            use_activate(work, used->use);
    }
    if (work->history)
        TRY(budget_close(work, step));
    for (uint32_t i = 0; i < step->op.count; i++) {
        const use *seen = step->operands[i].use;
        if (seen && seen->array->buffer->maps)
            TRY(take_mapped_copies(work, seen->array));
    }
    return AJ_OK;
}

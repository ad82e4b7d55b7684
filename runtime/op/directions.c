#include "runtime/op/directions.h"

#include <string.h>

#include "runtime/memory/contents.h"
#include "runtime/op/masks.h"
#include "runtime/op/untracked.h"
#include "support/hash.h"

/* ---------------------------------------------------------------------------------------- notes */

/* NULL if it has none that counts. */
static const direction_note *note_on(const aj_array *array)
{
    const direction_note *note = array ? &array->buffer->directions : NULL;
    if (!note || !note->vector.origin)
        return NULL;
    bool counts = (note->recording && note->recording == recording_serial()) ||
                  (note->tangents && note->tangents == tangent_serial());
    return counts ? note : NULL;
}

static bool has_parts(const direction_note *note)
{
    return note && (note->parts.directions || note->parts.lengths);
}

static void set_note(const aj_array *array, noted_vector vector, rest_parts parts)
{
    array->buffer->directions = (direction_note){recording_serial(), tangent_serial(), vector,
                                                 parts, array->type->leaf_count};
}

/* Takes the buffer to hold values of which nothing is known. */
static void note_write(const aj_array *array)
{
    uint64_t tape = recording_serial();
    uint64_t tangents = tangent_serial();
    atomic_store_explicit(&array->buffer->computed_in, tape > tangents ? tape : tangents,
                          memory_order_relaxed);
    if (note_on(array))
        array->buffer->directions.vector.origin = 0;
}

static bool is_computed(const aj_array *array)
{
    uint64_t serial = atomic_load_explicit(&array->buffer->computed_in, memory_order_relaxed);
    uint64_t tape = recording_serial();
    uint64_t tangents = tangent_serial();
    return (tape && serial >= tape) || (tangents && serial >= tangents);
}

/* A copy of a vector has the origin of that vector. Other results have none, as their zeros may be
 * padding. */
static uint64_t origin_of(const aj_array *array)
{
    const direction_note *note = note_on(array);
    if (note && !has_parts(note))
        return note->vector.origin;
    uintptr_t address = (uintptr_t)array->buffer;
    return is_computed(array) ? 0 : hash_of(&address, sizeof address).low;
}

/* A view may have elements of another size, and then all its scalars are taken to be alike. */
static rest_parts parts_in(const aj_array *array, const direction_note *note)
{
    rest_parts parts = note->parts;
    if (note->scalars == array->type->leaf_count)
        return parts;
    uint32_t all = note->scalars < 32 ? (1U << note->scalars) - 1 : UINT32_MAX;
    parts.directions = (parts.directions & all) == all ? UINT32_MAX : 0;
    parts.nonzero = parts.nonzero ? parts.directions : 0;
    parts.lengths = (parts.lengths & all) == all ? UINT32_MAX : 0;
    return parts;
}

static void note_copy(const aj_array *to, const aj_array *from)
{
    const direction_note *note = note_on(from);
    bool has_note = has_parts(note);
    noted_vector vector = has_note ? note->vector : (noted_vector){origin_of(from), 0};
    rest_parts parts = has_note ? parts_in(from, note) : (rest_parts){0};
    note_write(to);
    if (vector.origin && !from->is_constant && type_has_floats(from->type) && is_whole_buffer(to))
        set_note(to, vector, parts);
}

/* ------------------------------------------------------------------------------------- launches */

/* Family k of a launch is item k - 1. The kernel's own come first. */
typedef struct {
    noted_vector items[2 * MOST_FAMILIES];
    uint32_t count;
} launch_families;

static bool is_differentiated(const aj_array *array)
{
    if (!array || !type_has_floats(array->type))
        return false;
    const recorder *tape = recorder_current();
    return (tape && tape->calls->differentiates(tape, array)) || array->buffer->shadows;
}

/* Its origin is 0 if it may be constant. */
static noted_vector identify(const call *launch, vector_family family)
{
    const noted_vector none = {0, family.components};
    if (family.sources & SOURCE_MASK)
        return none;
    noted_vector made = none;
    for (uint32_t i = 0; i < launch->prepared->fn->roots.count; i++) {
        if (!(family.sources & source_bit(i)) || !is_differentiated(launch->arrays[i]))
            continue;
        uint64_t origin = origin_of(launch->arrays[i]);
        if (!origin || origin == made.origin) /* as for a point's distance from itself */
            return none;
        made.origin += origin;
    }
    if (!made.origin && family.sources & SOURCE_PARAMS && launch->value_grads)
        made.origin = SOURCE_PARAMS;
    return made;
}

static uint8_t family_of(launch_families *all, noted_vector vector)
{
    for (uint32_t i = 0; i < all->count; i++) {
        if (all->items[i].origin == vector.origin && all->items[i].components == vector.components)
            return (uint8_t)(i + 1);
    }
    if (all->count == COUNT_OF(all->items))
        return 0;
    all->items[all->count++] = vector;
    return (uint8_t)all->count;
}

static const direction_note *given_note(const op *work, uint32_t root)
{
    const direction_note *note = note_on(work->arrays[root]);
    return has_parts(note) && op_reads(work, root) ? note : NULL;
}

static aj_status plan_for_given(const op *work, launch_families *families, rest_plan **out)
{
    scratch room;
    rest_parts *given = scratch_get(&room, work->count * sizeof *given);
    if (!given)
        return AJ_ERR_MEMORY;
    memset(given, 0, work->count * sizeof *given);
    const tangent_mode *tangents = tangent_current();
    bool is_second_order = tangents && !tangents->inside_tape && recorder_current();
    for (uint32_t i = 0; i < work->count; i++) {
        const direction_note *note = given_note(work, i);
        uint8_t family = note ? family_of(families, note->vector) : 0;
        if (family) {
            given[i] = parts_in(work->arrays[i], note);
            given[i].family = family;
            given[i].is_second_order = is_second_order && work->arrays[i]->buffer->shadows;
        }
    }
    aj_status status = rest_plan_get(work->as.launch->prepared, given, out);
    scratch_free(&room);
    return status;
}

/* A bundle holds no marked kernel, and must run without a compiler. */
static aj_status submit_planned(const op *work, rest_plan *plan, aj_status (*submit)(const op *))
{
    prepared_kernel *unmarked = work->as.launch->prepared->unmarked;
    prepared_kernel *chosen = plan->marked && !plan->lacks_compiler ? plan->marked : unmarked;
    if (chosen == work->as.launch->prepared)
        return submit(work);
    call launch = *work->as.launch;
    launch.prepared = chosen;
    op planned = op_of_call(&launch);
    aj_status status = submit(&planned);
    if (status != AJ_ERR_COMPILER || !unmarked->stored)
        return status;
    plan->lacks_compiler = true;
    return submit(work);
}

static void note_launch(const op *work, const rest_parts *stored, const launch_families *families)
{
    for (uint32_t i = 0; i < work->count; i++) {
        const aj_array *array = work->arrays[i];
        if (!op_writes(work, i))
            continue;
        note_write(array);
        unsigned family = stored ? stored[i].family : 0;
        if (!family || !families->items[family - 1].origin || !is_whole_buffer(array))
            continue;
        /* A length of zero stands for a vector at rest, so no cell may be left as it was. */
        if (!stored[i].lengths || call_fills(work->as.launch, i))
            set_note(array, families->items[family - 1], stored[i]);
    }
}

static aj_status follow_launch(const op *work, aj_status (*submit)(const op *))
{
    const call *launch = work->as.launch;
    if (launch->spec.unrecorded ||
        (!tangent_current() && is_cut_launch(work, recorder_current()))) {
        note_launch(work, NULL, NULL);
        return submit(work);
    }
    rest_plan *plan = NULL;
    TRY(rest_plan_get(launch->prepared, NULL, &plan));
    bool is_given = false;
    for (uint32_t i = 0; i < work->count; i++)
        is_given |= given_note(work, i) != NULL;

    launch_families families;
    const vector_families *own = &plan->summary.families;
    families.count = is_given || plan->summary.stored ? own->count : 0;
    for (uint32_t i = 0; i < families.count; i++)
        families.items[i] = identify(launch, own->items[i]);
    if (is_given)
        TRY(plan_for_given(work, &families, &plan));
    TRY(submit_planned(work, plan, submit));
    note_launch(work, plan->summary.stored, &families);
    return AJ_OK;
}

aj_status directions_follow(const op *work, aj_status (*submit)(const op *))
{
    if (work->kind == OP_LAUNCH)
        return follow_launch(work, submit);
    TRY(submit(work));
    if (work->kind == OP_COPY)
        note_copy(work->arrays[0], work->arrays[1]);
    for (uint32_t i = 0; i < work->count && work->kind > OP_COPY && work->kind <= OP_CUSTOM; i++) {
        if (work->arrays[i] && op_writes(work, i))
            note_write(work->arrays[i]);
    }
    return AJ_OK;
}

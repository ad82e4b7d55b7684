#include "runtime/op/seeds/parts.h"

#include "runtime/memory/checksum.h"
#include "runtime/op/claims.h"
#include "runtime/op/elements.h"
#include "runtime/op/modes.h"
#include "support/lock.h"
#include "support/memory.h"

static void free_part(buffer *memory, stale_part *part)
{
    runtime_lock();
    intervals_remove(&memory->stale_parts, &part->interval);
    runtime_unlock();
    noted_writes_free(part->writes);
    aj_array_release(part->copy);
    aj_array_release(part->origin.found.values);
    mem_free(part);
}

static void free_parts(buffer *memory)
{
    while (memory->stale_parts.root)
        free_part(memory, (stale_part *)memory->stale_parts.root);
}

static bool list_part(interval *found, void *first)
{
    stale_part *part = (stale_part *)found;
    part->next_found = *(stale_part **)first;
    *(stale_part **)first = part;
    return false;
}

stale_part *parts_in(const aj_array *gradient)
{
    stale_part *first = NULL;
    const layout *where = &gradient->layout;
    intervals_find(&gradient->buffer->stale_parts, where->low, where->high, list_part,
                   (void *)&first);
    return first;
}

aj_array array_at(buffer *memory, const type *element, const layout *where)
{
    return (aj_array){
        .device = memory->device, .type = element, .layout = *where, .buffer = memory};
}

typedef struct {
    const aj_array *array;
    write_kind kind;
    aj_status status;
} write_visit;

static bool can_mask(interval *found, void *array)
{
    const stale_part *part = (stale_part *)found;
    const layout *written = &((const aj_array *)array)->layout;
    return part->state == PART_LEFT && part->origin.of_output && !part->where.self_overlaps &&
           !written->self_overlaps &&
           (layout_covers(written, &part->where) ||
            (layout_covers(&part->where, written) && part->type == ((aj_array *)array)->type));
}

static bool note_in_part(interval *found, void *context)
{
    stale_part *part = (stale_part *)found;
    write_visit *visit = context;
    const layout *written = &visit->array->layout;
    if (part->state == PART_BURIED && is_partial(visit->kind)) {
        part->has_inexact_mask |= visit->kind != WRITE_OF_SUMS && visit->kind != WRITE_OF_ADDS;
        part->has_seed |= visit->kind != WRITE_OF_SUMS;
        return false;
    }
    if (!is_by_backward(visit->kind) && is_partial(visit->kind) &&
        can_mask(found, (void *)visit->array)) {
        part->has_seed = true;
        return false;
    }
    if (layout_covers(written, &part->where)) {
        part->state = visit->kind == WRITE_OF_ZEROS ? PART_ZEROED : PART_SEEDED;
        part->has_seed = false;
        return false;
    }
    part->has_seed |= visit->kind != WRITE_OF_ZEROS && !is_by_backward(visit->kind);
    const noted_write *known = part->writes;
    while (known && !layout_covers(&known->where, written))
        known = known->next;
    if (known || (part->state != PART_LEFT && part->state != PART_BURIED))
        return false;
    visit->status = noted_write_add(&part->writes, visit->array);
    return visit->status != AJ_OK;
}

static aj_status bury_in_turn(const aj_array *array)
{
    turn own = {&(claim){.memory = array->buffer}, 1, NULL};
    TRY(turn_begin(&own));
    aj_status status = parts_bury(array);
    turn_end(&own);
    return status;
}

aj_status parts_note_overwrite(const aj_array *array, write_kind kind)
{
    if ((kind == WRITE_OF_ADDS || kind == WRITE_OF_UPDATES) && parts_need_mask(array))
        TRY(bury_in_turn(array));
    write_visit visit = {array, kind, AJ_OK};
    runtime_lock();
    intervals_find(&array->buffer->stale_parts, array->layout.low, array->layout.high, note_in_part,
                   &visit);
    runtime_unlock();
    return visit.status;
}

static bool take_unmapped(interval *found, void *copy)
{
    stale_part *part = (stale_part *)found;
    if (part->is_mapped)
        return false;
    part->is_mapped = true;
    *(stale_part *)copy = *part;
    ((stale_part *)copy)->copy = NULL;
    return true;
}

/* Outside code is never part of a graph, so a copy is made at once. */
static aj_status remember_contents(buffer *memory, stale_part *part)
{
    aj_array values = array_at(memory, part->type, &part->where);
    if (part->state != PART_LEFT && part->state != PART_BURIED)
        return AJ_OK;
    if (part->state == PART_LEFT && part->origin.of_output) {
        aj_graph *paused = capture_pause();
        aj_status status = elements_snapshot(&values, &part->copy);
        capture_resume(paused);
        return status;
    }
    if (device_is_host(memory->device)) {
        part->checksum = (range_checksum){(char *)part->where.low, (char *)part->where.high, 0, 0};
        part->checksum.checksum = checksum_now(&part->checksum);
    }
    return AJ_OK;
}

static bool is_same(interval *found, void *wanted)
{
    return found == wanted;
}

aj_status parts_note_map(const aj_array *array)
{
    buffer *memory = array->buffer;
    const layout *where = &array->layout;
    while (memory->forget[NOTES_OF_STALE_PARTS]) {
        stale_part seen;
        runtime_lock();
        interval *found =
            intervals_find(&memory->stale_parts, where->low, where->high, take_unmapped, &seen);
        runtime_unlock();
        if (!found)
            break;
        TRY(remember_contents(memory, &seen));

        /* Another thread's backward pass may have replaced the part meanwhile. */
        runtime_lock();
        stale_part *part = (stale_part *)intervals_find_equal(&memory->stale_parts, seen.where.low,
                                                              seen.where.high, is_same, found);
        if (part && part->is_mapped)
            part->checksum = seen.checksum;
        if (part && part->is_mapped && !part->copy) {
            part->copy = seen.copy;
            seen.copy = NULL;
        }
        runtime_unlock();
        aj_array_release(seen.copy);
    }
    return AJ_OK;
}

static bool has_part_that(const aj_array *array, interval_filter accept)
{
    buffer *memory = array->buffer;
    if (!memory->forget[NOTES_OF_STALE_PARTS] || memory->zero_until == changes_of(memory))
        return false;
    runtime_lock();
    bool found = intervals_find(&memory->stale_parts, array->layout.low, array->layout.high, accept,
                                (void *)array) != NULL;
    runtime_unlock();
    return found;
}

static bool is_buried(interval *found, void *unused)
{
    (void)unused;
    return ((stale_part *)found)->state == PART_BURIED;
}

bool parts_are_buried(const aj_array *array)
{
    return has_part_that(array, is_buried);
}

bool parts_need_mask(const aj_array *array)
{
    return has_part_that(array, can_mask);
}

static bool can_bury(interval *found, void *unused)
{
    (void)unused;
    const stale_part *part = (stale_part *)found;
    return part->state == PART_LEFT && part->origin.of_output && !part->where.self_overlaps;
}

static aj_status bury_part(buffer *memory, stale_part *part)
{
    aj_array values = array_at(memory, part->type, &part->where);
    aj_array *left = NULL;
    aj_status status = elements_clone(&values, values.device, &left);
    if (status == AJ_OK && part->copy)
        status = elements_clear_where(left, &values, part->copy, false);
    if (status == AJ_OK) {
        runtime_lock();
        aj_array *earlier = part->copy;
        part->copy = left;
        part->state = PART_BURIED;
        part->is_mapped = false;
        part->has_inexact_mask = memory->maps > 0;
        runtime_unlock();
        left = earlier;
    }
    aj_array_release(left);
    return status;
}

void part_settle_map(const buffer *memory, stale_part *part)
{
    if (part->state != PART_BURIED || !part->is_mapped)
        return;
    bool is_changed =
        part->checksum.start && checksum_now(&part->checksum) != part->checksum.checksum;
    runtime_lock();
    part->state = is_changed ? PART_SEEDED : PART_BURIED;
    part->has_inexact_mask |= !part->checksum.start || memory->maps;
    part->is_mapped = false;
    runtime_unlock();
}

aj_status parts_bury(const aj_array *gradient)
{
    if (!has_part_that(gradient, can_bury) && !parts_are_buried(gradient))
        return AJ_OK;
    for (stale_part *part = parts_in(gradient); part; part = part->next_found) {
        part_settle_map(gradient->buffer, part);
        if (can_bury(&part->interval, NULL))
            TRY(bury_part(gradient->buffer, part));
    }
    return AJ_OK;
}

typedef struct {
    const aj_array *array;
    uintptr_t from;
    stale_part *lowest;
} part_search;

static bool keep_lowest(interval *found, void *context)
{
    part_search *search = context;
    if ((uintptr_t)found > search->from && can_mask(found, (void *)search->array) &&
        (!search->lowest || (uintptr_t)found < (uintptr_t)search->lowest))
        search->lowest = (stale_part *)found;
    return false;
}

/* Threads may write different slices of one part, so the first copy counts. */
static aj_status ensure_copy(buffer *memory, stale_part *part, bool is_exact)
{
    runtime_lock();
    bool has_copy = part->copy != NULL;
    part->has_inexact_mask |= !is_exact;
    runtime_unlock();
    if (has_copy)
        return AJ_OK;
    aj_array values = array_at(memory, part->type, &part->where);
    aj_array *copy = NULL;
    TRY(elements_snapshot(&values, &copy));
    runtime_lock();
    if (!part->copy) {
        part->copy = copy;
        copy = NULL;
    }
    runtime_unlock();
    aj_array_release(copy);
    return AJ_OK;
}

aj_status parts_visit_left(const aj_array *array, bool is_exact,
                           aj_status (*each)(aj_array *values, aj_array *left, void *context),
                           void *context)
{
    buffer *memory = array->buffer;
    for (uintptr_t from = 0;;) {
        part_search search = {array, from, NULL};
        runtime_lock();
        intervals_find(&memory->stale_parts, array->layout.low, array->layout.high, keep_lowest,
                       &search);
        runtime_unlock();
        stale_part *part = search.lowest;
        if (!part)
            return AJ_OK;
        from = (uintptr_t)part;
        TRY(ensure_copy(memory, part, is_exact));

        bool is_whole = layout_covers(&array->layout, &part->where);
        layout in_copy = part->copy->layout;
        if (!is_whole)
            TRY(layout_transfer(&in_copy, &array->layout, &part->where, &part->copy->layout));
        aj_array *values = NULL;
        aj_array *left = NULL;
        TRY(array_in(memory, part->type, is_whole ? &part->where : &array->layout, &values));
        aj_status status = array_in(part->copy->buffer, part->type, &in_copy, &left);
        if (status == AJ_OK)
            status = each(values, left, context);
        aj_array_release(values);
        aj_array_release(left);
        TRY(status);
    }
}

static aj_status add_part(const aj_array *gradient, stale_part **out)
{
    stale_part *part = *out = mem_alloc(sizeof *part);
    if (!part)
        return AJ_ERR_MEMORY;
    const layout *where = &gradient->layout;
    *part = (stale_part){
        {.low = where->low, .high = where->high}, .type = gradient->type, .where = *where};
    runtime_lock();
    intervals_insert(&gradient->buffer->stale_parts, &part->interval);
    runtime_unlock();
    gradient->buffer->forget[NOTES_OF_STALE_PARTS] = free_parts;
    return AJ_OK;
}

aj_status parts_note_left(const aj_array *gradient, const stale_origin *origin)
{
    stale_part *own = NULL;
    bool meets_others = false;
    for (stale_part *part = parts_in(gradient), *next; part; part = next) {
        next = part->next_found;
        if (part->state == PART_BURIED && !origin->of_output)
            continue;
        if (!own && layouts_equal(&part->where, &gradient->layout) && part->type == gradient->type)
            own = part;
        else if (layout_covers(&gradient->layout, &part->where))
            free_part(gradient->buffer, part);
        else
            meets_others = true;
    }
    if (!own)
        TRY(add_part(gradient, &own));
    if (meets_others) /* larger parts end where it begins */
        TRY(parts_note_overwrite(gradient, origin->of_output ? WRITE_BY_BACKWARD : WRITE_OF_SUMS));

    aj_array_retain(origin->found.values);
    runtime_lock();
    noted_write *writes = own->writes;
    aj_array *old[] = {own->copy, own->origin.found.values};
    own->origin = *origin;
    own->state = PART_LEFT;
    own->writes = NULL;
    own->copy = NULL;
    own->has_seed = own->is_mapped = own->has_inexact_mask = false;
    own->checksum = (range_checksum){0};
    runtime_unlock();
    noted_writes_free(writes);
    aj_array_release(old[0]);
    aj_array_release(old[1]);
    if (!gradient->buffer->maps)
        return AJ_OK;
    own->is_mapped = !origin->of_output;
    return parts_note_map(gradient);
}

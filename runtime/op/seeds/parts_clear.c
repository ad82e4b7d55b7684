/* What a backward pass or a launch asks of the parts, and how it clears them. */
#include "runtime/memory/checksum.h"
#include "runtime/op/elements.h"
#include "runtime/op/seeds/parts.h"

static bool has_origin(interval *found, void *context)
{
    const origin_search *search = context;
    const stale_part *part = (stale_part *)found;
    bool is_present = search->wanted == EVER_LEFT || part->state == PART_LEFT ||
                      (search->wanted == STILL_THERE && part->state == PART_BURIED);
    return is_present && search->accept(&part->origin, search->context);
}

stale_origin *parts_find(const aj_array *gradient, origin_search search)
{
    const layout *where = &gradient->layout;
    stale_part *part = (stale_part *)intervals_find(&gradient->buffer->stale_parts, where->low,
                                                    where->high, has_origin, &search);
    if (!part)
        return NULL;
    search.wanted = INTACT;
    stale_origin *on_top = part->state == PART_BURIED ? parts_find(gradient, search) : NULL;
    return on_top ? on_top : &part->origin;
}

static bool has_changed_in_map(const stale_part *part)
{
    if (!part->is_mapped || part->copy)
        return false;
    return !part->checksum.start || checksum_now(&part->checksum) != part->checksum.checksum;
}

static aj_status compare_with_copy(const aj_array *values, const aj_array *copy, bool is_stale,
                                   gradient_contents *found)
{
    bool is_unchanged = true;
    TRY(elements_equal(copy, values, &is_unchanged));
    found->has_seed |= !is_unchanged;
    return is_stale && !found->is_unclear ? is_still_left(values, copy, &found->is_unclear) : AJ_OK;
}

aj_status parts_inspect(const aj_array *gradient, const seed_rule *rule, gradient_contents *found)
{
    buffer *memory = gradient->buffer;
    bool is_known = false;
    for (const stale_part *part = parts_in(gradient); part; part = part->next_found) {
        is_known |= layout_covers(&part->where, &gradient->layout);
        found->has_seed |= part->state == PART_SEEDED || part->has_seed;
        if (part->state == PART_BURIED)
            continue;
        found->has_seed |= part->state == PART_LEFT ? has_changed_in_map(part) : part->is_mapped;
        aj_array values = array_at(memory, part->type, &part->where);
        if (part->state != PART_LEFT || !(part->is_mapped || part->has_inexact_mask) || !part->copy)
            continue;
        stale_filter matters = part->has_inexact_mask ? rule->is_stale : rule->is_unclear_if_mapped;
        TRY(compare_with_copy(&values, part->copy, matters(&part->origin, rule->context), found));
    }
    found->has_seed |= !is_known && (memory->ever_seeded || memory->ever_mapped);
    return AJ_OK;
}

aj_status parts_check(const aj_array *gradient, const seed_rule *rule)
{
    if (!parts_are_buried(gradient))
        return AJ_OK;
    for (stale_part *part = parts_in(gradient); part; part = part->next_found) {
        part_settle_map(gradient->buffer, part);
        if (part->state != PART_BURIED)
            continue;
        if (rule->is_unclear_if_buried(&part->origin, rule->context) ||
            (part->has_inexact_mask && rule->is_stale_if_buried(&part->origin, rule->context)))
            TRY(check_nothing_buried(part->copy));
    }
    return AJ_OK;
}

aj_status parts_find_seed_at_launch(const aj_array *gradient, bool counts_zeros, bool *found)
{
    buffer *memory = gradient->buffer;
    bool is_known = false;
    bool is_written = false;
    bool is_edited = false; /* through a map */
    *found = false;
    if (memory->left_by_graph && !memory->ever_mapped)
        return AJ_OK;
    for (const stale_part *part = parts_in(gradient); part; part = part->next_found) {
        is_known |= layout_covers(&part->where, &gradient->layout);
        is_written |= part->state == PART_SEEDED || part->has_seed;
        is_written |= part->state == PART_ZEROED && part->is_mapped;
        bool is_unchanged = true;
        aj_array values = array_at(memory, part->type, &part->where);
        if (part->state == PART_LEFT && part->copy)
            TRY(elements_equal(part->copy, &values, &is_unchanged));
        is_edited |= !is_unchanged;
    }
    is_written |= !is_known && (memory->ever_seeded || memory->ever_mapped);
    *found = is_edited || (is_written && !memory->left_by_graph);
    bool is_zero = false;
    if (*found && !counts_zeros)
        TRY(elements_are_zero(gradient, &is_zero));
    *found &= !is_zero;
    return AJ_OK;
}

static aj_status remove_part(removal remove, const aj_array *gradient, stale_part *part)
{
    if (layout_covers(&gradient->layout, &part->where)) {
        aj_array values = array_at(gradient->buffer, part->type, &part->where);
        return remove_except(remove, &values, part->copy, part->writes);
    }
    if (!layout_covers(&part->where, &gradient->layout))
        return AJ_OK;
    if (!part->copy)
        return remove_except(remove, gradient, NULL, part->writes);
    layout where;
    TRY(layout_transfer(&where, &gradient->layout, &part->where, &part->copy->layout));
    aj_array copy = array_at(part->copy->buffer, gradient->type, &where);
    return remove_except(remove, gradient, &copy, part->writes);
}

aj_status parts_clear(const aj_array *gradient, const seed_rule *rule)
{
    stale_part *first = parts_in(gradient);
    for (stale_part *part = first; part; part = part->next_found) {
        part_settle_map(gradient->buffer, part);
        if (part->state == PART_BURIED && rule->is_stale_if_buried(&part->origin, rule->context))
            TRY(remove_part(elements_subtract, gradient, part));
    }
    for (stale_part *part = first; part; part = part->next_found) {
        if (part->state == PART_LEFT && rule->is_stale(&part->origin, rule->context) &&
            !has_changed_in_map(part))
            TRY(remove_part(clear_where_left, gradient, part));
    }
    return AJ_OK;
}

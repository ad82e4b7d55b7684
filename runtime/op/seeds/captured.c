#include "runtime/op/seeds/captured.h"

#include "runtime/op/seeds/starts.h"

bool is_written_after(graph_write *write, void *earlier)
{
    return write->order > ((const graph_write *)earlier)->order;
}

static bool cover_leftover(graph_write *write, void *context)
{
    write_kind kind = *(write_kind *)context;
    seed_notes *notes = &write->seed;
    covered_leftover *under = kind == WRITE_OF_SUMS ? &notes->under_sums : &notes->under_seeds;
    bool is_left = notes->latest == WRITE_BY_BACKWARD && !notes->borrows_origin &&
                   (kind != WRITE_OF_SUMS || notes->origin.of_output);
    if (is_left && !capture_find_write(write->link.item, is_written_after, write))
        *under = (covered_leftover){notes->origin, thread_modes.graph->last, 0};
    under->kinds |= 1U << kind;
    notes->edits_leftover |=
        is_left && kind != WRITE_OF_SUMS && notes->origin.of_output && !notes->origin.leaves_zeros;
    return false;
}

void captured_cover(const aj_array *gradient, write_kind kind)
{
    capture_find_write(gradient, cover_leftover, &kind);
}

static bool replaces(graph_write *write, void *array)
{
    const aj_array *written = write->link.item;
    return !write->seed.partial_kinds &&
           layout_covers(&written->layout, &((aj_array *)array)->layout);
}

static void forget_what_was_there(seed_notes *notes)
{
    notes->under_sums = notes->under_seeds = (covered_leftover){0};
    notes->partial_kinds = 0;
    notes->edits_leftover = false;
}

aj_status captured_note_write(aj_array *array, write_kind kind)
{
    bool is_from_start = is_partial(kind) && !capture_find_write(array, replaces, array);
    if (is_partial(kind))
        captured_cover(array, kind);
    graph_write *write = NULL;
    TRY(capture_get_write(array, &write));
    if (!write)
        return AJ_OK;
    seed_notes *notes = &write->seed;
    if (!is_partial(kind))
        forget_what_was_there(notes);
    if (1U << kind & KINDS_THAT_READ && has_partial(notes, WRITE_OF_SUMS))
        kind = WRITE_OF_SOME; /* it reads the sums, and what lay under those is cleared */
    notes->partial_kinds = is_from_start ? notes->partial_kinds | 1U << kind : 0;
    if (kind != WRITE_OF_SUMS) {
        notes->is_seed = true;
        notes->latest = is_partial(kind) ? WRITE_OF_VALUES : kind;
    }
    return AJ_OK;
}

/* After a launch, what a tape only added to may be a seed for another. */
static void set_origin(seed_notes *notes, stale_origin origin, bool is_borrowed)
{
    notes->is_seed = !origin.of_output;
    notes->latest = WRITE_BY_BACKWARD;
    notes->origin = origin;
    notes->borrows_origin = is_borrowed;
    if (origin.of_output && !is_borrowed)
        forget_what_was_there(notes);
}

static bool lend_origin(graph_write *write, void *output)
{
    const graph_write *lender = output;
    const stale_origin *lent = &lender->seed.origin;
    seed_notes *notes = &write->seed;
    bool is_output_too = notes->latest == WRITE_BY_BACKWARD && notes->origin.of_output &&
                         notes->origin.began == lent->began;
    if (!is_output_too)
        set_origin(notes, *lent, true);
    if (replaces((graph_write *)lender, write->link.item))
        forget_what_was_there(notes);
    return false;
}

aj_status captured_note_left(aj_array *gradient, stale_origin origin)
{
    graph_write *write = NULL;
    TRY(sample_keep(&origin.found, false));
    TRY(capture_get_write(gradient, &write));
    if (write)
        set_origin(&write->seed, origin, false);
    if (write && origin.of_output)
        capture_find_write(gradient, lend_origin, write);
    return AJ_OK;
}

aj_status captured_inherit(const graph_write *childs, uint64_t start)
{
    const seed_notes *notes = &childs->seed;
    aj_array *array = childs->link.item;
    graph_write *own = NULL;
    TRY(capture_get_write(array, &own));
    TRY(sample_keep(&notes->origin.found, false));
    if (notes->origin.tape)
        set_origin(&own->seed, notes->origin, notes->borrows_origin);
    if (notes->latest == WRITE_BY_BACKWARD)
        return AJ_OK;
    if (notes->is_seed && (notes->origin.tape || !notes->partial_kinds))
        TRY(captured_note_write(array, notes->partial_kinds ? WRITE_OF_SOME : notes->latest));
    own->seed.edits_leftover |= notes->edits_leftover;
    if (!notes->follows_backward) /* the child's backward passes come after its other writes */
        own->order = start;
    return AJ_OK;
}

static bool has_origin(graph_write *write, void *context)
{
    const origin_search *search = context;
    const seed_notes *notes = &write->seed;
    bool is_present = search->wanted == EVER_LEFT || notes->latest == WRITE_BY_BACKWARD ||
                      (search->wanted == STILL_THERE && notes->under_seeds.origin.tape);
    return is_present && search->accept(&notes->origin, search->context);
}

stale_origin *captured_find(const aj_array *gradient, origin_search search)
{
    graph_write *write = capture_find_write(gradient, has_origin, &search);
    return write ? &write->seed.origin : NULL;
}

static bool starts_at_version(interval *found, void *version)
{
    return ((graph_write *)found)->first_version == *(uint64_t *)version;
}

aj_status origin_follow_graph(stale_origin *origin, aj_graph *forward, const aj_array *values)
{
    origin->ran_at_launch = &forward->ran;
    const graph_write *write =
        values ? (graph_write *)intervals_find(&forward->writes.index, values->layout.low,
                                               values->layout.high, starts_at_version,
                                               &origin->first_version)
               : NULL;
    if (write)
        origin->version_at_launch = &write->version_at_launch;

    aj_graph *graph = capture_current();
    const aj_graph *open = graph;
    while (open && open != forward)
        open = open->parent;
    bool added = false;
    if (graph && !open && !link_get(&graph->forwards, forward, sizeof(graph_link), &added))
        return AJ_ERR_MEMORY;
    forward->references += added;
    return AJ_OK;
}

#include "runtime/op/capture_seeds.h"

#include "runtime/memory/stamp.h"
#include "runtime/op/elements.h"

/* An item of a graph's `gradients`. */
typedef struct {
    graph_link link;
    bool only_adds;
    bool is_cleared;       /* backward zeroes what it holds when the graph starts */
    bool is_partly_seeded; /* or added to, so a launch first clears what is stale in it */
    tape_output output;    /* for either, its `values` are set if they come from before the graph */
} graph_gradient;

/* An item of its `rewrites`, whose link has a child's write. */
typedef struct {
    graph_link link;
    uint64_t first_version;
    bool starts_stale;
} graph_rewrite;

enum {
    KINDS_THAT_READ = 1U << WRITE_OF_EDITS | 1U << WRITE_OF_UPDATES
};

/* --------------------------------------------------------------------------------------- noting */

static bool is_written_after(graph_write *write, void *earlier)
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
    return false;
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
}

aj_status capture_note_seed(aj_array *array, write_kind kind)
{
    bool is_from_start = is_partial(kind) && !capture_find_write(array, replaces, array);
    if (is_partial(kind))
        capture_find_write(array, cover_leftover, &kind);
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

aj_status capture_note_left(aj_array *gradient, stale_origin origin)
{
    graph_write *write = NULL;
    TRY(capture_keep(origin.found.values));
    TRY(capture_get_write(gradient, &write));
    if (write)
        set_origin(&write->seed, origin, false);
    if (write && origin.of_output)
        capture_find_write(gradient, lend_origin, write);
    return AJ_OK;
}

static bool does_more_than_add(interval *found, void *unused)
{
    (void)unused;
    return ((graph_write *)found)->seed.partial_kinds != 1U << WRITE_OF_SUMS;
}

void capture_finish_writes(aj_graph *graph)
{
    for (graph_link *link = graph->gradients.first; link; link = link->next) {
        const layout *where = &((aj_array *)link->item)->layout;
        ((graph_gradient *)link)->only_adds = !intervals_find(
            &graph->writes.index, where->low, where->high, does_more_than_add, NULL);
    }
    graph_link *borrowers = NULL;
    graph_link **end = &borrowers;
    for (graph_link **link = &graph->writes.first; *link;) {
        graph_write *write = (graph_write *)*link;
        write->last_version = version_as_recorded(((aj_array *)write->link.item)->buffer);
        if (!write->seed.borrows_origin) {
            link = &(*link)->next;
            continue;
        }
        *end = *link;
        *link = (*link)->next;
        end = &(*end)->next;
    }
    *end = graph->writes.first;
    graph->writes.first = borrowers;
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

/* ------------------------------------------------------------------- for a captured backward pass
 */

typedef struct {
    stale_filter filter;
    const void *question;
    aj_status (*each)(aj_array *written, void *context);
    void *context;
    aj_status status;
} seed_visit;

static bool visit_seed(graph_write *write, void *context)
{
    seed_visit *visit = context;
    const seed_notes *notes = &write->seed;
    bool is_seed = notes->latest == WRITE_BY_BACKWARD
                       ? !visit->filter(&notes->origin, visit->question)
                       : notes->is_seed;
    if (is_seed)
        visit->status = visit->each(write->link.item, visit->context);
    return visit->status != AJ_OK;
}

aj_status capture_visit_seeds(const aj_array *array, stale_filter is_stale, const void *question,
                              aj_status (*each)(aj_array *written, void *context), void *context)
{
    seed_visit visit = {is_stale, question, each, context, AJ_OK};
    capture_find_write(array, visit_seed, &visit);
    return visit.status;
}

static bool has_origin(graph_write *write, void *context)
{
    const origin_search *search = context;
    return (!search->is_intact || write->seed.latest == WRITE_BY_BACKWARD) &&
           search->accept(&write->seed.origin, search->context);
}

bool capture_has_part(const aj_array *gradient, bool is_intact, stale_filter accept,
                      const void *question)
{
    return capture_find_write(gradient, has_origin, &(origin_search){is_intact, accept, question});
}

static bool holds_leftover(graph_write *write, void *search)
{
    return (write->seed.latest == WRITE_BY_BACKWARD || write->seed.under_seeds.origin.tape) &&
           has_origin(write, search);
}

const stale_origin *capture_find_origin(const aj_array *gradient, stale_filter accept,
                                        const void *question)
{
    const graph_write *write =
        capture_find_write(gradient, holds_leftover, &(origin_search){false, accept, question});
    return write ? &write->seed.origin : NULL;
}

/* Moves the steps that follow `last` to after `before`, or with NULL to the start. */
static void move_steps(graph_step *last, graph_step *before)
{
    aj_graph *graph = thread_modes.graph;
    if (last == graph->last || last == before)
        return;
    graph_step **link = before ? &before->next : &graph->first;
    graph->last->next = *link;
    *link = last->next;
    last->next = NULL;
    graph->last = last;
}

static aj_status clear_after(graph_step *before, const aj_array *gradient)
{
    graph_step *last = thread_modes.graph->last;
    TRY(elements_fill(gradient, NULL));
    move_steps(last, before);
    return AJ_OK;
}

/* A step that refuses if the gradient had leftovers, or if it still has them. */
typedef struct {
    const aj_array *gradient; /* NULL for the first */
    const bool *is_needed;    /* NULL if it always is */
    const aj_array *copy;
} leftover_check;

static aj_status check_no_leftovers(void *payload)
{
    const leftover_check *check = payload;
    bool found = false;
    if (!check->is_needed || *check->is_needed)
        TRY(has_leftovers(check->gradient ? check->gradient : check->copy, check->copy, &found));
    if (!found)
        return AJ_OK;
    return check->gradient ? refuse_unclear_seed() : refuse_unclear_sum();
}

/* The check's copy is of the gradient as it is after the step `before`. */
static aj_status check_since(graph_step *before, const aj_array *gradient, leftover_check check)
{
    graph_step *last = thread_modes.graph->last;
    aj_array *copy = NULL;
    TRY(elements_clone(gradient, gradient->device, &copy));
    move_steps(last, before);
    check.copy = copy;
    aj_status status = capture_keep(copy);
    aj_array_release(copy);
    return status == AJ_OK ? step_submit(NULL, check_no_leftovers, &check, sizeof check) : status;
}

typedef struct {
    const aj_array *gradient;
    stale_filter is_stale;
    stale_filter is_unclear;
    const void *question;
    aj_status status;
} leftover_visit;

/* The one that the other covers, or NULL. */
static const aj_array *inner_of(const aj_array *a, const aj_array *b)
{
    if (layout_covers(&a->layout, &b->layout))
        return b;
    return layout_covers(&b->layout, &a->layout) ? a : NULL;
}

static bool clear_under_sums(graph_write *write, void *context)
{
    leftover_visit *visit = context;
    const covered_leftover *under = &write->seed.under_sums;
    const aj_array *common = inner_of(visit->gradient, write->link.item);
    if (!common || !under->origin.tape)
        return false;
    if (visit->is_stale(&under->origin, visit->question))
        visit->status = clear_after(under->before, common);
    else if (visit->is_unclear(&under->origin, visit->question))
        visit->status = check_since(under->before, common, (leftover_check){0});
    return visit->status != AJ_OK;
}

aj_status capture_clear_under_sums(const aj_array *gradient, stale_filter is_stale,
                                   stale_filter is_unclear, const void *question)
{
    leftover_visit visit = {gradient, is_stale, is_unclear, question, AJ_OK};
    capture_find_write(gradient, clear_under_sums, &visit);
    return visit.status;
}

/* Leftovers that were only read are harmless once they are gone. */
static leftover_check check_for(unsigned kinds, const aj_array *gradient, const bool *is_needed)
{
    return (leftover_check){kinds & 1U << WRITE_OF_UPDATES ? NULL : gradient, is_needed, NULL};
}

static bool clear_under_seeds(graph_write *write, void *context)
{
    leftover_visit *visit = context;
    seed_notes *notes = &write->seed;
    const covered_leftover *under = &notes->under_seeds;
    const aj_array *common = inner_of(visit->gradient, write->link.item);
    if (!common)
        return false;
    if (notes->partial_kinds & KINDS_THAT_READ) {
        notes->is_checked = true;
        visit->status = check_since(NULL, common,
                                    check_for(notes->partial_kinds, common, &notes->starts_stale));
    } else if (under->origin.tape && visit->is_stale(&under->origin, visit->question)) {
        visit->status =
            under->kinds & KINDS_THAT_READ
                ? check_since(under->before, common, check_for(under->kinds, common, NULL))
                : clear_after(under->before, common);
    }
    return visit->status != AJ_OK;
}

aj_status capture_clear_under_seeds(const aj_array *gradient, stale_filter is_stale,
                                    const void *question)
{
    leftover_visit visit = {gradient, is_stale, NULL, question, AJ_OK};
    capture_find_write(gradient, clear_under_seeds, &visit);
    /* The pass may write only part of a leftover, and the next add to the rest. */
    capture_find_write(gradient, cover_leftover, &(write_kind){WRITE_OF_SUMS});
    return visit.status;
}

static bool is_seeded_from_start(graph_write *write, void *unused)
{
    (void)unused;
    return write->seed.partial_kinds && !(write->seed.partial_kinds & KINDS_THAT_READ);
}

/* Gives NULL unless the gradient is new to the graph. */
static aj_status add_gradient(aj_array *array, const tape_output *output, graph_gradient **out)
{
    bool added = false;
    TRY(capture_keep(array));
    graph_gradient *gradient =
        (graph_gradient *)link_get(&thread_modes.graph->gradients, array, sizeof *gradient, &added);
    *out = added ? gradient : NULL;
    if (!gradient || !output)
        return gradient ? AJ_OK : AJ_ERR_MEMORY;
    bool is_cleared = !capture_writes(array);
    bool is_partly_seeded = capture_find_write(array, is_seeded_from_start, NULL) != NULL;
    gradient->is_cleared |= is_cleared;
    gradient->is_partly_seeded |= is_partly_seeded;
    if (!(is_cleared || is_partly_seeded))
        return AJ_OK;
    gradient->output = *output;
    if (output->values && capture_writes(output->values))
        gradient->output.values = NULL;
    TRY(capture_keep(output->found));
    TRY(capture_keep(output->left));
    return capture_keep(gradient->output.values);
}

aj_status capture_note_gradient(aj_array *gradient, const tape_output *output)
{
    graph_gradient *added = NULL;
    return capture_current() ? add_gradient(gradient, output, &added) : AJ_OK;
}

/* ------------------------------------------------------------------------- graphs within graphs */

static aj_status refuse_split_segments(const aj_array *gradient)
{
    return fail(
        AJ_ERR_GRADIENT,
        "an output's gradient, of shape %s, holds what the next segment's tape passed back, "
        "and the graph's backward pass would clear it; capture both backward passes in one "
        "graph, or give the captured one that gradient as the output's seed, or zero it",
        spell_shape(gradient->layout.view.shape, gradient->layout.ndim).text);
}

static bool is_passed_back(graph_write *write, void *output)
{
    return write->seed.latest == WRITE_BY_BACKWARD &&
           is_next_segment(&write->seed.origin, output) &&
           !capture_find_write(((const tape_output *)output)->values, is_written_after, write);
}

static bool has_callers_values(graph_write *write, void *unused)
{
    (void)unused;
    return write->seed.latest == WRITE_OF_VALUES;
}

static bool is_stale_at_launch(const stale_origin *origin, const void *output)
{
    return origin->of_output &&
           !(((const tape_output *)output)->values && is_next_segment(origin, output));
}

static aj_status inherit_gradient(const graph_gradient *childs)
{
    aj_array *array = childs->link.item;
    if (childs->is_cleared && capture_find_write(array, has_callers_values, NULL))
        return fail(AJ_ERR_GRADIENT,
                    "an output's gradient was written before a body or a graph whose backward "
                    "pass would clear it; write that seed in the same body or graph, or give "
                    "it to backward");
    if (childs->is_cleared && childs->output.values &&
        capture_find_write(array, is_passed_back, (void *)&childs->output))
        return refuse_split_segments(array);
    bool clears = childs->is_cleared || childs->is_partly_seeded;
    graph_gradient *own = NULL;
    TRY(add_gradient(array, clears ? &childs->output : NULL, &own));
    if (own && childs->is_partly_seeded) {
        own->is_partly_seeded |= own->is_cleared;
        own->is_cleared = false;
    }
    if (!childs->is_partly_seeded)
        return AJ_OK;
    capture_find_write(array, cover_leftover, &(write_kind){WRITE_OF_SOME});
    return capture_clear_under_seeds(array, is_stale_at_launch, &childs->output);
}

bool graph_clears_at_launch(const aj_graph *graph)
{
    const graph_link *link = graph->gradients.first;
    while (link && !((const graph_gradient *)link)->is_partly_seeded)
        link = link->next;
    return link != NULL;
}

aj_status capture_clear_for(const aj_graph *child)
{
    for (const graph_link *link = child->gradients.first; link; link = link->next) {
        const graph_gradient *childs = (const graph_gradient *)link;
        if (!childs->is_partly_seeded)
            continue;
        TRY(capture_note_gradient(link->item, &childs->output));
        TRY(elements_fill(link->item, NULL));
    }
    return AJ_OK;
}

static bool is_left_by_writer(graph_write *write, void *unused)
{
    (void)unused;
    return write->seed.latest == WRITE_BY_BACKWARD && write->seed.origin.of_output;
}

/* A child's recording takes up these values from the capture, and not from before the launch. */
static aj_status note_rewrites(const aj_graph *child)
{
    for (graph_link *write = child->writes.first; write; write = write->next) {
        const aj_array *array = write->item;
        if (!capture_writes(array))
            continue;
        bool added = false;
        graph_rewrite *rewrite = (graph_rewrite *)link_get(&thread_modes.graph->rewrites, write,
                                                           sizeof *rewrite, &added);
        if (!rewrite)
            return AJ_ERR_MEMORY;
        rewrite->first_version = version_as_recorded(array->buffer);
        rewrite->starts_stale |= capture_find_write(array, is_left_by_writer, NULL) != NULL;
    }
    return AJ_OK;
}

aj_status capture_inherit_gradients(const aj_graph *child)
{
    if (!child || !capture_current())
        return AJ_OK;
    for (const graph_link *link = child->gradients.first; link; link = link->next)
        TRY(inherit_gradient((const graph_gradient *)link));
    if (!holds_tapes_work(child))
        return AJ_OK;
    TRY(capture_keep_child((aj_graph *)child));
    return note_rewrites(child);
}

aj_status capture_inherit_origins(const aj_graph *child)
{
    if (!child || !capture_current())
        return AJ_OK;
    /* The child's backward passes count as coming after its other writes. */
    uint64_t start = thread_modes.graph->write_count;
    for (const graph_link *link = child->writes.first; link; link = link->next) {
        const graph_write *childs = (const graph_write *)link;
        const seed_notes *notes = &childs->seed;
        graph_write *own = NULL;
        TRY(capture_get_write(link->item, &own));
        TRY(capture_keep(notes->origin.found.values));
        if (notes->origin.tape)
            set_origin(&own->seed, notes->origin, notes->borrows_origin);
        if (notes->latest != WRITE_BY_BACKWARD && notes->is_seed)
            TRY(capture_note_seed(link->item,
                                  notes->partial_kinds ? WRITE_OF_SOME : notes->latest));
        if (notes->latest != WRITE_BY_BACKWARD)
            own->order = start;
        buffer *memory = ((aj_array *)link->item)->buffer;
        if (holds_tapes_work(child) && !recorder_current() &&
            childs->last_version != childs->first_version)
            set_alias(&memory->launched, memory->version, childs->last_version);
    }
    return AJ_OK;
}

/* ------------------------------------------------------------------------------------ launching */

void graph_list_claims(const aj_graph *graph, claim *out)
{
    for (const graph_link *link = graph->gradients.first; link; link = link->next)
        *out++ = (claim){.memory = ((aj_array *)link->item)->buffer,
                         .only_adds = ((const graph_gradient *)link)->only_adds};
}

static tape_output output_now(const graph_gradient *gradient)
{
    tape_output output = gradient->output;
    if (output.values) /* else the graphs that it points to may be gone */
        output.tape = stale_origin_now(output.tape);
    return output;
}

static aj_status check_no_seed_is_lost(const graph_gradient *cleared)
{
    const aj_array *gradient = cleared->link.item;
    bool has_seed = false;
    TRY(stale_find_seed(gradient, &has_seed));
    if (has_seed)
        return fail(AJ_ERR_GRADIENT,
                    "an output's gradient, of shape %s, was written outside the graph, whose "
                    "backward pass would clear it; give the captured backward an array as that "
                    "output's seed and change its values, or zero the gradient",
                    spell_shape(gradient->layout.view.shape, gradient->layout.ndim).text);

    tape_output output = output_now(cleared);
    bool is_zero = true;
    if (output.values && stale_has_part(gradient, true, is_next_segment, &output))
        TRY(elements_are_zero(gradient, &is_zero));
    return is_zero ? AJ_OK : refuse_split_segments(gradient);
}

/* The recordings in it run now, on the values that are there. */
static void note_launch(aj_graph *graph, uint64_t now)
{
    graph->ran = now;
    for (graph_link *link = graph->writes.first; link; link = link->next) {
        graph_write *write = (graph_write *)link;
        const aj_array *array = link->item;
        write->version_at_launch = version_of_values(array->buffer);
        write->seed.starts_stale =
            write->seed.is_checked &&
            stale_has_part(array, true, is_stale_at_launch, &(tape_output){0});
    }
    for (const graph_link *link = graph->children.first; link; link = link->next)
        note_launch(link->item, now);
    for (const graph_link *link = graph->rewrites.first; link; link = link->next) {
        const graph_rewrite *rewrite = (const graph_rewrite *)link;
        graph_write *childs = link->item;
        childs->version_at_launch = rewrite->first_version;
        childs->seed.starts_stale = rewrite->starts_stale;
    }
}

aj_status graph_prepare_seeds(aj_graph *graph)
{
    for (const graph_link *link = graph->gradients.first; link; link = link->next) {
        if (((const graph_gradient *)link)->is_cleared)
            TRY(check_no_seed_is_lost((const graph_gradient *)link));
    }
    for (const graph_link *link = graph->gradients.first; link; link = link->next) {
        const graph_gradient *gradient = (const graph_gradient *)link;
        if (!gradient->is_partly_seeded)
            continue;
        tape_output output = output_now(gradient);
        TRY(stale_subtract_buried(link->item, is_stale_at_launch, &output));
        TRY(stale_clear(link->item, is_stale_at_launch, &output));
    }
    if (holds_tapes_work(graph))
        note_launch(graph, stamp_time());
    return AJ_OK;
}

static bool may_follow_checkpoint(const stale_origin *origin, const void *output)
{
    return origin->found.values && origin->tape != ((const tape_output *)output)->tape.tape;
}

static aj_status list_handovers(const aj_graph *graph, handover **list, size_t *count)
{
    for (const graph_link *link = graph->gradients.first; link; link = link->next) {
        const tape_output *output = &((const graph_gradient *)link)->output;
        if (!output->left)
            continue;
        const stale_origin *other = (capture_current() ? capture_find_origin : stale_find_origin)(
            link->item, may_follow_checkpoint, output);
        if (!other)
            continue;
        handover *longer = mem_resize(*list, (*count + 1) * sizeof *longer);
        if (!longer)
            return AJ_ERR_MEMORY;
        *list = longer;
        handover *added = &longer[(*count)++];
        TRY(handover_begin(added, other->found.values, output->found, link->item));
        added->left = aj_array_retain(output->left);
    }
    return AJ_OK;
}

aj_status graph_watch_handovers(const aj_graph *graph, aj_status (*run)(void *), void *context)
{
    handover *list = NULL;
    size_t count = 0;
    aj_status status = list_handovers(graph, &list, &count);
    if (status == AJ_OK)
        status = run(context);
    if (status == AJ_OK && count)
        status = handovers_restore(list, count);
    handovers_release(list, count);
    mem_free(list);
    return status;
}

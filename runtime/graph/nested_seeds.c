#include "runtime/graph/nested_seeds.h"

#include "runtime/graph/seeds.h"
#include "runtime/op/seeds/recipe.h"
#include "runtime/op/seeds/starts.h"

static bool is_passed_back(graph_write *write, void *output)
{
    return write->seed.latest == WRITE_BY_BACKWARD && is_passed_to(&write->seed.origin, output) &&
           !capture_find_write(((const tape_output *)output)->values, is_written_after, write);
}

static bool has_callers_values(graph_write *write, void *unused)
{
    (void)unused;
    return write->seed.latest == WRITE_OF_VALUES;
}

static bool has_childs_edits(graph_write *write, void *unused)
{
    (void)unused;
    return write->seed.edits_leftover && !write->seed.under_seeds.origin.tape;
}

aj_status nested_find_seeds(const graph_gradient *childs, bool *found)
{
    const aj_array *gradient = childs->link.item;
    *found = capture_find_write(gradient, has_callers_values, NULL) ||
             capture_find_write(gradient, is_passed_back, (void *)&childs->output);
    if (*found && capture_find_write(gradient, has_childs_edits, NULL))
        return fail(AJ_ERR_GRADIENT,
                    "a graph's kernel changed what its backward pass had left in an output's "
                    "gradient, which may or may not be a seed for the graph after it; zero that "
                    "gradient, or give it to backward");
    return AJ_OK;
}

aj_status nested_add_gradient(const aj_graph *child, const graph_gradient *childs, bool has_seed)
{
    tape_output output = childs->output;
    if (output.values)
        sample_in_launch(child, &output.tape.found);
    output.is_of_child = true;
    output.needs_seed &= !has_seed;
    output.is_seeded |= !childs->is_cleared && !childs->is_partly_seeded;
    graph_gradient *own = NULL;
    TRY(captured_add_gradient(childs->link.item, output.values ? &output : NULL, &own));
    if (own) {
        own->next_pause = childs->next_pause;
        own->is_cleared_again = childs->is_cleared_again;
    } else if (childs->next_pause || childs->is_cleared_again) {
        graph_link *known = link_find(&thread_modes.graph->gradients, childs->link.item);
        ((graph_gradient *)known)->is_cleared_again = true;
    }
    if (own && childs->is_partly_seeded) {
        own->is_partly_seeded |= own->is_cleared;
        own->is_cleared = false;
        own->first_kinds |= childs->first_kinds;
    }
    return AJ_OK;
}

static bool is_left_by_writer(graph_write *write, void *unused)
{
    (void)unused;
    return write->seed.latest == WRITE_BY_BACKWARD && write->seed.origin.of_output;
}

/* A child's recording takes up these values from the capture, and not from before the launch. */
aj_status nested_note_child(aj_graph *child)
{
    if (!holds_tapes_work(child))
        return AJ_OK;
    TRY(capture_keep_child(child));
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

/* A body may not run. */
static aj_status inherit_contents(op_kind kind, const graph_write *childs)
{
    aj_array *array = childs->link.item;
    contents known = contents_after(childs);
    if (kind == OP_GRAPH || is_by_tape(known))
        contents_set(array->buffer, known);
    return kind == OP_GRAPH && childs->recipe ? recipe_note(array, childs->recipe) : AJ_OK;
}

aj_status nested_inherit(op_kind kind, const aj_graph *child)
{
    if (!child)
        return AJ_OK;
    uint64_t start = thread_modes.graph->write_count;
    for (const graph_link *link = child->writes.first; link; link = link->next) {
        graph_write childs = *(const graph_write *)link;
        stale_origin *origin = &childs.seed.origin;
        origin->may_not_run |= kind != OP_GRAPH;
        origin->found.is_in_body |=
            kind != OP_GRAPH && origin->found.values && !origin->found.start;
        sample_in_launch(child, &origin->found);
        origin_succeed(link->item, origin);
        TRY(inherit_contents(kind, &childs));
        TRY(captured_inherit(&childs, start));
        buffer *memory = ((aj_array *)link->item)->buffer;
        if (holds_tapes_work(child) && !recorder_current() &&
            childs.last_version != childs.first_version)
            set_alias(&memory->launched, memory->version, childs.last_version);
    }
    return AJ_OK;
}

#include "runtime/op/seeds/recipe.h"

#include "runtime/memory/stamp.h"
#include "runtime/op/capture.h"
#include "runtime/op/masks.h"

static bool sets_whole(const op *work, uint32_t index)
{
    const aj_array *array = work->arrays[index];
    if (!op_writes(work, index) || !array->grad || !is_whole_buffer(array))
        return false;
    return work->kind == OP_COPY ||
           (op_usage_of(work, array) == IR_STORES && call_fills(work->as.launch, index));
}

static recipe *recipe_new(const op *work)
{
    recipe *how = mem_alloc(sizeof *how + work->count * sizeof(aj_array *));
    if (!how)
        return NULL;
    how->next = thread_modes.graph->recipes;
    thread_modes.graph->recipes = how;
    how->name = work->kind == OP_COPY ? 0 : stamp_time();
    for (uint32_t i = 0; i < work->count; i++) {
        const aj_array *array = work->arrays[i];
        bool is_source =
            work->kind == OP_COPY ? i == 1 : array && op_usage_of(work, array) != IR_STORES;
        if (is_source && array->layout.count)
            how->sources[how->count++] = work->arrays[i];
    }
    return how;
}

aj_status recipes_capture(const op *work)
{
    const recipe *how = NULL;
    for (uint32_t i = 0; i < work->count; i++) {
        if (!sets_whole(work, i))
            continue;
        how = how ? how : recipe_new(work);
        if (!how)
            return AJ_ERR_MEMORY;
        TRY(recipe_note(work->arrays[i], how));
        contents_set(work->arrays[i]->buffer, contents_by_recipe(how));
    }
    return AJ_OK;
}

aj_status recipe_note(aj_array *array, const recipe *how)
{
    graph_write *write = NULL;
    TRY(capture_get_write(array, &write));
    if (write)
        write->recipe = how;
    for (uint32_t i = 0; i < how->count; i++)
        TRY(capture_keep(how->sources[i]));
    return AJ_OK;
}

contents contents_by_recipe(const recipe *how)
{
    if (!how || !how->name)
        return how && how->count ? contents_of_copy(how->sources[0]) : CONTENTS_UNKNOWN;
    contents known = contents_named(0, how->name);
    for (uint32_t i = 0; i < how->count; i++) {
        contents source = contents_of_copy(how->sources[i]);
        if (source == CONTENTS_UNKNOWN)
            return source;
        known = contents_named(known, source);
    }
    return known;
}

const recipe *recipe_if_constant(const aj_graph *graph, const recipe *how)
{
    for (uint32_t i = 0; how && i < how->count; i++) {
        if (graph_writes(graph, how->sources[i]))
            return NULL;
    }
    return how;
}

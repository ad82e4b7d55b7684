#include "runtime/op/dependency.h"

#include "runtime/op/capture.h"
#include "support/hash.h"
#include "support/memory.h"

struct id_binding {
    _Atomic size_t references;
    _Atomic uint64_t stamp; /* a hash of the fields, so it returns if they do */
    _Atomic bool is_dropped;
    const char *advice;
};

typedef struct dependency {
    interval interval; /* first, so that an interval is its dependency; of the binding's address */
    struct dependency *next;
    id_binding *on;
    bool is_used;
    bool is_built;
    bool queries_first; /* before any build, so it needs the object as it was at `start` */
    bool has_gap;       /* the object changed in the midst of the work, unrecorded */
    uint64_t start;
    uint64_t end;
} dependency;

id_binding *binding_new(const char *advice)
{
    id_binding *made = mem_alloc(sizeof *made);
    if (made) {
        made->references = 1;
        made->advice = advice;
    }
    return made;
}

id_binding *binding_retain(id_binding *of)
{
    if (of)
        of->references++;
    return of;
}

void binding_drop(id_binding *of)
{
    if (of)
        of->is_dropped = true;
}

void binding_release(id_binding *of)
{
    if (of && !--of->references)
        mem_free(of);
}

/* --------------------------------------------------------------------------------------- noting */

/* Sets `*out` to NULL if there is no set. */
static aj_status find_dependency(dependency_set *set, id_binding *on, dependency **out)
{
    *out = NULL;
    if (!set)
        return AJ_OK;
    uintptr_t address = (uintptr_t)on;
    dependency *found =
        (dependency *)intervals_find_equal(&set->index, address, address + 1, NULL, NULL);
    if (!found) {
        found = mem_alloc(sizeof *found);
        if (!found)
            return AJ_ERR_MEMORY;
        *found = (dependency){.interval = {.low = address, .high = address + 1},
                              .next = set->first,
                              .on = binding_retain(on),
                              .end = on->stamp};
        set->first = found;
        intervals_insert(&set->index, &found->interval);
    }
    found->has_gap |= found->end != on->stamp;
    *out = found;
    return AJ_OK;
}

enum {
    RECORDERS = 2
};

static aj_status find_in_recorders(id_binding *on, dependency *out[RECORDERS])
{
    recorder *tape = recorder_current();
    aj_graph *graph = capture_current();
    TRY(find_dependency(tape ? &tape->objects : NULL, on, &out[0]));
    return find_dependency(graph ? &graph->objects : NULL, on, &out[1]);
}

static void note_use(dependency *in, object_use how)
{
    if (in && how == USE_BUILD)
        in->is_built = true;
    if (!in || in->is_used)
        return;
    in->is_used = true;
    in->queries_first = how == USE_QUERY;
    in->start = in->on->stamp;
}

aj_status binding_note_use(id_binding *of, object_use how)
{
    dependency *found[RECORDERS] = {NULL};
    if (of)
        TRY(find_in_recorders(of, found));
    for (int i = 0; i < RECORDERS; i++)
        note_use(found[i], how);
    return AJ_OK;
}

/* Recorded work keeps the buffers that it uses, so their addresses are not used again. */
static uint64_t stamp_of(const aj_arg *fields, size_t count)
{
    hash128 hash = {0};
    for (size_t i = 0; i < count; i++) {
        const aj_array *array = fields[i].kind == AJ_ARG_ARRAY ? fields[i].as.array : NULL;
        const layout *where = layout_of(array);
        const uintptr_t places[] = {array ? (uintptr_t)array->buffer : 0,
                                    (uintptr_t)where->view.data};
        hash = hash_after(hash, places, sizeof places);
        hash = hash_after(hash, where->view.shape, where->ndim * sizeof *where->view.shape);
        hash = hash_after(hash, where->view.strides, where->ndim * sizeof *where->view.strides);
    }
    return hash.low;
}

aj_status binding_change(id_binding *of, const aj_arg *fields, size_t count)
{
    if (!of)
        return AJ_OK;
    dependency *found[RECORDERS] = {NULL};
    TRY(find_in_recorders(of, found));
    of->stamp = stamp_of(fields, count);
    for (int i = 0; i < RECORDERS; i++) {
        if (found[i])
            found[i]->end = of->stamp;
    }
    return AJ_OK;
}

/* ------------------------------------------------------------------------------------- checking */

aj_status dependencies_check(const dependency_set *set, const char *refusal)
{
    for (const dependency *each = set->first; each; each = each->next) {
        if (!each->is_used)
            continue;
        if (each->has_gap || each->end != each->on->stamp)
            return fail(AJ_ERR_STATE, "%s: %s", refusal, each->on->advice);
        if (each->queries_first && each->start != each->end)
            return fail(AJ_ERR_STATE,
                        "%s: it queries a mesh or grid and then gives it other arrays, so a second "
                        "run would not start as the first did; record a refit or build before the "
                        "first query",
                        refusal);
    }
    return dependencies_pass_on(set);
}

aj_status dependencies_pass_on(const dependency_set *set)
{
    for (const dependency *each = set->first; each; each = each->next) {
        if (each->is_used && each->queries_first)
            TRY(binding_note_use(each->on, USE_QUERY));
        if (each->is_built)
            TRY(binding_note_use(each->on, USE_BUILD));
    }
    return AJ_OK;
}

bool dependencies_need_rebinding(const dependency_set *set)
{
    bool any_changed = false;
    for (const dependency *each = set->first; each; each = each->next) {
        bool has_changed = each->end != each->on->stamp;
        bool is_steady = !each->has_gap && (!each->queries_first || each->start == each->end);
        if (each->is_used &&
            (!is_steady || (has_changed && (each->is_built || each->on->is_dropped))))
            return false;
        any_changed |= each->is_used && has_changed;
    }
    return any_changed;
}

void dependencies_clear(dependency_set *set)
{
    while (set->first) {
        dependency *each = set->first;
        set->first = each->next;
        binding_release(each->on);
        mem_free(each);
    }
    *set = (dependency_set){0};
}

#include "runtime/library/spatial/tree.h"

#include <inttypes.h>

#include "runtime/library/algorithms/job.h"
#include "runtime/op/ids.h"

/* As in the kernels. */
enum {
    FAN = 16,
    MORTON_BITS = 48,
    MOST_ITEMS = 1 << 27 /* the depth of a search's stack rests on this */
};

static own_kernel bound_items = OWN_KERNEL("tree.aj", "bound_items");
static own_kernel bound_faces = OWN_KERNEL("tree.aj", "bound_faces");
static own_kernel measure_faces = OWN_KERNEL("tree.aj", "measure_faces");
static own_kernel merge_level = OWN_KERNEL("tree.aj", "merge_level");
static own_kernel fit_boxes = OWN_KERNEL("tree.aj", "fit_boxes");
static own_kernel fit_dipoles = OWN_KERNEL("tree.aj", "fit_dipoles");
static own_kernel make_keys = OWN_KERNEL("tree.aj", "make_keys");
static own_kernel link_pairs = OWN_KERNEL("tree.aj", "link_pairs");

static aj_status launch(const box_tree *tree, own_kernel *kernel, int64_t threads,
                        const aj_arg *args, size_t count)
{
    return own_launch(kernel, tree->device, threads, 0, args, count);
}

static int64_t pair_count(const box_tree *tree)
{
    return tree->count ? tree->count : 1;
}

/* ------------------------------------------------------------------------------------- pyramids */

static int64_t pyramid_size(int64_t count)
{
    return count > 1 ? count + pyramid_size(parts_of(count, FAN)) : count;
}

/* Fills the levels above the first, until one has at most `top_size` entries. */
static aj_status raise_pyramid(const box_tree *tree, aj_array *pyramid, int64_t top_size)
{
    int64_t start = 0;
    for (int64_t size = tree->count; size > top_size; size = parts_of(size, FAN)) {
        TRY(launch(tree, &merge_level, parts_of(size, FAN),
                   OWN_ARGS(aj_arg_array(pyramid), aj_arg_int(start), aj_arg_int(size))));
        start += size;
    }
    return AJ_OK;
}

/* Fills the pyramid with the sorted items' boxes, or with the unsorted items' centres. Reading a
 * run never climbs from a level of fewer than FAN entries. */
static aj_status stack_boxes(const box_tree *tree, bool sorted)
{
    const tree_items *items = &tree->items;
    TRY(launch(tree, items->points ? &bound_faces : &bound_items, tree->count,
               OWN_ARGS(aj_arg_array(items->points ? items->points : items->lowers),
                        aj_arg_array(items->points ? items->indices : items->uppers),
                        aj_arg_array(tree->order), aj_arg_int(sorted), aj_arg_array(tree->boxes))));
    return raise_pyramid(tree, tree->boxes, sorted ? FAN - 1 : 1);
}

/* ------------------------------------------------------------------------- fitting and building */

static aj_status fit_tree_dipoles(const box_tree *tree)
{
    TRY(launch(tree, &measure_faces, tree->count,
               OWN_ARGS(aj_arg_array(tree->items.points), aj_arg_array(tree->items.indices),
                        aj_arg_array(tree->order), aj_arg_array(tree->moments))));
    TRY(raise_pyramid(tree, tree->moments, FAN - 1));
    return launch(tree, &fit_dipoles, 2 * pair_count(tree),
                  OWN_ARGS(aj_arg_array(tree->moments), aj_arg_int(tree->count),
                           aj_arg_array(tree->spans), aj_arg_array(tree->nodes),
                           aj_arg_array(tree->dipoles)));
}

aj_status tree_fit(box_tree *tree)
{
    TRY(stack_boxes(tree, true));
    TRY(launch(tree, &fit_boxes, pair_count(tree),
               OWN_ARGS(aj_arg_array(tree->boxes), aj_arg_int(tree->count),
                        aj_arg_array(tree->spans), aj_arg_array(tree->nodes))));
    return tree->moments ? fit_tree_dipoles(tree) : AJ_OK;
}

static aj_status sort_and_link(const box_tree *tree, job *work)
{
    aj_array *keys = NULL;
    aj_array *sorted = NULL;
    TRY(job_scalars(work, IR_U64, 1, &tree->count, false, &keys));
    TRY(job_scalars(work, IR_U64, 1, &tree->count, false, &sorted));

    TRY(stack_boxes(tree, false));
    TRY(launch(
        tree, &make_keys, tree->count,
        OWN_ARGS(aj_arg_array(tree->boxes), aj_arg_array(tree->items.groups), aj_arg_array(keys))));
    TRY(sort_indices(keys, tree->items.groups ? 0 : MORTON_BITS, sorted, tree->order, 0));
    return launch(tree, &link_pairs, pair_count(tree),
                  OWN_ARGS(aj_arg_array(sorted), aj_arg_array(tree->order),
                           aj_arg_array(tree->spans), aj_arg_array(tree->node_groups)));
}

aj_status tree_build(box_tree *tree)
{
    job work = {.device = tree->device};
    TRY(job_finish(&work, sort_and_link(tree, &work)));
    return tree_fit(tree);
}

/* --------------------------------------------------------------------------- making and freeing */

aj_status tree_check_input(const aj_array *array, const char *what, const aj_device *device,
                           const char *dtype, int64_t length)
{
    const type *wanted = NULL;
    TRY(type_parse(dtype, &wanted));
    if (!array)
        return fail(AJ_ERR_ARGUMENT, "%s must be a 1D array of %s, but none was given", what,
                    dtype);
    if (array->type != wanted || array->layout.ndim != 1)
        return fail(AJ_ERR_TYPE, "%s must be a 1D array of %s, not a %dD array of %s", what, dtype,
                    (int)array->layout.ndim, array->type->name);
    if (device && array->device != device)
        return fail(AJ_ERR_ARGUMENT, "%s must be on %s like the other arrays, not on %s", what,
                    aj_device_name(device), aj_device_name(array->device));
    if (length >= 0 && array->layout.count != length)
        return fail(AJ_ERR_ARGUMENT, "%s must have %" PRId64 " elements, not %" PRId64, what,
                    length, array->layout.count);
    return AJ_OK;
}

static aj_status make_array(const box_tree *tree, const char *dtype, int64_t length, aj_array **out)
{
    return aj_array_create(tree->device, dtype, 1, &length, AJ_UNINITIALIZED, out);
}

static aj_status make_arrays(box_tree *tree, bool with_dipoles)
{
    int64_t pairs = pair_count(tree);
    TRY(make_array(tree, "vec<8, i32>", 2 * pairs, &tree->nodes));
    TRY(make_array(tree, "vec2i", tree->items.groups ? 2 * tree->count : 0, &tree->node_groups));
    TRY(make_array(tree, "vec<8, i32>", with_dipoles ? 2 * pairs : 0, &tree->dipoles));

    TRY(make_array(tree, "i32", tree->count, &tree->order));
    TRY(make_array(tree, "vec3i", 2 * pairs, &tree->spans));
    TRY(make_array(tree, "mat<2, 3, f32>", pyramid_size(tree->count), &tree->boxes));
    if (with_dipoles)
        TRY(make_array(tree, "vec<7, f32>", pyramid_size(tree->count), &tree->moments));
    return AJ_OK;
}

aj_status tree_init(box_tree *tree, tree_items items, bool with_dipoles)
{
    tree->device = (items.points ? items.points : items.lowers)->device;
    tree->count = items.points ? items.indices->layout.count / 3 : items.lowers->layout.count;
    tree->items = (tree_items){aj_array_retain(items.lowers), aj_array_retain(items.uppers),
                               aj_array_retain(items.points), aj_array_retain(items.indices),
                               aj_array_retain(items.groups)};
    if (tree->count > MOST_ITEMS)
        return fail(AJ_ERR_ARGUMENT,
                    "a Bvh or Mesh holds at most %d boxes or faces, not %" PRId64
                    "; share them among several",
                    MOST_ITEMS, tree->count);
    if (items.groups)
        TRY(tree_check_input(items.groups, "groups", tree->device, "i32", tree->count));

    TRY(make_arrays(tree, with_dipoles));
    TRY(tree_build(tree));
    TRY(id_create(tree->device, "_Bvh", NULL, &tree->id));
    return id_update(tree->id, OWN_ARGS(TREE_FIELDS(tree)));
}

void tree_free(box_tree *tree)
{
    id_drop(tree->id);
    const tree_items *items = &tree->items;
    aj_array *held[] = {items->lowers,     items->uppers, items->points, items->indices,
                        items->groups,     tree->nodes,   tree->dipoles, tree->order,
                        tree->node_groups, tree->spans,   tree->boxes,   tree->moments};
    for (size_t i = 0; i < COUNT_OF(held); i++)
        aj_array_release(held[i]);
}

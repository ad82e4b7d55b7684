/* The tree of boxes under a Bvh or a Mesh: see builtins/library/tree.aj for its layout, and
 * builtins/kernels/tree.aj for how it is built. Building and fitting are launches that wait for
 * nothing and keep the tree's arrays in place, so tapes and graphs can hold them. */
#pragma once

#include "runtime/memory/array.h"

/* Boxes, or else faces. */
typedef struct {
    aj_array *lowers;
    aj_array *uppers;
    aj_array *points;
    aj_array *indices;
    aj_array *groups; /* may be NULL */
} tree_items;

typedef struct {
    aj_device *device;
    uint64_t id; /* of a _Bvh */
    tree_items items;
    int64_t count;

    /* What queries read. */
    aj_array *nodes;
    aj_array *node_groups;
    aj_array *dipoles;

    /* What a fit needs. `moments` is NULL in a tree without dipoles. */
    aj_array *order;
    aj_array *spans;
    aj_array *boxes;
    aj_array *moments;
} box_tree;

/* Fails unless `array` is 1D, on `device`, of that type and, unless `length` is negative, of that
 * length. `what` names it in the message. */
aj_status tree_check_input(const aj_array *array, const char *what, const aj_device *device,
                           const char *dtype, int64_t length);

/* Retains the items, which have been checked, and builds the tree. Start from {0}, and call
 * tree_free() also after a failure. */
aj_status tree_init(box_tree *tree, tree_items items, bool with_dipoles);
void tree_free(box_tree *tree);

/* Sorts the items as they now are, links them, and fits. */
aj_status tree_build(box_tree *tree);

/* Makes the boxes fit the items as they now are. */
aj_status tree_fit(box_tree *tree);

/* The fields of a _Bvh, which are also the first of a _Mesh. */
#define TREE_FIELDS(tree) aj_arg_array((tree)->nodes), aj_arg_array((tree)->node_groups)

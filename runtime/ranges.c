/* A treap in the order of (low, high, the node's address), whose priorities are hashes of that
 * address. */
#include "runtime/ranges.h"

#include <stddef.h>

static uint64_t priority(const range *node)
{
    const uint64_t golden_ratio = UINT64_C(0x9E3779B97F4A7C15);
    uint64_t mixed = (uintptr_t)node * golden_ratio;
    return (mixed ^ (mixed >> 32)) * golden_ratio;
}

static bool comes_before(const range *a, const range *b)
{
    if (a->low != b->low)
        return a->low < b->low;
    if (a->high != b->high)
        return a->high < b->high;
    return (uintptr_t)a < (uintptr_t)b;
}

static range *update(range *node)
{
    node->highest = node->high;
    if (node->left && node->left->highest > node->highest)
        node->highest = node->left->highest;
    if (node->right && node->right->highest > node->highest)
        node->highest = node->right->highest;
    return node;
}

static void split(range *tree, const range *at, range **before, range **after)
{
    if (!tree) {
        *before = NULL;
        *after = NULL;
    } else if (comes_before(tree, at)) {
        split(tree->right, at, &tree->right, after);
        *before = update(tree);
    } else {
        split(tree->left, at, before, &tree->left);
        *after = update(tree);
    }
}

static range *join(range *before, range *after)
{
    if (!before || !after)
        return before ? before : after;
    if (priority(before) > priority(after)) {
        before->right = join(before->right, after);
        return update(before);
    }
    after->left = join(before, after->left);
    return update(after);
}

static range *with(range *tree, range *node)
{
    if (!tree || priority(node) > priority(tree)) {
        split(tree, node, &node->left, &node->right);
        return update(node);
    }
    range **side = comes_before(node, tree) ? &tree->left : &tree->right;
    *side = with(*side, node);
    return update(tree);
}

static range *without(range *tree, range *node)
{
    if (tree == node)
        return join(node->left, node->right);
    range **side = comes_before(node, tree) ? &tree->left : &tree->right;
    *side = without(*side, node);
    return update(tree);
}

void ranges_insert(range_set *set, range *node)
{
    set->root = with(set->root, node);
}

void ranges_remove(range_set *set, range *node)
{
    set->root = without(set->root, node);
}

range *ranges_find(const range_set *set, uintptr_t low, uintptr_t high, range_filter accept,
                   void *context)
{
    for (range *node = set->root; node && node->highest > low; node = node->right) {
        range *found = ranges_find(&(range_set){node->left}, low, high, accept, context);
        if (found || node->low >= high)
            return found;
        if (node->high > low && (!accept || accept(node, context)))
            return node;
    }
    return NULL;
}

range *ranges_find_equal(const range_set *set, uintptr_t low, uintptr_t high, range_filter accept,
                         void *context)
{
    range *node = set->root;
    while (node) {
        if (node->low != low || node->high != high) {
            bool goes_left = node->low != low ? low < node->low : high < node->high;
            node = goes_left ? node->left : node->right;
            continue;
        }
        if (!accept || accept(node, context))
            return node;
        range *found = ranges_find_equal(&(range_set){node->left}, low, high, accept, context);
        if (found)
            return found;
        node = node->right;
    }
    return NULL;
}

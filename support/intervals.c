/* A treap in the order of (low, high, the node's address), whose priorities are hashes of that
 * address. */
#include "support/intervals.h"

#include <stddef.h>

static uint64_t priority(const interval *node)
{
    const uint64_t golden_ratio = UINT64_C(0x9E3779B97F4A7C15);
    uint64_t mixed = (uintptr_t)node * golden_ratio;
    return (mixed ^ (mixed >> 32)) * golden_ratio;
}

static bool comes_before(const interval *a, const interval *b)
{
    if (a->low != b->low)
        return a->low < b->low;
    if (a->high != b->high)
        return a->high < b->high;
    return (uintptr_t)a < (uintptr_t)b;
}

static interval *update(interval *node)
{
    node->highest = node->high;
    if (node->left && node->left->highest > node->highest)
        node->highest = node->left->highest;
    if (node->right && node->right->highest > node->highest)
        node->highest = node->right->highest;
    return node;
}

static void split(interval *tree, const interval *at, interval **before, interval **after)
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

static interval *join(interval *before, interval *after)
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

static interval *with(interval *tree, interval *node)
{
    if (!tree || priority(node) > priority(tree)) {
        split(tree, node, &node->left, &node->right);
        return update(node);
    }
    interval **side = comes_before(node, tree) ? &tree->left : &tree->right;
    *side = with(*side, node);
    return update(tree);
}

static interval *without(interval *tree, interval *node)
{
    if (tree == node)
        return join(node->left, node->right);
    interval **side = comes_before(node, tree) ? &tree->left : &tree->right;
    *side = without(*side, node);
    return update(tree);
}

void intervals_insert(interval_set *set, interval *node)
{
    set->root = with(set->root, node);
}

void intervals_remove(interval_set *set, interval *node)
{
    set->root = without(set->root, node);
}

interval *intervals_find(const interval_set *set, uintptr_t low, uintptr_t high,
                         interval_filter accept, void *context)
{
    for (interval *node = set->root; node && node->highest > low; node = node->right) {
        interval *found = intervals_find(&(interval_set){node->left}, low, high, accept, context);
        if (found || node->low >= high)
            return found;
        if (node->high > low && (!accept || accept(node, context)))
            return node;
    }
    return NULL;
}

interval *intervals_find_equal(const interval_set *set, uintptr_t low, uintptr_t high,
                               interval_filter accept, void *context)
{
    interval *node = set->root;
    while (node) {
        if (node->low != low || node->high != high) {
            bool goes_left = node->low != low ? low < node->low : high < node->high;
            node = goes_left ? node->left : node->right;
            continue;
        }
        if (!accept || accept(node, context))
            return node;
        interval *found =
            intervals_find_equal(&(interval_set){node->left}, low, high, accept, context);
        if (found)
            return found;
        node = node->right;
    }
    return NULL;
}

/* A Bvh: a tree over the caller's boxes. Its queries are in builtins/library/bvh.aj. */
#include "runtime/library/spatial/tree.h"
#include "support/abi.h"
#include "support/memory.h"

struct aj_bvh {
    box_tree tree;
};

aj_status aj_bvh_create(aj_array *lowers, aj_array *uppers, aj_array *groups, aj_bvh **out)
{
    REQUIRE(out);
    *out = NULL;
    TRY(tree_check_input(lowers, "a Bvh's lowers", NULL, "vec3", -1));
    TRY(tree_check_input(uppers, "a Bvh's uppers", lowers->device, "vec3", lowers->layout.count));

    aj_bvh *bvh = mem_alloc(sizeof *bvh);
    if (!bvh)
        return AJ_ERR_MEMORY;
    tree_items items = {.lowers = lowers, .uppers = uppers, .groups = groups};
    aj_status status = tree_init(&bvh->tree, items, false);
    if (status == AJ_OK)
        *out = bvh;
    else
        aj_bvh_release(bvh);
    return status;
}

void aj_bvh_release(aj_bvh *bvh)
{
    if (bvh)
        tree_free(&bvh->tree);
    mem_free(bvh);
}

uint64_t aj_bvh_id(const aj_bvh *bvh)
{
    return bvh ? bvh->tree.id : 0;
}

aj_status aj_bvh_refit(aj_bvh *bvh)
{
    REQUIRE(bvh);
    return tree_fit(&bvh->tree);
}

aj_status aj_bvh_rebuild(aj_bvh *bvh)
{
    REQUIRE(bvh);
    return tree_build(&bvh->tree);
}

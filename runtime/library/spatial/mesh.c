/* A Mesh: a tree over the caller's faces. Its queries are in builtins/library/mesh*.aj. */
#include <inttypes.h>

#include "runtime/library/own_kernel.h"
#include "runtime/library/spatial/tree.h"
#include "runtime/op/ids.h"
#include "support/abi.h"
#include "support/memory.h"

struct aj_mesh {
    uint64_t id;
    box_tree tree;
    aj_array *velocities; /* may be NULL */
};

static const char AFTER_ASSIGNMENT[] =
    "a mesh that it uses has since been given other points or velocities; write the new values "
    "into the arrays that it had, or record the work again";

static aj_status publish(const aj_mesh *mesh, aj_array *points, aj_array *velocities)
{
    const box_tree *tree = &mesh->tree;
    return id_update(mesh->id,
                     OWN_ARGS(TREE_FIELDS(tree), aj_arg_array(tree->dipoles), aj_arg_array(points),
                              aj_arg_array(velocities), aj_arg_array(tree->items.indices),
                              aj_arg_value("u64", &tree->id, sizeof tree->id)));
}

static void replace(aj_array **held, aj_array *array)
{
    aj_array *old = *held;
    *held = aj_array_retain(array);
    aj_array_release(old);
}

static aj_status check_faces(const aj_array *points, const aj_array *indices)
{
    TRY(tree_check_input(points, "a Mesh's points", NULL, "vec3", -1));
    TRY(tree_check_input(indices, "a Mesh's indices", points->device, "i32", -1));
    if (indices->layout.count % 3)
        return fail(AJ_ERR_ARGUMENT,
                    "a Mesh's indices are three for each face, but there are %" PRId64,
                    indices->layout.count);
    return AJ_OK;
}

static aj_status init_mesh(aj_mesh *mesh, tree_items items, uint32_t flags)
{
    TRY(tree_init(&mesh->tree, items, flags & AJ_MESH_WINDING_NUMBER));
    TRY(id_create(mesh->tree.device, "_Mesh", AFTER_ASSIGNMENT, &mesh->id));
    TRY(id_note_build(mesh->id));
    return publish(mesh, items.points, NULL);
}

aj_status aj_mesh_create(aj_array *points, aj_array *indices, aj_array *groups, uint32_t flags,
                         aj_mesh **out)
{
    REQUIRE(out);
    *out = NULL;
    if (flags & ~(uint32_t)AJ_MESH_WINDING_NUMBER)
        return fail(AJ_ERR_ARGUMENT, "aj_mesh_create() does not know the flags 0x%x", flags);
    TRY(check_faces(points, indices));

    aj_mesh *mesh = mem_alloc(sizeof *mesh);
    if (!mesh)
        return AJ_ERR_MEMORY;
    tree_items items = {.points = points, .indices = indices, .groups = groups};
    aj_status status = init_mesh(mesh, items, flags);
    if (status == AJ_OK)
        *out = mesh;
    else
        aj_mesh_release(mesh);
    return status;
}

void aj_mesh_release(aj_mesh *mesh)
{
    if (!mesh)
        return;
    id_drop(mesh->id);
    tree_free(&mesh->tree);
    aj_array_release(mesh->velocities);
    mem_free(mesh);
}

uint64_t aj_mesh_id(const aj_mesh *mesh)
{
    return mesh ? mesh->id : 0;
}

aj_status aj_mesh_refit(aj_mesh *mesh)
{
    REQUIRE(mesh);
    TRY(id_note_build(mesh->id));
    return tree_fit(&mesh->tree);
}

aj_status aj_mesh_rebuild(aj_mesh *mesh)
{
    REQUIRE(mesh);
    TRY(id_note_build(mesh->id));
    return tree_build(&mesh->tree);
}

static aj_status check_per_point(const aj_mesh *mesh, const aj_array *array, const char *what)
{
    const aj_array *points = mesh->tree.items.points;
    return tree_check_input(array, what, points->device, "vec3", points->layout.count);
}

/* Until the fit has been queued, a failure leaves the mesh with the points that it had. */
aj_status aj_mesh_set_points(aj_mesh *mesh, aj_array *points)
{
    REQUIRE(mesh);
    TRY(check_per_point(mesh, points, "a Mesh's points"));
    box_tree moved = mesh->tree;
    moved.items.points = points;
    TRY(id_note_build(mesh->id));
    TRY(tree_fit(&moved));
    TRY(publish(mesh, points, mesh->velocities));
    replace(&mesh->tree.items.points, points);
    return AJ_OK;
}

aj_status aj_mesh_set_velocities(aj_mesh *mesh, aj_array *velocities)
{
    REQUIRE(mesh);
    if (velocities)
        TRY(check_per_point(mesh, velocities, "a Mesh's velocities"));
    TRY(publish(mesh, mesh->tree.items.points, velocities));
    replace(&mesh->velocities, velocities);
    return AJ_OK;
}

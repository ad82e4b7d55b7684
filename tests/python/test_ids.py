"""The ways in which an id can reach a query, and what a wrong one does."""

import numpy as np
import pytest

import adjit as wp

Counts = wp.array[int]


@wp.func
def count_points(grid: wp.uint64):
    count = 0
    for _ in wp.hash_grid_query(grid, wp.vec3(), 50.0):
        count += 1
    return count


@wp.kernel
def by_parameter(grid: wp.uint64, is_used: bool, counts: Counts):
    if is_used:
        counts[0] = count_points(grid)


@wp.kernel
def by_array(grids: wp.array[wp.uint64], counts: Counts):
    counts[wp.tid()] = count_points(grids[wp.tid()])


def grid_of(count, dim=2, device=None):
    grid = wp.HashGrid(dim, dim, dim, device)
    points = np.random.default_rng(count).uniform(-3, 3, (count, 3))
    grid.build(wp.array(points, dtype=wp.vec3, device=device), 1.0)
    return grid


def counted(kernel, *args, threads=1, results=None):
    counts = wp.zeros(results or threads, dtype=int)
    wp.launch(kernel, threads, [*args, counts])
    return counts.numpy().tolist()


def ids(*values):
    return wp.array([getattr(value, "id", value) for value in values], dtype=wp.uint64)


def test_ids_in_structs_constants_and_variables(device):
    @wp.struct
    class Scene:
        visits: int
        grid: wp.uint64

    first, second = grid_of(3), grid_of(5)
    captured = wp.constant(wp.uint64(second.id))

    @wp.kernel
    def look(scene: Scene, counts: Counts):
        counts[0] = count_points(captured)
        for _ in range(scene.visits):
            scene.visits += 1
            counts[1] += count_points(scene.grid)

    scene = Scene()
    scene.visits, scene.grid = 2, first.id
    assert counted(look, scene, results=2) == [5, 6]

    # Both were resolved at launch, which refuses at once.
    del second
    with pytest.raises(wp.ArgumentError, match=r"(?s)test_ids\.py.*stale"):
        counted(look, scene, results=2)


def test_an_id_that_changes_as_the_kernel_runs(device):
    @wp.kernel
    def look(first: wp.uint64, second: wp.uint64, counts: Counts):
        grid = first
        for k in range(len(counts)):
            counts[k] = count_points(grid)
            grid = second

    first, second = grid_of(3), grid_of(5, dim=3)
    assert counted(look, first.id, second.id, results=3) == [3, 5, 5]


def test_ids_from_an_array(device):
    grids = [grid_of(4), wp.HashGrid(1, 1, 1), grid_of(9, dim=5), grid_of(1, dim=1)]
    order = [2, 0, 3, 1, 2]
    assert counted(by_array, ids(*(grids[k] for k in order)), threads=5) == [9, 4, 1, 0, 9]
    grids[0].build(wp.zeros(2, dtype=wp.vec3), 1.0)
    assert counted(by_array, ids(grids[0]), threads=1) == [2]


def test_a_graph_follows_the_objects_behind_an_array_of_ids(device):
    grids = [grid_of(4), grid_of(9)]
    listed, counts = ids(*grids), wp.zeros(2, dtype=int)
    with wp.ScopedCapture() as capture:
        wp.launch(by_array, 2, [listed, counts])
    grids[1].build(wp.zeros(6, dtype=wp.vec3), 1.0)
    wp.capture_launch(capture.graph)
    assert counts.numpy().tolist() == [4, 6]


@wp.kernel
def square_corners(meshes: wp.array[wp.uint64], loss: wp.array[float]):
    loss[0] += wp.length_sq(wp.mesh_get_point(meshes[wp.tid()], 1))


def triangle(scale):
    points = wp.array(scale * np.eye(3), dtype=wp.vec3, requires_grad=True)
    return wp.Mesh(points, wp.array([0, 1, 2], dtype=int))


def test_gradients_reach_the_objects_behind_an_array_of_ids(device):
    meshes = [triangle(2.0), triangle(3.0), triangle(5.0)]
    listed, loss = ids(meshes[2], meshes[0], meshes[2]), wp.zeros(1, requires_grad=True)
    with wp.Tape() as tape:
        wp.launch(square_corners, 3, [listed, loss])

    def gradients():
        tape.backward(loss)
        found = [mesh.points.grad.numpy().sum() for mesh in meshes]
        tape.zero()
        return found

    assert gradients() == [4, 0, 20]
    meshes[0].points.assign(7 * np.eye(3))
    tape.replay()
    assert gradients() == [14, 0, 20]
    with pytest.raises(wp.GradientError, match="only a tape can run its adjoint"):
        wp.launch(square_corners, 3, [listed, loss], adjoint=True)


def test_only_an_id_that_is_known_at_launch_can_be_written_through(device):
    @wp.kernel
    def lift(mesh: wp.uint64):
        wp.mesh_get(mesh).points[0].z = 9.0

    @wp.kernel
    def lift_each(meshes: wp.array[wp.uint64]):
        wp.mesh_get(meshes[wp.tid()]).points[0].z = 9.0

    mesh = triangle(1.0)
    with pytest.raises(wp.Error, match=r"'Mesh\.points'.*cannot write"):
        wp.launch(lift_each, 1, [ids(mesh)])
    wp.launch(lift, 1, [mesh.id])
    assert mesh.points.numpy()[0].tolist() == [1, 0, 9]


def test_one_parameter_may_be_used_as_either_of_two_kinds(device):
    @wp.kernel
    def size(either: wp.uint64, is_mesh: bool, counts: Counts):
        counts[0] = len(wp.mesh_get(either).points) if is_mesh else count_points(either)

    mesh, grid = triangle(1.0), grid_of(7)
    assert counted(size, mesh.id, True) == [3]
    assert counted(size, grid.id, False) == [7]
    with pytest.raises(wp.KernelFault, match="not the id of a Mesh"):
        counted(size, grid.id, True)
    with pytest.raises(TypeError, match=r"id of a HashGrid.*that of a Mesh"):
        counted(by_parameter, mesh.id, True)


def test_wrong_ids_are_errors(device):
    live, stale = grid_of(2), grid_of(3).id
    with pytest.raises(wp.ArgumentError, match=r"'grid' of kernel 'by_parameter'.*stale"):
        counted(by_parameter, stale, True)
    with pytest.raises(wp.ArgumentError, match="got 12, which is not an id"):
        counted(by_parameter, 12, True)
    for wrong in (stale, 12, 0, 2**64 - 1):
        with pytest.raises(wp.KernelFault, match="not the id of a HashGrid"):
            counted(by_array, ids(live, wrong), threads=2)
    assert counted(by_parameter, live.id, True) == [2]


def test_zero_is_an_error_only_if_it_is_used(device):
    assert counted(by_parameter, 0, False) == [0]
    with pytest.raises(wp.KernelFault, match="not the id of a HashGrid"):
        counted(by_parameter, 0, True)


def test_an_id_from_another_device_is_an_error(device):
    if device == "cpu":
        pytest.skip("needs a second device")
    foreign = grid_of(2, device="cpu")
    with pytest.raises(wp.ArgumentError, match="not on the launch's device, but on cpu"):
        counted(by_parameter, foreign.id, True)
    with pytest.raises(wp.KernelFault, match="not the id of a HashGrid"):
        counted(by_array, ids(foreign))
    with pytest.raises(wp.ArgumentError, match="its points are on cuda"):
        foreign.build(wp.zeros(2, dtype=wp.vec3), 1.0)


def test_python_scope_cannot_query():
    grid = wp.HashGrid(1, 1, 1, "cpu")
    with pytest.raises(TypeError, match="only a kernel can use the id of a HashGrid"):
        wp.hash_grid_point_id(grid.id, 0)

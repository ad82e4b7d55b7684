"""Gradients through Mesh and Bvh queries, against finite differences of brute force in float64."""

import numpy as np
import pytest

import adjit as wp
import geometry_cases as cases
from geometry_cases import ints, rounded, vec3s

STEP = 1e-6
Vectors = wp.array[wp.vec3]


def differences(function, *arrays):
    """The gradient of a function by each of its arguments."""
    gradients = [np.zeros_like(array) for array in arrays]
    for array, gradient in zip(arrays, gradients, strict=True):
        for index in np.ndindex(array.shape):
            value = array[index]
            for way in (1, -1):
                array[index] = value + way * STEP
                gradient[index] += way * function(*arrays) / (2 * STEP)
            array[index] = value
    return gradients


def check_gradients(arrays, expected):
    for array, gradient in zip(arrays, expected, strict=True):
        assert np.abs(gradient).max() > 0.01
        scale = np.abs(gradient).max()
        np.testing.assert_allclose(array.grad.numpy(), gradient, rtol=0, atol=5e-5 * scale)


def with_gradients(*arrays):
    return [vec3s(array, requires_grad=True) for array in arrays]


def random_vectors(count, seed):
    return rounded(np.random.default_rng(seed).uniform(-1, 1, (count, 3)))


@wp.kernel
def score_hits(mesh: wp.uint64, starts: Vectors, dirs: Vectors, loss: wp.array[float]):
    i = wp.tid()
    hit = wp.mesh_query_ray(mesh, starts[i], dirs[i], wp.inf)
    if hit.result:
        velocity = wp.mesh_eval_velocity(mesh, hit.face, hit.u, hit.v)
        loss[0] += hit.t + wp.dot(hit.normal, velocity)


def hit_score(faces, points, velocities, starts, dirs):
    hits = cases.face_hits(points[faces], starts, dirs)
    found = np.isfinite(hits).any(axis=1)
    t, hit_faces = hits.min(axis=1)[found], faces[hits.argmin(axis=1)[found]]
    around = points[hit_faces] - (starts[found] + t[:, None] * dirs[found])[:, None]
    areas = np.cross(np.roll(around, -1, axis=1), np.roll(around, -2, axis=1))
    normals = areas.sum(axis=1)
    weights = cases.dot(areas, normals[:, None]) / cases.dot(normals, normals)[:, None]
    velocity = cases.weighted(velocities[hit_faces], weights[:, 0], weights[:, 1])
    return (t + cases.dot(normals, velocity) / np.linalg.norm(normals, axis=1)).sum()


def ray_scene():
    points, faces = cases.star(2)
    starts = 2 * random_vectors(20, 1)
    dirs = rounded(0.6 * random_vectors(20, 2) - starts)
    dirs[0], starts[0] = [0, 0, -1], [0.125, 0.0625, 3]
    return faces, [points, random_vectors(len(points), 3), starts, dirs]


def test_a_cast_passes_gradients_to_vertices_velocities_and_rays(device):
    faces, values = ray_scene()
    points, velocities, starts, dirs = arrays = with_gradients(*values)
    loss = wp.zeros(1, dtype=float, requires_grad=True)
    mesh = wp.Mesh(points, ints(faces), velocities)
    with wp.Tape() as tape:
        wp.launch(score_hits, len(starts), [mesh.id, starts, dirs, loss])
    del mesh
    tape.backward(loss)
    check_gradients(arrays, differences(lambda *given: hit_score(faces, *given), *values))


@pytest.mark.parametrize("scale", [2.0**-39, 2.0**39])
def test_the_gradients_of_a_cast_do_not_depend_on_the_unit_of_length(device, scale):
    faces, values = ray_scene()
    lengths, dirs = values[:3], values[3]
    points, velocities, starts = arrays = with_gradients(*(scale * each for each in lengths))
    loss = wp.zeros(1, dtype=float, requires_grad=True)
    mesh = wp.Mesh(points, ints(faces), velocities)
    with wp.Tape() as tape:
        wp.launch(score_hits, len(starts), [mesh.id, starts, vec3s(dirs), loss])
    tape.backward(loss)
    check_gradients(arrays, differences(lambda *given: hit_score(faces, *given, dirs), *lengths))


def test_forward_mode_follows_a_cast(device):
    faces, values = ray_scene()
    moves = [random_vectors(len(value), seed) for seed, value in enumerate(values)]

    def score(points, velocities, starts, dirs):
        loss = wp.zeros(1, dtype=float)
        mesh = wp.Mesh(points, ints(faces), velocities)
        wp.launch(score_hits, len(starts), [mesh.id, starts, dirs, loss])
        return loss

    def moved_score(by):
        return hit_score(faces, *(v + by[0] * move for v, move in zip(values, moves, strict=True)))

    _, slope = wp.autograd.jvp(score, list(map(vec3s, values)), list(map(vec3s, moves)))
    np.testing.assert_allclose(slope.numpy(), differences(moved_score, np.zeros(1))[0], rtol=1e-4)


@wp.kernel
def twist(points: Vectors):
    p = points[wp.tid()]
    points[wp.tid()] = wp.vec3(p.y + 0.25 * p.x, -p.x, p.z)


def twisted(points):
    return points @ np.array([[0.25, -1, 0], [1, 0, 0], [0, 0, 1]])


@pytest.mark.parametrize("update", [wp.Mesh.refit, wp.Mesh.rebuild])
def test_a_mesh_may_move_at_every_step_of_a_tape_and_its_replay(device, update):
    faces, (rest, *others) = ray_scene()

    def expected(points):
        return sum(
            hit_score(faces, p, *others) for p in (twisted(points), twisted(twisted(points)))
        )

    (first,) = with_gradients(0.5 * rest)
    points, velocities, starts, dirs = with_gradients(0 * rest, *others)
    loss = wp.zeros(1, dtype=float, requires_grad=True)
    mesh = wp.Mesh(points, ints(faces), velocities)
    with wp.Tape() as tape:
        loss.zero_()
        wp.copy(points, first)
        for _ in range(2):
            wp.launch(twist, len(points), [points])
            update(mesh)
            wp.launch(score_hits, len(starts), [mesh.id, starts, dirs, loss])
    tape.backward(loss)
    check_gradients([first], differences(expected, 0.5 * rest))

    tape.zero()
    first.assign(vec3s(rest))
    tape.replay()
    tape.backward(loss)
    np.testing.assert_allclose(loss.numpy(), expected(rest), rtol=1e-5)
    check_gradients([first], differences(expected, rest))


@pytest.mark.parametrize("update", [wp.Mesh.refit, wp.Mesh.rebuild])
def test_a_tape_with_a_budget_computes_earlier_trees_again(device, update):
    faces, (rest, *others) = ray_scene()

    def gradient(tape):
        points, velocities, starts, dirs = with_gradients(0.5 * rest, *others)
        loss = wp.zeros(1, dtype=float, requires_grad=True)
        mesh = wp.Mesh(points, ints(faces), velocities)
        with tape:
            for _ in range(30):
                wp.launch(twist, len(points), [points])
                update(mesh)
                wp.launch(score_hits, len(starts), [mesh.id, starts, dirs, loss])
        kept = tape.snapshot_bytes
        tape.backward(loss)
        return points.grad.numpy(), kept

    expected, unlimited = gradient(wp.Tape())
    found, kept = gradient(wp.Tape(memory_budget=unlimited // 2))
    assert kept <= unlimited // 2
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-5 * np.abs(expected).max())


@wp.kernel
def score_closest(mesh: wp.uint64, places: Vectors, loss: wp.array[float]):
    found = wp.mesh_query_point_no_sign(mesh, places[wp.tid()], 100.0)
    loss[0] += wp.dot(wp.mesh_eval_position(mesh, found.face, found.u, found.v), wp.vec3(1, 2, 3))


def test_a_closest_point_passes_gradients_from_faces_edges_and_corners(device):
    points, faces = cases.star(2)
    faces = np.vstack([faces, [[0, 0, 25], [3, 3, 3]]])
    places = 1.5 * random_vectors(40, 4)

    def expected(points, places):
        closest = cases.closest_points(points[faces], places)
        nearest = np.linalg.norm(closest - places[:, None], axis=-1).argmin(axis=1)
        return (closest[np.arange(len(places)), nearest] @ [1, 2, 3]).sum()

    arrays = with_gradients(points, places)
    loss = wp.zeros(1, dtype=float, requires_grad=True)
    with wp.Tape() as tape:
        mesh = wp.Mesh(arrays[0], ints(faces))
        wp.launch(score_closest, len(places), [mesh.id, arrays[1], loss])
    tape.backward(loss)
    check_gradients(arrays, differences(expected, points, places))


@wp.kernel
def multiply_neighbours(bvh: wp.uint64, centers: Vectors, loss: wp.array[float]):
    center = centers[wp.tid()]
    product = float(1)
    for j in wp.bvh_query_sphere(bvh, center, 0.7):
        product *= 1.0 + wp.length_sq(centers[j] - center)
    loss[0] += product


def test_gradients_flow_through_a_loop_over_a_query(device):
    def expected(centers):
        squares = ((centers - centers[:, None]) ** 2).sum(axis=-1)
        return np.where(squares <= 0.49, 1 + squares, 1).prod(axis=1).sum()

    values = random_vectors(40, 5)
    (centers,) = with_gradients(values)
    loss = wp.zeros(1, dtype=float, requires_grad=True)
    with wp.Tape() as tape:
        bvh = wp.Bvh(centers, centers)
        wp.launch(multiply_neighbours, len(centers), [bvh.id, centers, loss])
    tape.backward(loss)
    check_gradients([centers], differences(expected, values))


@wp.kernel
def slide(mesh: wp.uint64, queries: wp.array[wp.vec3], loss: wp.array[float]):
    hit = wp.mesh_query_point_no_sign(mesh, queries[wp.tid()], 10.0)
    closest = wp.mesh_eval_position(mesh, hit.face, hit.u, hit.v)
    loss[0] += closest.x + 2.0 * closest.y


@pytest.mark.parametrize("height", [0, 1e-4, 0.3, -5])
def test_a_closest_point_slides_over_the_inner_edges_of_a_flat_mesh(device, height):
    points = [(i * 0.1, j * 0.1, 0) for i in range(5) for j in range(5)]
    corners = [5 * i + j for i in range(4) for j in range(4)]
    faces = [corner + step for corner in corners for step in (0, 5, 6, 0, 6, 1)]
    mesh = wp.Mesh(wp.array(points, dtype=wp.vec3), wp.array(faces, dtype=int))
    places = [(i * 0.025, j * 0.025, height) for i in range(2, 15) for j in range(2, 15)]
    queries = wp.array(places, dtype=wp.vec3, requires_grad=True)
    loss = wp.zeros(1, requires_grad=True)
    with wp.Tape() as tape:
        wp.launch(slide, len(queries), [mesh.id, queries, loss])
    tape.backward(loss)
    np.testing.assert_allclose(queries.grad.numpy(), [[1, 2, 0]] * len(places), atol=1e-4)

"""Graphs and replays of work on meshes and grids that have been given other arrays."""

import numpy as np
import pytest

import adjit as wp
from geometry_cases import ints, vec3s

ASSIGNED = "has since been given other points or velocities"


@wp.func
def depth_and_speed(mesh: wp.uint64):
    hit = wp.mesh_query_ray(mesh, wp.vec3(1.0, 1.0, 0.0), wp.vec3(0.0, 0.0, -1.0), 100.0)
    if hit.result:
        return hit.t + wp.mesh_eval_velocity(mesh, hit.face, hit.u, hit.v)[0]
    return 0.0


@wp.kernel
def measure(mesh: wp.uint64, out: wp.array[float]):
    out[0] = depth_and_speed(mesh)


@wp.kernel
def measure_listed(meshes: wp.array[wp.uint64], out: wp.array[float]):
    out[0] = depth_and_speed(meshes[0])


def corners(depth):
    return np.array([[0, 0, -depth], [4, 0, -depth], [0, 4, -depth]], np.float32)


def floor(depth):
    return vec3s(corners(depth), requires_grad=True)


def as_graph(work):
    with wp.ScopedCapture() as capture:
        work()
    wp.capture_launch(capture.graph)
    return lambda: wp.capture_launch(capture.graph)


def as_tape(work):
    with wp.Tape() as tape:
        work()
    tape.replay()
    return tape.replay


def as_captured_replay(work):
    return as_graph(as_tape(work))


@pytest.fixture(params=[as_graph, as_tape, as_captured_replay])
def record(request, device):
    """Runs some work, and gives a function that runs it again."""
    return request.param


class Scene:
    def __init__(self):
        self.first = floor(1)
        self.mesh = wp.Mesh(self.first, ints([0, 1, 2]))
        self.out = wp.zeros(1, requires_grad=True)

    def query(self):
        wp.launch(measure, 1, [self.mesh.id, self.out])

    def result(self):
        return self.out.numpy()[0]


@pytest.mark.parametrize("work", ["query", "listed query", "refit"])
def test_work_follows_a_mesh_or_waits_for_it_to_have_its_points_back(record, work):
    scene = Scene()
    ids = wp.array([scene.mesh.id], dtype=wp.uint64)
    again = record(
        {
            "query": scene.query,
            "listed query": lambda: wp.launch(measure_listed, 1, [ids, scene.out]),
            "refit": scene.mesh.refit,
        }[work]
    )
    scene.mesh.points = floor(2)
    if record is as_graph and work == "query":
        again()
        assert scene.result() == 2
    else:
        with pytest.raises(wp.Error, match=ASSIGNED):
            again()

    scene.first.assign(corners(3))
    scene.mesh.points = scene.first[:]
    again()
    assert scene.result() == (0 if work == "refit" else 3)


def test_new_velocities_count_too_and_releasing_the_mesh_hides_nothing(record):
    scene = Scene()
    again = record(scene.query)
    scene.mesh.velocities = floor(2)
    del scene.mesh
    with pytest.raises(wp.Error, match=ASSIGNED):
        again()


def test_work_may_assign_points_itself(record):
    scene = Scene()
    last = floor(5)

    def work():
        for points in (scene.first, last):
            scene.mesh.points = points
            scene.query()

    again = record(work)
    last.assign(corners(7))
    again()
    assert scene.result() == 7


def test_work_that_ends_on_other_points_needs_a_fit_before_its_first_query(record):
    scene = Scene()
    last = floor(5)

    def work():
        scene.query()
        scene.mesh.points = last

    with pytest.raises(wp.Error, match="record a refit or build before the first query"):
        record(work)


def test_an_assignment_between_two_parts_of_a_tape_stops_only_its_replay(device):
    scene = Scene()
    tape = wp.Tape()
    with tape:
        scene.mesh.refit()
    scene.mesh.points = floor(2)
    with tape:
        scene.query()
    with pytest.raises(wp.Error, match=ASSIGNED):
        tape.replay()
    tape.backward(scene.out)
    np.testing.assert_allclose(scene.mesh.points.grad.numpy()[:, 2], [-0.5, -0.25, -0.25])

    tape.reset()
    with tape:
        scene.query()
    tape.replay()
    assert scene.result() == 2


def test_a_build_from_before_a_grid_grew_does_not_run_again(record):
    grid, points = wp.HashGrid(2, 2, 2), floor(1)
    again = record(lambda: grid.build(points, 1.0))
    grid.reserve(100)
    with pytest.raises(wp.Error, match="has since grown"):
        again()

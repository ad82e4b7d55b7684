"""A picture's worth of ray casts at a mesh that is built for it.

The mesh is a rippled torus, seen at a slant so that it hides parts of itself.
"""

import numpy as np

from benchmarks.library import wp
from benchmarks.problems import Array
from benchmarks.report import Cell
from benchmarks.settings import Settings
from benchmarks.timing import measure

FACES = 100_000  # at scale 1
RAYS = 512 * 512
CHECKED_RAYS = 64
TOLERANCE = 1e-4
FAR = 100.0
EDGE_BOUND = 20.0  # no edge is longer than this over the square root of the number of faces
EYE = np.array([0.3, -2.6, 1.9])

Vectors = wp.array(dtype=wp.vec3)


@wp.kernel
def cast(mesh: wp.uint64, starts: Vectors, dirs: Vectors, depth: wp.array(dtype=float)):
    i = wp.tid()
    hit = wp.mesh_query_ray(mesh, starts[i], dirs[i], FAR)
    depth[i] = wp.where(hit.result, hit.t, FAR)


def torus(faces: float) -> tuple[Array, Array]:
    rings = round(faces**0.5)
    i, j = np.meshgrid(np.arange(rings), np.arange(rings // 2), indexing="ij")
    around, across = 2 * np.pi * i / rings, 2 * np.pi * j / (rings // 2)
    thickness = 0.4 + 0.05 * np.sin(14 * around) * np.sin(6 * across)
    reach = 1 + thickness * np.cos(across)
    points = [reach * np.cos(around), reach * np.sin(around), thickness * np.sin(across)]
    a = np.arange(i.size).reshape(i.shape)
    b, d = np.roll(a, -1, axis=0), np.roll(a, -1, axis=1)
    c = np.roll(b, -1, axis=1)
    return np.stack(points, -1).reshape(-1, 3), np.stack([a, b, c, a, c, d], -1).reshape(-1, 3)


def camera_rays(count: float) -> tuple[Array, Array]:
    forward = -EYE / np.linalg.norm(EYE)
    right = np.cross(forward, [0, 0, 1])
    right /= np.linalg.norm(right)
    line = np.linspace(-1, 1, round(count**0.5))
    across, down = (axis.reshape(-1, 1) for axis in np.meshgrid(line, line))
    dirs = forward + 0.45 * across * right + 0.35 * down * np.cross(forward, right)
    return np.broadcast_to(EYE, dirs.shape), dirs


def scattered_rays(count: float) -> tuple[Array, Array]:
    """From and towards random places around the mesh, as after a diffuse bounce."""
    starts, ends = np.random.default_rng(1).uniform(-1, 1, (2, round(count), 3)) * [1.4, 1.4, 0.6]
    return starts, ends - starts


def faces_beside(points: Array, faces: Array, start: Array, direction: Array) -> Array:
    """Those whose first corner is within an edge's length of the ray, and so all that it hits."""
    reach = EDGE_BOUND / len(faces) ** 0.5
    sideways = np.linalg.svd(direction[None])[2][1:]
    near = np.flatnonzero(np.abs(points @ sideways[0] - start @ sideways[0]) < reach)
    near = near[np.abs((points[near] - start) @ sideways[1]) < reach]
    return faces.reshape(len(points), 2, 3)[near].reshape(-1, 3)  # torus() starts two at each point


def expected_depth(points: Array, faces: Array, start: Array, direction: Array) -> float:
    around = points[faces_beside(points, faces, start, direction)] - start
    volumes = np.cross(around, np.roll(around, -1, axis=1)) @ direction
    around = around[(volumes > 0).all(axis=1) | (volumes < 0).all(axis=1)]
    normals = np.cross(around[:, 1] - around[:, 0], around[:, 2] - around[:, 0])
    t = (around[:, 0] * normals).sum(axis=1) / (normals @ direction)
    return float(t[t >= 0].min(initial=FAR))


def time_casts(settings: Settings, rays: tuple[Array, Array], builds: bool) -> Cell:
    points, faces = torus(FACES * settings.scale)
    with wp.ScopedDevice(settings.device):
        vertices, starts, dirs = (
            wp.array(np.float32(vectors), dtype=wp.vec3) for vectors in (points, *rays)
        )
        indices = wp.array(faces.ravel(), dtype=wp.int32)
        depth = wp.zeros(len(starts), dtype=float)
        kept = None if builds else wp.Mesh(vertices, indices)

        def reset() -> None:
            depth.zero_()
            wp.synchronize_device()

        def run() -> None:
            mesh = kept or wp.Mesh(vertices, indices)
            wp.launch(cast, len(starts), [mesh.id, starts, dirs, depth])
            wp.synchronize_device()

        figure = measure(run, reset, settings.seconds)
        found = depth.numpy()

    sample = np.random.default_rng(2).choice(len(found), CHECKED_RAYS)
    expected = [expected_depth(points, faces, rays[0][i], rays[1][i]) for i in sample]
    return Cell(figure, np.allclose(found[sample], expected, rtol=0, atol=TOLERANCE))


def time_step(settings: Settings) -> Cell:
    return time_casts(settings, camera_rays(RAYS * settings.scale), builds=True)


def time_scattered_step(settings: Settings) -> Cell:
    return time_casts(settings, scattered_rays(RAYS * settings.scale), builds=True)


def time_cast_alone(settings: Settings) -> Cell:
    return time_casts(settings, camera_rays(RAYS * settings.scale), builds=False)

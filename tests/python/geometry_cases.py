"""Shapes for the tests of Bvh and Mesh, and answers by brute force in float64."""

import numpy as np

import adjit as wp


def vec3s(values, **options):
    return wp.array(np.asarray(values, np.float32).reshape(-1, 3), dtype=wp.vec3, **options)


def ints(values):
    return wp.array(np.asarray(values, np.int32).ravel(), dtype=wp.int32)


def rounded(values):
    """What the values become in an array of float32."""
    return np.asarray(values, np.float32).astype(np.float64)


def make_mesh(points, faces, **options):
    return wp.Mesh(vec3s(points), ints(faces), **options)


# ------------------------------------------------------------------------------------------ shapes


def cube(cuts=1):
    """The surface of the cube from -1 to 1. Its sides share positions, but no indices."""
    line = np.linspace(-1, 1, cuts + 1)
    side = np.stack([*np.meshgrid(line, line, indexing="ij"), np.ones((cuts + 1,) * 2)], axis=-1)
    corner = np.arange((cuts + 1) ** 2).reshape(cuts + 1, -1)[:-1, :-1].reshape(-1, 1)
    cells = (corner + np.array([0, cuts + 1, cuts + 2, 0, cuts + 2, 1])).reshape(-1, 3)
    sides = [
        np.roll(side.reshape(-1, 3) * [way, 1, way], turn, axis=1)
        for way in (1, -1)
        for turn in range(3)
    ]
    faces = [cells + k * (cuts + 1) ** 2 for k in range(6)]
    return np.concatenate(sides), np.concatenate(faces)


def star(cuts=4):
    """A closed surface around the origin with sharp spikes, valleys and saddles."""
    points, faces = cube(cuts)
    points, welded = np.unique(points.round(9) + 0.0, axis=0, return_inverse=True)
    radii = np.random.default_rng(1).uniform(0.3, 1.5, (len(points), 1))
    points *= radii / np.linalg.norm(points, axis=1, keepdims=True)
    return rounded(points), welded.ravel()[faces]


def soup(count, seed=2):
    rng = np.random.default_rng(seed)
    points = rng.uniform(-1, 1, (count, 1, 3)) + rng.normal(0, 0.2, (count, 3, 3))
    return rounded(points.reshape(-1, 3)), np.arange(3 * count).reshape(-1, 3)


def degenerate_soup():
    """Faces that are points, segments and copies of others, among ordinary ones."""
    points, faces = soup(60)
    faces[:10, 1:] = faces[:10, :1]
    faces[10:20, 2] = faces[10:20, 1]
    points[faces[20:30, 2]] = points[faces[20:30, :2]].mean(axis=1)
    return rounded(points), np.concatenate([faces, *[faces[40:42]] * 20])


def edge_middles(points, faces):
    return ((points[faces] + points[np.roll(faces, 1, axis=1)]) / 2).reshape(-1, 3)


# ------------------------------------------------------------------------------------- brute force


def dot(a, b):
    return np.einsum("...k,...k", a, b)


def weighted(corners, u, v):
    return np.einsum("nc,nck->nk", np.stack([u, v, 1 - u - v], axis=1), corners)


def closest_points(corners, points):
    """To each point, on each face."""
    around = corners[None] - points[:, None, None]
    edges = np.roll(corners, -1, axis=1) - corners
    along = np.clip(-dot(around, edges) / np.maximum(dot(edges, edges), 1e-300), 0, 1)
    to_edges = around + along[..., None] * edges
    nearest = dot(to_edges, to_edges).argmin(axis=-1)
    to_edge = np.take_along_axis(to_edges, nearest[..., None, None], axis=2)[:, :, 0]

    normals = np.cross(edges[:, 0], edges[:, 1])
    heights = dot(around[:, :, 0], normals) / np.maximum(dot(normals, normals), 1e-300)
    above = (dot(np.cross(around, edges), normals[:, None]) > 0).all(axis=-1)
    return points[:, None] + np.where(above[..., None], heights[..., None] * normals, to_edge)


def face_distances(corners, points):
    return np.linalg.norm(closest_points(corners, points) - points[:, None], axis=-1)


def face_hits(corners, starts, dirs):
    """The t at which each ray meets each face, or infinity."""
    around = corners[None] - starts[:, None, None]
    volumes = dot(np.cross(around, np.roll(around, -1, axis=2)), dirs[:, None, None])
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    with np.errstate(all="ignore"):
        t = dot(around[:, :, 0], normals) / dot(dirs[:, None], normals)
    inside = (volumes > 0).all(axis=-1) | (volumes < 0).all(axis=-1)
    return np.where(inside & (t >= 0), t, np.inf)


def is_inside(corners, points):
    """By the parity of a ray in no special direction."""
    dirs = np.broadcast_to([0.3719, 0.8123, -0.4493], points.shape)
    return np.isfinite(face_hits(corners, points, dirs)).sum(axis=1) % 2 == 1


def box_distances(lowers, uppers, points):
    gaps = np.maximum(np.maximum(lowers - points[:, None], points[:, None] - uppers), 0)
    return np.linalg.norm(gaps, axis=-1)


def boxes_overlap(lowers, uppers, lows, highs):
    return ((lowers <= highs[:, None]) & (uppers >= lows[:, None])).all(axis=-1)


def boxes_on_rays(lowers, uppers, starts, dirs, limit):
    ends = (np.stack([lowers, uppers])[:, None] - starts[:, None]) / dirs[:, None]
    near, far = ends.min(axis=0).max(axis=-1), ends.max(axis=0).min(axis=-1)
    return np.maximum(near, 0) <= np.minimum(far, limit)

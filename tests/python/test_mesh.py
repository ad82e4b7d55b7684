"""Mesh: ray casts, closest points, signs and range queries against brute force."""

import numpy as np
import pytest

import adjit as wp
import geometry_cases as cases
from geometry_cases import ints, make_mesh, rounded, vec3s, weighted

MESHES = {
    "star": cases.star,
    "soup": lambda: cases.soup(300),
    "degenerate": cases.degenerate_soup,
    "one face": lambda: (np.eye(3), np.array([[0, 1, 2]])),
}


def random_points(count, seed=7):
    return rounded(np.random.default_rng(seed).uniform(-1.5, 1.5, (count, 3)))


# -------------------------------------------------------------------------------------------- rays


@wp.struct
class Cast:
    result: wp.bool
    anyhit: wp.bool
    crossings: int
    face: int
    t: float
    u: float
    v: float
    sign: float
    normal: wp.vec3


@wp.kernel
def cast_rays(
    mesh: wp.uint64,
    starts: wp.array[wp.vec3],
    dirs: wp.array[wp.vec3],
    max_t: float,
    group: int,
    casts: wp.array[Cast],
):
    i = wp.tid()
    root = wp.mesh_get_group_root(mesh, group)
    c = Cast()
    c.result = wp.mesh_query_ray(
        mesh, starts[i], dirs[i], max_t, c.t, c.u, c.v, c.sign, c.normal, c.face, root
    )
    c.anyhit = wp.mesh_query_ray_anyhit(mesh, starts[i], dirs[i], max_t, root)
    c.crossings = wp.mesh_query_ray_count_intersections(mesh, starts[i], dirs[i], root)
    casts[i] = c


def cast(mesh, starts, dirs, max_t=np.inf, group=0):
    starts, dirs = map(vec3s, np.broadcast_arrays(starts, dirs))
    casts = wp.zeros(len(starts), dtype=Cast)
    wp.launch(cast_rays, len(starts), [mesh.id, starts, dirs, max_t, group, casts])
    return casts.numpy()


def check_casts(mesh, corners, max_t=np.inf, group=0, wanted=True):
    starts = random_points(200)
    dirs = rounded(0.4 * random_points(200, seed=8) - starts)
    hits = np.where(wanted, cases.face_hits(corners, starts, dirs), np.inf)
    expected = hits.min(axis=1) < max_t
    got = cast(mesh, starts, dirs, max_t, group)
    assert expected.any()
    np.testing.assert_array_equal(got["result"], expected)
    np.testing.assert_array_equal(got["anyhit"], expected)
    np.testing.assert_array_equal(got["crossings"], np.isfinite(hits).sum(axis=1))

    got, hits, starts, dirs = got[expected], hits[expected], starts[expected], dirs[expected]
    faces = corners[got["face"]]
    normals = np.cross(faces[:, 1] - faces[:, 0], faces[:, 2] - faces[:, 0])
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    places = starts + hits.min(axis=1)[:, None] * dirs
    np.testing.assert_array_equal(got["face"], hits.argmin(axis=1))
    np.testing.assert_allclose(got["t"], hits.min(axis=1), atol=1e-5)
    np.testing.assert_allclose(weighted(faces, got["u"], got["v"]), places, atol=2e-5)
    np.testing.assert_allclose(got["normal"], normals, atol=1e-5)
    np.testing.assert_array_equal(got["sign"], -np.sign(cases.dot(normals, dirs)))


@pytest.mark.parametrize("max_t", [np.inf, 0.7])
@pytest.mark.parametrize("name", MESHES)
def test_casts_match_brute_force(device, name, max_t):
    points, faces = MESHES[name]()
    check_casts(make_mesh(points, faces), points[faces], max_t)


def test_a_cast_meets_every_level_of_the_deepest_tree(device):
    """Each bit of the groups and of the keys parts one face from the rest, and all overlap."""
    centers = np.concatenate(
        [np.kron(0.5 ** np.arange(1, 11)[:, None], np.eye(3)), np.ones((1, 3))]
    )
    centers = np.concatenate([np.zeros((31, 3)), centers, np.zeros((256, 3))])
    groups = np.concatenate([2 ** np.arange(31), np.zeros(len(centers) - 31)])
    points = centers[:, None] + 8 * np.array([[-1, -1, -1], [1, -1, 1], [0, 1, 0]])
    mesh = make_mesh(points, np.arange(points.size // 3), groups=ints(groups))
    got = cast(mesh, [[0.1, 0.2, -4], [0.1, 0.2, 4]], [[0, 0, 1], [0, 0, -1]], group=-5)
    np.testing.assert_array_equal(got["crossings"], len(centers))


def test_a_root_confines_a_cast_to_its_group(device):
    points, faces = cases.soup(300)
    groups = np.arange(300) % 3
    mesh = make_mesh(points, faces, groups=ints(groups))
    for group in range(3):
        check_casts(mesh, points[faces], group=group, wanted=groups == group)


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1, 1000), (1e-12, 0), (1e12, 0)])
@pytest.mark.parametrize("shape", [cases.star, cases.cube])
def test_no_ray_slips_through_an_edge_or_corner(device, shape, scale, shift):
    points, faces = shape(8)
    points = rounded(points * scale + shift)
    targets = np.concatenate([points, cases.edge_middles(points, faces)])
    mesh = make_mesh(points, faces)
    for start in rounded(np.array([[0, 0, 0], [0.11, -0.07, 0.13]]) * scale + shift):
        got = cast(mesh, start, targets - start)
        assert got["result"].all()
        assert (got["crossings"] % 2 == 1).all()


def test_rays_along_faces_and_edges_cross_a_closed_mesh_evenly(device):
    mesh = make_mesh(*cases.cube(4))
    line = np.linspace(-1, 1, 9)
    starts = np.stack(np.meshgrid(line, line, [-3.0]), axis=-1).reshape(-1, 3)
    for turn in range(3):
        got = cast(mesh, np.roll(starts, turn, axis=1), np.roll([0, 0, 1], turn))
        assert got["result"].all()
        np.testing.assert_allclose(got["t"], 2, rtol=1e-6)
        np.testing.assert_array_equal(got["crossings"], 2)


def test_rays_that_are_not_rays_miss(device):
    mesh = make_mesh(*cases.cube())
    odd = [[0, 0, 0], [np.nan, 0, 1], [np.inf, 0, 1]]
    for got in (cast(mesh, [0, 0, 0], odd), cast(mesh, odd[1:], [1, 0, 0])):
        assert not got["result"].any() and not got["anyhit"].any() and not got["crossings"].any()
    for max_t in (1.0, -1.0, np.nan):
        assert not cast(mesh, [0, 0, 0], [1, 0, 0], max_t)["result"].any()


# ------------------------------------------------------------------------------------------ points

BY_RAYS, BY_NORMAL, BY_PARITY, BY_WINDING, FURTHEST = range(5)


@wp.struct
class Found:
    result: wp.bool
    sign: float
    position: wp.vec3


@wp.kernel
def find_points(
    mesh: wp.uint64, way: int, points: wp.array[wp.vec3], bound: float, out: wp.array[Found]
):
    i = wp.tid()
    found, point = Found(), points[i]
    face, u, v = int(0), float(0), float(0)
    if way == BY_RAYS:
        result = wp.mesh_query_point(mesh, point, bound, found.sign, face, u, v)
    elif way == BY_NORMAL:
        result = wp.mesh_query_point_sign_normal(mesh, point, bound, found.sign, face, u, v)
    elif way == BY_PARITY:
        result = wp.mesh_query_point_sign_parity(mesh, point, bound, found.sign, face, u, v, 3)
    elif way == BY_WINDING:
        result = wp.mesh_query_point_sign_winding_number(mesh, point, bound, found.sign, face, u, v)
    else:
        result = wp.mesh_query_furthest_point_no_sign(mesh, point, bound, face, u, v)
    if result:
        out[i] = Found(True, found.sign, wp.mesh_eval_position(mesh, face, u, v))


def find(mesh, way, points, bound=np.inf):
    points = vec3s(points)
    out = wp.zeros(len(points), dtype=Found)
    wp.launch(find_points, len(points), [mesh.id, way, points, bound, out])
    return out.numpy()


def check_distances(mesh, way, points, bound, expected, is_found):
    got = find(mesh, way, points, bound)
    assert is_found.any()
    np.testing.assert_array_equal(got["result"], is_found)
    distances = np.linalg.norm(got["position"] - points, axis=1)
    np.testing.assert_allclose(distances[is_found], expected[is_found], atol=2e-6)


@pytest.mark.parametrize("name", MESHES)
def test_closest_and_furthest_points_match_brute_force(device, name):
    vertices, faces = MESHES[name]()
    mesh = make_mesh(vertices, faces)
    points = np.concatenate([random_points(200), vertices[faces[:30, 0]]])
    least = cases.face_distances(vertices[faces], points).min(axis=1)
    most = np.linalg.norm(vertices[faces.ravel()] - points[:, None], axis=-1).max(axis=1)
    for bound in (np.inf, 0.3):
        check_distances(mesh, BY_RAYS, points, bound, least, least < bound)
    for bound in (0.0, 2.5):
        check_distances(mesh, FURTHEST, points, bound, most, most > bound)


@pytest.mark.parametrize("scale", [2.0**-39, 2.0**39])
def test_closest_points_and_casts_do_not_depend_on_the_unit_of_length(device, scale):
    vertices, faces = cases.star()
    points = random_points(100)
    plain, scaled = (
        make_mesh(unit * vertices, faces, support_winding_number=True) for unit in (1, scale)
    )
    for way in (BY_RAYS, BY_NORMAL, BY_PARITY, BY_WINDING):
        expected, got = find(plain, way, points), find(scaled, way, scale * points)
        np.testing.assert_allclose(got["position"] / scale, expected["position"], atol=1e-5)
        np.testing.assert_array_equal(got["sign"], expected["sign"])
    times = cast(scaled, scale * points, -points)["t"] / scale
    np.testing.assert_allclose(times, cast(plain, points, -points)["t"], atol=1e-5)


@pytest.mark.parametrize("way", [BY_RAYS, BY_NORMAL, BY_PARITY, BY_WINDING])
def test_signs_are_right_beside_sharp_edges_and_corners(device, way):
    vertices, faces = cases.star()
    features = np.concatenate([vertices, cases.edge_middles(vertices, faces)[::3]])
    beside = [features + 0.02 * random_points(len(features), seed) for seed in range(4)]
    along_axes = [vertices - 0.05 * axis for axis in np.eye(3)]
    points = rounded(np.concatenate([random_points(100), *beside, *along_axes]))
    expected = np.where(cases.is_inside(vertices[faces], points), -1, 1)
    unwelded = (vertices[faces], np.arange(faces.size))
    for shape in ((vertices, faces), unwelded):
        mesh = make_mesh(*shape, support_winding_number=True)
        np.testing.assert_array_equal(find(mesh, way, points)["sign"], expected)


@pytest.mark.parametrize("way", [BY_RAYS, BY_NORMAL, BY_PARITY, BY_WINDING])
def test_signs_are_right_in_line_with_edges_and_corners(device, way):
    line = [-1.5, -1, -0.5, -0.25, 0, 0.25, 0.5, 1, 1.5]
    points = np.stack(np.meshgrid(line, line, line), axis=-1).reshape(-1, 3)
    points = points[np.abs(points).max(axis=1) != 1]
    signs = find(make_mesh(*cases.cube(4)), way, points)["sign"]
    np.testing.assert_array_equal(signs, np.sign(np.abs(points).max(axis=1) - 1))


def test_the_winding_number_sees_past_holes(device):
    vertices, faces = cases.cube(5)
    is_hole = (np.sort(np.abs(vertices[faces]).max(axis=1), axis=1)[:, 1] < 0.3).astype(bool)
    points = [[0, 0, 0], [0.1, 0.05, 0.1], [1.5, 0, 0], [-2, 0.1, 0]]
    mesh = make_mesh(vertices, faces[~is_hole], support_winding_number=True)
    np.testing.assert_array_equal(find(mesh, BY_RAYS, points)["sign"], 1)
    np.testing.assert_array_equal(find(mesh, BY_WINDING, points)["sign"], [-1, -1, 1, 1])
    mesh.points = vec3s(vertices + np.array([2, 0, 0]))
    np.testing.assert_array_equal(find(mesh, BY_WINDING, points)["sign"], [1, 1, -1, 1])


# ----------------------------------------------------------------------------------- range queries


@wp.kernel
def list_faces(
    meshes: wp.array[wp.uint64], centers: wp.array[wp.vec3], reach: float, counts: wp.array3d[int]
):
    i = wp.tid()
    mesh = meshes[i]
    low, high = centers[i] - wp.vec3(reach), centers[i] + wp.vec3(reach)
    face = int(0)
    query = wp.mesh_query_sphere(mesh, centers[i], reach)
    while wp.mesh_query_next(query, face):
        counts[0, i, face] += 1
    for face in wp.bvh_query_aabb(wp.mesh_get_bvh(mesh), low, high):
        counts[1, i, face] += 1
    query = wp.mesh_query_aabb(mesh, low, high)
    if wp.mesh_query_aabb_next(query, face):
        counts[2, i, face] += 1
    if wp.iter_next(query, face):
        counts[2, i, face] += 1
    for face in query:
        counts[2, i, face] += 1


def test_range_queries_match_brute_force_with_ids_from_an_array(device):
    shapes = [make() for make in MESHES.values()]
    meshes = [make_mesh(*shape) for shape in shapes]
    ids = wp.array(np.repeat([mesh.id for mesh in meshes], 40), dtype=wp.uint64)
    centers = random_points(len(ids))
    counts = wp.zeros((3, len(ids), 300), dtype=int)
    wp.launch(list_faces, len(ids), [ids, vec3s(centers), 0.5, counts])
    for k, (points, faces) in enumerate(shapes):
        rows, corners = slice(40 * k, 40 * (k + 1)), points[faces]
        near = cases.face_distances(corners, centers[rows]) <= 0.5
        boxes = corners.min(axis=1), corners.max(axis=1)
        overlap = cases.boxes_overlap(*boxes, centers[rows] - 0.5, centers[rows] + 0.5)
        assert near.any()
        np.testing.assert_array_equal(counts.numpy()[:, rows, : len(faces)], [near, *[overlap] * 2])


# -------------------------------------------------------------------------------------- the object


@wp.kernel
def read_face(mesh: wp.uint64, face: int, out: wp.array[wp.vec3]):
    out[0] = wp.mesh_eval_position(mesh, face, 0.5, 0.125)
    out[1] = wp.mesh_eval_velocity(mesh, face, 0.5, 0.125)
    out[2] = wp.mesh_eval_face_normal(mesh, face)
    out[3] = wp.mesh_get_point(mesh, 3 * face + 1)
    out[4] = wp.mesh_get_velocity(mesh, 3 * face + 1)
    out[5] = wp.mesh_get(mesh).points[wp.mesh_get_index(mesh, 3 * face)]


def test_kernels_read_positions_velocities_and_normals(device):
    points = 8 * np.eye(3)
    mesh = make_mesh(points, [[0, 0, 1], [2, 0, 1]])
    out = wp.zeros(6, dtype=wp.vec3)
    wp.launch(read_face, 1, [mesh.id, 0, out])
    np.testing.assert_array_equal(out.numpy()[:, 0], [5, 0, 0, 8, 0, 8])

    mesh.velocities = vec3s(-points)
    wp.launch(read_face, 1, [mesh.id, 1, out])
    expected = [[1, 3, 4], [-1, -3, -4], [3**-0.5] * 3, [8, 0, 0], [-8, 0, 0], [0, 0, 8]]
    np.testing.assert_allclose(out.numpy(), expected, rtol=1e-6)


def test_an_empty_mesh_has_no_answers(device):
    mesh = make_mesh([], [], support_winding_number=True)
    mesh.refit()
    assert not cast(mesh, [0, 0, 0], [1, 0, 0])["result"].any()
    for way in range(5):
        assert not find(mesh, way, [0, 0, 0], -1.0 if way == FURTHEST else np.inf)["result"].any()


def test_faces_with_a_corner_that_is_not_finite_are_left_out(device):
    points, faces = cases.soup(300)
    spoilt = points.copy()
    spoilt[0::9, 0], spoilt[4::9, 1] = np.nan, np.inf
    sound = np.arange(300) % 3 == 2
    mesh = make_mesh(spoilt, faces)
    check_casts(mesh, points[faces], wanted=sound)
    least = cases.face_distances(points[faces[sound]], random_points(100)).min(axis=1)
    check_distances(mesh, BY_RAYS, random_points(100), np.inf, least, least < np.inf)


def test_queries_follow_the_points(device):
    points, faces = cases.soup(300)
    mesh = make_mesh(points, faces)
    for seed, update in enumerate([mesh.refit, mesh.rebuild]):
        points, _ = cases.soup(300, seed)
        mesh.points.assign(vec3s(points))
        update()
        check_casts(mesh, points[faces])
    mesh.points = vec3s(points[::-1])
    check_casts(mesh, points[::-1][faces])


@pytest.mark.parametrize("index", [-1, 3])
def test_an_index_that_names_no_point_is_a_fault(device, index):
    with pytest.raises(wp.KernelFault, match="less than its number of points"):
        make_mesh(np.eye(3), [0, 1, 2, 0, 1, index])
        wp.synchronize_device()


def test_bad_input_is_named_and_changes_nothing(device):
    mesh = make_mesh(*cases.cube())
    with pytest.raises(ValueError, match="three for each face, but there are 4"):
        wp.Mesh(mesh.points, mesh.indices[:4])
    with pytest.raises(TypeError, match="indices must be a 1D array of i32, not a 2D"):
        wp.Mesh(mesh.points, mesh.indices.reshape((-1, 3)))
    with pytest.raises(ValueError, match="velocities must have 24 elements, not 2"):
        wp.Mesh(mesh.points, mesh.indices, mesh.points[:2])
    with pytest.raises(ValueError, match="points must have 24 elements, not 2"):
        mesh.points = mesh.points[:2]
    assert cast(mesh, [0, 0, 0], [1, 0, 0])["t"] == 1


@wp.kernel
def side_by_normal(mesh: wp.uint64, points: wp.array[wp.vec3], out: wp.array[float]):
    out[wp.tid()] = wp.mesh_query_point_sign_normal(mesh, points[wp.tid()], 1.0e6).sign


@pytest.mark.parametrize("sizes", [(10, 0.004, 0.004), (10, 10, 0.001), (10, 0.3, 0.0005)])
def test_points_around_a_needle_or_a_blade_are_outside(device, sizes):
    tilt = np.array([[2, -1, 2], [2, 2, -1], [-1, 2, 2]]) / 3
    corners = np.vstack([np.zeros(3), np.diag(sizes)]) @ tilt
    faces = [0, 2, 1, 0, 3, 2, 0, 1, 3, 1, 2, 3]
    mesh = wp.Mesh(wp.array(corners, dtype=wp.vec3), wp.array(faces, dtype=int))
    points = np.random.default_rng(0).normal(size=(20000, 3)) * 8
    points = points[np.any((points < -0.01) | (points > np.add(sizes, 0.01)), axis=1)] @ tilt
    out = wp.zeros(len(points))
    wp.launch(side_by_normal, len(points), [mesh.id, wp.array(points, dtype=wp.vec3), out])
    assert np.all(out.numpy() == 1)

"""Bvh: each kind of query against brute force, on ordinary and degenerate boxes."""

import numpy as np
import pytest

import adjit as wp
from geometry_cases import box_distances, boxes_on_rays, boxes_overlap, ints, rounded, vec3s

BOX, SPHERE, RAY, CAPSULE = range(4)
RADIUS = 0.25
LIMIT = 0.75
RAY_SLACK = 3e-6  # a ray may also list boxes that it misses by this much


@wp.func
def tally(query: wp.BvhQuery, limit: float, counts: wp.array[int]):
    item = int(0)
    while wp.bvh_query_next(query, item, limit):
        counts[item] += 1


@wp.kernel
def list_items(
    bvh: wp.uint64,
    kind: int,
    first: wp.array[wp.vec3],
    second: wp.array[wp.vec3],
    limit: float,
    groups: wp.array[int],
    counts: wp.array2d[int],
):
    i = wp.tid()
    root = -1
    if groups:
        root = wp.bvh_get_group_root(bvh, groups[i])
    if kind == BOX:
        query = wp.bvh_query_aabb(bvh, first[i], second[i], root)
    elif kind == SPHERE:
        query = wp.bvh_query_sphere(bvh, first[i], second[i].x, root)
    elif kind == RAY:
        query = wp.bvh_query_ray(bvh, first[i], second[i], root)
    else:
        query = wp.bvh_query_capsule(bvh, first[i], second[i], RADIUS, root)
    tally(query, limit, counts[i])


def listed(bvh, kind, first, second, limit=np.inf, groups=()):
    """How often each query lists each item."""
    first, second = vec3s(first), vec3s(second)
    counts = wp.zeros((len(first), len(bvh.lowers)), dtype=int)
    wp.launch(list_items, len(first), [bvh.id, kind, first, second, limit, ints(groups), counts])
    return counts.numpy()


def random_boxes(count, seed=0):
    rng = np.random.default_rng(seed)
    lowers = rng.uniform(-1, 1, (count, 3))
    return rounded(lowers), rounded(lowers + rng.uniform(0, 0.4, (count, 3)))


def check_queries(bvh, lowers, uppers, wanted=True, groups=()):
    """`wanted` says which items each of the 24 queries may list."""
    lows, highs = random_boxes(24, seed=5)
    dirs = rounded(np.random.default_rng(6).normal(size=lows.shape))
    radii = np.abs(dirs)
    for kind, second, expected in [
        (BOX, highs, boxes_overlap(lowers, uppers, lows, highs)),
        (SPHERE, radii, box_distances(lowers, uppers, lows) <= radii[:, :1]),
    ]:
        np.testing.assert_array_equal(
            listed(bvh, kind, lows, second, groups=groups), expected & wanted
        )
    for kind, radius, limit in [(RAY, 0, np.inf), (RAY, 0, LIMIT), (CAPSULE, RADIUS, LIMIT)]:
        must, may = (
            boxes_on_rays(lowers - margin, uppers + margin, lows, dirs, limit) & wanted
            for margin in (radius, radius + RAY_SLACK)
        )
        found = listed(bvh, kind, lows, dirs, limit, groups)
        np.testing.assert_array_equal(found, np.where(must == may, must, found > 0))


@pytest.mark.parametrize("count", [0, 1, 2, 3, 15, 16, 17, 255, 256, 257, 4500])
def test_queries_match_brute_force(device, count):
    lowers, uppers = random_boxes(count)
    check_queries(wp.Bvh(vec3s(lowers), vec3s(uppers)), lowers, uppers)


def degenerate_boxes():
    lowers, uppers = random_boxes(300)
    halving = 0.5 ** np.arange(100).repeat(3)[:, None] * np.tile(np.eye(3), (100, 1))
    return {
        "copies": (np.tile([-0.5] * 3, (300, 1)), np.tile([0.5] * 3, (300, 1))),
        "points": (lowers, lowers),
        "flat": (lowers * [1, 1, 0], uppers * [1, 1, 0]),
        "one centre": (-np.abs(lowers), np.abs(lowers)),
        "a deep tree": (halving, halving),
        "an outlier": (np.vstack([lowers, [3e38] * 3]), np.vstack([uppers, [3e38] * 3])),
        "half spaces": (np.where(lowers < -0.9, -np.inf, lowers), uppers),
    }


@pytest.mark.parametrize("name", degenerate_boxes())
def test_degenerate_boxes(device, name):
    lowers, uppers = map(rounded, degenerate_boxes()[name])
    check_queries(wp.Bvh(vec3s(lowers), vec3s(uppers)), lowers, uppers)


def test_boxes_that_are_inside_out_or_nan_are_empty(device):
    lowers, uppers = random_boxes(100)
    spoilt = lowers.copy()
    spoilt[::3, 1] = np.nan
    spoilt[1::3, 2] = uppers[1::3, 2] + 0.01
    bvh = wp.Bvh(vec3s(spoilt), vec3s(uppers))
    sound = np.arange(100) % 3 == 2
    check_queries(bvh, lowers, uppers, sound)
    np.testing.assert_array_equal(listed(bvh, BOX, [-np.inf] * 3, [np.inf] * 3)[0], sound)
    np.testing.assert_array_equal(listed(bvh, SPHERE, [0] * 3, [np.inf] * 3)[0], sound)


@pytest.mark.parametrize(
    ("kind", "first", "second", "expected"),
    [
        (BOX, [1, 1, 1], [2, 2, 2], 1),
        (BOX, [0.6, 0, 0], [0.4, 1, 1], 0),
        (BOX, [np.nan, 0, 0], [1, 1, 1], 0),
        (SPHERE, [3, 0.5, 0.5], [2, 0, 0], 1),
        (SPHERE, [0.5, 0.5, 0.5], [-1, 0, 0], 1),
        (SPHERE, [1.5, 0.5, 0.5], [-1, 0, 0], 0),
        (SPHERE, [np.nan, 0.5, 0.5], [1, 0, 0], 0),
        (RAY, [0, 0, -1], [0, 0, 1], 1),
        (RAY, [1, 1, -1], [-0.0, -0.0, 1], 1),
        (RAY, [1.001, 1, -1], [0, 0, 1], 0),
        (RAY, [0.5, 0.5, 0.5], [0, 0, 0], 1),
        (RAY, [-1, -1, -1], [0, 0, 0], 0),
        (RAY, [0.5, 0.5, 0.5], [np.nan, 0, 1], 0),
    ],
)
def test_edge_cases_of_the_unit_box(device, kind, first, second, expected):
    bvh = wp.Bvh(vec3s([0, 0, 0]), vec3s([1, 1, 1]))
    assert listed(bvh, kind, first, second).item() == expected


def test_a_root_confines_a_query_to_its_group(device):
    lowers, uppers = random_boxes(400)
    names = np.array([-(2**31), -1, 0, 7, 2**31 - 1, 8])
    groups = np.append(np.random.default_rng(3).choice(names[:-1], 399), names[-1])
    bvh = wp.Bvh(vec3s(lowers), vec3s(uppers), groups=ints(groups))
    asked = np.resize(names, 24)
    check_queries(bvh, lowers, uppers, groups == asked[:, None], asked)
    check_queries(bvh, lowers, uppers, groups=[5] * 24)  # No item has it, so its root is -1.


@pytest.mark.parametrize("update", [wp.Bvh.refit, wp.Bvh.rebuild])
def test_a_graph_follows_the_boxes(device, update):
    bvh = wp.Bvh(*map(vec3s, random_boxes(300)))
    with wp.ScopedCapture() as capture:
        update(bvh)
    for seed in (1, 2):
        lowers, uppers = random_boxes(300, seed)
        bvh.lowers.assign(vec3s(lowers))
        bvh.uppers.assign(vec3s(uppers))
        wp.capture_launch(capture.graph)
        check_queries(bvh, lowers, uppers)


def test_bad_input_is_named(device):
    three = vec3s(np.zeros(9))
    for error, message, arguments in [
        (TypeError, "`lowers` must be an adjit array, not ndarray", (np.zeros((3, 3)), three)),
        (ValueError, "uppers must be a 1D array of vec3, but none", (three, None)),
        (TypeError, "lowers must be a 1D array of vec3, not a 1D array of i32", (ints([1]), three)),
        (ValueError, "uppers must have 3 elements, not 2", (three, three[:2])),
        (ValueError, "groups must have 3 elements, not 1", (three, three, None, ints([0]))),
        (ValueError, "constructor is one of", (three, three, "octree")),
        (ValueError, "leaf size must be at least 1", (three, three, None, None, 0)),
        (TypeError, "leaf size must be an integer", (three, three, None, None, "4")),
    ]:
        with pytest.raises(error, match=message):
            wp.Bvh(*arguments)

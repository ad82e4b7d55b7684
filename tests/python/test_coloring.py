"""Graph colouring."""

import numpy as np
import pytest

import adjit as wp
from adjit.utils import graph_coloring_assign, graph_coloring_balance, graph_coloring_get_groups


def triangle_grid(n):
    nodes = np.arange(n * n).reshape(n, n)
    pairs = [(nodes[1:], nodes[:-1]), (nodes[:, 1:], nodes[:, :-1])]
    pairs.append((nodes[1:, 1:], nodes[:-1, :-1]))
    return np.concatenate([np.stack([a.ravel(), b.ravel()], 1) for a, b in pairs])


def is_proper(edges, colors):
    ends = colors.numpy()[edges]
    return ((ends[:, 0] != ends[:, 1]) | (edges[:, 0] == edges[:, 1])).all()


def test_a_search_finds_the_three_colours_of_a_triangle_grid(device):
    edges, colors = triangle_grid(30), wp.empty(900, int)
    assert graph_coloring_assign(wp.array(edges, int), colors) == 3 and is_proper(edges, colors)
    groups = graph_coloring_get_groups(colors, 3)
    assert [colors.numpy()[group.numpy()].tolist() for group in groups] == [
        [color] * 300 for color in range(3)
    ]


@pytest.mark.parametrize("algorithm", wp.utils.GraphColoringAlgorithm)
def test_balancing_keeps_a_colouring_proper(device, algorithm):
    edges = np.random.default_rng(0).integers(0, 2000, (8000, 2))
    given, colors = wp.array(edges, int), wp.empty(2000, int)
    count = graph_coloring_assign(given, colors, algorithm)
    assert is_proper(edges, colors) and count <= 8
    with pytest.warns(wp.AdjitWarning, match="after 3 moves"):
        assert graph_coloring_balance(given, colors, count, 1.1, max_iterations=3) > 1.1
    ratio = graph_coloring_balance(given, colors, count, 1.1)
    sizes = np.bincount(colors.numpy())
    assert is_proper(edges, colors) and ratio == sizes.max() / sizes.min() <= 1.1


def test_empty_graphs_and_mistakes(device):
    no_edges = wp.empty((0, 2), int)
    assert graph_coloring_assign(no_edges, wp.empty(0, int)) == 0
    assert graph_coloring_balance(no_edges, wp.empty(0, int), 0, 1.1) == 1
    with pytest.raises(wp.ArgumentError, match="has the node 2"):
        graph_coloring_assign(wp.array([[0, 2]], int), wp.empty(2, int))
    with pytest.raises(wp.ArgumentTypeError, match="edges"):
        graph_coloring_assign(wp.zeros(2, int), wp.empty(2, int))
    with pytest.raises(wp.ArgumentError, match="has the colour 5"):
        graph_coloring_balance(no_edges, wp.full(2, 5, int), 2, 1.1)

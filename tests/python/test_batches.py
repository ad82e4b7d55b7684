"""A batch of worlds, whose tables belong to the last axis, gets its lanes along the first."""

import numpy as np
import pytest

import adjit as wp

SOURCE = """kernel k(parents: i32[], lengths: f32[], angles: f32[,], out: f32[,], count: i32[],
                     slots: i32[,]) {
    let world, body = tid()
    var link = body
    var height = 0.0
    while link >= 0 {
        height += lengths[link] * sin(angles[world, link])
        link = parents[link]
    }
    out[world, body] = height
    slots[world, body] = atomic_add(count, 0, 1)
}"""
PARENTS = [-1, 0, 1, 0, 3, 4, -1]


def launch(worlds, parents=PARENTS, **options):
    module = wp.Module("batch", SOURCE)
    module.options.update(options)
    kernel = module.get_kernel("k")
    angles = np.random.default_rng(0).normal(size=(worlds, len(parents))).astype(np.float32)
    inputs = [wp.array(parents, dtype=int), wp.full(len(parents), 2.0), wp.array(angles)]
    out, slots = wp.zeros(angles.shape), wp.zeros(angles.shape, dtype=int)
    wp.launch(kernel, angles.shape, [*inputs, out, wp.zeros(1, dtype=int), slots])
    return kernel, angles, out.numpy(), slots.numpy()


@pytest.mark.parametrize("worlds", [1, 37, 5000])
def test_each_world_gets_its_own_result(device, worlds):
    kernel, angles, out, slots = launch(worlds)
    expected = 2 * np.sin(angles)
    for body, parent in enumerate(PARENTS):
        expected[:, body] += expected[:, parent] if parent >= 0 else 0
    np.testing.assert_allclose(out, expected, atol=1e-5)
    assert sorted(slots.ravel()) == list(range(slots.size))
    if device == "cpu":
        lanes_share_links = "vi32 link" not in kernel.emit()
        assert lanes_share_links == (worlds > 1)


def test_deterministic_slots_keep_the_order_of_threads(device):
    slots = launch(100, deterministic=True)[3]
    assert slots.ravel().tolist() == list(range(slots.size))


def test_a_fault_names_the_thread_as_it_was_launched():
    with wp.ScopedDevice("cpu"), pytest.raises(wp.KernelFault, match=r"thread \(0, 2\)"):
        launch(16, [-1, 0, 9])

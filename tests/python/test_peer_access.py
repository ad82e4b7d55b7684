"""Peer access, on each pair of devices that this machine has."""

import itertools

import numpy as np
import pytest

import adjit as wp

MEMORY = (wp.is_peer_access_supported, wp.is_peer_access_enabled, wp.set_peer_access_enabled)
POOL = (wp.is_mempool_access_supported, wp.is_mempool_access_enabled, wp.set_mempool_access_enabled)
both_kinds = pytest.mark.parametrize("functions", [MEMORY, POOL], ids=["memory", "pool"])


@wp.kernel
def doubled(x: wp.array(dtype=float), out: wp.array(dtype=float)):
    out[wp.tid()] = 2.0 * x[wp.tid()]


def gpu_pairs():
    pairs = list(itertools.permutations(wp.get_cuda_devices(), 2))
    if not pairs:
        pytest.skip("needs two GPUs")
    return pairs


@both_kinds
def test_the_cpu_has_no_peers(device, functions):
    supported, enabled, enable = functions
    for pair in [("cpu", device), (device, "cpu")]:
        with pytest.raises(ValueError, match="between GPUs"):
            enable(*pair, True)
        enable(*pair, False)
        assert (supported(*pair), enabled(*pair)) == (False, False)


@both_kinds
def test_a_gpu_always_reaches_itself(device, functions):
    if device == "cpu":
        pytest.skip("for GPUs")
    supported, enabled, enable = functions
    for setting in [True, False]:
        enable(device, device, setting)
        assert (supported(device, device), enabled(device, device)) == (True, True)


@both_kinds
def test_two_gpus_follow_the_setting(functions):
    supported, enabled, enable = functions
    for pair in gpu_pairs():
        if supported(*pair):
            for setting in [True, True, False, False]:
                enable(*pair, setting)
                assert (enabled(*pair), enabled(*pair[::-1])) == (setting, False)
            continue
        with pytest.raises(RuntimeError, match="cannot access") as caught:
            enable(*pair, True)
        assert not isinstance(caught.value, ValueError)
        enable(*pair, False)
        assert not enabled(*pair)


@pytest.mark.parametrize(
    ("scope", "enabled"),
    [
        (wp.ScopedPeerAccess, wp.is_peer_access_enabled),
        (wp.ScopedMempoolAccess, wp.is_mempool_access_enabled),
    ],
)
def test_a_scope_restores_the_setting(device, scope, enabled):
    for target in wp.get_devices():
        before = enabled(target, device)
        wanted = wp.is_mempool_access_supported(target, device)
        with scope(target, device, wanted):
            assert enabled(target, device) == wanted
        assert enabled(target, device) == before
    with pytest.raises(ValueError, match="between GPUs"), scope("cpu", device, True):
        pass


def test_a_copy_to_any_device_is_differentiable(device):
    for other in wp.get_devices():
        x = wp.array(np.arange(6), dtype=float, requires_grad=True)
        out = wp.zeros(3, device=other, requires_grad=True)
        with wp.Tape() as tape:
            wp.launch(doubled, 3, [wp.clone(x[::2], other), out], device=other)
        tape.backward(grads={out: wp.array([1, 2, 3], float, device=other)})
        assert (out.list(), x.grad.list()) == ([0, 4, 8], [2, 0, 4, 0, 6, 0])


def test_a_copy_takes_no_stream_of_a_third_device():
    for owner, other in gpu_pairs():
        x = wp.zeros(1, device=owner)
        with pytest.raises(ValueError, match=f"cannot go on a stream of {other}"):
            wp.copy(wp.empty_like(x), x, stream=wp.Stream(other))


def test_a_launch_takes_a_peers_array_only_with_access():
    for target, peer in gpu_pairs():
        x = wp.array(np.arange(100), dtype=float, device=target, requires_grad=True)
        out = wp.zeros(100, dtype=float, device=peer, requires_grad=True)
        with pytest.raises(ValueError, match="copy it there"):
            wp.launch(doubled, dim=100, inputs=[x, out], device=peer)
        if not wp.is_peer_access_supported(target, peer):
            continue
        wp.set_peer_access_enabled(target, peer, True)
        with wp.Tape() as tape:
            wp.launch(doubled, dim=100, inputs=[x, out], device=peer)
        np.testing.assert_array_equal(out.numpy(), 2 * np.arange(100))
        tape.backward(grads={out: wp.ones_like(out)})
        np.testing.assert_array_equal(x.grad.numpy(), 2)
        wp.set_peer_access_enabled(target, peer, False)

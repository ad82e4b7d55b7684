"""adjit.instrument.inject_fault and fault_campaign."""

import collections

import numpy as np
import pytest

import adjit as wp
from adjit.instrument import count_ops, fault_campaign, inject_fault

N = 1100  # More than the largest block.
MARGIN = 64
SENTINEL = -7.0


@wp.kernel(check_bounds=False)
def double(x: wp.array2d(dtype=float), y: wp.array2d(dtype=float)):
    i, j = wp.tid()
    y[i, j] = 2.0 * x[i, j]


@wp.kernel
def mixed(x: wp.array(dtype=float), trips: wp.array(dtype=int), out: wp.array(dtype=wp.vec4)):
    i = wp.tid()
    table = wp.zeros(shape=8, dtype=float)
    count = trips[i]
    k = int(0)
    while k != count:
        table[k % 8] += x[i]
        k += 1
    out[i][count % 4] = wp.min(table[0], 1.5)


def mixed_arguments():
    rng = np.random.default_rng(2)
    padded = wp.full(N + 2 * MARGIN, SENTINEL, dtype=wp.vec4)
    x, trips = rng.random(N, np.float32), rng.integers(0, 12, N, np.int32)
    return padded, [wp.array(x), wp.array(trips), padded[MARGIN:-MARGIN]]


def flip_double(name, bit, skip=0, **more):
    """Flip a bit in an op of that name, in thread (1, 2) of a view with margins."""
    padded = wp.full((4, 3 + 2 * MARGIN), SENTINEL)
    args = [wp.full((2, 3), 1.5), padded[1:3, MARGIN:-MARGIN]]
    ops = count_ops(double, (2, 3), args).count() // 6 - 1
    names = [inject_fault(double, (2, 3), args, thread=5, op=op, bit=0).name for op in range(ops)]
    op = [op for op, found in enumerate(names) if found == name][skip]
    padded.fill_(SENTINEL)
    return inject_fault(double, (2, 3), args, thread=(1, 2), op=op, bit=bit, **more), padded.numpy()


def test_the_chosen_bit_of_the_chosen_result_flips(device):
    trial, padded = flip_double("mul", 22)
    assert padded[1:3, MARGIN:-MARGIN].tolist() == [[3, 3, 3], [3, 3, 2]]
    assert (trial.outcome, trial.thread, trial.type) == ("corrupted", 5, "f32")
    assert (trial.file, trial.source) == (__file__, "y[i, j] = 2.0 * x[i, j]")


def test_a_change_within_the_tolerance_is_masked(device):
    assert flip_double("load", 0)[0].outcome == "corrupted"
    assert flip_double("load", 0, tolerance=1e-6)[0].outcome == "masked"


@pytest.mark.parametrize(
    ("name", "skip", "bit"), [("tid", 1, 2), ("index", 3, 2), ("index", 2, 63)]
)
def test_a_flipped_index_traps_even_without_bounds_checks(device, name, skip, bit):
    trial, padded = flip_double(name, bit, skip)
    assert trial.outcome == "trapped"
    assert "is out of range" in trial.message
    assert "thread (1, 2)" in trial.message
    padded[1:3, MARGIN:-MARGIN] = SENTINEL
    assert (padded == SENTINEL).all()


def test_no_flip_in_any_op_reaches_outside_a_local_an_element_or_an_array(device):
    padded = wp.full(3, SENTINEL, dtype=wp.vec4)
    args = [wp.ones(1), wp.array([2], dtype=int), padded[1:2]]
    trials = fault_campaign(mixed, 1, args, trials=600).trials
    messages = " ".join(trial.message for trial in trials)
    for part in ("out of range for length 8", "out of range for 'out'", "not that of a component"):
        assert part in messages
    assert (padded.numpy() == SENTINEL).all()


def test_every_drawn_site_is_hit_whatever_the_block_size(device, monkeypatch):
    padded, args = mixed_arguments()
    campaigns = [
        fault_campaign(mixed, N, args, trials=120, seed=5, block_dim=block_dim)
        for block_dim in (64, 256, 1024)
    ]
    assert campaigns[0] == campaigns[1] == campaigns[2]
    outcomes = campaigns[0].outcomes
    assert outcomes.pop("missed") == 0
    assert all(outcomes.values())
    assert max(trial.thread for trial in campaigns[0].trials) >= 1024
    assert (padded.numpy() == SENTINEL).all()
    assert f"hung      {outcomes['hung']:>8}" in str(campaigns[0])
    assert fault_campaign(mixed, N, args, trials=5, seed=6).trials != campaigns[0].trials[:5]

    monkeypatch.setattr(wp.config, "interpret", True)
    with wp.ScopedDevice("cpu"):
        interpreted = fault_campaign(mixed, N, mixed_arguments()[1], trials=6, seed=5)
    assert interpreted.trials == campaigns[0].trials[:6]


def test_a_trial_of_a_campaign_can_be_repeated_alone(device):
    trials = fault_campaign(mixed, N, mixed_arguments()[1], trials=120, seed=5).trials
    for trial in {trial.outcome: trial for trial in trials}.values():
        site = {"thread": trial.thread, "op": trial.op, "bit": trial.bit}
        assert inject_fault(mixed, N, mixed_arguments()[1], **site) == trial


def test_sites_are_drawn_in_proportion_to_the_counts(device):
    args = [wp.ones(2), wp.array([1, 20], dtype=int), wp.zeros(2, wp.vec4)]
    trials = fault_campaign(mixed, 2, args, trials=1000, op_budget=1000).trials
    rows = count_ops(mixed, 2, args).rows
    counts = collections.Counter()
    for row in rows:
        if row.op not in ("if", "store", "local_store"):
            counts[row.op] += row.count
    drawn = collections.Counter(trial.name for trial in trials)
    assert set(drawn) <= set(counts)
    for name, count in counts.items():
        expected = len(trials) * count / counts.total()
        assert abs(drawn[name] - expected) < 4 * expected**0.5 + 1, name
    assert {trial.bit for trial in trials if trial.type == "i32" and trial.name == "add"} == {
        *range(32)
    }


def test_the_order_of_a_shared_sum_is_no_corruption_and_tapes_are_unharmed(device):
    @wp.kernel
    def squares(x: wp.array(dtype=float), total: wp.array(dtype=float)):
        total[0] += wp.max(x[wp.tid()], 0.0) ** 2.0

    values = np.random.default_rng(3).normal(size=N).astype(np.float32)
    x, total = wp.array(values, requires_grad=True), wp.zeros(1, requires_grad=True)
    with wp.Tape() as tape:
        wp.launch(squares, N, [x, total])
    before = total.numpy().copy()
    campaign = fault_campaign(squares, N, [x, total], trials=100)
    assert campaign.outcomes["trapped"] > 0
    lowest = [trial for trial in campaign.trials if trial.type == "f32" and trial.bit < 8]
    assert {trial.outcome for trial in lowest} == {"masked"}

    assert total.numpy() == before
    tape.backward(total)
    np.testing.assert_allclose(x.grad.numpy(), 2 * np.maximum(values, 0), rtol=1e-6)


def test_mistakes_are_refused_and_change_nothing(device):
    y = wp.zeros((2, 3))
    args = [wp.ones((2, 3)), y]
    for site, message in [
        ({"thread": 6, "op": 0, "bit": 0}, "no thread 6 in a launch of 6"),
        ({"thread": (0, 3), "op": 0, "bit": 0}, r"no thread \(0, 3\)"),
        ({"thread": 0, "op": 8, "bit": 0}, "runs 8 ops with a result"),
        ({"thread": 0, "op": 0, "bit": 32}, "'tid', whose i32 result has no bit 32"),
        ({"thread": 0, "op": -1, "bit": 0}, "`op` is from 0"),
        ({"thread": 0, "op": 0, "bit": 0, "tolerance": -1.0}, "tolerance"),
    ]:
        with pytest.raises(wp.ArgumentError, match=message):
            inject_fault(double, (2, 3), args, **site)
    with pytest.raises(wp.KernelFault, match="index 2 is out of range"):
        fault_campaign(double, (3, 3), args, trials=1)
    with pytest.raises(wp.ArgumentError, match="no threads"):
        fault_campaign(double, (0, 3), args, trials=1)
    assert not y.numpy().any()
    with pytest.raises(wp.ArgumentError, match="op budget of 20 with no bit flipped"):
        fault_campaign(mixed, N, mixed_arguments()[1], trials=1, op_budget=20)


def test_native_code_is_refused(device):
    @wp.func_native("*(x + i) = 1.0f;")
    def put(x: wp.array(dtype=float), i: int): ...

    @wp.kernel
    def call(x: wp.array(dtype=float)):
        put(x, wp.tid())

    with pytest.raises(wp.Error, match="native code"):
        fault_campaign(call, 4, [wp.zeros(4)], trials=1)


def test_the_arrays_behind_an_id_are_counted_and_guarded(device):
    @wp.kernel
    def neighbours(grid: wp.uint64, points: wp.array(dtype=wp.vec3), found: wp.array(dtype=int)):
        i = wp.tid()
        for j in wp.hash_grid_query(grid, points[i], 0.3):
            found[i] += int(wp.length(points[j] - points[i]) < 0.3)

    places = np.random.default_rng(4).random((50, 3), np.float32)
    points, found = wp.array(places, dtype=wp.vec3), wp.zeros(50, dtype=int)
    grid = wp.HashGrid(4, 4, 4)
    grid.build(points, 0.3)
    campaign = fault_campaign(neighbours, 50, [grid.id, points, found], trials=100)
    assert campaign.outcomes["trapped"] > 0
    assert campaign.outcomes["missed"] == 0

    counts = count_ops(neighbours, 50, [grid.id, points, found])
    near = np.linalg.norm(places[:, None] - places, axis=2) < 0.3
    assert found.numpy().tolist() == near.sum(axis=1).tolist()
    assert near.sum() <= counts.count("norm") <= 50 * 50

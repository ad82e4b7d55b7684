"""Bundles: each kind of launch runs with no compiler, and gives what the source gives."""

import contextlib
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import adjit as wp
from test_command import needs_lld

pytestmark = pytest.mark.filterwarnings("error")  # A bundled kernel warns if it has to compile.

SOURCE = """
kernel mix(x: f32[], y: f32[], picks: i32[], scale: f32, out: f32[]) {
    let i = tid()
    out[i] = scale * x[i] * y[picks[i]] + x[i] * x[i]
}

kernel advance(states: f32[,], t: i32, trips: i32) {
    let i = tid()
    for trip in 0..trips {
        states[t + 1, i] = states[t + 1, i] * 0.5 + states[t, i] * states[t, i]
    }
}

// Only `x` can be differentiated, since the result of the atomic depends on `amounts`.
kernel tally(x: f32[], amounts: f32[], totals: f32[], out: f32[]) {
    let i = tid()
    out[i] = x[i] * x[i] * atomic_add(totals, i, amounts[i])
}

kernel twice(x: T[]) { x[tid()] = x[tid()] + x[tid()] }
"""
COUNT = 37
VALUES = np.linspace(0.25, 1.25, 4 * COUNT, dtype=np.float32)
PICKS = np.arange(COUNT, dtype=np.int32) * 7 % 11


def own_target(device):
    found = wp.get_device(device)
    if found.is_cuda:
        return f"sm_{found.arch}"
    return os.environ.get("ADJIT_CPU_LEVEL") or ("neon" if "aarch" in os.uname()[4] else "sse2")


def foreign_level():
    return "sse2" if "aarch" in os.uname()[4] else "neon"


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """Gives the path of SOURCE's bundle for a device."""
    folder = tmp_path_factory.mktemp("bundles")

    def save(device):
        path = folder / f"{own_target(device)}.ajb"
        if not path.exists():
            module = wp.Module("kernels.aj", SOURCE)
            wp.launch(module.get_kernel("twice"), 0, [wp.zeros(1, dtype=wp.int32)])
            wp.save_bundle(path, module, own_target(device))
        return path

    return save


@pytest.fixture
def bundle(device, saved, monkeypatch):
    module = wp.Module.load(saved(device))
    monkeypatch.setenv("ADJIT_CLANG", "no-such-clang")
    return module


def array(values, requires_grad=True):
    return wp.array(values, requires_grad=requires_grad)


def mix(module, x, y, out, scale=1.5, dim=COUNT, picks=PICKS, **keywords):
    wp.launch(module.get_kernel("mix"), dim, [x, y, array(picks, False), scale, out], **keywords)


# Each scenario launches under a tape, and returns its output and then its inputs.


def apart(module):
    x, y, out = (array(VALUES[k : k + COUNT]) for k in range(3))
    mix(module, x, y, out)
    return out, x, y


def one_input_differentiated(module):
    x, y, out = array(VALUES, False), array(VALUES), array(VALUES)
    mix(module, x, y, out)
    return out, y


def a_lent_gradient(module):
    x, between, out = array(VALUES), array(VALUES, False), array(VALUES)
    mix(module, x, x, between)
    mix(module, between, x, out)
    return out, x


def strided(module):
    x, out = array(VALUES), array(VALUES)
    mix(module, x[::-2], x[1::3], out[::4])
    return out, x


def in_place(module):
    x, y = array(VALUES), array(VALUES)
    mix(module, x, y, x)
    return x, y


def more_axes(module):
    x, y, out = (array(VALUES) for _ in range(3))
    mix(module, x, y, out, dim=(COUNT, 1, 1))
    return out, x, y


def a_differentiated_scalar(module):
    x, out, scale = array(VALUES), array(VALUES), wp.Parameter(1.5)
    mix(module, x, x, out, scale)
    return out, x, scale


def an_unrecorded_overwrite(module):
    x, y, out = (array(VALUES) for _ in range(3))
    mix(module, x, y, out)
    mix(module, y, x, out, dim=5, record_tape=False)
    mix(module, out[:3], y, out[:3], dim=3, record_tape=False)
    return out, x, y


def logged_steps(module):
    states = array(VALUES.reshape(4, COUNT) / 2)
    for t in (0, 1, -2):  # The last needs the checks that wrap an index.
        wp.launch(module.get_kernel("advance"), COUNT, [states, t, 3])
    return (states,)


def copies_between_launches(module):
    x, y, out = (array(VALUES) for _ in range(3))
    wp.copy(y[::2], x[1::2])
    mix(module, x, y, out)
    return out, x


def the_inputs_that_are_not_refused(module):
    x, amounts, totals, out = (array(VALUES, k in (0, 3)) for k in range(4))
    wp.launch(module.get_kernel("tally"), COUNT, [x, amounts, totals, out])
    return out, x


def differentiate(scenario, module):
    with wp.Tape() as tape:
        out, *inputs = scenario(module)
    values = out.numpy().copy()
    tape.backward(grads={out: wp.array(values + 1)})
    gradients = [each.grad for each in (out, *inputs)]
    return values, *(each.numpy() if isinstance(each, wp.array) else each for each in gradients)


@pytest.mark.parametrize(
    "scenario",
    [
        apart,
        one_input_differentiated,
        a_lent_gradient,
        strided,
        in_place,
        more_axes,
        a_differentiated_scalar,
        an_unrecorded_overwrite,
        logged_steps,
        copies_between_launches,
        the_inputs_that_are_not_refused,
    ],
)
def test_a_launch_and_its_gradient_match_the_interpreter(bundle, scenario):
    reference = wp.Module("kernels.aj", SOURCE)
    reference.options["interpret"] = True
    with wp.ScopedDevice("cpu"):
        expected = differentiate(scenario, reference)
    assert np.any(expected[-1])
    for got, wanted in zip(differentiate(scenario, bundle), expected, strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-5)


def test_a_large_scatter_is_shared_out_safely(bundle):
    count = 1 << 20
    picks = np.arange(count, dtype=np.int32) % 8
    ones = np.ones(count, np.float32)
    for overlaps in (False, True):
        x, y, out = array(ones), array(ones[:8]), array(ones)
        with wp.Tape() as tape:
            mix(bundle, x, y, x if overlaps else out, 1.0, count, picks)
        tape.backward(grads={x if overlaps else out: wp.array(ones)})
        np.testing.assert_array_equal(y.grad.numpy(), count // 8)
        np.testing.assert_array_equal(x.grad.numpy(), 3)


def test_the_fastest_variant_that_suits_is_taken(bundle, monkeypatch, capsys):
    monkeypatch.setattr(wp.config, "verbose", True)
    states = wp.zeros((4, COUNT))
    overlapping = wp.array(ptr=states.ptr, dtype=float, shape=(4, 1), strides=(0, 4))
    for given, t in [(states, 0), (states, -2), (states[:, ::2], 0), (overlapping, 0)]:
        wp.launch(bundle.get_kernel("advance"), 1, [given, t, 1])
    printed = capsys.readouterr()
    assert re.findall(r"variant (\d) of 4", printed.out + printed.err) == ["1", "2", "3", "4"]


@pytest.mark.parametrize(("first", "copied"), [(8, False), (7, True)])
def test_a_tape_keeps_only_the_rows_that_the_adjoint_reads(bundle, first, copied):
    x, y, out = (array(VALUES) for _ in range(3))
    with wp.Tape() as tape:
        mix(bundle, x, y, out, dim=8)
        x[first:].zero_()
    assert bool(tape.snapshot_bytes) == copied


@pytest.mark.parametrize("pitch", [4, 2])
def test_rows_that_overlap_pass_the_gradient_to_what_stayed(device, tmp_path, monkeypatch, pitch):
    source = "kernel rows(x: f32[,], n: i32, y: f32[]) { let i, j = tid(); y[i * n + j] = x[i, j] }"
    wp.save_bundle(tmp_path / "rows.ajb", wp.Module("rows.aj", source), own_target(device))
    monkeypatch.setenv("ADJIT_CLANG", "no-such-clang")
    kernel = wp.Module.load(tmp_path / "rows.ajb").get_kernel("rows")
    values = VALUES[:12].reshape(3, 4)
    x, y = array(values), wp.zeros(12, requires_grad=True)
    with wp.Tape() as tape:
        wp.launch(kernel, (3, 4), [x, pitch, y])
    tape.backward(grads={y: wp.ones(12)})
    np.testing.assert_array_equal(x.grad.numpy(), np.isin(values, y.numpy()))


def test_a_stored_direction_needs_no_compiler(device, tmp_path, monkeypatch):
    source = """kernel split(v: vec3[], n: vec3[], t: f32[]) {
            n[0] = normalize(v[0]); t[tid()] = length(v[0]) }
        kernel join(n: vec3[], t: f32[], y: f32[]) { y[0] = 7 * n[0].x * t[0] }"""
    wp.save_bundle(tmp_path / "parts.ajb", wp.Module("parts.aj", source), own_target(device))

    def gradient(vector):
        module = wp.Module.load(tmp_path / "parts.ajb")
        v = wp.array([vector], dtype=wp.vec3, requires_grad=True)
        n, t, y = wp.zeros_like(v), array(VALUES[:1]), array(VALUES[:1])
        with wp.Tape() as tape:
            wp.launch(module.get_kernel("split"), 1, [v, n, t])
            wp.launch(module.get_kernel("join"), 1, [n, t, y])
        tape.backward(y)
        return v.grad.numpy()

    monkeypatch.setenv("ADJIT_CLANG", "no-such-clang")
    if device == "cpu":
        np.testing.assert_allclose(gradient([3, 0, 4]), [[7, 0, 0]], atol=1e-5)
    monkeypatch.undo()
    with pytest.warns(wp.AdjitWarning), pytest.raises(wp.GradientError, match="vector is zero"):
        gradient([0, 0, 0])


def test_a_refusal_names_its_line(bundle):
    x, amounts, totals, out = (array(VALUES) for _ in range(4))
    with wp.Tape() as tape:
        wp.launch(bundle.get_kernel("tally"), COUNT, [x, amounts, totals, out])
    with pytest.raises(wp.GradientError, match=r"kernels\.aj:17:.*result of a float atomic"):
        tape.backward(grads={out: wp.ones_like(out)})


@pytest.mark.parametrize(("dim", "thread"), [(COUNT, "5"), ((COUNT, 1), r"\(5, 0\)")])
def test_a_fault_names_its_line_array_and_thread(bundle, dim, thread):
    picks = np.where(np.arange(COUNT) == 5, 999, PICKS).astype(np.int32)
    message = rf"kernels\.aj:4:.*index 999 .* 'y', of shape \(148,?\).*thread {thread}\)\n +out\["
    with pytest.raises(wp.KernelFault, match=message):
        mix(bundle, array(VALUES), array(VALUES), array(VALUES), dim=dim, picks=picks)
        wp.synchronize_device()


def test_a_graph_holds_bundled_launches(bundle):
    x = wp.ones(COUNT, dtype=wp.int32)
    with wp.ScopedCapture() as capture:
        wp.launch(bundle.get_kernel("twice"), COUNT, [x])
    for _ in range(3):
        wp.capture_launch(capture.graph)
    np.testing.assert_array_equal(x.numpy(), 8)


@contextlib.contextmanager
def compiling_from_source(device, monkeypatch, reason):
    """On the CPU, that first fails for want of Clang."""
    with pytest.warns(wp.AdjitWarning, match=f"{reason}; so it was compiled from its source"):

        def attempt(launch):
            if device == "cpu":
                with pytest.raises(wp.CompilerError, match=f"{reason}.*Clang was not found"):
                    launch()
            monkeypatch.undo()
            launch()

        yield attempt


def test_a_bundle_that_is_made_anew_keeps_its_types(device, saved, tmp_path, monkeypatch):
    old = wp.Module.load(saved(device)).get_kernel("twice")
    wp.save_bundle(tmp_path / "anew.ajb", [old], own_target(device))
    monkeypatch.setenv("ADJIT_CLANG", "no-such-clang")
    x = wp.ones(3, dtype=wp.int32)
    wp.launch(wp.Module.load(tmp_path / "anew.ajb").get_kernel("twice"), 3, [x])
    np.testing.assert_array_equal(x.numpy(), 2)


def test_other_types_need_a_compiler(bundle, device, monkeypatch):
    x = wp.ones(3)
    with compiling_from_source(device, monkeypatch, "'twice' for these types") as attempt:
        attempt(lambda: wp.launch(bundle.get_kernel("twice"), 3, [x]))
    np.testing.assert_array_equal(x.numpy(), 2)


@pytest.mark.parametrize(("option", "value"), [("fuse_fp", 0), ("verify_fp", 1)])
def test_other_options_need_a_compiler(bundle, device, monkeypatch, option, value):
    x = wp.ones(3, dtype=wp.int32)
    bundle.options[option] = value
    with compiling_from_source(device, monkeypatch, f"'twice' with {option}={value}") as attempt:
        attempt(lambda: wp.launch(bundle.get_kernel("twice"), 3, [x]))
    np.testing.assert_array_equal(x.numpy(), 2)


def test_forward_mode_needs_a_compiler(bundle, device, monkeypatch):
    x, y, out = (array(VALUES[:COUNT]) for _ in range(3))

    def launch():
        with wp.autograd.forward_mode():
            wp.autograd.set_tangent(x, wp.ones_like(x))
            mix(bundle, x, y, out)
            slopes = wp.autograd.tangent_of(out).numpy()
        np.testing.assert_allclose(slopes, 1.5 * VALUES[PICKS] + 2 * VALUES[:COUNT], rtol=1e-6)

    with compiling_from_source(device, monkeypatch, "'mix' for this kind of launch") as attempt:
        attempt(launch)


def test_forward_mode_over_a_stored_adjoint_is_refused(device, saved):
    x, y, out = (array(VALUES) for _ in range(3))
    with wp.autograd.forward_mode():
        wp.autograd.set_tangent(x, wp.ones_like(x))
        with wp.Tape() as tape, pytest.warns(wp.AdjitWarning, match="from its source"):
            mix(wp.Module.load(saved(device)), x, y, out)
        with pytest.raises(wp.Error, match="load the kernel from its source"):
            tape.backward(grads={out: wp.ones_like(out)})


def test_a_tape_with_a_budget_recomputes_from_the_bundle(bundle):
    def gradient(budget):
        x, y = array(VALUES / 8), array(VALUES)
        with wp.Tape(memory_budget=budget) as tape:
            for _ in range(200):
                mix(bundle, x, y, x, scale=0.9)
        tape.backward(grads={x: wp.ones_like(x)})
        return y.grad.numpy(), tape

    (whole, _), (recomputed, tape) = gradient(None), gradient(48 << 10)
    assert tape.recomputed_launches
    np.testing.assert_allclose(recomputed, whole, rtol=1e-5)


def test_the_librarys_algorithms_say_that_they_need_a_compiler():
    program = "import adjit as wp; wp.utils.array_sum(wp.ones(9, device='cpu'))"
    environment = {**os.environ, "ADJIT_CLANG": "absent"}
    finished = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True)
    assert re.search(rb"CompilerError: .*Clang was not found", finished.stderr)


def test_races_are_checked_with_no_compiler(bundle):
    bundle.options["check_races"] = True
    x = array(VALUES)
    with pytest.raises(wp.KernelFault, match="race"):
        mix(bundle, x, x, x)


# Saving.


@wp.struct
class Line:
    slope: float
    offsets: wp.array(dtype=wp.int32)


@wp.kernel(enable_backward=False, module="bundled")
def along(line: Line, out: wp.array(dtype=float)):
    i = wp.tid()
    out[i] += line.slope * float(i) + float(line.offsets[i])


def test_a_python_module_is_saved_with_its_options(device, tmp_path, monkeypatch):
    monkeypatch.setattr(wp.config, "fuse_fp", False)
    wp.save_bundle(tmp_path / "saved.ajb", "bundled", [own_target(device)])
    monkeypatch.undo()
    monkeypatch.setenv("ADJIT_CLANG", "no-such-clang")
    kernel = wp.Module.load(tmp_path / "saved.ajb").get_kernel("along")
    line = Line()
    line.slope, line.offsets = 2.0, wp.array([5, 6, 7], dtype=wp.int32)
    out = wp.zeros(3, requires_grad=True)
    with wp.Tape() as tape:
        wp.launch(kernel, 3, [line, out])
    assert out.numpy().tolist() == [5, 8, 11]
    with pytest.warns(wp.AdjitWarning, match="enable_backward"):
        tape.backward(grads={out: wp.ones_like(out)})


@wp.kernel(enable_backward=False)
def count_near(grid: wp.uint64, counts: wp.array(dtype=wp.int32)):
    for index in wp.hash_grid_query(grid, wp.vec3(), 0.5):
        counts[index] += 1


def test_a_bundled_kernel_queries_a_grid(device, tmp_path, monkeypatch):
    wp.save_bundle(tmp_path / "near.ajb", [count_near], own_target(device))
    grid = wp.HashGrid(16, 16, 16)
    grid.build(wp.array([[0.1, 0, 0], [5, 5, 5], [0, -0.2, 0]], dtype=wp.vec3), 1.0)
    monkeypatch.setenv("ADJIT_CLANG", "no-such-clang")
    kernel = wp.Module.load(tmp_path / "near.ajb").get_kernel("count_near")
    counts = wp.zeros(3, dtype=wp.int32)
    wp.launch(kernel, 1, [wp.uint64(grid.id), counts])
    assert counts.numpy().tolist() == [1, 0, 1]


@needs_lld
def test_another_architectures_bundle_says_what_it_holds(tmp_path, monkeypatch):
    wp.save_bundle(tmp_path / "foreign.ajb", {"renamed": along}, foreign_level())
    monkeypatch.setenv("ADJIT_CLANG", "no-such-clang")
    kernel = wp.Module.load(tmp_path / "foreign.ajb").get_kernel("renamed")
    message = rf"foreign\.ajb' holds code for {foreign_level()}, but cpu needs (sse2|neon)"
    with pytest.raises(wp.CompilerError, match=message):
        wp.launch(kernel, 1, [Line(), wp.zeros(1, device="cpu")], device="cpu")


def test_a_generic_kernel_that_never_ran_is_saved_with_a_warning(tmp_path):
    with pytest.warns(wp.AdjitWarning, match="'twice' is generic.*only its source"):
        wp.save_bundle(
            tmp_path / "a.ajb", wp.Module("m", SOURCE).get_kernel("twice"), own_target("cpu")
        )


@pytest.mark.parametrize(
    ("kernels", "targets", "message"),
    [
        ([along], "avx3", "'avx3' is no target.*avx2.*sm_90"),
        ([along], "sm_", "'sm_' is no target"),
        ([along], [], "is no target"),
        ([along], [90], "a target is a name"),
        ([along, along], "sse2", "two kernels named 'along'"),
        ([], "sse2", "at least one kernel"),
        ("nothing here", "sse2", "has no kernel"),
        ([print], "sse2", "holds kernels, not"),
    ],
)
def test_a_wrong_request_is_explained(tmp_path, kernels, targets, message):
    with pytest.raises(wp.Error, match=message):
        wp.save_bundle(tmp_path / "a.ajb", kernels, targets)
    assert not list(tmp_path.iterdir())


def test_saving_replaces_only_a_bundle_and_only_by_a_whole_one(tmp_path, monkeypatch):
    source, path = tmp_path / "source.aj", tmp_path / "a.ajb"
    source.write_text(SOURCE)
    with pytest.raises(wp.ArgumentError, match="exists and is not a bundle"):
        wp.save_bundle(source, [along], own_target("cpu"))
    assert source.read_text() == SOURCE

    for _ in range(2):
        wp.save_bundle(path, [along], own_target("cpu"))
    whole = path.read_bytes()
    with pytest.raises(wp.Error, match=r"cannot write.*No such file"):
        wp.save_bundle(tmp_path / "absent" / "a.ajb", [along], own_target("cpu"))
    monkeypatch.setenv("ADJIT_CLANG", "no-such-clang")
    with pytest.raises(wp.CompilerError, match="Clang was not found"):
        wp.save_bundle(path, [along], own_target("cpu"))
    assert path.read_bytes() == whole
    assert sorted(tmp_path.iterdir()) == [path, source]


WITH_NO_COMPILER = """
import sys, warnings
import adjit as wp
from test_bundles import copies_between_launches, differentiate, strided

warnings.simplefilter("error")
wp.set_device(sys.argv[2])
bundle = wp.Module.load(sys.argv[1])
print([differentiate(each, bundle)[-1].sum().item() for each in (strided, copies_between_launches)])
"""


def test_a_fresh_process_needs_neither_compiler_nor_cache(device, saved, tmp_path):
    """On a GPU the copies are kernels too, and all of it is to run from PTX."""
    path = saved(device)
    module = wp.Module.load(path)
    if device != "cpu":
        path = tmp_path / "ptx.ajb"
        wp.save_bundle(
            path, [module.get_kernel("mix")], own_target(device).replace("sm", "compute")
        )
    absent = {"ADJIT_CLANG": "absent", "ADJIT_NVRTC": "absent", "ADJIT_CACHE_DIR": "/dev/null/x"}
    finished = subprocess.run(
        [sys.executable, "-c", WITH_NO_COMPILER, path, device],
        cwd=Path(__file__).parent,
        env={**os.environ, **absent},
        capture_output=True,
        text=True,
        check=False,
    )
    assert finished.returncode == 0, finished.stderr
    sums = [differentiate(each, module)[-1].sum() for each in (strided, copies_between_launches)]
    np.testing.assert_allclose(
        np.array(finished.stdout.strip("[]\n").split(","), float), sums, 1e-5
    )

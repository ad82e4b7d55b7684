"""Kernel IR as people write it in files: imports, and the slips that get a hint."""

import os
from pathlib import Path

import pytest

import adjit as wp
from adjit._core import absent


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def load(files):
    """Write the files, and load the last."""
    for name, text in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_bytes(text.encode())
    return wp.Module.load(name)


def run(module, name="k"):
    x = wp.array([3.0], dtype=float, device="cpu")
    module.options["interpret"] = True
    wp.launch(module.get_kernel(name), 1, [x], device="cpu")
    return x.numpy()[0]


def run_body(statements):
    return run(wp.Module("body.aj", f"kernel k(x: f32[]) {{\n{statements}\n}}"))


DIAMOND = {
    "lib/base.aj": "\ufeffconst SCALE = 2 // with no newline",
    'lib/le"ft.aj': 'import "base.aj"\r\nfunc left(a) { return SCALE * a }',
    "lib/right.aj": 'import "../lib/base.aj"; import "../main.aj"\n'
    "kernel add(x: f32[]) { x[0] += SCALE }",
    "main.aj": '// A comment.\nimport "lib/le\\"ft.aj"\nimport "lib/right.aj"\n'
    "kernel k(x: f32[]) { x[0] = left(x[0]) }",
}


def test_each_file_is_imported_once_from_its_importers_folder():
    module = load(DIAMOND)
    assert (run(module), run(module, "add")) == (6, 5)


def test_the_importers_overload_wins():
    main = 'import "a.aj"\nfunc f(a) { return 2 * a }\nkernel k(x: f32[]) { x[0] = f(x[0]) }'
    assert run(load({"a.aj": "func f(a) { return a }", "main.aj": main})) == 6


def test_a_bundle_needs_no_imported_file():
    wp.save_bundle("all.ajb", [load(DIAMOND).get_kernel("k")], targets=["sse2"])
    for name in DIAMOND:
        os.remove(name)
    assert run(wp.Module.load("all.ajb")) == 6


@pytest.mark.parametrize(
    ("imported", "main", "message"),
    [
        ("\n\nfunc f(a) { return b }", "", r"^a\.aj:3:20: 'b' is not defined(.|\n)*main\.aj:3"),
        ("func f(a) { return a }", "const f = 1", r"^main\.aj:2:7: .* on line 1 of a\.aj"),
        ("func f(a) { return a", "", r"^a\.aj:1:11: this '{' has no closing"),
        ("/* open", "/* */", r"^a\.aj:1:1: this comment has no closing"),
        ("", 'import "b.aj"', r"^main\.aj:2:8: cannot import 'b\.aj': No such file"),
        ("", 'import "."', "it is not a file"),
        ("", "import b", "expected a file's name in double quotes"),
        ("", 'const A = 1; import "a.aj"', "belongs at the top"),
    ],
)
def test_a_mistake_is_shown_in_its_own_file(imported, main, message):
    main = f'import "a.aj"\n{main}\nkernel k(x: f32[]) {{ x[0] = f(x[0]) }}'
    with pytest.raises(wp.SourceError, match=message):
        run(load({"a.aj": imported, "main.aj": main}))


def test_text_reads_no_file():
    Path("a.aj").write_text("")
    with pytest.raises(wp.SourceError, match="no folder to import from"):
        wp.Module("main.aj", 'import "a.aj"')


@pytest.mark.parametrize(
    ("statements", "hint"),
    [
        ("x[0] = x[0] > 0 ? 1.0 : 2.0", "write 'a if c else b'"),
        ("for (int i = 0; i < (3); i++) { }", "write 'for i in 0..n { }'"),
        ("for (;;) { }", "'while true { }'"),
        ("var n = 0\nn++\nx[0] = 1", r"write 'n \+= 1'"),
        ("float speed = 0.0;", "'var speed = value'"),
        ("#include <math.h>", 'write import "name.aj"'),
        ("#define N 3", "write const NAME = value"),
        ("_ = inverse(mat<5, 5, f32>())", "N must be at most 4, not 5"),
        ("var speed = 1.0\nspead = 2 * speed\nx[0] = speed", "'spead' .* did you mean 'speed'"),
        ("total = 0.0\nfor i in 0..3 { totla = total + 1 }", "did you mean 'total'"),
    ],
)
def test_a_slip_gets_its_remedy(statements, hint):
    with pytest.raises(wp.SourceError, match=hint):
        run_body(statements)


@pytest.mark.parametrize(
    "statements",
    [
        "var speed = 4.0\nspead = speed\nx[0] = spead",
        "var speed = 4.0\nvar spead = 1.0\nx[0] = speed",
        "speed, spead = 4.0, 1.0\nx[0] = speed",
        "force_x = 4.0\nforce_y = 1.0\nx[0] = force_x",
        "edge = 4.0\nedge2 = 1.0\nx[0] = edge",
        "point = 4.0\npoints = vec3()\nx[0] = point",
        "for (a, b) in ((1.0, 4.0),) { x[0] = b }",
    ],
)
def test_what_only_looks_like_a_slip_runs(statements):
    assert run_body(statements) == 4


def test_a_python_kernel_may_leave_any_variable_unread():
    @wp.kernel(interpret=True)
    def keep(x: wp.array[float]):
        speed = x[0]
        spead = 2.0 * speed  # noqa: F841
        x[0] = speed + 1.0

    x = wp.ones(1, device="cpu")
    wp.launch(keep, 1, [x], device="cpu")
    assert x.numpy()[0] == 2


def test_a_name_that_only_warp_has_is_not_taken_for_a_typo():
    @wp.kernel
    def sample(x: wp.array[float]):
        x[0] = wp.volume_sample_f(x[0])

    with pytest.raises(wp.SourceError, match=r"Warp has it, but adjit lacks volumes\n"):
        wp.launch(sample, 1, [wp.zeros(1)])
    with pytest.raises(AttributeError, match=r"adjit lacks raw addresses$"):
        _ = wp.address_of
    with pytest.raises(AttributeError, match=r"no attribute 'zeroes'$"):
        _ = wp.zeroes


def test_nothing_that_we_have_is_listed_as_absent():
    assert [name for name in dir(wp) if absent.hint_for(name)] == []


def test_an_optimiser_explains_a_missing_gradient():
    x = wp.ones(1)
    with pytest.raises(wp.ArgumentTypeError, match="requires_grad=True"):
        wp.optim.SGD([x]).step([x.grad])

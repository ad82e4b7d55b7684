"""Hostile and awkward sources: each is refused within a budget, or changes nothing."""

import os
import resource
import shlex
import shutil
import subprocess

import numpy as np
import pytest

import adjit as wp
from test_command import COMMAND

MOST_BYTES = 2 << 30
MOST_CPU_SECONDS = 60  # The system ends a runaway; a refusal takes a small part of this.


def doubling(first, later, count=60):
    """Declarations that each use the one before twice."""
    rest = (later.format(name=f"d{i}", before=f"d{i - 1}") for i in range(1, count + 1))
    return "\n".join([first, *rest, ""])


BOMBS = {
    "inlining": (
        doubling(
            "func d0(a) { return sin(a) }", "func {name}(a) {{ return {before}({before}(a)) }}"
        )
        + "kernel k(x: f32[]) { x[0] = d60(x[0]) }"
    ),
    "inlining of nothing": (
        doubling("func d0() { }", "func {name}() {{ {before}(); {before}() }}")
        + "kernel k() { d60() }"
    ),
    "structs": (
        doubling("struct d0 { a: f32 }", "struct {name} {{ a: {before}, b: {before} }}")
        + "kernel k(p: d60) { }"
    ),
    "structs of arrays": (
        doubling("struct d0 { a: f32[] }", "struct {name} {{ a: {before}, b: {before} }}")
        + "kernel k(p: d60) { }"
    ),
    "constants": (
        doubling("const d0 = (1, 2)", "const {name} = ({before}, {before})")
        + "kernel k() { print(d60) }"
    ),
    "static loops": "kernel k() { " + "static for i in 0..9 { " * 40 + "}" * 41,
    "recursion": "func a(x) { return b(x) }\nfunc b(x) { return a(x) }\nkernel k() { a(1) }",
    "a struct in itself": "struct A { a: A }\nkernel k(a: A) { }",
    "a constant of itself": "const A = B\nconst B = A\nkernel k() { print(A) }",
}

# The compiler decides how far these grow, so they may also succeed.
STRAINS = {
    "unrolling": "kernel k(x: f32[]) options(max_unroll=2147483647) { var s = x[0]; "
    + "for i in 0..1000 { " * 12
    + "s = sin(s)"
    + "}" * 12
    + "; x[1] = s }",
    "nested loops in an adjoint": "kernel k(x: f32[], y: f32[], n: i32) { var s = x[0]; "
    + "for i in 0..n { s = sin(s); " * 100
    + "}" * 100
    + "; y[0] = s }",
}


def emit_within_limits(path):
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (MOST_BYTES, MOST_BYTES))
        resource.setrlimit(resource.RLIMIT_CPU, (MOST_CPU_SECONDS, MOST_CPU_SECONDS))

    finished = subprocess.run(
        [COMMAND, "emit", "--adjoint", path],
        preexec_fn=limit,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        check=False,
    )
    assert finished.returncode in (0, 1), finished.stderr
    assert "out of host memory" not in finished.stderr
    return finished.stderr


@pytest.mark.parametrize("name", [*BOMBS, *STRAINS])
def test_a_source_that_explodes_is_refused_at_its_line(name, tmp_path):
    (tmp_path / "bomb.aj").write_text({**BOMBS, **STRAINS}[name])
    message = emit_within_limits(tmp_path / "bomb.aj")
    assert "bomb.aj:" in message or (name in STRAINS and not message)


def test_a_file_with_no_end_is_refused():
    assert "'/dev/zero' is too large" in emit_within_limits("/dev/zero")


TEMPLATE = """\
// A comment.
struct Pair { FIELD: f32, other: f32 }
func FUNCTION(LOCAL: f32) -> f32 {
    return LOCAL * LOCAL
}
kernel KERNEL(ARRAY: f32[], out: f32[]) {
    let LOCAL = Pair(ARRAY[tid()], 1.5)
    out[tid()] = FUNCTION(LOCAL.FIELD) + LOCAL.other
}
"""
PLACES = ["KERNEL", "FUNCTION", "ARRAY", "LOCAL", "FIELD"]


def named(names):
    source = TEMPLATE
    for place, name in zip(PLACES, names, strict=True):
        source = source.replace(place, f"`{name}`")
    return source


PLAIN = named(["square", "times_itself", "x", "value", "first"])


def expect_squares(module, name="square"):
    x, out = wp.array([1.0, 2.0, 3.0], dtype=float, requires_grad=True), wp.zeros(3)
    out.requires_grad = True
    with wp.Tape() as tape:
        wp.launch(module.get_kernel(name), 3, [x, out])
    tape.backward(grads={out: wp.ones(3)})
    np.testing.assert_array_equal([out.numpy(), x.grad.numpy()], [[2.5, 5.5, 10.5], [2, 4, 6]])


@pytest.mark.parametrize(
    "names",
    [
        ["double", "int", "threadIdx", "blockDim", "__global__"],
        ["main", "printf", "arguments", "mask", "task"],
        ["*/ #error", '"); %n', "*/??/", "größe €", "\\"],
    ],
)
def test_names_cannot_break_the_generated_code(device, names):
    expect_squares(wp.Module("names", named(names)), names[0])


def test_a_format_string_is_printed_and_never_compiled(device, capfd):
    text = r"\"); */ ??/ ??! \\ é %% AJ_LANES\n#error no\n"
    module = wp.Module("text", f'kernel k(n: i32) {{ printf("{text}%d", n) }}')
    wp.launch(module.get_kernel("k"), 1, [7])
    wp.synchronize_device()
    assert capfd.readouterr().out == '"); */ ??/ ??! \\ é % AJ_LANES\n#error no\n7'


@pytest.fixture
def compilations(tmp_path, monkeypatch):
    """Gives the command and source of each run of the compiler for a file, from an empty cache."""
    clang = shutil.which(os.environ.get("ADJIT_CLANG", "clang"))
    if not clang:
        pytest.skip("the compiler is not named clang; set ADJIT_CLANG")

    def compile_file(folder_name, file_name, contents):
        folder = tmp_path / folder_name
        folder.mkdir()
        here = shlex.quote(str(folder))
        spy = folder / "clang"
        spy.write_text(
            f'#!/bin/sh\nprintf "[%s]" "$@" >{here}/run$$\n'
            f'tee -a {here}/run$$ | {shlex.quote(clang)} "$@"\n'
        )
        spy.chmod(0o700)
        monkeypatch.setenv("ADJIT_CLANG", str(spy))
        monkeypatch.setenv("ADJIT_CACHE_DIR", str(folder / "cache"))
        (folder / file_name).write_bytes(contents)
        with wp.ScopedDevice("cpu"):
            expect_squares(wp.Module.load(folder / file_name))
        return sorted(run.read_text() for run in folder.glob("run*"))

    return compile_file


def test_paths_and_the_way_a_file_was_saved_never_reach_the_compiler(compilations):
    expected = compilations("plain", "plain.aj", PLAIN.encode())
    assert len(expected) == 2
    assert all("[-ffp-contract=off]" in run and "adjit_run" in run for run in expected)
    saved = (
        PLAIN.replace("    ", "\t").replace("A comment.", "Größe ≤ 5 € */").replace("\n", "\r\n")
    )
    awkward = "a \"b\" 'c' $(d) %s; é"
    assert compilations(awkward, f"-o {awkward}.aj", saved.encode("utf-8-sig")) == expected

"""The adjit command."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import adjit as wp

LIBRARY = os.environ.get("ADJIT_LIBRARY")  # set for a build folder, and not once installed
COMMAND = Path(Path(LIBRARY).parent if LIBRARY else sys.prefix, "bin", "adjit")
KERNELS = """
kernel square(x: f32[], y: f32[]) { y[tid()] = x[tid()] * sin(x[tid()]) }
kernel negate(x: f32[]) { x[tid()] = -x[tid()] }
"""

needs_lld = pytest.mark.skipif(not shutil.which("ld.lld"), reason="another CPU's code needs lld")


@pytest.fixture(autouse=True)
def cache(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ADJIT_CACHE_DIR", str(tmp_path / "cache"))
    Path("good.aj").write_text(KERNELS)
    return tmp_path / "cache"


def adjit(*arguments, status=0):
    finished = subprocess.run([COMMAND, *arguments], capture_output=True, text=True, check=False)
    assert finished.returncode == status, finished.stdout + finished.stderr
    return finished.stdout + finished.stderr


def test_info_describes_each_part_and_device(cache):
    text = adjit("info")
    report = json.loads(adjit("info", "--json"))
    parts = report["parts"]
    assert report["version"] == wp.config.version
    assert list(parts) == ["clang", "linker", "cpu", "driver", "nvrtc", "cache", "flags"]
    assert list(report["devices"]) == [str(device) for device in wp.get_devices()]
    assert parts["cache"] == {"available": True, "version": "", "detail": str(cache)}
    assert parts["driver"]["available"] or not wp.is_cuda_available()
    for name, part in parts.items():
        assert re.search(rf"^{name} +{'yes' if part['available'] else 'no'}, ", text, re.M)
        assert part["detail"] in text


def test_info_gives_the_compilers_version_and_path(monkeypatch, tmp_path):
    compiler = tmp_path / "compiler"
    compiler.write_text("#!/bin/sh\necho 'clang version 99.1'; echo Target\n")
    compiler.chmod(0o700)
    monkeypatch.setenv("ADJIT_CLANG", str(compiler))
    assert f"clang   yes, clang version 99.1, {compiler}\n" in adjit("info")


def test_info_says_why_a_part_is_missing_and_how_to_get_it(monkeypatch, cache):
    monkeypatch.setenv("ADJIT_CLANG", 'no "such"\\\n\udcff é')
    monkeypatch.setenv("ADJIT_NVRTC", "nowhere")
    cache.mkdir()
    cache.chmod(0o777)
    parts = json.loads(adjit("info", "--json"))["parts"]
    advice = {"clang": 'no "such"\\\n\ufffd é', "nvrtc": "pip install", "cache": "chmod go-w"}
    for name, words in advice.items():
        assert not parts[name]["available"]
        assert words in parts[name]["detail"]


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="the other architecture has one level")
def test_info_gives_the_level_that_the_kernel_reports(monkeypatch):
    monkeypatch.delenv("ADJIT_CPU_LEVEL", raising=False)
    flags = set(re.search(r"^flags.*", Path("/proc/cpuinfo").read_text(), re.M)[0].split())
    level = "avx2" if {"avx2", "fma", "bmi1", "bmi2"} <= flags else "sse2"
    if {f"avx512{part}" for part in ("f", "dq", "bw", "vl", "cd")} <= flags:
        level = "avx512"
    assert json.loads(adjit("info", "--json"))["parts"]["cpu"]["version"] == level


def test_info_says_when_it_has_no_flags_to_give(tmp_path):
    moved = shutil.copy(COMMAND, tmp_path)
    finished = subprocess.run([moved, "info", "--flags"], capture_output=True, text=True)
    assert (finished.returncode, finished.stdout) == (1, "")
    assert "cmake --install" in finished.stderr
    assert "not both" in adjit("info", "--flags", "--json", status=2)


def test_check_reports_every_mistake_with_its_line():
    assert adjit("check", "good.aj") == "good.aj: square is sound\ngood.aj: negate is sound\n"
    Path("bad.aj").write_text("kernel a(x: f32[]) { x[0] = y }\nkernel b(x: f32[]) { x[0] = z }\n")
    printed = adjit("check", "bad.aj", "absent.aj", "good.aj", status=1)
    for part in ("bad.aj:1:29: ", "bad.aj:2:29: ", "absent.aj", "negate is sound"):
        assert part in printed


def test_check_does_not_vouch_for_a_generic_kernel():
    Path("generic.aj").write_text("kernel clear(x: T[]) { x[0] = undefined }")
    assert "clear is generic" in adjit("check", "generic.aj")


@pytest.mark.parametrize("form", ["ssa", "c", "cuda"])
def test_emit_prints_a_kernel_or_its_adjoint(form):
    forward = adjit("emit", "good.aj", "--kernel", "square", "--form", form)
    adjoint = adjit("emit", "good.aj", "--kernel", "square", "--form", form, "--adjoint")
    assert forward != adjoint
    assert "cos" in adjoint
    assert ("__global__" in forward) == (form == "cuda")
    assert "// kernel negate" not in forward
    assert "// kernel negate" in adjit("emit", "good.aj", "--form", form)


def test_emit_names_a_missing_kernel():
    assert "square" in adjit("emit", "good.aj", "--kernel", "sqare", status=1)


@needs_lld
def test_compile_makes_a_bundle_that_check_and_emit_read():
    Path("more").mkdir()
    Path("more/sums.aj").write_text(KERNELS + "kernel count(x: i32[]) { x[0] += 1 }")
    targets = ["--target", "neon,sse2", "--target", "neon"]
    printed = adjit("compile", "more/sums.aj", "--kernel", "count", *targets)
    assert printed == "sums.ajb: a bundle for neon, sse2\n"
    checked = adjit("check", "sums.ajb")
    assert re.search(r"cpu runs its (sse2|neon) code", checked)
    assert "count is sound" in checked
    assert "square" not in checked
    assert adjit("emit", "sums.ajb") == adjit("emit", "more/sums.aj", "--kernel", "count")

    assert "for neon\n" in adjit("compile", "sums.ajb", "--target", "neon", "--output", "again")
    assert "not a bundle" in adjit("compile", "good.aj", "--output", "good.aj", status=1)
    assert "'square'?" in adjit("compile", "good.aj", "--kernel", "sqare", status=1)


def test_check_refuses_a_bundle_that_was_cut_to_nothing():
    Path("cut.ajb").touch()
    assert "damaged or cut short" in adjit("check", "cut.ajb", status=1)


def test_the_cache_is_listed_verified_pruned_and_cleared(device, cache):
    module = wp.Module(
        "three", "".join(f"kernel k{i}(x: f32[]) {{ x[0] = {i} }}\n" for i in range(3))
    )
    for i in range(3):
        wp.launch(module.get_kernel(f"k{i}"), 1, [wp.zeros(1)])
    (cache / "notes.txt").write_text("mine")
    names = re.findall(r"\w{32}\.adjit", adjit("cache", "list"))
    assert len(names) >= 3
    for age, name in enumerate(reversed(names)):
        os.utime(cache / name, (1000 - age, 1000 - age))
    assert all(f"k{i}" in adjit("cache", "list") for i in range(3))
    assert "damaged: 0" in adjit("cache", "verify")

    damaged, *sound = names
    (cache / damaged).write_bytes(b"rubbish")
    assert f"{damaged}  DAMAGED" in adjit("cache", "verify", status=1)
    assert f"entries: {len(sound)} " in adjit("cache", "prune")

    newest_size = (cache / sound[-1]).stat().st_size
    adjit("cache", "prune", "--keep", str(newest_size / 2**20))
    assert re.findall(r"\w{32}\.adjit", adjit("cache", "list")) == sound[-1:]
    assert "entries: 0 " in adjit("cache", "clear")
    assert sorted(os.listdir(cache)) == ["ledger.adjit", "notes.txt"]


def test_an_untrusted_cache_is_left_alone(cache):
    cache.mkdir()
    cache.chmod(0o777)
    entry = cache / f"{'0' * 32}.adjit"
    entry.touch()
    assert "other users can write" in adjit("cache", "clear", status=1)
    assert entry.exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "usage: adjit"),
        ("frobnicate", "no command 'frobnicate'"),
        ("info --yaml", "no such option: --yaml"),
        ("info --json=3", "no such option: --json=3"),
        ("compile good.aj -o out.ajb", "no such option: -o"),
        ("info extra", "takes no 'extra'"),
        ("check", "needs a file"),
        ("emit good.aj good.aj", "exactly one file"),
        ("emit good.aj --form", "--form needs a value"),
        ("emit good.aj --form ptx", "ssa, c or cuda"),
        ("compile", "exactly one file"),
        ("compile good.aj --target", "--target needs a value"),
        ("cache", "list, verify, prune and clear"),
        ("cache clear --keep 1", "only with 'cache prune'"),
        ("cache prune --keep=-1", "number of MiB"),
        ("cache prune --keep nan", "number of MiB"),
    ],
)
def test_a_wrong_command_line_is_explained(arguments, message):
    assert message in adjit(*arguments.split(), status=2)


def test_help_and_version():
    assert "cache prune" in adjit("emit", "--help")
    assert adjit("--version") == f"adjit {wp.config.version}\n"


def test_lost_output_is_a_failure():
    with open("/dev/full", "w") as full:
        finished = subprocess.run([COMMAND, "--help"], stdout=full, stderr=subprocess.PIPE)
    assert finished.returncode == 1
    assert b"cannot write" in finished.stderr

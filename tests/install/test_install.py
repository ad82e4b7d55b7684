"""Each way of installing adjit gives something that works from outside the checkout.

`make test-install` runs these. They need build/release, dist/ and a package index.
"""

import ast
import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]
BUILD = CHECKOUT / "build" / "release"
DIST = CHECKOUT / "dist"
KERNELS = CHECKOUT / "examples" / "c" / "pendulum.aj"
C_EXAMPLE = CHECKOUT / "examples" / "c" / "fit_gravity.c"
SPLAT_EXAMPLE = CHECKOUT / "examples" / "python" / "splat_image.py"
FITTED = "fitted gravity 9.81"

# The wheel is built as users get it. The other routes differ only in packaging.
QUICK_BUILD = ["--config-settings", "cmake.build-type=Debug"]


@pytest.fixture(autouse=True)
def outside_the_checkout(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ADJIT_CACHE_DIR", str(tmp_path / "cache"))
    for variable in ("PYTHONPATH", "ADJIT_LIBRARY"):
        monkeypatch.delenv(variable, raising=False)


def run(*command):
    finished = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Moved after the install, so that nothing can depend on where that went."""
    folder = tmp_path_factory.mktemp("install")
    run("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "prefix")


def find(prefix, name):
    (path,) = prefix.rglob(name)
    return path


@pytest.mark.parametrize(("library", "table"), [("libadjit.so", "-D"), ("libadjit.a", "-g")])
def test_the_exports_are_exactly_the_headers(prefix, library, table):
    declared = re.findall(r"^AJ_API [^(]*?(\w+)\(", find(prefix, "adjit.h").read_text(), re.M)
    symbols = run("nm", table, "--defined-only", find(prefix, library))
    assert set(re.findall(r"^\w+ \w (\S+)$", symbols, re.M)) == set(declared)
    assert all(name.startswith("aj_") for name in declared)


def test_the_shared_library_has_a_soname_and_needs_only_the_c_library(prefix):
    dynamic = run("readelf", "--dynamic", find(prefix, "libadjit.so"))
    assert re.findall(r"\(SONAME\).*\[(.*)\]", dynamic) == ["libadjit.so.0"]
    for needed in re.findall(r"\(NEEDED\).*\[(.*)\]", dynamic):
        assert re.match(r"lib(c|m|dl|pthread)\.so|ld-linux", needed)


def test_a_cmake_project_finds_and_runs_it(prefix):
    shutil.copytree(Path(__file__).parent / "outside", "source")
    shutil.copy(C_EXAMPLE, "source")
    run("cmake", "-S", "source", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", "build")
    assert FITTED in run("build/shared", KERNELS)
    assert FITTED in run("build/static", KERNELS)
    assert "libadjit" not in run("readelf", "--dynamic", "build/static")
    run("build/from_cpp")


def test_pkg_config_gives_working_flags(prefix, monkeypatch):
    monkeypatch.setenv("PKG_CONFIG_PATH", str(find(prefix, "pkgconfig")))
    flags = run("pkg-config", "--cflags", "--libs", "adjit").split()
    folder = find(prefix, "libadjit.so").parent
    run("cc", "-std=c11", C_EXAMPLE, *flags, "-lm", f"-Wl,-rpath,{folder}", "-o", "fit")
    assert FITTED in run("./fit", KERNELS)


def test_a_c_program_differentiates_a_bundle_with_no_compiler(prefix):
    include, library = find(prefix, "adjit.h").parent, find(prefix, "libadjit.a")
    run("cc", C_EXAMPLE, f"-I{include}", library, "-lm", "-ldl", "-pthread", "-o", "fit")
    run(prefix / "bin" / "adjit", "compile", KERNELS)
    bare = ["env", "--ignore-environment", "PATH=/nowhere", "ADJIT_NVRTC=/nowhere"]
    assert FITTED in run(*bare, "./fit", "pendulum.ajb")
    from_source = subprocess.run([*bare, "./fit", KERNELS], capture_output=True, check=False)
    assert b"Clang was not found" in from_source.stderr


def test_the_command_is_installed_and_gives_working_flags(prefix):
    flags = run(prefix / "bin" / "adjit", "info", "--flags").split()
    run("cc", C_EXAMPLE, *flags, "-lm", "-o", "fit")
    assert FITTED in run("./fit", KERNELS)
    assert "misfit is sound" in run(prefix / "bin" / "adjit", "check", KERNELS)


def test_configuring_summarises_what_is_there_and_needs_no_cuda_toolkit():
    hide_libraries = ["-DCMAKE_FIND_ROOT_PATH=nowhere", "-DCMAKE_FIND_ROOT_PATH_MODE_LIBRARY=ONLY"]
    printed = run("cmake", "-S", CHECKOUT, "-B", "build", *hide_libraries)
    assert "NVRTC, to run CUDA kernels: no; pip install nvidia-cuda-nvrtc" in printed

    commands = json.loads(Path("build/compile_commands.json").read_text())
    assert any("runtime/device/cuda/driver.c" in entry["file"] for entry in commands)
    for entry in commands:
        assert not re.search(
            r"-(I|isystem )\S*(cuda|nvidia)", entry["command"].replace(str(CHECKOUT), "")
        )
        source = Path(entry["file"])
        assert not source.exists() or not re.search(r"#include <(cuda|nvrtc)", source.read_text())


def install(*arguments):
    """Return the Python of a new environment, which borrows NumPy and the like from this one."""
    venv.create("environment", symlinks=True)
    (site,) = Path("environment").glob("lib/python*/site-packages")
    (site / "zz_borrowed.pth").write_text(sysconfig.get_path("purelib"))
    python = Path("environment/bin/python").absolute()
    pip = [sys.executable, "-m", "pip", "--python", python]
    run(*pip, "install", "--no-compile", "--force-reinstall", *arguments)
    return python


def run_the_main_job(python):
    """Return the package's folder."""
    shutil.copy(SPLAT_EXAMPLE, ".")
    printed = run(python, SPLAT_EXAMPLE.name, "--size", 32, "--gaussians", 60, "--steps", 40)
    first, *_, last = map(float, re.findall(r"PSNR +(\S+) dB", printed))
    assert last > first + 3
    assert "misfit is sound" in run(python.with_name("adjit"), "check", KERNELS)
    return Path(run(python, "-c", "import adjit; print(adjit.__file__)").strip()).parent


def test_the_wheel_needs_nothing_but_python(tmp_path, monkeypatch):
    """`make wheel` made it from the sdist, so this tests both."""
    (wheel,) = DIST.glob(f"adjit-*-py3-none-manylinux_2_28_{os.uname().machine}.whl")
    python = install(f"{wheel}[clang]")
    with monkeypatch.context() as bare:
        bare.setenv("PATH", str(python.parent))
        package = run_the_main_job(python)
        parts = json.loads(run("adjit", "info", "--json"))["parts"]
    assert (
        parts["cpu"] == json.loads(run(BUILD / "bin" / "adjit", "info", "--json"))["parts"]["cpu"]
    )
    zig = str(package.with_name("ziglang") / "zig")
    assert parts["clang"]["detail"] == parts["linker"]["detail"] == zig

    run("cc", C_EXAMPLE, *parts["flags"]["detail"].split(), "-lm", "-o", "fit")
    assert FITTED in run("env", "--ignore-environment", "PATH=/nowhere", "./fit", KERNELS)

    assert package.is_relative_to(tmp_path)
    assert (package / "py.typed").is_file()
    (metadata,) = package.parent.glob("adjit-*.dist-info/METADATA")
    assert "Requires-Python: >=3.10\n" in metadata.read_text()
    for source in package.rglob("*.py"):
        ast.parse(source.read_text(), source.name, feature_version=(3, 10))
    imported = run("nm", "-D", "--undefined-only", package / "libadjit.so.0")
    assert not re.search(r"\b_?Py", imported)
    assert " memcpy@GLIBC" in imported


def test_an_editable_install_runs_the_checkouts_python():
    python = install("--no-deps", *QUICK_BUILD, "-e", CHECKOUT)
    assert run_the_main_job(python).is_relative_to(CHECKOUT)


@pytest.mark.skipif(not (CHECKOUT / ".git").exists(), reason="this is no git checkout")
def test_pip_installs_from_git(tmp_path):
    python = install("--no-deps", *QUICK_BUILD, f"git+{CHECKOUT.as_uri()}")
    assert run_the_main_job(python).is_relative_to(tmp_path)

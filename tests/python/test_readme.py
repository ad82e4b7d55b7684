"""The README's two programs print what their comments say."""

import os
import re
import subprocess
import sys
from pathlib import Path

import adjit

ROOT = Path(__file__).parents[2]


def snippet(language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]


def output_of(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def test_python(tmp_path):
    source = snippet("python")
    (tmp_path / "square.py").write_text(source)
    assert output_of(sys.executable, tmp_path / "square.py") == source.rpartition("# ")[2].strip()


def test_c(tmp_path, monkeypatch):
    source = snippet("c")
    (tmp_path / "square.c").write_text(source)
    library = os.environ.get("ADJIT_LIBRARY") or Path(adjit.__file__).with_name("libadjit.so")
    soname = f"libadjit.so.{adjit.__version__.partition('.')[0]}"
    (tmp_path / soname).symlink_to(Path(library).resolve())
    monkeypatch.chdir(tmp_path)
    output_of("cc", "-Wall", "-Werror", "square.c", f"-I{ROOT}/include", soname, "-Wl,-rpath,.")
    assert output_of("./a.out") == re.search(r"/\* (.*) \*/", source)[1]

"""The benchmark runs, and never passes a wrong result off as a time."""

import subprocess
import sys

import numpy as np
import pytest

from benchmarks import assorted, assorted_problems, humanoid, narrow_phase, report, workloads
from benchmarks.report import Cell, Table
from benchmarks.timing import Figure
from benchmarks.worker import CHECKOUT

SECOND = Figure(1.0, 0.0)


def test_every_section_runs_and_is_right(device, tmp_path):
    small = ["--scale", "0.004", "--seconds", "0", "--processes", "1"]
    extras = ["--peers", "by-hand", "--chart", tmp_path / "chart.svg"]
    command = [sys.executable, "-m", "benchmarks", "--device", device, *small, *extras]
    finished = subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True, check=False)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    assert "**wrong**" not in finished.stdout
    assert "failed" not in finished.stdout, finished.stderr
    for row in (
        "pendulum, backward",
        "sparse",
        "cloth",
        "warm caches",
        "launch from C",
        "on a tape",
    ):
        assert row in finished.stdout
    assert "pendulum, backward" in (tmp_path / "chart.svg").read_text()


@pytest.mark.parametrize(
    ("section", "package"), [(humanoid.section, "mujoco_warp"), (narrow_phase.section, "newton")]
)
def test_a_section_says_which_package_it_lacks(monkeypatch, capsys, section, package):
    monkeypatch.setitem(sys.modules, package, None)
    assert section(None) == []
    assert f"no {package}" in capsys.readouterr().err


@pytest.mark.parametrize(("factor", "is_right"), [(1, True), (1.05, False), (np.nan, False)])
def test_a_gradient_is_judged_by_its_slope(factor, is_right):
    solved = assorted.solve(assorted_problems.flat, 0.01)
    gradient = 2 * solved.problem.inputs["x"] * solved.problem.seed
    assert assorted.has_right_slopes([factor * gradient], solved) == is_right


@pytest.mark.parametrize("mistake", [1.01, np.nan])
def test_a_wrong_gradient_is_marked(mistake):
    expected = [np.ones(4), np.ones(4), np.ones(4)]
    found = [np.ones(4), np.ones(4), np.array([1, 1, mistake, 1])]
    forward, backward = workloads.judge("axpy", workloads.Outcome(SECOND, SECOND, found), expected)
    assert forward.text("s") == "1.00 ±0%"
    assert backward.text("s") == "**wrong** (1.00 ±0%)"


def test_the_mean_leaves_out_wrong_and_failed_results():
    ours = {row: Cell(SECOND, True) for row in "abcd"}
    theirs = {
        "a": Cell(Figure(2, 0), True),
        "b": Cell(Figure(8, 0), True),
        "c": Cell(Figure(1000, 0), False),
        "d": Cell(),
    }
    text = report.comparison(Table("Test", "s", {"ours": ours, "theirs": theirs}, with_mean=True))
    assert "| b | 1.00 ±0% | 8.00 ±0% (8.00x) |" in text
    assert "| d | 1.00 ±0% | failed |" in text
    assert "**4.00x** over 2" in text

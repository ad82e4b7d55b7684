"""examples/python/shape_cantilever.py and fit_material.py, run small."""

import re
import sys

import numpy as np
import pytest

import adjit as wp
from examples.python import fit_material, shape_cantilever


def run(example, arguments, device, monkeypatch, capsys, tmp_path):
    """The numbers that it prints."""
    picture = tmp_path / "picture.png"
    arguments = [*arguments.split(), "--device", device, "--output", str(picture)]
    monkeypatch.setattr(sys, "argv", [example.__name__, *arguments])
    example.main()
    assert picture.stat().st_size > 0
    printed = capsys.readouterr().out.partition("Wrote")[0]
    return [float(number) for number in re.findall(r"\d+(?:\.\d+)?", printed)]


def test_the_cantilever_gets_stiffer(device, monkeypatch, capsys, tmp_path):
    arguments = "--height 8 --steps 15"
    first, last = run(shape_cantilever, arguments, device, monkeypatch, capsys, tmp_path)
    assert last < first / 2


def test_a_full_cantilever_bends_as_a_beam_does(device):
    """Timoshenko's: 4 (L / h)^3 from bending, and 2.4 (1 + nu) L / h from shear."""
    beam = shape_cantilever.Cantilever(8)
    compliance = beam.compliance(wp.array(np.ones(128)))
    assert float(compliance) == pytest.approx(32 + 6.24, rel=0.03)


def test_the_material_is_found_within_the_budget(device, monkeypatch, capsys, tmp_path):
    monkeypatch.setattr(fit_material, "BUDGET_IN_STATES", 40)
    numbers = run(fit_material, "--layers 2 --steps 12", device, monkeypatch, capsys, tmp_path)
    assert numbers[:2] == pytest.approx(fit_material.TRUE_MATERIAL, rel=0.01)
    assert numbers[-2] < numbers[-1] / 2

"""examples/python/stretch_sheet.py, run small."""

import re
import sys

import pytest

from examples.python import stretch_sheet


def test_newton_finds_the_same_rest_in_few_steps(device, monkeypatch, capsys, tmp_path):
    picture = tmp_path / "sheet.png"
    arguments = ["--side", "8", "--device", device, "--output", str(picture)]
    monkeypatch.setattr(sys, "argv", ["stretch_sheet.py", *arguments])
    stretch_sheet.main()
    found = re.findall(r"energy (\S+) and force (\S+) after (\d+)", capsys.readouterr().out)
    (energy, force, steps), (reference, _, reference_steps) = (map(float, row) for row in found)
    assert energy == pytest.approx(reference, rel=1e-8)
    assert force < 1e-6
    assert steps < reference_steps / 3
    assert picture.stat().st_size > 0

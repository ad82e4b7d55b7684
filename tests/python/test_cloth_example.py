"""examples/python/fit_cloth.py, run small."""

import re
import sys

import pytest

from examples.python import fit_cloth


def test_the_material_is_recovered_and_drawn(device, monkeypatch, capsys, tmp_path):
    picture = tmp_path / "cloth.png"
    arguments = ["--side", "4", "--device", device, "--output", str(picture)]
    monkeypatch.setattr(sys, "argv", ["fit_cloth.py", *arguments])
    fit_cloth.main()
    found = re.search(r"Recovered stiffness (\S+) and damping (\S+)", capsys.readouterr().out)
    assert [float(value) for value in found.groups()] == pytest.approx(
        fit_cloth.TRUE_MATERIAL, rel=1e-2
    )
    assert picture.stat().st_size > 0

"""examples/python/fit_depth.py, run small."""

import re
import sys

from examples.python import fit_depth


def test_the_sheet_is_fitted_and_drawn(device, monkeypatch, capsys, tmp_path):
    picture = tmp_path / "depth.png"
    small = ["--size", "48", "--side", "40", "--steps", "60"]
    arguments = [*small, "--device", device, "--output", str(picture)]
    monkeypatch.setattr(sys, "argv", ["fit_depth.py", *arguments])
    fit_depth.main()
    first, last = map(float, re.findall(r"\d\.\d{4}\b", capsys.readouterr().out)[:2])
    assert last < first / 5
    assert picture.stat().st_size > 0

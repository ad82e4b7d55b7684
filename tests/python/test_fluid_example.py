"""examples/python/throw_fluid.py, run small."""

import re
import sys

from examples.python import throw_fluid


def test_the_drop_reaches_its_target_and_is_drawn(device, monkeypatch, capsys, tmp_path):
    picture = tmp_path / "fluid.png"
    small = ["--particles", "40", "--iterations", "12"]
    arguments = [*small, "--device", device, "--output", str(picture)]
    monkeypatch.setattr(sys, "argv", ["throw_fluid.py", *arguments])
    throw_fluid.main()
    first, last = re.search(r"Distance from (\S+) to (\S+)\.", capsys.readouterr().out).groups()
    assert float(first) > 0.5
    assert float(last) < 0.03
    assert picture.stat().st_size > 0

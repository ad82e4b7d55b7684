"""examples/python/invert_waves.py, run small."""

import re
import sys

from examples.python import invert_waves


def test_the_map_is_recovered_within_the_budget_and_drawn(device, monkeypatch, capsys, tmp_path):
    picture = tmp_path / "waves.png"
    small = ["--side", "16", "--iterations", "5", "--budget-mib", "1"]
    arguments = [*small, "--device", device, "--output", str(picture)]
    monkeypatch.setattr(sys, "argv", ["invert_waves.py", *arguments])
    invert_waves.main()
    output = capsys.readouterr().out
    held, history, again = re.search(r"held (\S+) MiB .* (\S+) MiB, and ran (\d+)", output).groups()
    assert float(held) <= 1 < float(history)
    assert int(again) > 0
    assert int(re.search(r"error is (\d+)%", output)[1]) < 50
    assert picture.stat().st_size > 0

"""examples/python/neural_field.py, run small."""

import re
import sys

from PIL import Image

from examples.python import neural_field


def test_the_photograph_is_fitted_and_drawn(device, monkeypatch, capsys, tmp_path):
    output = tmp_path / "field.png"
    arguments = ["--size", "30", "--steps", "150", "--device", device, "--output", str(output)]
    monkeypatch.setattr(sys, "argv", ["neural_field.py", *arguments])
    neural_field.main()
    assert float(re.findall(r"PSNR +(\S+) dB", capsys.readouterr().out)[-1]) > 20
    with Image.open(output) as picture:
        assert picture.height == 30

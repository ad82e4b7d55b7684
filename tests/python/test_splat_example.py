"""examples/python/splat_image.py, run small and given all kinds of image."""

import re
import sys

import numpy as np
import pytest
from PIL import Image

from examples.python import splat_image

SMALL = ["--size", "40", "--gaussians", "80", "--steps", "60"]
EXIF_ORIENTATION = 0x0112


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    def run_example(*arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", ["splat_image.py", *SMALL, *map(str, arguments)])
        splat_image.main()
        return [float(figure) for figure in re.findall(r"PSNR +(\S+) dB", capsys.readouterr().out)]

    return run_example


def test_the_photograph_is_fitted_and_drawn(device, run, tmp_path):
    progress = run("--device", device)
    assert progress[-1] > progress[0] + 6  # a quarter of the squared error
    with Image.open(tmp_path / "splat.png") as picture:
        assert picture.size == (1200, 440)


@pytest.mark.parametrize("size", [(1, 1), (1, 50), (9, 7)])
def test_a_flat_or_tiny_image_is_fitted(size, run, tmp_path):
    Image.new("L", size, 0).save(tmp_path / "flat.png")
    assert run("flat.png")[-1] > 40


@pytest.mark.parametrize(
    ("mode", "value", "expected"),
    [
        ("1", 1, (255, 255, 255)),
        ("L", 51, (51, 51, 51)),
        ("LA", (0, 204), (51, 51, 51)),
        ("I;16", 13107, (51, 51, 51)),
        ("RGB", (10, 20, 30), (10, 20, 30)),
        ("RGBA", (255, 0, 0, 51), (255, 204, 204)),
        ("CMYK", (255, 0, 0, 0), (0, 255, 255)),
    ],
)
def test_each_mode_loads_as_rgb_on_white(mode, value, expected, tmp_path):
    Image.new(mode, (8, 4), value).save(tmp_path / "image.tiff")
    picture = splat_image.load_picture(tmp_path / "image.tiff", 4)
    np.testing.assert_allclose(255 * picture, np.broadcast_to(expected, (2, 4, 3)), atol=1e-3)


def test_a_photograph_is_turned_upright(tmp_path):
    tags = Image.Exif()
    tags[EXIF_ORIENTATION] = 6
    Image.new("RGB", (8, 4)).save(tmp_path / "sideways.jpg", exif=tags)
    assert splat_image.load_picture(tmp_path / "sideways.jpg", 8).shape == (8, 4, 3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.png"], "cannot read absent.png as an image: .*No such file"),
        (["text.png"], "cannot read text.png as an image"),
        (["cut.png"], "cannot read cut.png as an image"),
        (["."], "cannot read . as an image"),
        (["whole.png", "--output", "whole.png"], "would overwrite the image"),
        (["--output", "absent/splat.png"], "a folder that exists"),
        (["--output", "splat.doc"], "must end in one of"),
        (["--steps", "0"], "above 0"),
        (["--device", "abacus"], "abacus"),
    ],
)
def test_mistakes_are_explained(arguments, message, run, tmp_path, capsys):
    (tmp_path / "text.png").write_text("no image")
    Image.effect_noise((32, 32), 50).save(tmp_path / "whole.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "whole.png").read_bytes()[:200])
    with pytest.raises(SystemExit) as stop:
        run(*arguments)
    assert re.search(message, f"{stop.value.code} {capsys.readouterr().err}")
    assert not (tmp_path / "splat.png").exists()

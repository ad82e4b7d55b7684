"""The program in docs/mujoco.md, which tests/python skips for want of MuJoCo Warp."""

from snippets import ROOT, programs


def test_the_guides_small_program(tmp_path):
    programs.run_python(ROOT / "docs" / "mujoco.md", tmp_path)

"""The snippets in docs/ that need PyTorch or JAX. test_docs.py has the rest."""

import pytest

from snippets import programs


@pytest.mark.parametrize("page", programs.pages_with_python(sharing=True), ids=lambda p: p.name)
def test_python(page, tmp_path):
    programs.run_python(page, tmp_path)

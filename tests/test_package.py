import re
import subprocess
import sys
from pathlib import Path

import pytest

import skhv
from skhv import domains, hypervolume


def test_the_namespace_is_that_of_the_subpackages():
    assert sorted(skhv.__all__) == sorted(domains.__all__ + hypervolume.__all__)
    assert all(getattr(skhv, name).__doc__ for name in skhv.__all__)


def test_explaining_never_imports_torch():
    script = """
import sys, skhv
assert "numpy" not in sys.modules
from sklearn.datasets import load_iris
from sklearn.naive_bayes import GaussianNB
skhv.DomainExplainer(GaussianNB()).fit(*load_iris(return_X_y=True)).summary()
assert not {"torch", "matplotlib", "skhv.hypervolume"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_readmes_example_prints_what_it_shows(capsys):
    readme = (Path(__file__).parents[1] / "README.md").read_text(encoding="utf-8")
    code, shown = re.findall(r"```\w+\n(.*?)```", readme, re.DOTALL)[:2]
    exec(code, {})
    printed, number = capsys.readouterr().out, re.compile(r"\d+\.?\d*%?")
    assert number.sub("#", printed) == number.sub("#", shown)
    # Training rounds differently on each processor, which moves the figures a little.
    figures, expected = (
        [float(n.replace("%", "e-2")) for n in number.findall(text)]
        for text in (printed, shown)
    )
    assert figures == pytest.approx(expected, rel=0.08, abs=0.02)


def test_kernels_compile_without_writable_cache():
    script = """
import numba.core.caching
numba.core.caching.CacheImpl._locator_classes = []  # as if no directory were writable
from skhv.domains._search.climbing import Limits, _is_large
assert _is_large(Limits(1, 1), 1.0, 1.0, 1.0)
"""
    subprocess.run([sys.executable, "-c", script], check=True)

"""Settings for the tests and for the examples in docstrings."""

import matplotlib
import matplotlib.pyplot as plt
import pytest
from hypothesis import settings

import cellfathom

matplotlib.use("agg")
settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def _examples_and_figures(doctest_namespace):
    doctest_namespace["cf"] = cellfathom
    yield
    plt.close("all")

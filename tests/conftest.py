from pathlib import Path

import pytest

import cellfathom as cf

REAL_DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def real_data():
    """A function from a file's name to its path among the real data sets, which are not part of the project."""

    def find(name):
        if not (REAL_DATA / name).exists():
            pytest.skip(f"the real data set {name} is not beside this checkout")
        return REAL_DATA / name

    return find


@pytest.fixture(scope="session")
def _counts():
    return cf.datasets.simulate(1_500, n_genes=600, n_peaks=2_000, rng=3)


@pytest.fixture(scope="session")
def _analysed(_counts):
    return cf.run(_counts, copy=True)


@pytest.fixture
def counts(_counts):
    """A simulated multiome of 1,500 cells, as raw counts."""
    return _counts.copy()


@pytest.fixture
def analysed(_analysed):
    """The same after `cf.run`."""
    return _analysed.copy()

from types import SimpleNamespace
from unittest.mock import patch

import anndata
import dask.array as da
import numpy as np
import pytest
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import sparse

from cellfathom import store
from cellfathom.core.counts import blocks
from cellfathom.core.counts.blocks import Matrix
from cellfathom.core.counts.sources import read_rows
from cellfathom.core.counts.survey import survey
from cellfathom.store import containers
from cellfathom.store.on_disk import OnDisk, by_rows


def untidy(values):
    """The same matrix with falling columns, every entry split in two, and its zeros stored."""
    n_rows, n_columns = values.shape
    halves = np.hstack([values // 2, values - values // 2])[:, ::-1]
    indices = np.tile(np.arange(n_columns)[::-1], 2 * n_rows)
    return sparse.csr_matrix((halves.ravel(), indices, np.arange(n_rows + 1) * 2 * n_columns), values.shape)


def wide_indices(values):
    matrix = sparse.csr_array(values)
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    return matrix


def stored(matrix):
    group = zarr.group()
    anndata.io.write_elem(group, "X", matrix)
    return anndata.io.sparse_dataset(group["X"]) if sparse.issparse(matrix) else group["X"]


FORMS = {
    "dense": lambda values: values,
    "dense by column": lambda values: np.asfortranarray(values, dtype=np.float16),
    "csr": lambda values: sparse.csr_matrix(values, dtype=np.float32),
    "csr of bytes": lambda values: sparse.csr_array(values, dtype=np.uint8),
    "64-bit indices": wide_indices,
    "untidy csr": untidy,
    "csc": sparse.csc_array,
    "csc with repeats": lambda values: untidy(values).tocsc(),
    "untidy csc": lambda values: untidy(values.T).T,
    "stored dense": stored,
    "stored untidy csr": lambda values: stored(untidy(values)),
    "stored csc": lambda values: stored(sparse.csc_matrix(values)),
    "dask dense": lambda values: da.from_array(values, chunks=(7, 30)),
    "dask csr": lambda values: da.from_array(values, chunks=(5, -1)).map_blocks(untidy, meta=sparse.csr_matrix((0, 0))),
    "dask csc": lambda values: da.from_array(values, chunks=(-1, 30)).map_blocks(sparse.csc_matrix),
}


def contents(source):
    parts = (source.indptr, source.indices, source.data) if sparse.issparse(source) else ()
    return [part.tobytes() for part in parts]


@pytest.mark.parametrize("form", FORMS)
@settings(max_examples=12, deadline=None, derandomize=True)
@given(
    values=arrays(np.int64, array_shapes(min_dims=2, max_dims=2, max_side=70), elements=st.integers(0, 255)),
    entries=st.integers(100, 400),
    seed=st.integers(0, 9),
)
def test_every_pass_agrees_with_dense_algebra(form, values, entries, seed):
    rng, (n_rows, n_columns) = np.random.default_rng(seed), values.shape
    values = values * (rng.random(values.shape) < 0.6)
    rows, columns = np.flatnonzero(rng.random(n_rows) < seed / 9), rng.permutation(n_columns)[: 1 + seed]
    weights, source = rng.integers(0, 9, n_rows), FORMS[form](values)
    before = contents(source)

    def to_dense(block):
        return block.to_csr(n_columns).toarray()

    with patch.object(blocks, "BLOCK_ENTRIES", entries):
        matrix = Matrix(by_rows(source))
        np.testing.assert_array_equal(np.vstack(list(matrix.map(to_dense))), values)
        assert all(matrix.map(lambda block: block.to_csr(n_columns).has_canonical_format))
        sums, count = matrix.sum(lambda block, w: (w @ to_dense(block), np.array([len(w)])), weights)
        np.testing.assert_array_equal(sums, weights @ values)
        assert count == n_rows
        taken = matrix.take(rows, columns).to_csr(len(columns))
        np.testing.assert_array_equal(taken.toarray(), values[rows][:, columns])
        if len(rows):
            np.testing.assert_array_equal(np.vstack(list(matrix.subset(rows).map(to_dense))), values[rows])
            np.testing.assert_array_equal(to_dense(matrix.subset(rows).take(np.array([0]))), values[rows[:1]])
    assert contents(source) == before


@pytest.mark.parametrize("form", FORMS)
def test_rounding_is_the_same_for_every_kind_of_source(form, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_ENTRIES", 50)
    values = np.random.default_rng(0).poisson(1, (300, 20))

    def roots(source):
        return Matrix(by_rows(source)).sum(lambda block: np.sqrt(block.to_csr(20).toarray()).sum(axis=0))

    np.testing.assert_array_equal(roots(FORMS[form](values)), roots(sparse.csr_array(values)))


def test_blocks_of_a_tidy_matrix_are_views():
    source = FORMS["csr"](np.ones((50, 4)))
    (block,) = Matrix(source).map(lambda block: block)
    assert np.shares_memory(block.data, source.data)
    assert np.shares_memory(block.indices, source.indices)


def test_rows_beyond_two_billion_entries_are_read():
    group, first = zarr.group(), 2**31 + 5
    group.attrs.update({"encoding-type": "csr_matrix", "encoding-version": "0.1.0", "shape": (2, 2**31 - 1)})
    for name, last in (("data", [7, 8]), ("indices", [1, 3])):
        group.create_array(name, shape=(first + 2,), dtype="int32", chunks=(1_000,))[first:] = last
    group.create_array("indptr", data=np.array([0, first, first + 2]))
    block = read_rows(OnDisk(group), 1, 2)
    assert [list(part) for part in block] == [[0, 2], [1, 3], [7, 8]]


@pytest.fixture
def reads(monkeypatch):
    """The first row of every read from disk."""
    starts, read = [], OnDisk._read
    monkeypatch.setattr(OnDisk, "_read", lambda self, start, stop: starts.append(start) or read(self, start, stop))
    return starts


def test_blocks_without_a_wanted_row_are_not_read(reads, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_ENTRIES", 100)
    Matrix(by_rows(stored(np.ones((1_000, 10))))).take(np.array([500, 501, 900]))
    assert reads == [0, 500, 900]


def test_a_survey_is_remembered_only_while_the_matrix_cannot_have_changed(reads):
    values = np.arange(1.0, 41).reshape(4, 10)

    def totals(adata):
        return store.modality(adata, None).values(None).found.totals

    lazy, n_remembered = anndata.AnnData(by_rows(stored(values))), len(containers._MEMORIES)
    first, n_reads = totals(lazy), len(reads)
    assert totals(lazy) is first
    assert len(reads) == n_reads
    lazy.X = by_rows(stored(2 * values))
    np.testing.assert_array_equal(totals(lazy), 2 * first)
    assert len(containers._MEMORIES) <= n_remembered + 1
    for source in (values.copy(), da.from_array(values)):
        adata = anndata.AnnData(source)
        totals(adata)
        adata.X[0, 0] = 101
        assert totals(adata)[0] == first[0] + 100


@pytest.mark.parametrize("form", ["dense", "csc", "untidy csr"])
def test_nan_is_refused(form):
    values = np.ones((5, 3))
    values[2, 1] = np.nan
    with pytest.raises(ValueError, match="NaN or infinite values in 1 cells"):
        survey(Matrix(FORMS[form](values)), "X")


def test_what_cannot_fit_is_refused_with_its_size_and_the_way_round(monkeypatch):
    values = np.ones((100, 10))
    ready = store.modality(anndata.AnnData(values), None).values(None)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=1_000))
    with pytest.raises(MemoryError, match=r"10 features of 100 cells would need .* GB.* fewer"):
        ready.matrix.take()
    with pytest.raises(MemoryError, match="100 cells by 5 features"):
        ready.columns(np.arange(5))
    with pytest.raises(MemoryError, match=r"by column .* GB.* Save them as CSR"):
        by_rows(FORMS["stored csc"](values))
    assert ready.matrix.take(np.arange(3)).n_rows == 3

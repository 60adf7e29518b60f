import os
from pathlib import Path

import numpy as np
import pytest
from distributed import Client, LocalCluster
from streaming import assert_same_results, expected_results, results, sample, save, small_blocks

from cellfathom import store
from cellfathom.core.counts import blocks
from cellfathom.io import elements, lazy


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
        yield client


def opened(path, monkeypatch):
    monkeypatch.setattr(elements, "BLOCK_ENTRIES", 3_000)
    monkeypatch.chdir(save(sample(), path).parent)  # the workers are in another folder
    return lazy.read_lazy(path.name, dask=True)


def test_a_cluster_gives_the_same_bits(client, tmp_path, monkeypatch):
    assert_same_results(results(opened(tmp_path / "a.zarr", monkeypatch)), expected_results())


def test_blocks_are_read_on_the_workers_alone(client, tmp_path, monkeypatch):
    matrix = store.modality(opened(tmp_path / "a.h5mu", monkeypatch), "atac").matrix(None)
    with small_blocks():
        processes, sizes = zip(*matrix.map(lambda block: (os.getpid(), len(block.data))), strict=True)
    assert set(processes) <= set(client.run(os.getpid).values())
    assert max(sizes) < sum(sizes) / 3


def test_a_worker_that_dies_during_a_pass_changes_nothing(client, tmp_path, monkeypatch):
    data, workers = opened(tmp_path / "a.zarr", monkeypatch), set(client.run(os.getpid).values())
    matrix = store.modality(data, "atac").matrix(None)
    monkeypatch.setattr(blocks, "BLOCK_ENTRIES", 1_000)

    def sums(block, rows):
        if 200 in rows and not (died := Path(tmp_path, "died")).exists():
            died.write_text(str(os.getpid()))
            os._exit(1)
        return block.to_csr(300).sum(axis=0)

    np.testing.assert_array_equal(matrix.sum(sums, np.arange(400)), sample()["atac"].X.toarray().sum(axis=0))
    assert int((tmp_path / "died").read_text()) in workers

import shutil
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

import cellfathom as cf
from cellfathom.datasets import _snare


@pytest.fixture
def upstream(tmp_path, monkeypatch):
    """An empty folder that a local server offers in place of the real address."""
    (folder := tmp_path / "upstream").mkdir()
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(_snare, "SOURCE", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setenv("CELLFATHOM_DATA", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield folder
        server.shutdown()


def test_the_download_equals_the_reference_and_is_cached(real_data, upstream):
    for path in real_data("snare_cortex_source").iterdir():
        shutil.copyfile(path, upstream / path.name)
    reference, fetched = cf.read(real_data("snare_cortex_10k.h5mu")), cf.datasets.snare_cortex()
    shutil.rmtree(upstream)
    for mdata in (fetched, cf.datasets.snare_cortex()):
        for name in ("rna", "atac"):
            assert (mdata[name].X != reference[name].X).nnz == 0
            assert list(mdata[name].var_names) == list(reference[name].var_names)
            assert list(mdata[name].obs_names) == list(reference.obs_names)
        for column in ("cell_type", "cell_type_coarse", "batch"):
            assert list(mdata.obs[column]) == list(reference.obs[column])


def test_a_missing_or_altered_file_is_refused_and_not_kept(upstream, tmp_path):
    with pytest.raises(OSError, match=r"Could not fetch .*GxC1\.npz .*404"):
        cf.datasets.snare_cortex()
    (upstream / "GxC1.npz").write_text("something else")
    with pytest.raises(OSError, match="SHA256"):
        cf.datasets.snare_cortex()
    assert not list((tmp_path / "cache" / "snare_cortex").iterdir())

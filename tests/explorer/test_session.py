"""Python's side of the widget, spoken to as the viewer does."""

import base64
import json
import zlib

import numpy as np
import pandas as pd
import pytest

import cellfathom as cf


class Frontend:
    def __init__(self, data, **options):
        self.widget, self.replies = cf.explore(data, **options), []
        self.widget.send = self.replies.append
        barcodes = zlib.decompress(base64.b64decode(self.ask("array", name="barcodes")["result"]["data"]))
        self.rows = data.obs_names.get_indexer(json.loads(barcodes))

    def ask(self, request, **details):
        self.widget._handle_custom_msg({"id": "1", "request": request, "details": details}, [])
        return json.loads(json.dumps(self.replies.pop(), allow_nan=False))

    def bits(self, mask):
        return base64.b64encode(np.packbits(np.asarray(mask)[self.rows])).decode()


def test_names_overlay_earlier_ones_and_give_them_back(analysed):
    n = np.arange(analysed.n_obs)
    analysed.obs["type"] = np.where(n < 100, "earlier", None)
    frontend = Frontend(analysed, key_added="type")
    frontend.ask("name", names=[{"name": "new", "bits": frontend.bits((n >= 50) & (n < 200))}])
    assert analysed.obs["type"].value_counts().to_dict() == {"earlier": 50, "new": 150}
    analysed.obs.loc[analysed.obs_names[-1], "type"] = "earlier"
    frontend.ask("name", names=[])
    assert analysed.obs["type"].value_counts().to_dict() == {"earlier": 101}


def test_a_lasso_gets_the_real_contrast_and_stores_none(analysed):
    frontend, mask = Frontend(analysed), analysed.obs["integrated_cluster"] == "2"
    expected = cf.get.contrast(analysed, "2")
    frontend.ask("contrast", first=frontend.bits(mask), second=frontend.bits(~mask))
    found = frontend.widget.contrast.query("group == 'first'").set_index("feature").loc[expected["feature"]]
    np.testing.assert_allclose(found["t"], expected["t"], atol=1e-3)
    pd.testing.assert_frame_equal(cf.get.contrast(analysed, "2"), expected)


def test_the_selection_can_be_observed(analysed):
    frontend, seen = Frontend(analysed), []
    frontend.widget.observe(lambda change: seen.append(change["new"].tolist()), "selection")
    mask = (np.arange(analysed.n_obs) % 7 == 0).tolist()
    frontend.ask("select", cells=frontend.bits(mask))
    frontend.ask("select", cells=None)
    assert seen == [mask, [False] * analysed.n_obs]


def test_a_drill_down_replaces_nothing_and_passes_on_its_warning(analysed):
    analysed.obs["lasso_1_cluster"] = "mine"
    frontend, mask = Frontend(analysed), analysed.obs["integrated_cluster"] == "3"
    reply = frontend.ask("drill_down", cells=frontend.bits(mask))
    assert reply["result"]["grouping"]["name"] == "lasso_2_cluster"
    assert "nothing further to split" in reply["warning"]
    assert set(analysed.obs["lasso_1_cluster"]) == {"mine"}


def test_search_ignores_case_and_is_literal(analysed):
    analysed["rna"].var_names = ["CD40LG", "CD4", "(cd4", *analysed["rna"].var_names[3:]]
    frontend = Frontend(analysed)
    assert [found["name"] for found in frontend.ask("search", text="cd4")["result"]] == ["CD4", "(cd4", "CD40LG"]
    assert frontend.ask("search", text="(")["result"] == [{"mod": "rna", "name": "(cd4"}]


def test_nothing_is_written_once_the_cells_have_changed(analysed):
    frontend = Frontend(analysed)
    names = [{"name": "new", "bits": frontend.bits(np.ones(analysed.n_obs, dtype=bool))}]
    analysed.obs_names = analysed.obs_names[::-1]
    assert "Run cf.explore again" in frontend.ask("name", names=names)["error"]
    assert "annotation" not in analysed.obs


def test_names_cannot_replace_numbers(analysed):
    with pytest.raises(ValueError, match="continuous numbers"):
        cf.explore(analysed, key_added="rna_weight")

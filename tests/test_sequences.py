"""After any sequence of calls and edits, each result is right or says that it is stale.

The judge knows nothing of fingerprints. It keeps a copy of each answer, and counts the changes to what it rests on.
"""

import tempfile
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

import cellfathom as cf

pytestmark = pytest.mark.filterwarnings("ignore")

RESTS_ON = {
    "reduced": [],
    "integrated": ["reduced", "axes"],
    "humap": ["integrated"],
    "representatives": ["humap", "positions"],
    "denoised rna": ["integrated", "rna values"],
    "denoised atac": ["integrated"],
    "contrast": ["groups"],
    "shapley": ["groups"],
}
CALLS = {
    "reduced": lambda data, seed: cf.pp.reduce(data, rng=seed),
    "integrated": lambda data, seed: cf.tl.integrate(data, weights={"rna": 1 + seed, "atac": 1}),
    "humap": lambda data, seed: cf.tl.humap(data, fractions=[0.3], rng=seed),
    "representatives": lambda data, seed: cf.tl.representatives(data, n_representatives=10 + seed),
    "denoised rna": lambda data, seed: cf.tl.denoise(data, mod="rna", rng=seed),
    "denoised atac": lambda data, seed: cf.tl.denoise(data, mod="atac", rng=seed),
    "contrast": lambda data, seed: cf.tl.contrast(data, "kind"),
    "shapley": lambda data, seed: cf.tl.shapley(data, "kind", n_cells=3, n_features=4, rng=seed),
}


def group_of_first_cell(data):
    return data.obs["kind"][min(data.obs_names)]


def graph_degrees(data):
    cf.tl.potential(data.copy(), t=1)  # a step that builds on the graph
    return pd.Series(np.diff(data.obsp["integrated_connectivities"].indptr), data.obs_names).sort_index()


def representatives(data):
    marks = cf.pl.representatives(data, show=False).collections[-1]
    return pd.DataFrame(np.sort(np.asarray(marks.get_offsets()), axis=0))


ANSWERS = {
    "integrated": graph_degrees,
    "humap": lambda data: cf.get.parents(data).sort_index(),
    "representatives": representatives,
    "denoised rna": lambda data: cf.get.denoised(data, ["gene1", "gene2"]).sort_index(),
    "denoised atac": lambda data: cf.get.denoised(data, data["atac"].var_names[:2]).sort_index(),
    "contrast": lambda data: cf.get.contrast(data, group_of_first_cell(data), n_features=5)[["feature", "t"]],
    "shapley": lambda data: pd.DataFrame(cf.get.shapley(data, group_of_first_cell(data)).values),
}


@cache
def _start():
    data = cf.datasets.simulate(160, n_genes=60, n_peaks=80, damaged=0, rng=5)
    data.obs["kind"] = data.obs["lineage"]
    for call in CALLS.values():
        call(data, 0)
    return data


class Analysis(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.data = _start().copy()
        self.clock = 0
        self.changed = {}  # when each result was made, and each other thing last edited
        self.answers = {name: answer(self.data) for name, answer in ANSWERS.items()}

    def touch(self, *names):
        self.clock += 1
        self.changed |= dict.fromkeys(names, self.clock)

    def is_outdated(self, name):
        return any(
            self.changed.get(part, 0) > self.changed.get(name, 0) or (part in RESTS_ON and self.is_outdated(part))
            for part in RESTS_ON[name]
        )

    def has_lost_cells(self, name):
        return self.changed.get("cells", 0) > self.changed.get(name, 0)

    @rule(name=st.sampled_from(list(CALLS)))
    def call(self, name):
        results = [part for part in RESTS_ON[name] if part in RESTS_ON]
        is_blocked = any(self.is_outdated(part) for part in results)
        is_blocked |= results == ["integrated"] and self.has_lost_cells("integrated")
        if is_blocked:
            with pytest.raises(ValueError, match=r"stale.*Run cf\."):
                CALLS[name](self.data, self.clock + 1)
            return
        CALLS[name](self.data, self.clock + 1)
        self.touch(name)
        if name in ANSWERS:
            self.answers[name] = ANSWERS[name](self.data)

    @rule(seed=st.integers(0, 3))
    def reorder(self, seed):
        self.data = self.data[np.random.default_rng(seed).permutation(self.data.n_obs)].copy()

    @precondition(lambda self: self.data.n_obs > 140)
    @rule()
    def subset(self):
        self.data = self.data[:-7].copy()
        self.touch("cells")

    @rule()
    def rename_groups(self):
        kinds = self.data.obs["kind"].cat.categories
        self.data.obs["kind"] = self.data.obs["kind"].cat.rename_categories(np.roll(kinds, 1))

    @rule()
    def regroup(self):
        self.touch("groups")
        order = np.random.default_rng(self.clock).permutation(self.data.n_obs)
        self.data.obs["kind"] = self.data.obs["kind"].array[order]

    @rule(slot=st.sampled_from(["axes", "positions", "rna values"]))
    def edit(self, slot):
        if slot == "axes":
            self.data["rna"].obsm["X_reduced"] = self.data["rna"].obsm["X_reduced"] * 1.5
        elif slot == "positions":
            self.data.obsm["X_humap"] = self.data.obsm["X_humap"] + 1
        else:
            self.data["rna"].X = self.data["rna"].X * 2
        self.touch(slot)

    @rule(suffix=st.sampled_from(["h5mu", "h5mu", "zarr"]))
    def save_and_read(self, suffix):
        with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
            cf.write(self.data, Path(folder, f"saved.{suffix}"))
            self.data = cf.read(Path(folder, f"saved.{suffix}"))

    @invariant()
    def every_result_is_right_or_stale(self):
        for name, answer in ANSWERS.items():
            if self.is_outdated(name) or self.has_lost_cells(name):
                with pytest.raises(ValueError, match=r"stale.*Run cf\."):
                    answer(self.data)
            else:
                now, then = (pd.DataFrame(table) for table in (answer(self.data), self.answers[name]))
                pd.testing.assert_frame_equal(
                    now, then, check_dtype=False, check_index_type=False, check_column_type=False, rtol=1e-3, obj=name
                )


TestAnalysis = Analysis.TestCase
TestAnalysis.settings = settings(
    max_examples=10, stateful_step_count=12, suppress_health_check=list(HealthCheck), phases=[Phase.generate]
)

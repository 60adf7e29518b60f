from __future__ import annotations

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from ..core import checks
from ..core.seeds import Seed

_SHARES = np.array([0.25, 0.35, 0.15, 0.12, 0.08, 0.05])
_N_GENES = 600
_SET_SIZE = 20


def simulate_study(n_donors: int = 6, *, n_cells: int = 250, rng: Seed = 0) -> AnnData:
    """Simulate the raw RNA counts of a study: six cell types in some donors, each with and without a treatment.

    The treatment triples 20 genes in every type, and 20 more in type 0 alone. It leaves a quarter of type 1, and no
    other type changes in number. Donors differ in their genes and in their shares of the types. They are processed on
    two days, and 20 genes are five times as high on the second.

    Parameters
    ----------
    n_donors
        The number of donors.
    n_cells
        The typical number of cells in a sample.
    rng
        A seed or a generator.

    Returns
    -------
    `obs` holds `donor`, `condition`, `day` and `cell_type`. The names of the 600 genes tell the truth: they start with
    `response` (in every type), `private` (in type 0), `day`, `marker` or `gene`.

    Examples
    --------
    >>> cf.datasets.simulate_study(2).obs["condition"].cat.categories.tolist()
    ['control', 'treated']
    """
    checks.whole("n_donors", n_donors)
    checks.whole("n_cells", n_cells, 10)
    generator = np.random.default_rng(rng)
    n_types = len(_SHARES)
    sets = ["response", "private", "day", *(f"marker{number}" for number in range(n_types))]
    roles = np.append(np.repeat(sets, _SET_SIZE), ["gene"] * (_N_GENES - _SET_SIZE * len(sets)))
    profiles = generator.lognormal(0, 1, _N_GENES) * np.where([roles == name for name in sets[3:]], 8, 1)
    profiles /= profiles.sum(axis=1, keepdims=True)

    counts = []
    tables = []
    for donor in range(n_donors):
        day = 1 + donor % 2
        donor_rates = profiles * generator.lognormal(0, 0.2, _N_GENES) * np.where(roles == "day", 5 ** (day - 1), 1)
        donor_shares = _SHARES * generator.lognormal(0, 0.3, n_types)
        for condition in ("control", "treated"):
            rates = donor_rates * generator.lognormal(0, 0.1, _N_GENES)
            shares = donor_shares * generator.lognormal(0, 0.1, n_types)
            if condition == "treated":
                rates[:, roles == "response"] *= 3
                rates[0, roles == "private"] *= 3
                shares[1] /= 4
            types = generator.choice(n_types, round(n_cells * generator.uniform(0.6, 1.4)), p=shares / shares.sum())
            depths = generator.lognormal(np.log(1_000), 0.4, (len(types), 1))
            counts.append(sparse.csr_matrix(generator.poisson(rates[types] * depths), dtype=np.float32))
            labels = {"donor": f"donor {donor + 1}", "condition": condition, "day": f"day {day}"}
            tables.append(pd.DataFrame({**labels, "cell_type": [f"type {number}" for number in types]}))
    obs = pd.concat(tables, ignore_index=True).astype("category").rename(index="cell{}".format)
    var = pd.DataFrame(index=[f"{role}_{number}" for number, role in enumerate(roles)])
    return AnnData(sparse.vstack(counts, format="csr"), obs=obs, var=var)

"""Weighing and fusing the modalities, by the default method."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..core.integrate.fusion import Joint, Recipe, fuse
from ..core.integrate.views import View
from ..core.integrate.weights import Verdict, weigh
from ..store import Modality


def in_fusion_order(mods: Sequence[Modality]) -> list[Modality]:
    """The modalities in an order that does not depend on the container's."""
    return sorted(mods, key=lambda mod: (mod.kind, mod.name))


def integrate_views(
    views: Sequence[View],
    given: np.ndarray | None,
    n_neighbors: int,
    rng: np.random.Generator,
    paired: np.ndarray | bool = False,
) -> tuple[Verdict, Joint]:
    """What the data say of each modality, and the joint space.

    `given` overrides the weights, for each cell. `paired` marks modalities whose pairing is already confirmed.
    """
    normalised = [view.normalised() for view in views]
    verdict = weigh(normalised, rng, paired)
    weights = verdict.weights if given is None else given
    return verdict, fuse(normalised, weights, n_neighbors, rng, Recipe(by_cell=given is None))

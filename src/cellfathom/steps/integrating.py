"""Weighing and fusing the modalities, by the default method."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..core.graph.neighbors import nearest_by_metric
from ..core.integrate.fusion import Joint, fuse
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
    metric: str = "euclidean",
) -> tuple[Verdict, Joint]:
    """What the data say of each modality, and the joint space.

    `given` overrides the weights, for each cell. `paired` marks modalities whose pairing is already confirmed.
    """
    normalised = [view.normalised() for view in views]
    verdict = weigh(normalised, rng, paired)
    weights = verdict.weights if given is None else given
    fused = fuse(normalised, weights, verdict.times, rng)
    neighbours = nearest_by_metric(fused.points, n_neighbors, metric, rng)
    return verdict, Joint(fused.points, neighbours, fused.weights, fused.uncertainty)

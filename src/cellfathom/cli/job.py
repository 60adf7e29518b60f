"""One run of the command line: load, analyse, write."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from .. import io, pipeline, store
from ..store import samples
from . import outputs
from .console import console, reporting, step


@dataclass
class Job:
    """The options of a run."""

    output: Path
    overwrite: bool
    batch_key: str | None = None
    batch_from_barcodes: bool = False
    layers: list[str] = field(default_factory=list)
    resolution: float = 1.0
    seed: int = 0
    inputs: list[Path] = field(default_factory=list)

    @property
    def layer(self) -> store.PerModality[str]:
        """The `--layer` options as `cf.run` takes them."""
        if len(self.layers) == 1 and "=" not in self.layers[0]:
            return self.layers[0]
        if not all("=" in layer for layer in self.layers):
            raise ValueError("Give --layer either once as NAME, or as MODALITY=NAME each time.")
        return dict(layer.split("=", 1) for layer in self.layers)


def load(job: Job) -> store.Data:
    """Read the inputs as one data set. Where there are samples and no `batch_key`, it is set to theirs."""
    if job.batch_from_barcodes and (job.batch_key or len(job.inputs) > 1):
        raise ValueError("--batch-from-barcodes is for one aggregated input, without --batch-key.")
    parts = {name: io.read(path) for name, path in zip(samples.names_of(job.inputs), job.inputs, strict=True)}
    if len(parts) > 1:
        data, column = samples.concatenate(parts)
        job.batch_key = job.batch_key or column
        return data
    (data,) = parts.values()
    if job.batch_from_barcodes:
        job.batch_key = samples.label_by_suffix(data)
    return data


def analyse(job: Job, source: Callable[[], store.Data]) -> None:
    """Run the main road on what `source` gives, and write all outputs or none."""
    with reporting():
        outputs.check(job.output, job.inputs, overwrite=job.overwrite)
        with io.staged(job.output) as stage:
            with step("read"):
                data = _without_empty_cells(source(), job.layer)
            shapes = ", ".join(f"{mod.name}: {mod.adata.n_vars:,} features" for mod in store.modalities(data))
            console.print(f"{len(data.obs_names):,} cells; {shapes}")
            road = pipeline.steps(
                data, layer=job.layer, batch_key=job.batch_key, resolution=job.resolution, rng=job.seed
            )
            for name, action in road.items():
                with step(name):
                    action()
            with step("write"):
                written = outputs.write(data, stage)
        outputs.remove_others(job.output, written)
        console.print(f"{data.obs[pipeline.CLUSTERS].nunique()} clusters. In {job.output}: {', '.join(written)}")


def _without_empty_cells(data: store.Data, layer: store.PerModality[str]) -> store.Data:
    mods = store.modalities(data)
    layers = store.per_modality(layer, mods, "--layer")
    measured = np.any([mod.to_whole(mod.values(layers[mod.name]).found.n_detected > 0) for mod in mods], axis=0)
    if measured.all():
        return data
    console.print(f"Left out {np.sum(~measured):,} cells without any counts.")
    return data[measured].copy()

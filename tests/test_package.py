"""Rules that hold for the whole package."""

import ast
import inspect
import subprocess
import sys
from pathlib import Path

import pytest

import cellfathom as cf

SOURCE = Path(cf.__file__).parent
LAYERS = [
    {"core"},
    {"store"},
    {"io", "get", "metrics", "steps"},
    {"pp", "tl", "pl"},
    {"pipeline", "explorer"},
    {"datasets"},
    {"cli"},
]
PUBLIC = [(space, name) for space in ("pp", "tl", "get", "pl", "datasets") for name in getattr(cf, space).__all__]


def imports(path):
    """The top-level packages and the parts of cellfathom that a file imports."""
    package = path.relative_to(SOURCE).parts[:-1]
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = [*(package[: len(package) - node.level + 1] if node.level else ()), *filter(None, [node.module])]
            yield from ([*base, alias.name][0].split(".")[0] for alias in node.names)


@pytest.mark.parametrize("rank", range(len(LAYERS)))
def test_imports_run_one_way(rank):
    forbidden = set().union(*LAYERS[rank + 1 :], {"anndata", "mudata", "scanpy", "matplotlib"} if rank == 0 else ())
    for name in LAYERS[rank]:
        for path in [*SOURCE.glob(f"{name}/**/*.py"), *SOURCE.glob(f"{name}.py")]:
            assert not forbidden & set(imports(path)), path


@pytest.mark.parametrize(
    ("script", "unwanted"),
    [
        ("import cellfathom, cellfathom.cli", {"numpy", "numba", "anndata"}),
        ("import cellfathom as cf; cf.datasets.processed()", {"scanpy", "shap", "sklearn", "dask"}),
    ],
)
def test_heavy_libraries_load_only_when_needed(script, unwanted):
    loaded = subprocess.check_output([sys.executable, "-c", f"{script}; import sys; print(*sys.modules)"], text=True)
    baseline = subprocess.check_output([sys.executable, "-c", "import mudata, sys; print(*sys.modules)"], text=True)
    assert not unwanted & (set(loaded.split()) - (set() if "numpy" in unwanted else set(baseline.split())))


@pytest.mark.parametrize(("space", "name"), PUBLIC)
def test_public_functions_follow_the_conventions(space, name):
    function = getattr(getattr(cf, space), name)
    parameters = inspect.signature(function).parameters
    assert sum(p.kind is p.POSITIONAL_OR_KEYWORD for p in parameters.values()) <= 3
    assert ">>>" in function.__doc__
    assert not {"random_state", "seed", "inplace", "save"} & set(parameters)
    assert {"tl": {"key_added", "copy"}, "pl": {"show", "return_fig"}}.get(space, set()) <= set(parameters)
    if "rng" in parameters:
        assert parameters["rng"].default == 0

from pathlib import Path

import nbclient
import nbformat
import pytest

TUTORIALS = sorted((Path(__file__).parents[1] / "tutorials").glob("*.ipynb"))


@pytest.mark.parametrize("path", TUTORIALS, ids=lambda path: path.stem)
def test_tutorial_runs_and_draws(path, real_data, tmp_path, monkeypatch):
    notebook = nbformat.read(path, as_version=4)
    if any("snare_cortex()" in cell.source for cell in notebook.cells if cell.cell_type == "code"):
        (tmp_path / "snare_cortex").symlink_to(real_data("snare_cortex_source"))
        monkeypatch.setenv("CELLFATHOM_DATA", str(tmp_path))
    monkeypatch.delenv("MPLBACKEND", raising=False)
    nbclient.NotebookClient(notebook, timeout=900, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert any("image/png" in output.get("data", ()) for output in outputs)

"""The widget in a real JupyterLab on loopback."""

import json
import os
import subprocess
import sys
import time

import pytest
from browsing import Viewer

import cellfathom as cf

expect = pytest.importorskip("playwright.sync_api", reason="the browser tests need playwright").expect
nbformat = pytest.importorskip("nbformat")
pytest.importorskip("jupyterlab")

PATIENCE = 180  # seconds: a fresh kernel may have to compile
CELLS = (
    "import cellfathom as cf\ndata = cf.read('data.h5mu')\nexplorer = cf.explore(data)\nexplorer",
    "data.obs['in_python'] = explorer.selection\ncf.io.write(data, 'after.h5mu')\n"
    "print('saved', len(explorer.contrast))",
)


@pytest.fixture
def lab(browser, tmp_path):
    """The address of a notebook of CELLS, in a server that keeps all its state in a temporary folder."""
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, CELLS)), metadata=kernel)
    nbformat.write(notebook, tmp_path / "test.ipynb")
    folders = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    options = {
        "ServerApp.ip": "127.0.0.1",
        "ServerApp.port": 0,
        "ServerApp.allow_root": True,
        "LabApp.open_browser": False,
        "LabApp.expose_app_in_browser": True,
        "LabApp.extension_manager": "readonly",
        "LabApp.check_for_updates_class": "jupyterlab.NeverCheckForUpdate",
    }
    command = [sys.executable, "-m", "jupyterlab", *(f"--{name}={value}" for name, value in options.items())]
    environment = os.environ | dict.fromkeys(folders, str(tmp_path / "jupyter"))
    with subprocess.Popen(command, cwd=tmp_path, env=environment) as server:
        try:
            deadline = time.monotonic() + PATIENCE
            while not list(tmp_path.glob("jupyter/jpserver-*-open.html")):
                assert server.poll() is None, "JupyterLab stopped"
                assert time.monotonic() < deadline, "JupyterLab did not start"
                time.sleep(0.1)
            info = json.loads(next(tmp_path.glob("jupyter/jpserver-*.json")).read_text())
            yield f"{info['url']}lab/tree/test.ipynb?token={info['token']}"
        finally:
            server.terminate()


def run_cell(page, number):
    page.evaluate(
        """async (number) => {
            const panel = jupyterapp.shell.currentWidget;
            await panel.sessionContext.ready;
            panel.content.activeCellIndex = number;
            await jupyterapp.commands.execute("notebook:run-cell");
        }""",
        number,
    )


def test_drill_down_lasso_compare_rename_export_and_read_back(lab, page, analysed, tmp_path):
    cf.tl.denoise(analysed, mod="atac")
    cf.io.write(analysed, tmp_path / "data.h5mu")
    patient = expect.__class__()
    patient.set_options(timeout=PATIENCE * 1_000)
    page.set_default_timeout(PATIENCE * 1_000)
    page.set_viewport_size({"width": 1440, "height": 1200})
    page.goto(lab)
    page.get_by_text("Python 3 (ipykernel) | Idle").wait_for()
    run_cell(page, 0)
    viewer, clusters = Viewer(page), analysed.obs["integrated_cluster"]

    viewer.caption("0").click()
    patient(viewer.status).to_have_text(f"{(clusters == '0').sum()} cells")
    viewer.name("Cluster 0", "added")  # each of these keys is also a shortcut of JupyterLab's
    patient(viewer.groups.first).to_contain_text("added")
    viewer.groups.nth(1).click(modifiers=["Shift"])
    analysed.obs["two"] = clusters.where(clusters.isin(["0", "1"]))
    cf.tl.contrast(analysed, "two", key_added="pair")
    expected = cf.get.contrast(analysed, "1", n_features=4, key="pair")["feature"].tolist()
    assert [row[0] for row in viewer.markers("Cluster 1")] == expected
    search = viewer.root.get_by_role("combobox", name="Colour by")
    search.fill(peak := analysed["atac"].var_names[-1])
    viewer.root.get_by_role("option", name=peak).wait_for()
    search.press("Enter")
    patient(viewer.scale).to_contain_text(peak)
    viewer.button("Denoised").click()
    patient(viewer.scale).to_contain_text("ATAC, denoised")

    viewer.crumbs.first.click()
    patient(viewer.status).to_contain_text("1,500 cells")
    viewer.lasso(0.01, 0.5)
    patient(viewer.root.get_by_label("Colours")).to_contain_text("lasso_1_cluster")
    assert viewer.markers("Lasso 1")
    viewer.name("Lasso 1", "=left")
    patient(viewer.crumbs.last).to_have_text("=left")
    cf.read_annotations(analysed, viewer.export("names", tmp_path))
    cf.read_annotations(analysed, viewer.export("selection", tmp_path))

    run_cell(page, 1)
    page.get_by_text(f"saved {2 * analysed.n_vars}").wait_for()
    assert page.locator(".jp-Notebook .jp-Cell").count() == len(CELLS)
    after = cf.read(tmp_path / "after.h5mu").obs
    assert 20 < after["in_python"].sum() < analysed.n_obs
    assert after["in_python"].tolist() == analysed.obs["selected"].tolist() == after["lasso_1_cluster"].notna().tolist()
    assert after["annotation"].astype(str).tolist() == analysed.obs["annotation"].astype(str).tolist()
    assert (after["annotation"][clusters == "0"] == "added").all()

"""Run the notebooks in a Jupyter kernel: with short fits (manual), and unchanged (slow)."""

import os
import time
from pathlib import Path

import nbformat
import pytest
from jupyter_client.manager import start_new_kernel
from nbclient import NotebookClient

TESTS_DIRECTORY = Path(__file__).parent
NOTEBOOK_NAMES = sorted(
    path.stem for path in (TESTS_DIRECTORY.parent / "notebooks").glob("*.ipynb")
)
# The real data set is not in the repository, so this replaces it with simulated subjects that have
# the same columns.
DATASET_STUB = """
import numpy as np, pandas as pd, hierbandit as hb
diagnoses = ["Bipolar", "Depression", "Healthy"] * 3
covariates = pd.DataFrame({"subject": range(1, 10), "diag": diagnoses})
task = hb.Task(2, 15, 4, hb.BetaRates(2, 2))
trials = hb.Model.load("delta").simulate(task, 9, seed=1, epsilon=0.3, beta=4)
hb.datasets.load = lambda *_: trials.join(covariates.assign(Depression=range(9)))
"""


def run_notebook(name, working_directory, setup_code=""):
    """Execute the notebook `name` after `setup_code`, and return all outputs as one string."""
    notebook = nbformat.read(TESTS_DIRECTORY.parent / "notebooks" / f"{name}.ipynb", 4)
    notebook.cells.insert(0, nbformat.v4.new_code_cell(setup_code))
    environment = os.environ | {
        "XDG_CACHE_HOME": str(working_directory),
        "PYTHONPATH": str(TESTS_DIRECTORY),
    }
    client = NotebookClient(
        notebook, timeout=3600, resources={"metadata": {"path": str(working_directory)}}
    )
    return str([cell.get("outputs") for cell in client.execute(env=environment).cells])


@pytest.mark.manual
@pytest.mark.parametrize("name", NOTEBOOK_NAMES)
def test_notebook_with_short_fits_runs_and_draws_figures(name, tmp_path):
    setup_code = f"import short_runs; short_runs.patch_short_runs(){DATASET_STUB}"
    assert "image/png" in run_notebook(name, tmp_path, setup_code)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["quickstart", "guo_yu", "win_loss_hgf"])
def test_notebook_with_full_fits_converges(name, tmp_path):
    outputs = run_notebook(name, tmp_path)
    assert "Converged" in outputs
    assert "NOT CONVERGED" not in outputs


@pytest.mark.slow
def test_fit_kernel_interrupt_stops_loop_of_fits():
    code = """import hierbandit as hb
model = hb.Model.load("delta")
trials = model.simulate(hb.Task(2, 20, 5, hb.BetaRates(2, 2)), 5, seed=1)
for _ in range(2):
    print("fitting", flush=True)
    model.fit(trials, draws=1_000_000)"""
    manager, client = start_new_kernel()
    try:
        for delay in (0.3, 2, 4, 25):  # While it builds the model, compiles, and samples.
            client.execute(code)
            while "fitting" not in client.get_iopub_msg(timeout=120)["content"].get("text", ""):
                pass
            time.sleep(delay)
            manager.interrupt_kernel()
            interrupt_time = time.perf_counter()
            reply = client.get_shell_msg(timeout=60)
            while reply["msg_type"] != "execute_reply":
                reply = client.get_shell_msg(timeout=60)
            latency = time.perf_counter() - interrupt_time
            print(f"Interrupted after {delay} s, the fit stopped in {latency:.2f} s.")
            assert reply["content"]["ename"] == "KeyboardInterrupt"
            time.sleep(1)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)

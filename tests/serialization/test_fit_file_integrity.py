"""Fit files: round trips, corrupt files and interrupted saves."""

import json
import signal
import subprocess
import sys
import time
import zlib
from pathlib import Path

import arviz as az
import h5py
import numpy as np
import pytest
import xarray as xr
from clinical_study import get_population_draws
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import hierbandit as hb
from hierbandit.serialization.fit_format import FORMAT_VERSION

pytestmark = [
    pytest.mark.filterwarnings("ignore::hierbandit.ConvergenceWarning"),
    pytest.mark.filterwarnings("ignore:Of .* games"),
]
FORMAT_1_PATH = Path(__file__).with_name("fit_format_1.nc")


def test_load_saved_over_source_file_equals_original_fit(clinical_fit, clinical_fit_path):
    hb.load(clinical_fit_path).save(clinical_fit_path)
    loaded = hb.load(clinical_fit_path)
    assert (repr(loaded), repr(loaded.model)) == (repr(clinical_fit), repr(clinical_fit.model))
    assert loaded.trials.fingerprint == clinical_fit.trials.fingerprint
    for get_table in (
        hb.Fit.summary,
        hb.Fit.subjects,
        hb.reliability,
        lambda fit: fit.trials.exclusions,
        lambda fit: fit.trials.frame,
        lambda fit: fit.regressors(120),
    ):
        assert_frame_equal(get_table(loaded), get_table(clinical_fit))
    xr.testing.assert_identical(loaded.idata, clinical_fit.idata)
    assert list(clinical_fit_path.parent.iterdir()) == [clinical_fit_path]
    with az.from_netcdf(clinical_fit_path) as tree:
        assert_allclose(
            az.summary(tree, round_to="none").loc["beta", "mean"],
            get_population_draws(clinical_fit, "beta").mean(),
        )
        assert_allclose(
            tree["log_likelihood"]["choices"], clinical_fit.idata["log_likelihood"]["choices"]
        )


def test_load_format_1_file_reproduces_recorded_results():
    fit = hb.load(FORMAT_1_PATH)
    expected = json.loads(FORMAT_1_PATH.with_suffix(".json").read_text(encoding="utf-8"))
    assert fit.model.describe(fit.trials) == fit.description
    assert repr(fit.trials) == expected["trials"]
    assert_allclose(fit.summary()["mean"], expected["summary"])
    assert_allclose(hb.contrasts(fit, "group")["mean"], expected["contrast"])
    # The elpd by subject depends on the draws that format 1 stores in the sampler's coordinates.
    by_subject = hb.elpd(fit, "waic", unit="subject", progressbar=False)["elpd"]
    assert_allclose(by_subject, expected["elpd"], atol=0.3)


def replace_in_record(path, old_bytes, new_bytes):
    with xr.open_datatree(path, engine="h5netcdf") as tree:
        tree.load()
    private_group = tree["hierbandit"].to_dataset()
    record = zlib.decompress(private_group["record"].to_numpy())
    assert old_bytes in record
    edited = np.frombuffer(zlib.compress(record.replace(old_bytes, new_bytes)), np.uint8)
    tree["hierbandit"] = private_group.drop_vars("record").assign(record=("record_0", edited))
    tree.to_netcdf(path, engine="h5netcdf")


def set_future_format_version(path):
    with h5py.File(path, "a") as file:
        file.attrs["hierbandit_format"] = FORMAT_VERSION + 1


def flip_bit_in_draws(path):
    with h5py.File(path) as file:
        byte_offset = file["posterior/beta"].id.get_chunk_info(0).byte_offset
    content = bytearray(path.read_bytes())
    content[byte_offset + 6] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("corrupt_file", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-2000]), "damaged"),
        (lambda path: path.write_text("subject,choice"), "damaged, or is not"),
        (flip_bit_in_draws, "damaged"),
        (lambda path: xr.Dataset({"x": 1}).to_netcdf(path, engine="h5netcdf"), "not written by"),
        (set_future_format_version, f"version {FORMAT_VERSION + 1}.*Upgrade"),
        (
            lambda path: replace_in_record(path, b"age + (1 | s", b"exit(age)+(s"),
            "Cannot load.*formula",
        ),
        (lambda path: replace_in_record(path, b'"Softmax"', b'"os.exit"'), "must be one of"),
        (Path.unlink, "no such file"),
    ],
)
def test_load_invalid_file_raises(clinical_fit_path, corrupt_file, message):
    corrupt_file(clinical_fit_path)
    with pytest.raises(ValueError, match=message):
        hb.load(clinical_fit_path)


def test_save_interrupted_keeps_existing_file(clinical_fit, clinical_fit_path, monkeypatch):
    def raise_interrupt(_):
        raise KeyboardInterrupt

    original_content = clinical_fit_path.read_bytes()
    monkeypatch.setattr("os.fsync", raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        clinical_fit.save(clinical_fit_path)
    assert [path.read_bytes() for path in clinical_fit_path.parent.iterdir()] == [original_content]


@pytest.mark.slow
def test_save_process_killed_leaves_loadable_file(clinical_fit, clinical_fit_path):
    script = (
        "import os, sys, time, hierbandit as hb\n"
        "os.fsync = lambda _: (print(flush=True), time.sleep(0.3))\n"  # A slow disk.
        "fit = hb.load(sys.argv[1])\n"
        "while True: fit.save(sys.argv[1], log_likelihood=False)"
    )
    command = [sys.executable, "-c", script, clinical_fit_path]
    for delay in np.linspace(0, 0.6, 4):
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            process.stdout.readline()
            time.sleep(delay)
            process.send_signal(signal.SIGKILL)
        assert_frame_equal(hb.load(clinical_fit_path).subjects(), clinical_fit.subjects())
    # A leftover temporary file shows that at least one SIGKILL arrived during a write.
    assert list(clinical_fit_path.parent.glob("*.part"))

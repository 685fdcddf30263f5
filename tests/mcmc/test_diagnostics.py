"""Convergence diagnostics on independent draws with injected defects."""

import numpy as np
import pytest
import xarray as xr

from hierbandit.mcmc.diagnostics import Diagnostics


def compute_diagnostics(inject_defect=lambda draws, stats: None, chain_count=4):
    rng = np.random.default_rng(0)
    draws = xr.DataArray(
        rng.normal(size=(chain_count, 1000, 2)),
        {"cell": ["007, A", "8, A"]},
        ("chain", "draw", "cell"),
    )
    stats = xr.Dataset(
        {
            "energy": (("chain", "draw"), rng.normal(size=(chain_count, 1000))),
            "diverging": (("chain", "draw"), np.zeros((chain_count, 1000), dtype=bool)),
        }
    )
    inject_defect(draws.data, stats)
    return Diagnostics.from_draws([("gamma", draws), ("b", draws[..., 1])], stats)


def test_from_draws_independent_draws_converged():
    assert compute_diagnostics().converged
    assert str(compute_diagnostics()).startswith("Converged")


def shift_one_chain(draws, _):
    draws[0, :, 0] += 1


def make_random_walk(draws, _):
    draws[..., 0] = draws[..., 0].cumsum(1)


def make_constant(draws, _):
    draws[..., 0] = 0.5


def insert_nan(draws, _):
    draws[2, 500:, 0] = np.nan


def add_divergence(_, stats):
    stats["diverging"][1, 3] = True


def autocorrelate_energy(_, stats):
    stats["energy"][2] = stats["energy"][2].cumsum()


@pytest.mark.parametrize(
    ("inject_defect", "expected_message"),
    [
        (shift_one_chain, "R-hat is above 1.01 for gamma[subject 007, A]"),
        (make_random_walk, "ESS is below 400 for gamma[subject 007, A]"),
        (make_constant, "gamma[subject 007, A]"),
        (insert_nan, "gamma[subject 007, A]"),
        (add_divergence, "Divergent transitions: 1"),
        (autocorrelate_energy, "BFMI is below 0.3 in chain 2"),
    ],
)
def test_from_draws_defective_draws_reports_problem(inject_defect, expected_message):
    diagnostics = compute_diagnostics(inject_defect)
    assert not diagnostics.converged
    assert str(diagnostics).startswith("NOT CONVERGED")
    assert expected_message in str(diagnostics)
    assert "subject 8" not in str(diagnostics)


def test_from_draws_single_chain_reports_missing_r_hat():
    assert compute_diagnostics(chain_count=1).problems == ["R-hat needs at least two chains."]

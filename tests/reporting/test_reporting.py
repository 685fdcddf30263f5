"""The report of a fit: its contents, and the escaping of users' labels."""

import base64
import re
from dataclasses import replace

import matplotlib.pyplot as plt
import pandas as pd
import pytest
from clinical_study import FITTED_SUBJECTS
from numpy.testing import assert_allclose
from offer_studies import replace_offers

import hierbandit as hb

pytestmark = [
    pytest.mark.filterwarnings("ignore::hierbandit.ConvergenceWarning"),
    pytest.mark.filterwarnings("ignore:Of .* games"),
]


@pytest.fixture(scope="module")
def report(clinical_fit):
    return clinical_fit.report()


def test_report_unconverged_fit_states_methods_and_failed_checks(clinical_fit, report):
    for expected_text in (
        "576 free choices",
        "6 simulated agents",
        "left early: 1",
        "prior_mean at 0",
        "LKJ(1)",
        "2 chains of 60 draws (seed 1)",
        "DID NOT CONVERGE",
        clinical_fit.diagnostics.problems[0],
        "HalfNormal(1)",
    ):
        assert expected_text in report.methods
    assert "NOT CONVERGED" in report.alerts[0]
    assert_allclose(report.tables["summary"]["mean"], clinical_fit.summary()["mean"])
    assert {"exclusions", "contrasts", "predictive_check", "reliability"} <= set(report.tables)
    urls = re.findall(r'(?:src|href)="([^"]*)', report.html)
    assert all(url.startswith("data:") for url in urls)
    assert plt.get_fignums() == []


def test_reliability_intraclass_correlation_is_named_without_p_positive(clinical_fit, report):
    for table in (hb.reliability(clinical_fit), report.tables["reliability"]):
        assert "p_positive" not in table
        assert table["measure"].tolist() == ["intraclass correlation (ICC)"]
    assert "The intraclass correlation (ICC) of subjects" in report.html


def test_report_special_characters_in_labels_are_escaped(clinical_fit, report, tmp_path):
    for page in (report.html, clinical_fit._repr_html_()):
        assert "<script>" not in page
    assert "<td>=1+1</td>" in report.html

    report.save_tables(tmp_path)
    table = pd.read_csv(tmp_path / "subjects.csv", dtype={"subject": str})
    assert set(table["subject"]) == {"'=1+1", *FITTED_SUBJECTS[1:]}
    assert set(table["note"]) == {"simulated data, NOT CONVERGED"}
    latex = (tmp_path / "subjects.tex").read_text(encoding="utf-8")
    assert r"a\$b\_c & @low \& 5\% &" in latex

    svg = base64.b64decode(re.search(r"svg\+xml;base64,([^\"]*)", report.html)[1]).decode()
    assert ">$_^{, c</text>" in svg.replace("c, $_^{", "$_^{, c")


@pytest.mark.extended
def test_report_choice_sets_builds_and_states_design(rl_fit):
    trials = replace_offers(rl_fit.trials, label_count=120)
    report = replace(rl_fit, trials=trials).report(schedule=dict.fromkeys(trials.arms, 0.5))
    assert "2,600 free choices among 2 arms per trial, out of 120," in report.methods
    assert "top_position" in report.tables["quality"]
    assert "Staying and shifting" in report.html


@pytest.mark.extended
def test_report_no_arm_offered_twice_checks_mean_outcome(rl_fit):
    frame = rl_fit.trials.frame[["subject", "condition", "game", "trial", "reward"]]
    table = frame.assign(left=frame["trial"], right=frame["trial"] + 20, choice=frame["trial"])
    trials = hb.read_trials(table, available=["left", "right"])
    report = replace(rl_fit, trials=trials).report(schedule=dict.fromkeys(trials.arms, 0.5))
    assert set(report.tables["predictive_check"]["statistic"]) == {"earned"}

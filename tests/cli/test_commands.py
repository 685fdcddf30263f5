"""The commands that read saved fits."""

import pandas as pd
import pytest

from hierbandit.cli import main

pytestmark = [
    pytest.mark.filterwarnings("ignore::hierbandit.ConvergenceWarning"),
    pytest.mark.filterwarnings("ignore:Of .* games"),
]


@pytest.fixture
def fit_arguments(clinical_fit_path):
    """The paths of two saved fits, of which one is named like a spreadsheet formula."""
    copy_path = clinical_fit_path.with_name("=other.nc")
    copy_path.write_bytes(clinical_fit_path.read_bytes())
    return [str(clinical_fit_path), str(copy_path)]


def test_compare_unconverged_fits_writes_csv_and_returns_3(fit_arguments, tmp_path, capsys):
    output_path = tmp_path / "table.csv"
    assert main(["compare", *fit_arguments, "--criterion", "waic", "-o", str(output_path)]) == 3
    assert "WAIC, best first" in capsys.readouterr().out
    assert pd.read_csv(output_path)["model"].tolist() == ["fit", "'=other"]


def test_report_two_fits_writes_comparison_and_returns_3(fit_arguments, tmp_path):
    output_path = tmp_path / "page.html"
    assert main(["report", *fit_arguments, "--criterion", "waic", "-o", str(output_path)]) == 3
    assert "We compared 2 models by WAIC" in output_path.read_text(encoding="utf-8")


def test_report_output_is_input_returns_2(clinical_fit_path, capsys):
    path = str(clinical_fit_path)
    assert main(["report", path, "-o", path, "--overwrite"]) == 2
    assert "also an input" in capsys.readouterr().err

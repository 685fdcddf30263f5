"""The README and docs/: their code runs, their links resolve, and they list every public name."""

import json
import re
import shlex
import tomllib
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import log_expit
from short_runs import patch_short_runs

import hierbandit as hb
from hierbandit.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PAGE_TEXTS = {page: page.read_text(encoding="utf-8") for page in PAGES}
TASK = hb.Task(2, 15, 4, {"rich": hb.BetaRates(4, 2), "poor": hb.BetaRates(2, 4)})


def find_code_blocks(page, language):
    """Return the code blocks of `page` in `language`, except those marked as needing a cluster."""
    return re.findall(rf"(?<!cluster -->\n)```{language}\n(.*?)```", PAGE_TEXTS[page], re.DOTALL)


def find_anchors(page):
    headings = re.findall(r"^#+ (.*)", PAGE_TEXTS[page], re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def write_selection_file():
    """Write random trials in hBayesDM's probabilistic selection layout, and return them."""
    generator = np.random.default_rng(1)
    columns = {
        "subjID": np.repeat([1, 2], 40),
        "type": generator.choice([12, 21, 34, 56, 15, 63], 80),
        "choice": generator.integers(2, size=80),
        # With more than two amounts, the signs of the outcome and of the error can differ.
        "reward": generator.choice([-1, 0, 0.2, 3], 80),
    }
    table = pd.DataFrame(columns)
    table.loc[7, "choice"] = -1
    table.to_csv("pst.txt", sep="\t", index=False)
    return table


def compute_selection_log_likelihood(table, positive_rate, negative_rate, beta):
    """Return each row's log-likelihood under the equations of pst_gainloss_Q."""
    values_by_subject = {subject: dict.fromkeys("123456", 0.0) for subject in table["subjID"]}
    log_likelihood = np.full(len(table), np.nan)
    for row in table[table["choice"] >= 0].itertuples():
        values = values_by_subject[row.subjID]
        chosen, other = str(row.type) if row.choice == 1 else reversed(str(row.type))
        log_likelihood[row.Index] = log_expit(beta * (values[chosen] - values[other]))
        error = row.reward - values[chosen]
        values[chosen] += (positive_rate if error >= 0 else negative_rate) * error
    return log_likelihood


def write_example_files(model):
    """Write the data files that the pages read into the working directory."""
    write_selection_file()
    frame = model.simulate(TASK, 6, seed=1, prior_mean=0.4, prior_weight=4, gamma=0.8, b=4).frame
    choices = {
        "id": frame["subject"],
        "lake": frame["condition"],
        "round": frame.index // 15,
        "key": frame["choice"].map({1: "left", 2: "right"}),
        "won": frame["reward"],
        "p_l": frame["rate_1"],
        "p_r": frame["rate_2"],
        "expectation": 0.4,
        "simulated": True,
    }
    pd.DataFrame(choices).to_csv("choices.csv", index=False)
    covariates = {
        "id": range(1, 7),
        "diagnosis": ["patient", "control"] * 3,
        "age": [23, 61, 35, 44, 52, 29],
        "score": [3, 9, 4, 1, 8, 2],
    }
    pd.DataFrame(covariates).to_csv("people.csv", index=False)
    Path("both_arms.csv").write_text(
        "choice,win_l,win_r,lose_l,lose_r\nleft,1,0,0,1\nright,0,0,1,0\n"
    )

    trial = {"trial_type": "bandit", "phase": "main", "reward": 1}
    records = [{"trial_type": "welcome"}, *(trial | {"response": key} for key in (0, -1, 1))]
    Path("exports").mkdir()
    for name in ("sub-01", "sub-02", "pilot"):
        Path(f"exports/{name}.json").write_text(json.dumps(records))


@pytest.fixture(scope="module")
def docs_namespace(tmp_path_factory):
    """Enter a directory with the example files, and yield the globals that the pages assume."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.chdir(tmp_path_factory.mktemp("manual"))
        patch_short_runs(monkeypatch.setattr)
        model = hb.Model.load("dbm")
        write_example_files(model)
        roles = {"subject": "id", "game": "round", "choice": "key", "reward": "won"}
        trials = hb.read_trials("choices.csv", condition="lake", subjects="people.csv", **roles)
        fits = {"fit": model.fit(trials), "other": hb.Model.load("rl").fit(trials)}
        yield {"hb": hb, "np": np, "task": TASK, "model": model, "trials": trials, **fits}


@pytest.mark.manual
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "page", [page for page in PAGES if find_code_blocks(page, "python")], ids=lambda page: page.stem
)
def test_docs_python_blocks_run(page, docs_namespace):
    page_namespace = dict(docs_namespace)
    for code in find_code_blocks(page, "python"):
        exec(compile(code, str(page), "exec"), page_namespace)
    plt.close("all")


@pytest.mark.manual
@pytest.mark.filterwarnings("ignore")
@pytest.mark.usefixtures("docs_namespace")
def test_docs_shell_commands_run():
    lines = [
        line
        for page in PAGES
        for code in find_code_blocks(page, "sh")
        for line in code.splitlines()
    ]
    statuses = [main(shlex.split(line)[1:]) for line in lines if line.startswith("hierbandit ")]
    assert len(statuses) >= 6
    assert set(statuses) <= {0, 3}  # The short fits do not converge, which is exit status 3.


@pytest.mark.parametrize(
    ("name", "rates", "oracle_rates"),
    [
        ("pst_Q", {"epsilon": 0.3}, (0.3, 0.3)),
        ("pst_gainloss_Q", {"epsilon_positive": 0.6, "epsilon_negative": 0.2}, (0.6, 0.2)),
    ],
)
def test_docs_selection_recipe_with_named_model_equals_reference_loop(
    name, rates, oracle_rates, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    table = write_selection_file()
    blocks = find_code_blocks(ROOT / "docs" / "tasks.md", "python")
    (recipe,) = (code for code in blocks if "pst.txt" in code)
    namespace = {"hb": hb, "np": np, "pd": pd}
    exec(recipe, namespace)
    assert namespace["trials"].arms == (1, 2, 3, 4, 5, 6)
    actual = hb.Model.load(name).log_likelihood(namespace["trials"], beta=2, **rates)
    assert_allclose(actual, compute_selection_log_likelihood(table, *oracle_rates, beta=2))


def test_docs_toml_model_file_loads(tmp_path):
    (text,) = find_code_blocks(ROOT / "docs" / "models.md", "toml")
    path = tmp_path / "model.toml"
    path.write_text(text)
    assert tomllib.loads(text)["formulas"]["epsilon"] in repr(hb.Model.load(path))


def test_docs_list_every_public_name_and_named_model():
    api_text = PAGE_TEXTS[ROOT / "docs" / "api.md"]
    assert set(re.findall(r"`hb\.(\w+)`", api_text)) == set(hb.__all__)
    choosing_text = PAGE_TEXTS[ROOT / "docs" / "choosing.md"]
    assert set(hb.named_models().index) <= set(re.findall(r"`(\w+)`", choosing_text))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_docs_links_resolve(page):
    for relative_path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", PAGE_TEXTS[page]):
        target = (page.parent / relative_path).resolve() if relative_path else page
        assert target.exists()
        if anchor:
            assert anchor in find_anchors(target)

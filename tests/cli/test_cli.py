import subprocess
import sys

import matplotlib.pyplot as plt
import pytest

import hierbandit as hb
from hierbandit.cli import main


def test_main_demo_existing_figure_is_not_overwritten(tmp_path, capsys):
    figure_path = tmp_path / "existing.png"
    figure_path.write_text("existing")
    assert main(["demo", "--figure", str(figure_path)]) == 2
    assert "must be a new" in capsys.readouterr().err
    assert figure_path.read_text() == "existing"


@pytest.mark.slow
@pytest.mark.filterwarnings("default:Of .* games, Pareto k")
def test_main_demo_ranks_generating_model_first(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["demo", "--subjects", "1", "--games", "40"]) == 0
    lines = capsys.readouterr().out.splitlines()
    title_index = next(i for i, line in enumerate(lines) if line.startswith("LOO, best first"))
    assert lines[title_index + 1].startswith("simulated data")
    assert lines[title_index + 2].startswith("dbm")
    assert plt.imread(tmp_path / "hierbandit-demo.png").std() > 0
    plt.close("all")


@pytest.mark.filterwarnings("default::hierbandit.ConvergenceWarning")
def test_main_short_fit_of_simulated_trials_warns_once_and_returns_3(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    design = ["--task", "guo_yu", "--games", "2", "--subjects", "3", "--seed", "1"]
    assert main(["simulate", "-m", "rl", "--set", "epsilon=0.25", *design, "-o", "sim.csv"]) == 0
    assert "\n1,'+M+V," in (tmp_path / "sim.csv").read_text()
    settings = ["--set", "prior_mean=0.4", "--set", "b=~1", "--set", "epsilon=~1", "--draws", "50"]
    other_options = ["--where", "condition=+M+V", "--exclude", "2=asleep", "--chains", "2"]
    assert main(["fit", "sim.csv", "-m", "rl", *settings, *other_options, "-o", "rl.nc"]) == 3
    assert capsys.readouterr().err.count("NOT CONVERGED") == 1
    trials = hb.load("rl.nc").trials
    assert (trials.subjects, trials.conditions, trials.simulated) == ((1, 3), ("+M+V",), True)
    assert (trials.frame["true_epsilon"] == 0.25).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-o", "old.nc"], "pass --overwrite"),
        (["-o", "absent/new.nc"], "existing directory"),
        (["-o", "new.nc"], "Here, game= is --game"),
        (["-o", "new.nc", "--game", "none", "--set", "gama=1"], "no parameter 'gama'"),
    ],
)
def test_main_fit_bad_input_returns_2_before_sampling(
    tmp_path, monkeypatch, capsys, arguments, message
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data.csv").write_text("block,choice,reward\n1,1,0\n2,2,1\n")
    (tmp_path / "old.nc").write_text("existing")
    assert main(["fit", "data.csv", "-m", "dbm", *arguments]) == 2
    assert message in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.glob("*.nc")] == ["existing"]


def test_main_models_prints_list_and_single_model(capsys):
    assert main(["models"]) == 0
    assert main(["models", "prl_ewa"]) == 0
    output = capsys.readouterr().out
    assert "hBayesDM: bandit4arm_4par" in output
    assert "logit(rho) ~ auto" in output


def test_build_parser_help_imports_no_numerical_libraries():
    script = (
        "import sys; from hierbandit.cli.arguments import build_parser; "
        "build_parser().format_help(); print(*sys.modules)"
    )
    imported_modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "argparse" in imported_modules
    assert {"numpy", "pandas", "jax"}.isdisjoint(imported_modules)


@pytest.fixture
def run_fit_command(tmp_path, monkeypatch):
    """Return a function that runs `hierbandit fit` on CSV text, and returns the trials it read."""

    def interrupt_fit(model, trials, **_):
        received.append(trials)
        raise KeyboardInterrupt

    def run_command(text, *options):
        (tmp_path / "data.csv").write_text(text)
        assert main(["fit", "data.csv", "-m", "delta", "-o", "fit.nc", *options]) == 130
        return received.pop()

    received = []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(hb.Model, "fit", interrupt_fit)
    return run_command


def test_main_outcome_codes_are_mapped_to_numbers(run_fit_command):
    text = "choice,reward,loss\n1,win,\n2,-1,big\n1,,big\n2,win,\n"
    options = ["--reward-values", "win=2", "-1=0", "=0.5", "--loss-values", "big=3", "=0"]
    outcomes = run_fit_command(text, *options).codes.seen.outcome
    assert outcomes.tolist() == [[2, 0], [0, 3], [0.5, 3], [2, 0]]


def test_main_reward_column_per_arm_gives_full_feedback(run_fit_command):
    text = "choice,left,right\n1,1,0\n2,1,0\n2,0,1\n"
    trials = run_fit_command(text, "--reward", "1=left", "--reward", "2=right")
    assert trials.has_full_feedback
    assert trials.codes.reward.tolist() == [1, 0, 1]


def test_main_none_and_label_options_reach_the_reader(run_fit_command):
    text = "game,trial,forced,loss,choice,reward\n1,9,1,0,1,1\n2,9,0,1,-1,\n2,9,0,0,2,0\n"
    roles = ["--game", "none", "--trial", "None", "--forced", "none", "--loss", "none"]
    trials = run_fit_command(text, *roles, "--missed", "-1", "--arms", "1", "2", "3")
    assert (len(trials.games), len(trials.arms), trials.has_losses) == (1, 3, False)
    assert trials.codes.scored.tolist() == [True, False, True]


def test_main_forced_values_and_verbatim_reach_the_reader(run_fit_command):
    text = "cue,choice,reward,site\nL,1,1,NA\nR,2,0,NA\nfree,2,?,NA\nfree,1,1,EU\n"
    forced = ["--forced", "cue=L", "--forced", "cue=R"]
    trials = run_fit_command(text, *forced, "--verbatim", "site", "--reward-values", "?=none")
    assert trials.codes.scored.tolist() == [False, False, True, True]
    assert trials.frame["reward"].isna().tolist() == [False, False, True, False]
    assert set(trials.frame["site"]) == {"NA", "EU"}

"""Directories, globs and archives of files in every supported format."""

import json
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import oracles
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import hierbandit as hb
from hierbandit.data.readers import sources

RANDOM_TABLE = oracles.generate_trial_table(1, 3, [8, 5], irregular=True)
# The first load imports PyTensor, whose new recursion limit makes Hypothesis warn inside a test.
MODEL = hb.Model.load("rl")
WRITERS = {
    "csv": lambda table, path: table.to_csv(path, index=False),
    "tsv": lambda table, path: table.to_csv(path, sep="\t", index=False, na_rep="NA"),
    "txt": lambda table, path: table.to_csv(
        path, sep=";", decimal=",", encoding="utf-8-sig", index=False
    ),
    "xlsx": lambda table, path: table.to_excel(path, index=False, startrow=2, startcol=1),
    "parquet": lambda table, path: table.to_parquet(path),
    "json": lambda table, path: table.to_json(path, orient="records"),
    "jsonl": lambda table, path: table.to_json(path, orient="records", lines=True),
}
COLUMN_ARGUMENTS = {"choice": "key", "reward": "won", "trial": "trial_index", "missed": "-"}
READ_ARGUMENTS = {"where": {"trial_type": "bandit"}, **COLUMN_ARGUMENTS}


@pytest.fixture
def export_directory(tmp_path):
    """A directory of jsPsych-style exports, whose trial_index also counts the other screens."""
    for name, keys in {"sub-01_task": "fjjf", "sub-2_task": ["j", "-", "timeout", "f"]}.items():
        records = [{"trial_type": "instructions", "pages": [1, 2]}]
        for key in keys:
            records += [
                {"trial_type": "fixation"},
                {"trial_type": "bandit", "key": key, "won": True},
            ]
        numbered = [record | {"trial_index": index} for index, record in enumerate(records)]
        (tmp_path / f"{name}.json").write_text(json.dumps(numbered))
    for unrelated_name in (".hidden.csv", "~$lock.xlsx", "notes.md"):
        (tmp_path / unrelated_name).write_text("x")
    return tmp_path


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(
    formats=st.lists(st.sampled_from(list(WRITERS)), min_size=1, max_size=3),
    arms=st.permutations([1.0, 2.0, 7.0]) | st.permutations(["left", "Right", "up"]),
    seed=st.integers(0, 2**32),
)
def test_read_trials_any_format_order_and_arm_labels_gives_same_likelihood(formats, arms, seed):
    rng = np.random.default_rng(seed)
    values = {"prior_mean": 0.3, "epsilon": 0.4, "b": 2}
    expected = oracles.compute_log_likelihood(MODEL.agent, RANDOM_TABLE, (0, 1, 2), values)
    table = RANDOM_TABLE.assign(
        choice=RANDOM_TABLE["choice"].map(dict(enumerate(arms))), row=RANDOM_TABLE.index, empty=None
    )
    table = table.astype({"subject": float}).sample(frac=1, random_state=rng)
    with tempfile.TemporaryDirectory() as directory:
        for file_index, suffix in enumerate(formats):
            file_table = table[table["subject"] % len(formats) == file_index].sample(
                frac=1, axis=1, random_state=rng
            )
            file_table = file_table.rename(columns=str.upper) if file_index else file_table
            WRITERS[suffix](file_table, Path(directory) / f"{file_index}.{suffix}")
        trials = hb.read_trials(directory)
    assert trials.subjects == (0, 1, 2)
    assert_allclose(MODEL.log_likelihood(trials, **values), expected[trials.frame["row"]])


def test_read_trials_directory_glob_or_archive_takes_subjects_from_file_names(
    export_directory, tmp_path_factory
):
    archive = tmp_path_factory.mktemp("zip") / "all.zip"
    with zipfile.ZipFile(archive, "w") as zip_file:
        for file in export_directory.iterdir():
            zip_file.write(file, file.name)
            zip_file.writestr(f"__MACOSX/{file.name}", "x")
    for source in (
        export_directory,
        export_directory / "sub-*",
        archive,
        sorted(export_directory.glob("sub*")),
    ):
        trials = hb.read_trials(source, **READ_ARGUMENTS)
        assert trials.subjects == ("sub-01_task", "sub-2_task")
        assert trials.codes.time.tolist() == [0, 1, 2, 3] * 2
        assert trials.codes.arm.tolist() == [0, 1, 1, 0, 1, -1, -1, 0]
    assert "10 rows, by where=" in repr(trials)
    assert trials.origin.describe_row(5) == "record 5 of sub-2_task.json"
    assert hb.read_trials(
        export_directory, subject_pattern=r"sub-(\d+)", **READ_ARGUMENTS
    ).subjects == ("01", "2")
    assert (
        len(
            hb.read_trials(
                export_directory,
                where=lambda rows: rows["trial_index"].isin([2, 4]),
                **COLUMN_ARGUMENTS,
            )
        )
        == 4
    )


@pytest.mark.parametrize(
    ("extra_file_text", "arguments", "message"),
    [
        (None, COLUMN_ARGUMENTS, "record 1 of sub-01_task.json.*where={'trial_type': .'bandit'"),
        (None, COLUMN_ARGUMENTS | {"where": {"trial_type": "bandi"}}, "has only 'instructions'"),
        (None, READ_ARGUMENTS | {"subject": None, "trial": None}, "add 'file' to game="),
        (
            None,
            READ_ARGUMENTS | {"subject_pattern": "0(.)"},
            "no subject in the name of sub-2_task",
        ),
        ("key,won\nf,1\n", READ_ARGUMENTS, "odd.csv has different columns.*skip='odd.csv'"),
        (
            "trial_type,key,won,pages\nbandit,f,1,\n",
            READ_ARGUMENTS,
            "odd.csv .* lacks 'trial_index'",
        ),
        ("trial_type,trial_index,key,won\nend,1,,\n", READ_ARGUMENTS, "selects no row of odd.csv"),
        ("", READ_ARGUMENTS, "odd.csv has no header.*skip="),
    ],
)
def test_read_trials_ambiguous_directory_raises(
    export_directory, extra_file_text, arguments, message
):
    if extra_file_text is not None:
        (export_directory / "odd.csv").write_text(extra_file_text)
        assert len(hb.read_trials(export_directory, skip="o*.csv", **READ_ARGUMENTS)) == 8
    with pytest.raises(ValueError, match=message):
        hb.read_trials(export_directory, **arguments)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "participant,choice,reward\n1,1,0\n2,2,1\n", "pass subject='participant'"),
        ("a.csv", "subject,choice,reward\n1,1,0\n1,2,1\n1,2", "line 4, has only 2 of 3 cells"),
        ("a.csv", "subjID,choice,outcome,gain\n1,1,0,0\n", "Both 'outcome', 'gain'"),
        ("a.json", '[{"choice": 1}, {"choi', "not a valid JSON file"),
        ("a.json", '{"choice": [1, 2]}', "list of records"),
        ("a.xlsx", "choice,reward", "not a valid workbook"),
        ("a.parquet", "choice,reward", "not a valid Parquet"),
        ("a.zip", "choice,reward", "not a valid zip"),
    ],
)
def test_read_trials_malformed_file_raises(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(ValueError, match=message):
        hb.read_trials(tmp_path / name)


def test_read_trials_several_sheets_requires_sheet_and_names_subjects(tmp_path):
    path = tmp_path / "study.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"note": ["pilot"]}).to_excel(book, sheet_name="About")
        for name in ("p1", "p2"):
            RANDOM_TABLE.query("subject == 0").drop(columns="subject").to_excel(
                book, sheet_name=name
            )
    with pytest.raises(ValueError, match=r"'p1', 'p2'.*sheet="):
        hb.read_trials(path)
    assert hb.read_trials(path, sheet=["p1", "p2"], subject_pattern="/(.*)").subjects == (
        "p1",
        "p2",
    )


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_ROWS"])
def test_read_trials_input_exceeding_limit_raises(export_directory, monkeypatch, limit):
    monkeypatch.setattr(sources, limit, 12)
    with pytest.raises(ValueError, match="the limit is"):
        hb.read_trials(export_directory, **READ_ARGUMENTS)

"""Delimited files in the dialects that editors and spreadsheets write."""

import pytest
from pandas.testing import assert_frame_equal

from hierbandit.data import read_trials

CANONICAL_TEXT = """\
subject,condition,trial,choice,reward,rt,group
007,US,1,1,0.5,0.31,None
007,US,2,,0,NA,None
7,EU,1,2,1.25,1.5,low
7,EU,2,1,,0.7,low
"""
VARIANTS = {
    "tabs": CANONICAL_TEXT.replace(",", "\t"),
    "decimal commas": CANONICAL_TEXT.replace(",", ";").replace(".", ","),
    "quoted decimal commas": CANONICAL_TEXT.replace("0.5", '"0,5"').replace("1.25", '"1,25"'),
    "byte-order mark": "\ufeff" + CANONICAL_TEXT,
    "windows": CANONICAL_TEXT.replace("\n", "\r\n"),
    "spaces": CANONICAL_TEXT.replace(",", " , "),
    "letter case": CANONICAL_TEXT.replace("subject", "Subject").replace("choice", "CHOICE"),
    "empty rows": "\n" + CANONICAL_TEXT.replace("\n", "\n\n,,,,,,\n"),
    "title": 'Study 2; choice, reward and "more\n\n' + CANONICAL_TEXT,
    "delimiter ends each row": CANONICAL_TEXT.replace("\n", ",\n"),
    "delimiter ends data rows": CANONICAL_TEXT.replace("low\n", "low,\n"),
    "whole floats": CANONICAL_TEXT.replace("EU,2,1", "EU,2.0,1.0"),
}


@pytest.fixture
def read_text(tmp_path):
    def write_and_read(text, encoding="utf-8", **arguments):
        path = tmp_path / "study.csv"
        path.write_bytes(text.encode(encoding))
        return read_trials(path, **arguments)

    return write_and_read


def test_read_trials_csv_keeps_labels_as_text_and_parses_numbers(read_text):
    trials = read_text(CANONICAL_TEXT)
    assert (trials.subjects, trials.conditions, trials.arms) == (("007", "7"), ("EU", "US"), (1, 2))
    assert trials.frame["rt"].fillna(-1).tolist() == [0.31, -1, 1.5, 0.7]
    assert trials.frame["group"].tolist() == ["None", "None", "low", "low"]
    assert trials.frame["reward"].fillna(-1).tolist() == [0.5, 0, 1.25, -1]


@pytest.mark.parametrize("name", VARIANTS)
def test_read_trials_dialect_variant_equals_canonical_file(read_text, name):
    assert_frame_equal(read_text(VARIANTS[name]).frame, read_text(CANONICAL_TEXT).frame)


def test_read_trials_exported_csv_gives_same_frame(read_text):
    trials = read_text("subject,choice,reward,simulated\n10,1,1,true\n9,,0,true\n9,2,,true\n")
    reloaded = read_text(trials.frame.to_csv(index=False))
    assert_frame_equal(reloaded.frame, trials.frame)
    assert reloaded.subjects == (9, 10)
    assert reloaded.simulated


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Title\n\n" + CANONICAL_TEXT.replace("1.25", "x"), "'reward', line 6 of study.csv: 'x'"),
        (CANONICAL_TEXT.replace("None", '"a\nb"').replace("1.25", "x"), "'reward', line 6 "),
        (CANONICAL_TEXT.replace("1.25", "1,25"), "more cells in line 4"),
        (
            "Title\n" + CANONICAL_TEXT.replace("1.25", "1,2,5"),
            "cannot be parsed as a delimited table.*line 5",
        ),
        ('subject,choice,reward\na,1,"1,250"\na,2,500\n', "line 2 .*thousands"),
        ("subject;choice;reward\na;1;1.250\na;2;500\n", "line 2 .*thousands"),
        ("id,key,won\n1,2,3\n", "no column 'choice'.*'id', 'key', 'won'"),
        ("subject,choice,reward,choice\n1,2,3,4\n", "Several columns"),
        ("subject,choice,reward\n", "no rows"),
        ("", "no header"),
    ],
)
def test_read_trials_malformed_csv_raises(read_text, text, message):
    with pytest.raises(ValueError, match=message):
        read_text(text)


def test_read_trials_non_utf8_file_raises(read_text):
    with pytest.raises(ValueError, match=r"Line 4 of study\.csv is not UTF-8"):
        read_text(CANONICAL_TEXT.replace("low", "élevé"), encoding="cp1252")


def test_read_trials_missing_file_raises(tmp_path):
    with pytest.raises(ValueError, match=r"Cannot read .*absent\.csv"):
        read_trials(tmp_path / "absent.csv")

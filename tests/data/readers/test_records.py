"""Records of delimited, JSONL and Parquet files. All data are synthetic."""

import json

import pandas as pd
import pytest

from hierbandit.data import read_trials

HEADER = "subject,trial,choice,reward,note"
CHOICES = [1, 2, 2, 1, 2, 1, 1, 2]
REWARDS = [1, 0, 1, 1, 0, 0, 1, 0]
LINES = [f"s1,{index + 1},{CHOICES[index]},{REWARDS[index]},ok" for index in range(8)]


@pytest.fixture
def write_csv(tmp_path):
    def write_lines(lines, replacements=None, header=HEADER):
        lines = [(replacements or {}).get(index, line) for index, line in enumerate(lines)]
        path = tmp_path / "study.csv"
        path.write_text("\n".join([header, *lines]) + "\n", encoding="utf-8")
        return path

    return write_lines


def assert_clean_trials(trials):
    assert trials.frame["choice"].tolist() == CHOICES
    assert trials.frame["reward"].tolist() == REWARDS


@pytest.mark.parametrize("delimiter", [",", "\t", ";", "|"])
@pytest.mark.parametrize(
    ("index", "line", "field_count"),
    [
        (3, "s1,4", 2),
        (3, "s1,4,1", 3),
        (0, "s1,1,1,0", 4),
        (7, "s1,8,2", 3),
        (3, 's1,4,1,"0,5"', 4),
    ],
)
def test_read_trials_short_record_raises(write_csv, delimiter, index, line, field_count):
    lines = [*LINES[:index], line, *LINES[index + 1 :]]
    path = write_csv(
        [line.replace(",", delimiter) for line in lines], header=HEADER.replace(",", delimiter)
    )
    with pytest.raises(ValueError, match=f"line {index + 2}, has only {field_count} of 5 cells"):
        read_trials(path)


def test_read_trials_short_record_with_trailing_delimiter_raises(write_csv):
    path = write_csv([f"{line}," for line in LINES], {3: "s1,4,1,0.53,"})
    with pytest.raises(ValueError, match="line 5, has only 4 of 5 cells"):
        read_trials(path)


def test_read_trials_all_records_short_raises(write_csv):
    path = write_csv([line.removesuffix(",ok") for line in LINES])
    with pytest.raises(ValueError, match=r"line 2, has only 4 of 5 cells.*'note'"):
        read_trials(path)


def test_read_trials_most_records_without_reward_raises_and_dataframe_reads(write_csv):
    lines = ["s1,1,1,1", "s1,2,2,0", "s1,3,1", "s1,4,2", "s1,5,1"]
    path = write_csv(lines, header="subject,trial,choice,reward")
    with pytest.raises(ValueError, match=r"line 4, .*lines: 5, 6.*pandas\.read_csv"):
        read_trials(path)
    assert read_trials(pd.read_csv(path)).frame["reward"].isna().sum() == 3


def test_read_trials_sparse_last_column_omitted_reads(write_csv):
    assert_clean_trials(
        read_trials(write_csv([line.removesuffix(",ok") for line in LINES], {2: LINES[2]}))
    )


def test_read_trials_trailing_delimiter_in_header_only_reads(write_csv):
    assert_clean_trials(read_trials(write_csv(LINES, header=f"{HEADER},")))


def test_read_trials_value_shifted_into_empty_column_raises(write_csv):
    path = write_csv([line.removesuffix("ok") for line in LINES], {3: "s1,4,1,0,5,"})
    with pytest.raises(ValueError, match="more cells in line 5"):
        read_trials(path)


@pytest.mark.parametrize(
    ("replacements", "last_line"),
    [
        ({1: 's1,2,2,0,"ok', 6: 's1,7,1,1,ok"'}, 8),
        ({1: 's1,2,2,0,"', 2: 's1,3,2,1,"'}, 4),
        ({1: 's1,2,2,0,"ok', 3: "", 4: "s1,5,NA,NA,", 6: 's1,7,1,1,"ok'}, 8),
        ({1: '"s1,2,2,0,ok', 4: 's1",5,2,0,ok'}, 6),
        ({1: 's1,2,2,"0,ok', 4: 's1,5,2,0,ok"'}, 6),
    ],
)
def test_read_trials_stray_quotes_raise(write_csv, replacements, last_line):
    with pytest.raises(ValueError, match=f"opened in line 3 of study.csv .* line {last_line},"):
        read_trials(write_csv(LINES, replacements))


@pytest.mark.parametrize(
    "note",
    [
        '<div class="a">\n<p style="color: rgba(1, 2, 3, 0.5)">Left, or right?</p>\n</div>',
        "I chose\nleft, right, left, right, left",
        '{\n  "keys": [1, 2, 3, 4, 5],\n  "a": 1,\n  "b": 2\n}',
        "\n\n",
        "x" * 200_000 + "\n,",
    ],
    ids=["html", "prose", "json", "blank", "long"],
)
def test_read_trials_multiline_cell_reads(write_csv, note):
    quoted = '"' + note.replace('"', '""') + '"'
    assert_clean_trials(read_trials(write_csv([line.replace("ok", quoted) for line in LINES])))


def test_read_trials_records_above_header_raise(write_csv):
    path = write_csv([*LINES[:4], HEADER, *LINES[4:]], header=HEADER.replace("trial", "nr"))
    with pytest.raises(ValueError, match=r"Line 2 of study\.csv .* above the header"):
        read_trials(path)


def test_read_trials_metadata_above_header_reads(write_csv):
    assert_clean_trials(
        read_trials(write_csv(["1,2,3,4,5", HEADER, *LINES], header="size,800,600"))
    )


def test_read_trials_nul_byte_raises(write_csv):
    with pytest.raises(ValueError, match=r"Line 5 of study\.csv contains a NUL byte"):
        read_trials(write_csv(LINES, {3: "s1,4,1,1\0\0005,ok"}))


@pytest.mark.parametrize("separator", ["\u2028", "\u2029", "\x85"])
def test_read_trials_jsonl_with_unicode_line_separator_keeps_text(tmp_path, separator):
    records = [{"choice": choice, "reward": 1, "note": f"a{separator}b"} for choice in (1, 2)]
    path = tmp_path / "s1.jsonl"
    path.write_text(
        "\n".join(json.dumps(record, ensure_ascii=False) for record in records), "utf-8"
    )
    assert read_trials(path).frame["note"].tolist() == [f"a{separator}b"] * 2


def test_read_trials_truncated_jsonl_record_names_line(tmp_path):
    path = tmp_path / "s1.jsonl"
    path.write_text('{"choice": 1, "reward": 0}\n\n{"choice": 2, "re\n')
    with pytest.raises(ValueError, match=r"Line 3 of s1\.jsonl"):
        read_trials(path)


@pytest.mark.parametrize("drop", [False, True])
@pytest.mark.parametrize("keys", ["subject", "trial", ["subject", "trial"]])
def test_read_trials_parquet_with_named_index_reads(write_csv, tmp_path, keys, drop):
    frame = pd.read_csv(write_csv(LINES))
    path = tmp_path / "study.parquet"
    frame.set_index(keys, drop=drop).to_parquet(path)
    trials = read_trials(path)
    assert_clean_trials(trials)
    assert trials.frame[list(frame)].to_numpy().tolist() == frame.to_numpy().tolist()


def test_read_trials_parquet_index_contradicting_column_raises(write_csv, tmp_path):
    frame = pd.read_csv(write_csv(LINES)).set_index("subject").assign(subject="s2")
    path = tmp_path / "study.parquet"
    frame.to_parquet(path)
    with pytest.raises(ValueError, match="Several columns match 'subject'"):
        read_trials(path)

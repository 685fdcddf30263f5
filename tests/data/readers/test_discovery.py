"""File discovery: copies, archives, unread files and skip=. All data are synthetic."""

import ast
import re
import shutil
import zipfile

import pandas as pd
import pytest

from hierbandit.data import read_trials


def make_table(seed):
    return pd.DataFrame(
        {
            "trial": [1, 2, 3, 4],
            "choice": [1, 2, 1 + seed % 2, 1 + seed // 2 % 2],
            "reward": [1, 0, 0, 1],
            "rt": [1 / 3, 0.5, None, 2.0],
        }
    )


@pytest.fixture
def directory(tmp_path):
    path = tmp_path / "data"
    path.mkdir()
    for number in (1, 2, 3):
        make_table(number).to_csv(path / f"s{number}.csv", index=False)
    return path


def write_archive(path, files, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for file in files:
            archive.write(file, file.name)
    return path


def assert_suggested_skip_reads_three_subjects(source, message):
    with pytest.raises(ValueError, match=message) as error:
        read_trials(source)
    skip = ast.literal_eval(re.search(r"skip=(\[.*?'\]|'.*?')", str(error.value))[1])
    trials = read_trials(source, skip=skip)
    assert (trials.subjects, len(trials)) == (("s1", "s2", "s3"), 12)


COPY_WRITERS = {
    "s1 (1).csv": lambda table, path: table.to_csv(path, index=False),
    "s1 [crlf].csv": lambda table, path: table.to_csv(path, index=False, lineterminator="\r\n"),
    "s1_index.csv": lambda table, path: table.to_csv(path, na_rep="NA"),
    "s1_columns.csv": lambda table, path: table.iloc[:, ::-1].to_csv(path, index=False),
    "s1_rows.csv": lambda table, path: table[::-1].to_csv(path, index=False),
    "s1_upper.csv": lambda table, path: table.rename(columns=str.upper).to_csv(path, index=False),
    "s1_comma.txt": lambda table, path: table.astype(float).to_csv(path, sep=";", decimal=","),
    "s1.xlsx": lambda table, path: table.to_excel(path, index=False),
    "s1.json": lambda table, path: table.to_json(path, orient="records"),
    "s1.parquet": lambda table, path: table.to_parquet(path),
}


@pytest.mark.parametrize("name", COPY_WRITERS)
def test_read_trials_copied_file_raises(directory, name):
    COPY_WRITERS[name](make_table(1), directory / name)
    assert_suggested_skip_reads_three_subjects(directory, re.escape(f"{name} is a copy of s1.csv"))


def test_read_trials_subject_pattern_allows_only_short_equal_tables(directory):
    make_table(1).to_csv(directory / "s4.csv", index=False)
    assert read_trials(directory, subject_pattern=r"\d+").subjects == (1, 2, 3, 4)
    for name in ("s1.csv", "s4.csv"):
        pd.concat([make_table(1)] * 2).assign(trial=range(8)).to_csv(directory / name, index=False)
    with pytest.raises(ValueError, match=r"s4\.csv is a copy of s1\.csv"):
        read_trials(directory, subject_pattern=r"\d+")


def test_read_trials_backup_archive_raises(directory):
    write_archive(directory / "backup.zip", sorted(directory.iterdir()))
    assert_suggested_skip_reads_three_subjects(directory, r"is a copy.*skip=\['backup.zip'\]")


def test_read_trials_copy_with_same_name_in_subdirectory_raises(directory):
    (directory / "old").mkdir()
    make_table(1).to_csv(directory / "old" / "s1.csv", index=False)
    assert_suggested_skip_reads_three_subjects(directory / "**" / "*.csv", "old/s1.csv is a copy")


@pytest.mark.parametrize("subjects", [(1, 2), (20200000000000001, 20200000000000002)])
def test_read_trials_identical_data_with_different_ids_reads(tmp_path, subjects):
    for subject in subjects:
        make_table(1).assign(subject=subject).to_csv(tmp_path / f"{subject}.csv", index=False)
    assert read_trials(tmp_path).subjects == subjects


def test_read_trials_same_rows_in_other_order_without_trial_numbers_reads(tmp_path):
    (tmp_path / "a.csv").write_text("choice,reward\n1,0\n2,1\n1,1\n")
    (tmp_path / "b.csv").write_text("choice,reward\n2,1\n1,1\n1,0\n")
    assert read_trials(tmp_path).subjects == ("a", "b")


@pytest.mark.parametrize("skip", ["s3", ["s1.csv", "s3"], "S4*", "other/s3.csv", ""])
def test_read_trials_unmatched_skip_raises(directory, skip):
    with pytest.raises(ValueError, match=r"skip='.*' matches no file.*'s3.csv'"):
        read_trials(directory, skip=skip)


def test_read_trials_skip_by_name_or_path_omits_file(directory):
    for skip in ("s3.csv", "s3*", "data/s3.csv", directory / "s3.csv", ["s3.csv", "*3.csv"]):
        assert read_trials(directory, skip=skip).subjects == ("s1", "s2")


@pytest.mark.parametrize("source", ["data", "data/**", "data/**/*.csv", "all.zip"])
def test_read_trials_skip_naming_subdirectory_omits_its_files(directory, tmp_path, source):
    (directory / "old").mkdir()
    make_table(4).to_csv(directory / "old" / "s4.csv", index=False)
    shutil.make_archive(str(tmp_path / "all"), "zip", directory)
    assert read_trials(tmp_path / source, skip="old").subjects == ("s1", "s2", "s3")


def test_read_trials_skip_matching_only_source_archive_applies_to_members(directory):
    archive = write_archive(directory.parent / "s3_and_others.zip", sorted(directory.iterdir()))
    assert read_trials(archive, skip="s3*").subjects == ("s1", "s2")


@pytest.mark.parametrize("name", ["p*.csv", "empty", "notes", "notes.zip"])
def test_read_trials_list_entry_without_files_raises(directory, tmp_path, name):
    (tmp_path / "empty").mkdir()
    (tmp_path / "notes").mkdir()
    notes = tmp_path / "notes" / "notes.md"
    notes.write_text("Notes")
    write_archive(tmp_path / "notes.zip", [notes])
    with pytest.raises(ValueError, match=f"no file to read in .*{re.escape(name)}"):
        read_trials([directory / "s*.csv", tmp_path / name])


def test_read_trials_sheet_without_workbook_raises(directory):
    with pytest.raises(ValueError, match="sheet='main' applies to workbooks"):
        read_trials(directory, sheet="main")


@pytest.mark.parametrize("argument", ["skip", "sheet"])
def test_read_trials_file_argument_with_dataframe_raises(argument):
    with pytest.raises(ValueError, match=f"{argument}='s3' applies to files"):
        read_trials(make_table(1), subject=None, **{argument: "s3"})


@pytest.mark.parametrize("in_archive", [False, True])
@pytest.mark.parametrize("name", ["s4.mat", "s4.csv.gz", "s4.dat", "s4", "s4.log", "s4.csv.bak"])
def test_read_trials_data_file_with_unsupported_suffix_raises(directory, name, in_archive):
    make_table(4).to_csv(directory / name, index=False)
    source = directory
    if in_archive:
        source = write_archive(directory.parent / "all.zip", sorted(directory.iterdir()))
    assert_suggested_skip_reads_three_subjects(source, f"would not be read.*'{name}'")


@pytest.mark.parametrize("pattern", ["", "*"])
@pytest.mark.parametrize("name", ["s1 (1).csv", "s1.xlsx"])
def test_read_trials_trials_in_subdirectory_raise(directory, name, pattern):
    (directory / "late").mkdir()
    COPY_WRITERS[name](make_table(4), directory / "late" / name)
    assert_suggested_skip_reads_three_subjects(directory / pattern, "in a subdirectory")
    assert len(read_trials(directory / "**").subjects) == 4


def test_read_trials_directory_with_unrelated_files_reads(directory):
    (directory / "results").mkdir()
    files = {
        "README.md": "# Columns\n| trial | choice | reward |\n",
        "analysis.py": "import hierbandit\n",
        "s1.psydat": "\0",
        "s1.log": "0.5\tEXP\tstart\n",
        "results/summary.csv": "subject,reward\ns1,0.5\n",
        "results/settings.json": "{}",
        "results/fit.pkl": "\0",
    }
    for name, text in files.items():
        (directory / name).write_text(text)
    assert read_trials(directory).subjects == ("s1", "s2", "s3")


def test_read_trials_archive_with_duplicate_member_names_raises(directory, tmp_path):
    path = tmp_path / "all.zip"
    with zipfile.ZipFile(path, "w") as archive:
        archive.write(directory / "s1.csv", "s1.csv")
        with pytest.warns(UserWarning, match="Duplicate name"):
            archive.write(directory / "s2.csv", "s1.csv")
    with pytest.raises(ValueError, match=r"all\.zip has 2 members called s1\.csv"):
        read_trials(path)


@pytest.mark.parametrize(
    ("signature", "offset", "value"),
    [
        pytest.param(b"PK\1\2", 8, 1, id="encrypted"),
        pytest.param(b"PK\1\2", 10, 99, id="unknown compression"),
        pytest.param(b"PK\1\2", 0, 0, id="corrupt index"),
        pytest.param(b"PK\1\2", 6, 255, id="unknown version"),
        pytest.param(b"PK\3\4", 36, 255, id="corrupt stream"),
    ],
)
def test_read_trials_unreadable_archive_names_file(directory, signature, offset, value):
    path = write_archive(directory.parent / "all.zip", [directory / "s1.csv"], zipfile.ZIP_DEFLATED)
    content = bytearray(path.read_bytes())
    content[content.index(signature) + offset] = value
    path.write_bytes(content)
    with pytest.raises(ValueError, match=r"all\.zip"):
        read_trials(path)
    assert len(read_trials([directory, path], skip="all.zip")) == 12

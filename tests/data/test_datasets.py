"""Dataset downloads, from a local HTTP server that serves synthetic files."""

import hashlib
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from hierbandit import datasets

CONTENT = b"subject,block,choice,outcome\na,1,1,0\na,2,2,1\n"


@pytest.fixture
def mirror_directory(tmp_path, monkeypatch):
    served_directory = tmp_path / "served"
    served_directory.mkdir()
    (served_directory / "data.csv").write_bytes(CONTENT)
    server = ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=served_directory)
    )
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    study = datasets._read_registry()["zorowitz2023"] | {
        "url": f"http://127.0.0.1:{server.server_port}",
        "files": {"data.csv": hashlib.sha256(CONTENT).hexdigest()},
    }
    monkeypatch.setattr(datasets, "_read_registry", lambda: {"study": study})
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield served_directory
    server.shutdown()
    server.server_close()


def test_load_second_call_uses_cache_and_has_citation(mirror_directory):
    assert (
        datasets.load("study", mirror_directory).fingerprint == datasets.load("study").fingerprint
    )
    (mirror_directory / "data.csv").unlink()
    trials = datasets.load("study")
    assert trials.codes.reward.tolist() == [0, 1]
    assert "Zorowitz" in repr(trials)


def test_load_modified_or_missing_file_raises(mirror_directory):
    (mirror_directory / "data.csv").write_bytes(CONTENT + b"a,3,1,1\n")
    with pytest.raises(ValueError, match=r"Cannot download.*SHA256"):
        datasets.load("study")
    with pytest.raises(ValueError, match="differs from the published"):
        datasets.load("study", mirror_directory)
    with pytest.raises(ValueError, match="is missing"):
        datasets.load("study", mirror_directory.parent)


def test_available_registry_lists_only_open_licences():
    assert sorted(datasets.available()["licence"]) == ["Apache-2.0", "CC0", "MIT", "MIT"]
    with pytest.raises(ValueError, match="The studies are dezfouli2019"):
        datasets.load("guan2020")

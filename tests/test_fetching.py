"""Text and models from a stand-in for the hub, which drops connections and limits rates."""

import hashlib
import io
import json
import re
import threading
import tracemalloc
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import open_run, use_as_hub, write
from huggingface_hub import HfFileSystem, constants

from polyprobe import pretrained
from polyprobe.corpora import text
from polyprobe.corpora.text import Bookmark
from polyprobe.experiments import training
from polyprobe.io import parquet, sources
from polyprobe.preparing import fetching

COMMIT = "a" * 40
PROFILE = """
disambiguation: null
positions:
  languages:
    {fixed-case: null, fixed-nocase: null, free-case: null, free-nocase: null, xx: {text: %s}}
  sweep: []
  corpus: {max_lines: 50000}
"""
WEB = PROFILE % '"hf://datasets/owner/web/*.parquet"'
LINES = [f"n{number} {np.random.default_rng(number).bytes(20).hex()}" for number in range(4800)]


def as_parquet(documents, **options):
    pq.write_table(pa.table({"text": documents}), file := io.BytesIO(), **options)
    return file.getvalue()


class Hub(BaseHTTPRequestHandler):
    """`trouble` is given each request for a part of a file, and may answer "drop" or a status."""

    def do_GET(self):
        path, files = unquote(urlsplit(self.path).path), self.server.files
        if "/tree/" in path:
            listed = [{"type": "file", "path": n, "size": len(files[n]), "oid": n} for n in files]
            return self.answer(200, json.dumps(listed).encode())
        if path.startswith("/api/"):
            return self.answer(200, json.dumps({"id": "owner/web", "sha": COMMIT}).encode())
        if (name := path.rpartition("/")[2]) not in files:
            return self.answer(404, b"", {"X-Error-Code": "EntryNotFound"})
        if not (span := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))):
            self.server.sent += [name] * (self.command == "GET")
            return self.answer(200, files[name], {"ETag": hashlib.sha1(name.encode()).hexdigest()})
        start, end = map(int, span.groups())
        if (trouble := self.server.trouble(name, start)) not in (None, "drop"):
            return self.answer(trouble, b"", {"Retry-After": "77"})
        self.server.sent.append((name, start))
        self.answer(206, files[name][start : end + 1], drop=bool(trouble))

    do_HEAD = do_GET

    def answer(self, status, body, headers=(), drop=False):
        self.send_response(status)
        for header in {
            "Content-Length": len(body),
            "X-Repo-Commit": COMMIT,
            **dict(headers),
        }.items():
            self.send_header(*header)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[: len(body) // 2] if drop else body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    documents = ["\n".join(LINES[i : i + 3]) for i in range(0, len(LINES), 3)]
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.files = {
            f"{n}.parquet": as_parquet(documents[800 * n :][:800], row_group_size=100)
            for n in range(2)
        }
        server.sent, server.waits, server.trouble = [], [], lambda name, start: None
        use_as_hub(monkeypatch, server, tmp_path / "models")
        monkeypatch.setenv("POLYPROBE_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr("fsspec.spec.AbstractBufferedFile.DEFAULT_BLOCK_SIZE", 100)
        monkeypatch.setattr("time.sleep", server.waits.append)
        HfFileSystem.clear_instance_cache()
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()
        HfFileSystem.clear_instance_cache()


def assert_whole(run, unit):
    """It is the text that a local file of the same lines gives."""
    write(run.folder / "lines.txt", "\n".join(LINES))
    local = open_run(run.folder, PROFILE % "lines.txt")
    local.store.compute(same := local.language("xx").text)
    assert run.store.manifest(unit)["files"] == local.store.manifest(same)["files"]


def test_streaming_outlasts_dropped_connections_and_honours_a_rate_limit(server, tmp_path):
    troubles = iter(
        [None, None, *["drop"] * 9, None, *[429] * 7]
    )  # each more than the hub's client
    server.trouble = lambda name, start: next(troubles, None)
    run = open_run(tmp_path, WEB)
    assert run.store.compute(unit := run.language("xx").text).status == "computed"
    assert sum(wait >= 77 for wait in server.waits) == 7
    assert_whole(run, unit)


def test_after_a_long_outage_streaming_carries_on_within_its_shard(server, tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "PATIENCE_SECONDS", 0)
    groups = pq.ParquetFile(io.BytesIO(server.files["1.parquet"])).metadata
    lost = groups.row_group(2).column(0).dictionary_page_offset
    server.trouble = lambda name, start: 503 if name[0] == "1" and 0 <= start - lost < 999 else None
    run = open_run(tmp_path, WEB)
    outcome = run.store.compute(unit := run.language("xx").text)
    assert outcome.status == "failed" and "carries on from where this stopped" in outcome.reason
    server.trouble, server.sent = lambda name, start: None, []
    assert run.store.compute(unit).status == "computed"
    assert server.sent and all(name == "1.parquet" and at >= lost for name, at in server.sent)
    assert_whole(run, unit)


def test_a_killed_reading_resumes_inside_a_document(server, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(text, "LINES_AT_ONCE", 1000)
    monkeypatch.setattr(training, "BOOKMARK_SECONDS", 0)
    run, save = open_run(tmp_path, WEB), Bookmark.save

    def save_until_killed(place, folder):
        if place.taken == 2000:  # so a thousand lines are written and not counted
            raise KeyboardInterrupt
        save(place, folder)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Bookmark, "save", save_until_killed)
        run.store.compute(run.language("xx").text)
    run.store.compute(unit := run.language("xx").text)
    assert "Resumed at line 1000." in run.store.log_file(unit).read_text()
    assert "parquet: 3,000 of at most 50,000 lines." in capsys.readouterr().err
    assert_whole(run, unit)


def test_memory_stays_flat_within_one_large_group_of_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "READ_BYTES", 2**18)
    rng, path = np.random.default_rng(0), tmp_path / "large.parquet"
    path.write_bytes(as_parquet([rng.bytes(2000).hex() for _ in range(6000)], write_batch_size=50))
    tracemalloc.start()  # it sees what is read from the file, and pyarrow counts the rest
    before = pa.total_allocated_bytes()
    decoded = max(pa.total_allocated_bytes() - before for _ in text.stream_lines(str(path)))
    read = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert read + decoded < path.stat().st_size / 3


def test_fetch_says_beforehand_what_text_will_take(server, tmp_path, in_process, capsys):
    run = open_run(tmp_path, WEB)
    assert fetching.fetch_for_run(run) == 0
    said = capsys.readouterr().out
    stored = (run.store.folder(run.language("xx").text) / "train.txt").stat().st_size
    megabytes = float(re.match(r"Text and its tokens take up to ([\d.]+)MB in .* free", said)[1])
    assert 1 < megabytes * 1e6 / (stored * 50_000 / len(LINES)) < 3


@pytest.mark.parametrize("shard_size", ["1GB", "20KB"])
def test_fetch_downloads_weights_and_loads_none(
    server, tiny_bert, tmp_path, monkeypatch, capsys, shard_size
):
    pretrained.load_model(tiny_bert).save_pretrained(tmp_path / "saved", max_shard_size=shard_size)
    files = [*tiny_bert.glob("tok*"), *(tmp_path / "saved").iterdir()]
    server.files = {file.name: file.read_bytes() for file in files} | {"pytorch_model.bin": b"x"}
    monkeypatch.setattr(fetching, "EXAMPLE_MODELS", ())
    run = open_run(tmp_path, "positions: null\ndisambiguation: {models: [owner/tiny]}")
    with monkeypatch.context() as patch:
        patch.delattr(pretrained, "load_model")
        assert fetching.fetch_for_run(run) == fetching.fetch_for_run(run) == 0
    assert capsys.readouterr().out.count("Models take ") == 1
    assert sorted(server.sent) == sorted(file.name for file in files)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert pretrained.load_model("owner/tiny").config.hidden_size == 24

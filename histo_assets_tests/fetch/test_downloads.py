"""Every request goes to a server of the test's own, on the loopback interface."""

import gzip
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import numpy as np
import pytest

from histo_assets.errors import HistoError
from histo_assets.fetch import open_data
from histo_assets.fetch.downloads import Downloader
from histo_assets.tables.metadata import read_metadata
from histo_assets_tests.support import histo

URL = "https://example.invalid/slide.svs"
SLIDE = b"II*\0" + np.random.default_rng(0).bytes(600_000)
IMAGES = [
    {
        "histologyImageId": f"GTEX-A{number}-0126",
        "tissueSiteDetail": ["Lung", "Artery - Tibial"][number % 2],
        "subjectId": f"GTEX-A{number}",
        "sex": "female",
        "ageBracket": "60-69",
        "hardyScale": None,
        "pathologyNotes": '2 pieces, "clean"',
        "pathologyNotesCategories": {"fibrosis": True, "edema": False, "sclerotic": True} if number else {},
    }
    for number in range(7)
]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, address = self.server, urlsplit(self.path)
        is_get = self.command == "GET"
        fault = server.faults.pop(0) if server.faults and is_get else None
        server.ranges += [self.headers["Range"]] * is_get
        body, status = gzip.compress(b"counts") if address.path.endswith(".gz") else server.body, 200
        if address.path.endswith("histology/image"):
            page = int(parse_qs(address.query)["page"][0])
            paging = {"numberOfPages": 3, "totalNumberOfItems": server.total}
            body = json.dumps({"data": IMAGES[3 * page : 3 * page + 3], "paging_info": paging}).encode()
        if isinstance(fault, int) or "GTEX-A2-" in address.path:
            self.send_error(fault or 404)
            return
        headers = {"ETag": f'"{hash(body)}"'}
        if self.headers["Range"] and server.can_resume:
            start = int(self.headers["Range"][6:-1])
            if start >= len(body):
                self.send_error(416)
                return
            headers["Content-Range"] = f"bytes {start}-{len(body) - 1}/{len(body)}"
            body, status = body[start:], 206
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[: min(len(body) // 2, 70_000)] if fault == "drop" else body * is_get)
        # A client may discard what it has not read when the line drops.
        time.sleep(0.05 * (fault == "drop"))

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("histo_assets.remote.addresses.FIRST_WAIT_S", 0)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.faults, server.ranges, server.body, server.can_resume, server.total = [], [], SLIDE, True, 7
        server.address = f"http://127.0.0.1:{server.server_port}"
        server.downloader = Downloader(server.address, retries=2)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("can_resume", [True, False])
def test_errors_and_dropped_connections_end_in_the_whole_file(server, tmp_path, can_resume):
    server.faults, server.can_resume = [503, "drop", 429, "drop"], can_resume
    assert server.downloader.file(URL, tmp_path / "a.svs")
    assert (tmp_path / "a.svs").read_bytes() == SLIDE
    assert [path.name for path in tmp_path.iterdir()] == ["a.svs"]
    assert not server.downloader.file(URL, tmp_path / "a.svs")
    assert len(server.ranges) == 5


def test_drops_that_make_progress_use_up_no_retries(server, tmp_path):
    server.faults = ["drop"] * 6
    server.downloader.file(URL, tmp_path / "a.svs")
    starts = [int(asked[6:-1]) for asked in server.ranges[1:]]
    assert starts == sorted(set(starts))
    assert (tmp_path / "a.svs").read_bytes() == SLIDE


@pytest.mark.parametrize("later", [SLIDE, SLIDE[::-1], SLIDE[:100]], ids=["same", "changed", "shrunk"])
def test_a_later_run_resumes_only_the_same_file(server, tmp_path, later):
    server.faults = ["drop", 500, 500, 500]
    with pytest.raises(HistoError, match="HTTP 500"):
        server.downloader.file(URL, tmp_path / "a.svs")
    assert not (tmp_path / "a.svs").exists()
    server.body = later
    server.downloader.file(URL, tmp_path / "a.svs")
    assert (tmp_path / "a.svs").read_bytes() == later
    assert (server.ranges[-1] is not None) == (later is SLIDE)


@pytest.mark.parametrize("body", [b"<!DOCTYPE html><p>Sign in", b"", b"no such image"])
def test_a_page_in_place_of_a_slide_is_refused(server, tmp_path, body):
    server.body = body
    with pytest.raises(HistoError, match="something else"):
        open_data.fetch_slide(server.downloader, "GTEX-A1-0126", tmp_path)
    assert not list(tmp_path.rglob("*.svs"))


def test_the_slide_table_is_paged_and_reads_as_the_portals_export(server, tmp_path):
    server.faults = [None, "drop", 502]
    table = read_metadata(open_data.fetch_slide_table(server.downloader, tmp_path)[0], ["age"])
    assert table["slide_id"].to_list() == [image["histologyImageId"] for image in IMAGES]
    assert table["pathology_categories"][:2].to_list() == [None, "fibrosis, sclerotic"]
    assert table["pathology_notes"][0] == '2 pieces, "clean"'


def test_a_short_slide_table_is_not_saved(server, tmp_path):
    server.total = 8
    with pytest.raises(HistoError, match="7 slides of 8"):
        open_data.fetch_slide_table(server.downloader, tmp_path)
    assert not list(tmp_path.iterdir())


def test_the_command_keeps_good_files_and_names_each_failure(server, tmp_path):
    options = [
        "--out",
        tmp_path,
        "--mirror",
        server.address,
        "--tissue",
        "lung",
        "--tissue",
        "Artery",
        "--limit",
        2,
    ]
    result = histo("fetch", "slides", "counts", "dbgap", *options, check=False)
    assert result.returncode == 1
    assert sorted(path.stem[5:7] for path in tmp_path.glob("slides/*.svs")) == ["A0", "A1", "A3"]
    assert "GTEX-A2-0126 does not exist" in result.stderr
    assert "phs000424" in result.stderr
    assert gzip.decompress(next(tmp_path.glob("*.gct.gz")).read_bytes()) == b"counts"
    assert "gene-sets" in histo("fetch", "--mirror", server.address).stdout


def test_a_file_that_is_there_is_left_alone(server, tmp_path):
    (own := tmp_path / "GTEx Portal.csv").write_text("my own notes")
    assert (
        "Already there" in histo("fetch", "slide-table", "--out", tmp_path, "--mirror", server.address).stdout
    )
    assert own.read_text() == "my own notes"

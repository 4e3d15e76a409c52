"""What a reader can get out of a report."""

import html
import re
from base64 import b64decode

import polars as pl

from histo_assets.report.page import files_folder

_PICTURE = re.compile(r"data:image/([a-z+]+);base64,([A-Za-z0-9+/=\s]+)")


def words(page):
    body = page.read_text().partition("<body>")[2]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", body)).split())


def sections(page):
    return re.findall(r"<h2><span>\d+</span> (.*?)</h2>", page.read_text())


def table(page, name):
    return pl.read_csv(files_folder(page) / f"{name}.csv")


def everything(page):
    """The names and text of all its files, with embedded figures decoded and bitmaps marked."""

    def decoded(found):
        return _PICTURE.sub(decoded, b64decode(found[2]).decode()) if found[1] == "svg+xml" else "[bitmap]"

    files = [page, *sorted(files_folder(page).iterdir())]
    return "\n".join(path.name + _PICTURE.sub(decoded, path.read_text(errors="replace")) for path in files)

"""Downloads that a later command resumes, and that appear only when whole."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlencode, urlsplit

from filelock import FileLock
from tqdm import tqdm

from histo_assets.errors import HistoError
from histo_assets.remote.addresses import RemoteFile


@dataclass(frozen=True)
class Downloader:
    mirror: str | None = None
    """Serves `https://host/path` as `<mirror>/host/path`."""
    retries: int = 5

    def json(self, url: str, parameters: dict[str, int]) -> Any:
        return RemoteFile(f"{self._address(url)}?{urlencode(parameters)}", retries=self.retries).read_json()

    def file(self, url: str, target: Path, starts: tuple[bytes, ...] = ()) -> bool:
        """Whether it had to be downloaded. `starts` are the first bytes that such a file may have."""
        target.parent.mkdir(parents=True, exist_ok=True)
        part, tag, lock = (target.with_name(f".{target.name}.{end}") for end in ("part", "tag", "lock"))
        with FileLock(lock):
            if is_needed := not target.exists():
                remote = RemoteFile(self._address(url), retries=self.retries).described()
                if not tag.exists() or tag.read_text() != remote.signature:
                    part.write_bytes(b"")
                    tag.write_text(str(remote.signature))
                options: dict = {"unit": "B", "unit_scale": True, "leave": False, "disable": None}
                with tqdm(desc=target.name, total=remote.size, **options) as bar:
                    remote.download(part, lambda size: bar.update(size - bar.n))
                with part.open("rb") as file:
                    head = file.read(64)
                tag.unlink()
                is_page = re.match(rb"(?i)\s*<(!doctype|html|\?xml)", head)
                if not head or is_page or not head.startswith(starts or b""):
                    part.unlink()
                    raise HistoError(f"{remote} sent something else, such as a web page.")
                part.replace(target)
        lock.unlink(missing_ok=True)
        return is_needed

    def _address(self, url: str) -> str:
        parts = urlsplit(url)
        return f"{self.mirror.rstrip('/')}/{parts.netloc}{parts.path}" if self.mirror else url

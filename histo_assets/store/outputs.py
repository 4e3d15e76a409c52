"""We replace only what we wrote. Every file that is written for people goes through here."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from histo_assets.errors import HistoError, first_few
from histo_assets.store.atomic import flush, write_text
from histo_assets.store.digests import file_digest
from histo_assets.store.formats import check_version, format_stamp

_Digests = dict[str, list[str]]
"""By file name, the contents that we gave it: two while it is being replaced."""


@dataclass(frozen=True)
class OutputSet:
    """Files that are written together, and replace an earlier set together. Names are within `folder`."""

    folder: Path
    record: Path
    """Lists the set's files with their digests, so that one which someone has edited is told apart."""
    recognise: Callable[[], Iterable[str]]
    """Where there is no record, as after a move or from version 0.1.0: the files that are ours by content."""
    inputs: Sequence[Path] = ()
    is_private: bool = False
    may_be_edited: Callable[[Path], bool] | None = None
    """Where the new file carries over what users added to the old one: whether a file is such a one."""

    def check(self, names: Iterable[str] = ()) -> None:
        """Raise unless these files, and the earlier set, can be replaced. Call it before the work."""
        self._check(names, self._written())

    def own_files(self) -> list[str]:
        """Those of the set that are still as we left them."""
        return [name for name, digests in self._written().items() if self._is_one_of(name, digests)]

    def remains(self) -> bool:
        return any((self.folder / name).exists() for name in self._written())

    def keep(self) -> None:
        """Record files that were only recognised, before whatever they were recognised by is gone."""
        if not self.record.exists() and (written := self._written()):
            self._note(written)

    def check_writable(self, names: Iterable[str]) -> None:
        """As `check`, and that the folder can be written to, so that hours are not lost to a slip."""
        self.check(names)
        self._make_folder()
        with TemporaryDirectory(prefix=".draft-", dir=self.folder):
            pass

    @contextmanager
    def writing(self) -> Iterator[Callable[[str], Path]]:
        """Gives a path to write for each name. They replace the earlier set if the block succeeds."""
        self._make_folder()
        drafts: dict[str, Path] = {}
        # Only its owner can open such a folder, so a private file is never open to others.
        with TemporaryDirectory(prefix=".draft-", dir=self.folder) as scratch:
            yield lambda name: drafts.setdefault(name, Path(scratch, f"{len(drafts)}{Path(name).suffix}"))
            for draft in drafts.values():
                flush(draft)
            self.replace(drafts)

    def replace(self, drafts: Mapping[str, Path]) -> None:
        """Move the drafts into place, and remove the earlier set's other files."""
        old, new = self._written(), {name: [file_digest(draft)] for name, draft in drafts.items()}
        self._check(drafts, old)
        # First, so that whatever a kill leaves is known to the next set.
        self._note({name: old.get(name, []) + new.get(name, []) for name in old | new})
        for name in old.keys() - new.keys():
            (self.folder / name).unlink(missing_ok=True)
        for name, draft in drafts.items():
            if self.is_private:
                # A Windows share may have no such modes.
                with suppress(PermissionError):
                    draft.chmod(0o600)
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            draft.replace(self.folder / name)
        self._note(new)

    def _check(self, names: Iterable[str], written: _Digests) -> None:
        faults: dict[str, list[str]] = {}
        for name in dict.fromkeys([*names, *written]):
            path = self.folder / name
            if obstacle := next((other for other in path.parents if other.is_file()), None):
                faults.setdefault("is a file, where a folder is needed", []).append(str(obstacle))
            elif not os.path.lexists(path):
                continue
            elif path.exists() and any(other.exists() and other.samefile(path) for other in self.inputs):
                faults.setdefault("is one of the inputs", []).append(str(path))
            elif self.may_be_edited and self.may_be_edited(path):
                continue
            elif name not in written:
                faults.setdefault("is not an earlier output of this kind", []).append(str(path))
            elif not self._is_one_of(name, written[name]):
                faults.setdefault("has been changed since it was written", []).append(str(path))
        if faults:
            causes = (f"{first_few(list(dict.fromkeys(paths)))} {fault}" for fault, paths in faults.items())
            raise HistoError(
                f"{'; '.join(causes)}, and will not be overwritten. Move or rename it, or write elsewhere."
            )

    def _is_one_of(self, name: str, digests: list[str]) -> bool:
        path = self.folder / name
        return path.is_file() and not path.is_symlink() and file_digest(path) in digests

    def _written(self) -> _Digests:
        try:
            stored = json.loads(self.record.read_bytes())
        except FileNotFoundError, NotADirectoryError:
            found = (name for name in self.recognise() if (self.folder / name).is_file())
            files = {name: [file_digest(self.folder / name)] for name in found}
        except ValueError:
            raise HistoError(f"{self.record} is damaged. Delete it.") from None
        else:
            check_version("outputs", stored["format_version"], self.record)
            files = stored["files"]
        return {name: digests for name, digests in files.items() if _is_inside(name)}

    def _note(self, files: _Digests) -> None:
        write_text(self.record, json.dumps(format_stamp("outputs") | {"files": files}, sort_keys=True))

    def _make_folder(self) -> None:
        self.folder.mkdir(mode=0o700 if self.is_private else 0o777, parents=True, exist_ok=True)


def record_in(folder: Path, label: str) -> Path:
    return folder / f".{label}.histo"


def _is_inside(name: str) -> bool:
    return not name.startswith("/") and ".." not in PurePosixPath(name).parts

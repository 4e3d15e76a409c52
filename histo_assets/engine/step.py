"""A step: one asset, described without Dagster."""

import uuid
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import polars as pl

from histo_assets.engine.presentation import Shown
from histo_assets.engine.sql_models import Check
from histo_assets.errors import HistoError
from histo_assets.store.names import safe_key

if TYPE_CHECKING:
    from histo_assets.engine.workspace import Workspace
    from histo_assets.figures.document import Opening


class ReportPart(Protocol):
    def __call__(self, workspace: Workspace, *, is_shareable: bool) -> Opening: ...


@dataclass(frozen=True)
class Scope:
    """What a step is partitioned by."""

    name: str
    keys: Callable[[Workspace], list[str]]
    """The partitions that the study needs now."""
    spare_keys: Callable[[Workspace], list[str]] = lambda _: []
    """Partitions to offer in the UI but not to run unasked."""


WHOLE = ""
STUDY = Scope("study", lambda _: [WHOLE])


@dataclass(frozen=True)
class Step:
    name: str
    """The asset key, with `/` between its parts."""
    group: str
    description: str
    build: Callable[..., None]
    """Takes a `Task`; in a shared pass, one for each step that is due."""
    scope: Scope = STUDY
    deps: tuple[str, ...] = ()
    optional_deps: tuple[str, ...] = ()
    """Used as far as they are there."""
    settings: Callable[[Workspace, str], object] = lambda _workspace, _key: None
    """Everything besides `deps` that the result depends on: settings, and digests of users' files."""
    parts_read: Mapping[str, Callable[[Workspace, str], object]] = field(default_factory=dict)
    """For a whole-study dep of which a partition reads only a part: that part, to go by instead of it all."""
    version: int = 1
    """Raise it when the same inputs would now give another result."""
    table: str | None = None
    """The warehouse table that the step's `.parquet` files make up."""
    schema: Mapping[str, Any] | None = None
    checks: tuple[Check, ...] = ()
    stem: str | None = None
    """Where the files go, relative to the study, if not under artifacts/."""
    known_files: Callable[[Workspace], Iterable[str]] = lambda _: ()
    """With a stem: the suffixes that are known beforehand, so that a file in the way stops a run at once."""
    keeps_edits: Callable[[Path], bool] | None = None
    """For a build that carries over what users add to its file: whether a file is such a one."""
    predecessor_read: Callable[[Workspace], Mapping[str, list[str]]] | None = None
    """By dep, the partitions that the result must not lose, if not those of the step's own last result."""
    batch_size: int = 50
    shared_pass: str | None = None
    """Steps with the same name here are built together, in one pass over their input."""
    reads_slide: bool = False
    """Whether it opens its partition's slide, so that a remote one must be fetched for it."""
    runs_a_model: bool = False
    is_scheduled: bool = False
    """Run by a schedule of its own, and so left alone by the sensors."""
    kinds: frozenset[str] = frozenset({"python"})
    jobs: tuple[str, ...] = ()
    """The named jobs that build it, with all that it needs."""
    obstacle: Callable[[Workspace], str | None] = lambda _: None
    """Why it has nothing to work on, if that may be a mistake."""
    notes: Callable[[Workspace], list[str]] = lambda _: []
    """For the command line and the report, besides those that its builds leave."""

    reading: str = ""
    """How to read its page in the UI, as Markdown."""
    shows_donors: bool = True
    """Whether a figure of it may show one donor's values, as points or groups of a few cases do."""
    picture: str | None = None
    """The suffix of the figure to show in the UI, if not all."""
    draw: Callable[[Workspace, str], bytes] | None = None
    """A partition as SVG or WebP for the UI, in place of any stored figure."""
    shown: tuple[Shown, ...] = ()
    """Its blocks in the report. Without any, its figures appear under its name and description."""
    report_part: ReportPart | None = None
    """Instead of those: what it adds to the report's opening, whether or not it is fresh."""
    methods: tuple[str | Callable[[Workspace], list[str]], ...] = ()
    """For the report's methods: sentences to add once it has a result, or functions that give them."""
    section: str = ""
    manual: str = "studies"

    @property
    def all_deps(self) -> tuple[str, ...]:
        return self.deps + self.optional_deps

    @property
    def opens_a_slide(self) -> bool:
        return self.reads_slide or self.is_scheduled


@dataclass
class Task:
    """One step's build of one partition."""

    workspace: Workspace
    step: Step
    key: str
    drafts: dict[str, Path] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)
    parts: dict[str, str] | None = None
    error: HistoError | None = None
    """Set in a shared pass for a step that fails while the others go on."""

    def output(self, suffix: str) -> Path:
        """Where to write the artifact's file with this suffix. It moves into place if the build succeeds."""
        draft = self.workspace.drafts_folder / f"{uuid.uuid4().hex}{Path('_' + suffix).suffix}"
        return self.drafts.setdefault(suffix, draft)

    def input(self, step_name: str, suffix: str) -> Path:
        """A file of an upstream step: of this partition, or the one of a whole-study step."""
        step = self.workspace.steps[step_name]
        return self.workspace.artifact(step, WHOLE if step.scope is STUDY else self.key).path(suffix)

    def of_slide(self, slide_id: str) -> Task:
        """For reading one slide's files in a step of another scope."""
        return Task(self.workspace, self.step, safe_key(slide_id))

    def read_table(self, step_name: str) -> pl.DataFrame:
        return pl.read_parquet(self.input(step_name, ".parquet"), glob=False)

    def write_table(self, table: pl.DataFrame) -> None:
        table.write_parquet(self.output(".parquet"))
        self.details["rows"] = len(table)

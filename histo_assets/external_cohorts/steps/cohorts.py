"""A cohort as it stands: the files in its folder, its table, and its clocks."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import polars as pl

from histo_assets.clocks.clock import Clock, load_clock
from histo_assets.clocks.published import fetch_clock, is_published
from histo_assets.clocks.scoring import check_covariates, require_linear, slide_recipe
from histo_assets.clocks.settings import CLOCK_SUFFIX
from histo_assets.clocks.steps.features import tissue_names
from histo_assets.engine.step import Scope
from histo_assets.engine.workspace import State, Workspace
from histo_assets.errors import HistoError, SlideError, SlideStatus, first_few
from histo_assets.external_cohorts.arrivals import Arrival, feature_arrivals, slide_arrival
from histo_assets.external_cohorts.settings import CohortSettings, is_clock_file
from histo_assets.pooled_clocks.steps import POOLED_CLOCK, is_pooled, pools
from histo_assets.remote.addresses import RemoteFile
from histo_assets.slides.files import SlideFile, slides_for
from histo_assets.store.digests import digest
from histo_assets.store.features import SlideFeatures
from histo_assets.store.names import safe_key, tissue_slugs
from histo_assets.study import Study
from histo_assets.tables.donor_values import with_donors_values
from histo_assets.tables.metadata import METADATA_SCHEMA, load_metadata

_STALLED_AFTER_S = 24 * 3600


@dataclass(frozen=True)
class Contents:
    listed: pl.DataFrame
    """The cohort's own table."""
    metadata: pl.DataFrame
    """With a row for every file too, and the cohort's tissue."""
    arrivals: dict[str, Arrival] = field(default_factory=dict)
    """By partition key."""
    fault: str | None = None
    """An unmounted folder or a bad table fails this cohort's steps, and not the whole study."""
    notes: Sequence[str] = ()
    table: SlideFeatures | None = None
    """Of a cohort whose features are all in one file."""


@dataclass(frozen=True)
class Cohort:
    name: str
    slug: str
    settings: CohortSettings

    @property
    def scoring_step(self) -> str:
        return f"cohorts/{self.slug}/slide_scores"

    @property
    def table_step(self) -> str:
        return f"cohorts/{self.slug}/scores"

    @property
    def folder(self) -> str:
        """Within the study."""
        return f"cohorts/{self.slug}"

    @cached_property
    def scope(self) -> Scope:
        return Scope(f"slide_of_{self.slug}", self._settled, lambda ws: list(self.contents(ws).arrivals))

    def contents(self, workspace: Workspace) -> Contents:
        return workspace.remember(("cohort", self.slug), self._read)

    def waiting(self, workspace: Workspace) -> list[str]:
        """The ids of the slides that are still being copied."""
        settled = set(workspace.keys(self.scope))
        return [
            arrival.file.slide_id
            for key, arrival in self.contents(workspace).arrivals.items()
            if key not in settled
        ]

    @cached_property
    def clock_names(self) -> dict[str, str]:
        """Each clock as study.toml gives it, by the name that the scores give it."""
        # An address may hold a password or a token.
        shown = {name: str(RemoteFile(name)) if is_published(name) else name for name in self.settings.clocks}
        files = [Path(plain).name for name, plain in shown.items() if is_clock_file(name)]
        return {
            Path(plain).name if files.count(Path(plain).name) == 1 else plain: name
            for name, plain in shown.items()
        }

    def clock_paths(self, workspace: Workspace) -> dict[str, Path]:
        """Raises unless every one is ready."""
        return {
            name: _clock_file(workspace, given) if is_clock_file(given) else _study_clock(workspace, given)
            for name, given in self.clock_names.items()
        }

    def clocks(self, workspace: Workspace) -> dict[str, Clock]:
        """Raises unless every one can score this cohort."""
        clocks = workspace.remember(
            ("clocks", self.slug),
            lambda: {name: load_clock(path) for name, path in self.clock_paths(workspace).items()},
        )
        for clock in clocks.values():
            if self.settings.slides and (encoder := slide_recipe(clock).encoder).is_slide_encoder:
                raise HistoError(
                    f"The {clock.card.tissue} clock is built on the slide encoder {encoder.name}, and a "
                    "cohort needs one that is built on a tile encoder."
                )
            check_covariates(clock, self.contents(workspace).metadata)
            if self.settings.tolerance or self.settings.age_maps:
                require_linear(clock)
        return clocks

    def _settled(self, workspace: Workspace) -> list[str]:
        arrivals = self.contents(workspace).arrivals
        return [key for key, arrival in arrivals.items() if not self._is_arriving(workspace, key, arrival)]

    def _is_arriving(self, workspace: Workspace, key: str, arrival: Arrival) -> bool:
        """A copy can pause. After a day it is let through, so that it fails in sight."""
        if arrival.quiet_seconds < self.settings.settle_seconds:
            return True
        if arrival.quiet_seconds >= _STALLED_AFTER_S or self.settings.features:
            return False
        # Only a file that has changed since it was last scored needs opening.
        artifact = workspace.artifact(workspace.steps[self.scoring_step], key)
        with suppress(FileNotFoundError):
            is_later = time.time() - artifact.stamp_path.stat().st_mtime < arrival.quiet_seconds
            if is_later and (stamp := artifact.last_stamp()) and not stamp.error:
                return False
        return _ends_too_soon(arrival.file)

    def _read(self) -> Contents:
        settings, metadata, notes = self.settings, pl.DataFrame(schema=METADATA_SCHEMA), []
        features = None
        try:
            if settings.metadata:
                table = load_metadata(settings.metadata, (), settings.columns)
                metadata, notes = with_donors_values(table.rows), table.unused
            if settings.slides:
                files = slides_for(metadata, settings.metadata or settings.slides, settings.slides)
                found = {safe_key(file.slide_id): slide_arrival(file, settings.mpp) for file in files}
            else:
                features, arrivals = feature_arrivals(settings.source, metadata, settings.mpp)
                files = [arrival.file for arrival in arrivals]
                found = {safe_key(arrival.file.slide_id): arrival for arrival in arrivals}
        except (HistoError, OSError) as error:
            return Contents(metadata, metadata, fault=str(error))
        ids = pl.DataFrame({"slide_id": [file.slide_id for file in files]}, {"slide_id": pl.String})
        filled = metadata.join(ids, on="slide_id", how="full", coalesce=True)
        filled = filled.with_columns(pl.col("tissue").fill_null(pl.lit(settings.tissue, pl.String)))
        return Contents(
            metadata,
            filled,
            {key: arrival for key, arrival in found.items() if arrival},
            notes=notes,
            table=features,
        )


def _ends_too_soon(file: SlideFile) -> bool:
    from histo_assets.slides.opening import open_slide

    try:
        open_slide(file.path, file.mpp).close()
    except SlideError as error:
        return error.status is SlideStatus.TRUNCATED
    return False


def waiting_words(workspace: Workspace, cohorts: Sequence[Cohort]) -> list[str]:
    return [
        f"Cohort {cohort.name}: waiting, as still being copied: {len(slides):,} ({first_few(slides)})."
        for cohort in cohorts
        if (slides := cohort.waiting(workspace))
    ]


def study_cohorts(study: Study) -> list[Cohort]:
    slugs = tissue_slugs(study.cohorts)
    return [Cohort(name, slugs[name].replace("-", "_"), settings) for name, settings in study.cohorts.items()]


def _clock_file(workspace: Workspace, name: str) -> Path:
    """One at an address is fetched once and kept, so that scores do not change behind the study's back."""
    if not is_published(name):
        return Path(name)
    kept = (
        workspace.study.folder
        / "published_clocks"
        / f"{digest(RemoteFile(name).identity)[:12]}{CLOCK_SUFFIX}"
    )
    if not kept.exists():
        fetch_clock(name, kept)
    return kept


def _study_clock(workspace: Workspace, name: str) -> Path:
    if is_pooled(name):
        step, names = workspace.steps[POOLED_CLOCK], {key: p.name for key, p in pools(workspace).items()}
    else:
        step, names = workspace.steps["clock"], tissue_names(workspace)
    key = next(
        (key for key, clock_name in names.items() if name.casefold() in (clock_name.casefold(), key)), None
    )
    if key is None:
        raise HistoError(
            f"This study has no clock {name!r}. It has: {first_few([*names.values()]) or 'none yet'}."
        )
    if workspace.state(step, key) is not State.FRESH:
        raise HistoError(f"The {name} clock is missing, stale or failed.")
    return workspace.artifact(step, key).path(CLOCK_SUFFIX)

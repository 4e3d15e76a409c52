"""The shape that analyses share: a step for each tissue, then a summary with its table and figure."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import polars as pl

from histo_assets.analyses.association import with_q
from histo_assets.analyses.gap_tables import large_tissues
from histo_assets.clocks.gaps import AGE_GAPS_SCHEMA
from histo_assets.errors import first_few
from histo_assets.reports.effects import SIGNIFICANT_Q, draw_nothing
from histo_assets.steps.slide_features import TISSUE, tissue_names
from histo_assets.steps.step import Step, Work
from histo_assets.steps.workspace import Workspace
from histo_assets.store.digests import digest
from histo_assets.store.exports import write_csv
from histo_assets.study import Study

GROUP = "analyses"
GAPS = "analysed_gaps"
_FIGURES_VERSION = 2
_PHENOTYPES = ("organ", "sex", "hardy_scale", "cohort", "ischemic_minutes")

Share = Callable[[Workspace, str], object]


@dataclass(frozen=True)
class Analysis:
    name: str
    """Of the summary and its table. The step for each tissue is `<name>_by_tissue`."""
    description: str
    schema: pl.Schema
    test: Callable[[Work, pl.DataFrame], pl.DataFrame | None]
    """Takes one tissue's gaps."""
    draw: Callable[[Work, Path, pl.DataFrame], None]
    tables: tuple[str, ...] = ()
    """Whole-study tables that it reads, of which a tissue goes by its own rows or its donors'."""
    deps: tuple[str, ...] = ()
    shares: Mapping[str, Share] = field(default_factory=dict)
    settings: tuple[str, ...] = ()
    pool: Callable[[Work, pl.DataFrame], pl.DataFrame] | None = None
    """Takes every tissue's gaps, and gives further rows."""
    adjust: Callable[[pl.DataFrame], pl.DataFrame] = with_q
    version: int = 1
    further_settings: object = None
    """Those outside `[analysis]` that a tissue's result depends on."""

    def steps(self, study: Study) -> list[Step]:
        return [
            self.tissue_step(study),
            result_step(
                study,
                self.name,
                self.description,
                self.schema,
                self._summarise,
                self.draw,
                deps=(f"{self.name}_by_tissue", *self.tables, *(self.deps if self.pool else ())),
                settings=self.settings,
            ),
        ]

    def tissue_step(self, study: Study) -> Step:
        return Step(
            f"{self.name}_by_tissue",
            GROUP,
            self.description,
            build=self._test,
            scope=TISSUE,
            deps=(GAPS, *self.tables, *self.deps),
            shares={name: partial(_own_rows, name) for name in self.tables} | dict(self.shares),
            settings=lambda *_: [_chosen(study, self.settings), self.further_settings],
            version=self.version,
            schema=self.schema,
        )

    def _test(self, work: Work) -> None:
        gaps = _tissue_gaps(work.workspace, work.key)
        effects = self.test(work, gaps) if len(gaps) else None
        work.write_table(pl.DataFrame(schema=self.schema) if effects is None else effects)

    def _summarise(self, work: Work, gaps: pl.DataFrame) -> pl.DataFrame:
        pooled = [self.pool(work, gaps)] if self.pool else []
        return self.adjust(pl.concat([work.workspace.read_table(f"{self.name}_by_tissue"), *pooled]))


def result_step(
    study: Study,
    name: str,
    description: str,
    schema: pl.Schema,
    compute: Callable[[Work, pl.DataFrame], pl.DataFrame],
    draw: Callable[[Work, Path, pl.DataFrame], None],
    deps: tuple[str, ...] = (),
    settings: tuple[str, ...] = (),
    if_empty: str = "Too few donors or cases, or no ids match the slides'.",
) -> Step:
    """A whole-study table, made from every tissue's gaps, with its CSV and figure."""

    def build(work: Work) -> None:
        table = compute(work, work.read_table(GAPS))
        work.write_table(table)
        write_csv(table, work.output(".csv"))
        if table.is_empty():
            draw_nothing(work.output(".svg"), if_empty)
            work.facts["notes"] = [f"{name} is empty. {if_empty}"]
        else:
            draw(work, work.output(".svg"), table)
        if "q" in table.columns:
            work.facts["discoveries"] = int((table["q"] < SIGNIFICANT_Q).sum())

    return Step(
        name,
        GROUP,
        description,
        build=build,
        deps=(GAPS, *deps),
        settings=lambda *_: _chosen(study, settings),
        version=_FIGURES_VERSION,
        table=name,
        schema=schema,
        stem=f"results/analyses/{name}",
        known_files=lambda _: [".parquet", ".csv", ".svg"],
    )


def gaps_step(study: Study) -> Step:
    return Step(
        GAPS,
        GROUP,
        "The age gaps, with covariates, of the tissues that have enough slides to analyse.",
        build=_choose_tissues,
        deps=("slide_ages",),
        settings=lambda *_: study.analysis.min_slides,
    )


def plain(draw: Callable[[Path, pl.DataFrame], None]) -> Callable[[Work, Path, pl.DataFrame], None]:
    """For a figure that needs only the table."""
    return lambda _work, path, table: draw(path, table)


def _choose_tissues(work: Work) -> None:
    # Without the user's own columns, whose names may be any.
    everything = work.read_table("slide_ages").select(*AGE_GAPS_SCHEMA, *_PHENOTYPES)
    minimum = work.workspace.study.analysis.min_slides
    gaps = large_tissues(everything, minimum)
    work.write_table(gaps)
    names = tissue_names(work.workspace)
    work.parts = {slug: digest(gaps.filter(tissue=name).write_csv()) for slug, name in names.items()}
    if small := sorted(set(everything["tissue"]) - set(gaps["tissue"])):
        work.facts["notes"] = [f"Not analysed, with under {minimum} slides: {first_few(small)}"]


def _chosen(study: Study, names: tuple[str, ...]) -> dict:
    return study.analysis.model_dump(mode="json", include={"covariates", *names})


def _whole(workspace: Workspace, name: str) -> pl.DataFrame:
    return workspace.remember(("analysis table", name), lambda: workspace.read_table(name))


def _tissue_gaps(workspace: Workspace, key: str) -> pl.DataFrame:
    return _whole(workspace, GAPS).filter(pl.col("tissue").eq_missing(tissue_names(workspace).get(key)))


def _own_rows(name: str, workspace: Workspace, key: str) -> str:
    def share() -> str:
        table = _whole(workspace, name)
        keys = [column for column in ("donor_id", "tissue") if column in table.columns]
        return digest(
            table.join(_tissue_gaps(workspace, key), on=keys, how="semi", maintain_order="left").write_csv()
        )

    return workspace.remember(("analysis share", name, key), share)

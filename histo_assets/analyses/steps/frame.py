"""The shape that analyses share: a step for each tissue, then a summary with its table and figure."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import polars as pl

from histo_assets.analyses.gap_tables import large_tissues, systemic_gaps
from histo_assets.analyses.steps.survey import count_large_tissues
from histo_assets.clocks.gaps import AGE_GAPS_SCHEMA
from histo_assets.clocks.steps.features import TISSUE, tissue_names
from histo_assets.engine.feature import Feature, Need
from histo_assets.engine.presentation import ReadTable, Shown
from histo_assets.engine.step import Step, Task
from histo_assets.engine.workspace import Workspace
from histo_assets.errors import first_few
from histo_assets.figures.cells import in_words
from histo_assets.figures.effects import SIGNIFICANT_Q, draw_nothing
from histo_assets.figures.small_cells import MIN_DONORS
from histo_assets.stats.covariates import varying
from histo_assets.stats.multiple_testing import with_q
from histo_assets.store.digests import digest
from histo_assets.store.exports import write_csv
from histo_assets.study import Study

GROUP, SECTION, JOBS = "analyses", "Analyses", ("run_analyses",)
GAPS = "analysed_gaps"
_FIGURES_VERSION = 2
_PHENOTYPES = ("organ", "sex", "hardy_scale", "cohort", "ischemic_minutes", "autolysis")

PartRead = Callable[[Workspace, str], object]


@dataclass(frozen=True)
class Analysis:
    name: str
    """Of the summary and its table. The step for each tissue is `<name>_by_tissue`."""
    description: str
    schema: pl.Schema
    test: Callable[[Task, pl.DataFrame], pl.DataFrame | None]
    """Takes one tissue's gaps."""
    draw: Callable[[Task, Path, pl.DataFrame], None]
    tables: tuple[str, ...] = ()
    """Whole-study tables that it reads, of which a tissue goes by its own rows or its donors'."""
    deps: tuple[str, ...] = ()
    parts_read: Mapping[str, PartRead] = field(default_factory=dict)
    settings: tuple[str, ...] = ()
    pool: Callable[[Task, pl.DataFrame], pl.DataFrame] | None = None
    """Takes every tissue's gaps, and gives further rows."""
    adjust: Callable[[pl.DataFrame], pl.DataFrame] = with_q
    version: int = 1
    further_settings: object = None
    """Those outside `[analysis]` that a tissue's result depends on."""
    shown: tuple[Shown, ...] = ()
    shows_donors: bool = True
    methods: tuple[str, ...] = ()

    def steps(self, study: Study) -> list[Step]:
        summary = result_step(
            self.name,
            study,
            self.description,
            self.schema,
            self._summarise,
            self.draw,
            deps=(f"{self.name}_by_tissue", *self.tables, *(self.deps if self.pool else ())),
            settings=self.settings,
            shown=self.shown,
            shows_donors=self.shows_donors,
        )
        # The summary runs the analysis's own code too, even where no tissue's result has changed.
        version = summary.version + self.version - 1
        return [self.tissue_step(study), replace(summary, version=version, methods=self.methods)]

    def tissue_step(self, study: Study) -> Step:
        return Step(
            f"{self.name}_by_tissue",
            GROUP,
            self.description,
            build=self._test,
            scope=TISSUE,
            deps=(GAPS, *self.tables, *self.deps),
            parts_read={name: partial(_own_rows, name) for name in self.tables} | dict(self.parts_read),
            settings=lambda *_: [_chosen(study, self.settings), self.further_settings],
            version=self.version,
            schema=self.schema,
        )

    def _test(self, task: Task) -> None:
        gaps = _tissue_gaps(task.workspace, task.key)
        effects = self.test(task, gaps) if len(gaps) else None
        task.write_table(pl.DataFrame(schema=self.schema) if effects is None else effects)

    def _summarise(self, task: Task, gaps: pl.DataFrame) -> pl.DataFrame:
        pooled = [self.pool(task, gaps)] if self.pool else []
        return self.adjust(pl.concat([task.workspace.read_table(f"{self.name}_by_tissue"), *pooled]))


def result_step(
    name: str,
    study: Study,
    description: str,
    schema: pl.Schema,
    compute: Callable[[Task, pl.DataFrame], pl.DataFrame],
    draw: Callable[[Task, Path, pl.DataFrame], None],
    deps: tuple[str, ...] = (),
    settings: tuple[str, ...] = (),
    if_empty: str = "Too few donors or cases, or no ids match the slides'.",
    *,
    shown: tuple[Shown, ...] = (),
    shows_donors: bool = True,
) -> Step:
    """A whole-study table, made from every tissue's gaps, with its CSV and figure."""

    def build(task: Task) -> None:
        table = compute(task, task.read_table(GAPS))
        task.write_table(table)
        write_csv(table, task.output(".csv"))
        if table.is_empty():
            draw_nothing(task.output(".svg"), if_empty)
            task.details["notes"] = [f"{name} is empty. {if_empty}"]
        else:
            draw(task, task.output(".svg"), table)
        if "q" in table.columns:
            task.details["discoveries"] = int((table["q"] < SIGNIFICANT_Q).sum())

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
        shown=shown,
        shows_donors=shows_donors,
    )


def gaps_step(study: Study) -> Step:
    return Step(
        GAPS,
        GROUP,
        "The age gaps, with covariates, of the tissues that have enough slides to analyse.",
        build=_choose_tissues,
        deps=("slide_ages",),
        settings=lambda *_: study.analysis.min_slides,
        methods=(f"Tissues with at least {study.analysis.min_slides} slides were analysed.", _methods),
    )


def analysis_feature(
    title: str, declare: Callable[[Study], list[Step]], *needs: Need, assets: tuple[str, ...]
) -> Feature:
    has_tissue = Need(count_large_tissues, "Lower analysis.min_slides: no tissue has that many slides.")
    return Feature(title, declare, "analyses", SECTION, (has_tissue, *needs), assets, JOBS)


def plain(draw: Callable[[Path, pl.DataFrame], None]) -> Callable[[Task, Path, pl.DataFrame], None]:
    """For a figure that needs only the table."""
    return lambda _task, path, table: draw(path, table)


def _choose_tissues(task: Task) -> None:
    # Without the user's own columns, whose names may be any.
    everything = task.read_table("slide_ages").select(*AGE_GAPS_SCHEMA, *_PHENOTYPES)
    minimum = task.workspace.study.analysis.min_slides
    gaps = large_tissues(everything, minimum)
    task.write_table(gaps)
    names = tissue_names(task.workspace)
    task.parts = {slug: digest(gaps.filter(tissue=name).write_csv()) for slug, name in names.items()}
    if small := sorted(set(everything["tissue"]) - set(gaps["tissue"])):
        task.details["notes"] = [f"Not analysed, with under {minimum} slides: {first_few(small)}"]


def _methods(workspace: Workspace) -> list[str]:
    if (gaps := workspace.read_table(GAPS)).is_empty():
        return []
    settings = workspace.study.analysis
    age = "age (as a natural cubic spline)" if settings.age_trend == "flexible" else "age"
    return [
        "Adjusted gaps were related to other measures by least squares, with each donor counted once, "
        f"given {in_words([age, *varying(gaps, settings.covariates)])}.",
        "Standard errors allow for errors whose size depends on the covariates, and for heavy tails.",
        "Their p values are two-sided, and q values are Benjamini-Hochberg over the clocks that hold.",
    ]


def _chosen(study: Study, names: tuple[str, ...]) -> dict:
    return study.analysis.model_dump(mode="json", include={"covariates", "age_trend", *names})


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


def is_varied(measure: str, sources: tuple[str, ...], read: ReadTable) -> pl.Expr:
    """Whether enough donors are off a measure's commonest `value`. Else a slope is about those few."""
    columns = ("donor_id", measure, pl.col("value").cast(pl.Float64))
    values = pl.concat(table.select(columns) for table in map(read, sources) if table.width)
    gaps = read(GAPS)
    donors = pl.concat(rows.select("tissue", "donor_id") for rows in (gaps, systemic_gaps(gaps))).unique()
    groups = donors.join(values.drop_nulls(), on="donor_id").group_by("tissue", measure)
    spread = groups.agg(n_others=pl.len() - pl.col("value").unique_counts().max())
    varied = spread.filter(pl.col("n_others") >= MIN_DONORS).drop("n_others").to_struct()
    return pl.struct("tissue", measure).is_in(varied.implode())

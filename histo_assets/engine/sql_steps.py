"""Each SQL model as a step, and the warehouse that holds every table."""

from collections.abc import Iterable
from functools import partial
from graphlib import TopologicalSorter
from pathlib import Path

import polars as pl

from histo_assets.engine.outdated import unused_place
from histo_assets.engine.sql_models import SqlModel, sql_models
from histo_assets.engine.step import Step, Task
from histo_assets.errors import HistoError


def sql_steps(others: list[Step]) -> list[Step]:
    """A model that reads a table the study lacks is left out."""
    makers = {step.table: step.name for step in others if step.table}
    models = {model.name: model for model in sql_models()}
    steps = []
    for name in TopologicalSorter({name: model.tables for name, model in models.items()}).static_order():
        if (model := models.get(name)) and all(table in makers for table in model.tables):
            makers[name] = name
            steps.append(
                Step(
                    name,
                    model.layer,
                    model.description,
                    build=partial(_run_model, model),
                    deps=tuple(makers[table] for table in model.tables),
                    settings=partial(lambda sql, *_: sql, model.sql),
                    table=name,
                    checks=model.checks,
                    jobs=model.jobs,
                    kinds=frozenset({"duckdb"}),
                )
            )
    return steps


def warehouse_step(others: list[Step]) -> Step:
    return Step(
        "warehouse",
        "results",
        "Every fresh table in one DuckDB file, built aside and swapped in: readers never block a run.",
        build=_build_warehouse,
        deps=("raw_slides",),
        optional_deps=tuple(step.name for step in others if step.table and step.name != "raw_slides"),
        # A table with no rows has no digest upstream, and must still come and go with its step.
        settings=lambda *_: {step.table: step.description for step in others if step.table},
        stem="",
        known_files=lambda _: ["warehouse.duckdb"],
        keeps_edits=_is_warehouse,
        reading="Query it with `histo sql`.",
        kinds=frozenset({"duckdb"}),
    )


def _tables(task: Task, step_names: Iterable[str]) -> dict[str, pl.DataFrame]:
    """A step with nothing fresh gives an empty table where its columns are known, and otherwise none."""
    tables = {str(task.workspace.steps[name].table): task.workspace.read_table(name) for name in step_names}
    return {name: table for name, table in tables.items() if table.width}


def _run_model(model: SqlModel, task: Task) -> None:
    from histo_assets.engine.warehouse import connect

    with connect(_tables(task, task.step.deps)) as database:
        # Sorted, so that equal rows make an equal file and nothing downstream is redone.
        table = database.sql(model.sql).pl().sort(pl.all())
        database.register("checked", table.to_arrow())
        offenders = {check.name: database.sql(check.sql).fetchall()[0][0] for check in model.checks}
    task.details |= {"checks": offenders, "columns": {name: str(kind) for name, kind in table.schema.items()}}
    for check in model.checks:
        if check.is_blocking and offenders[check.name]:
            raise HistoError(f"{offenders[check.name]:,} rows break the rule: {check.description}")
    task.write_table(table)


def _build_warehouse(task: Task) -> None:
    from histo_assets.engine import warehouse

    tables = _tables(task, task.step.all_deps)
    descriptions = {step.table: step.description for step in task.workspace.steps.values() if step.table}
    task.workspace.check_outputs([task.step])
    old, new = task.workspace.artifact(task.step).path(warehouse.FILE_NAME), task.output(warehouse.FILE_NAME)
    warehouse.build(tables, descriptions, new)
    if old.exists():
        warehouse.carry_over(old, new)
        if warehouse.is_open_for_writing(old):
            # Whatever that notebook writes from now on goes to the old file, which must keep a name.
            kept = unused_place(old.parent, old.name)
            kept.hardlink_to(old)
            task.details["notes"] = [
                f"The warehouse is open for writing. What is added there now goes to {kept}."
            ]
        # Its contents are carried over, and DuckDB would refuse the new file beside the old file's log.
        warehouse.log_of(old).unlink(missing_ok=True)
    task.details["tables"] = ", ".join(sorted(tables))


def _is_warehouse(path: Path) -> bool:
    from histo_assets.engine.warehouse import is_warehouse

    return is_warehouse(path)

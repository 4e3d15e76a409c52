"""What to run next. `histo run`, jobs, sensors and schedules all ask here."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from histo_assets.engine.step import STUDY, WHOLE, Step
from histo_assets.engine.workspace import State, Workspace


@dataclass(frozen=True)
class Batch:
    """Steps of one scope that can share a run."""

    steps: tuple[Step, ...]
    keys: tuple[str, ...]


def is_due(workspace: Workspace, step: Step, key: str, *, is_asked_for: bool) -> bool:
    """A person's request tries a failure again. Unasked, only a fault of the machine is, after a wait."""
    if (state := workspace.state(step, key)) is State.FAILED and (stamp := workspace.stamp(step, key)):
        return is_asked_for or stamp.is_retry_due
    return state in (State.MISSING, State.STALE)


def next_batches(
    workspace: Workspace,
    names: Collection[str],
    is_wanted: Callable[[Step, str], bool],
    among: Sequence[str] | None = None,
) -> list[Batch]:
    """The due work, among the named steps, that nothing else due lies upstream of.

    Whole-study steps share one run with those that follow from them. A partitioned step runs alone,
    so that a bad partition cannot strand the rest of its batch downstream. `among` limits the partitions.
    """
    unsettled: set[str] = set()
    together: dict[str, Step] = {}
    passes: dict[str, dict[str, list[str]]] = {}
    for step in workspace.steps.values():
        blockers = unsettled.intersection(step.all_deps)
        if step.name not in names:
            due = []
        elif step.scope is STUDY and blockers <= together.keys():
            awaits_others = set(workspace.awaited(step, WHOLE)) - blockers
            due = [WHOLE] if not awaits_others and (blockers or is_wanted(step, WHOLE)) else []
        else:
            due = (
                []
                if blockers
                else [key for key in among or workspace.keys(step.scope) if is_wanted(step, key)]
            )
        if due and step.scope is STUDY:
            together[step.name] = step
        elif due:
            passes.setdefault(step.shared_pass or step.name, {})[step.name] = due
        if due or blockers:
            unsettled.add(step.name)
    batches = [Batch(tuple(together.values()), (WHOLE,))] if together else []
    for due_by_step in passes.values():
        keys = sorted({key for due in due_by_step.values() for key in due})
        batches.append(Batch(tuple(workspace.steps[name] for name in due_by_step), tuple(keys)))
    return batches


def select_steps(workspace: Workspace, selection: str | None) -> set[str]:
    """Comma-separated names, groups or patterns, with all that they need. `name+` adds what follows."""
    steps = workspace.steps
    chosen: set[str] = set()
    for term in (selection or "*").replace(",", " ").split():
        pattern = term.strip("+")
        found = {
            n for n, s in steps.items() if pattern in (s.group, n.split("/")[0]) or fnmatchcase(n, pattern)
        }
        found = found or {workspace.step(pattern).name}
        for step in steps.values() if term.endswith("+") else ():
            if found.intersection(step.all_deps):
                found.add(step.name)
        chosen |= found
    for step in reversed(steps.values()):
        if step.name in chosen:
            # What its last result drew on too, or it would have to wait for that.
            chosen.update(step.deps, workspace.last_read(step) if step.optional_deps else ())
    return chosen

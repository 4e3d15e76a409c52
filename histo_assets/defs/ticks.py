"""What a sensor remembers between ticks."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps

import dagster as dg
from pydantic import BaseModel

from histo_assets.defs.resources import StudyResource
from histo_assets.engine.faults import plain_errors, retry_wait_s
from histo_assets.engine.workspace import Workspace
from histo_assets.errors import HistoError

RESTING = "The study was looked at a moment ago."

_REST_FOR_EACH_SECOND = 10


class Cursor(BaseModel):
    rest_until: float = 0
    plan: str = ""
    """A digest of the work that was last asked for."""
    tries: int = 0
    asked_at: float = 0

    def may_ask_for(self, plan: str) -> bool:
        """The same plan again means that its runs died with no result, so each try waits longer."""
        if plan == self.plan and time.time() < self.asked_at + retry_wait_s(self.tries):
            return False
        self.plan, self.tries, self.asked_at = plan, 1 + (self.tries if plan == self.plan else 0), time.time()
        return True


def read_cursor(context: dg.SensorEvaluationContext) -> Cursor:
    return Cursor.model_validate_json(context.cursor or "{}")


@contextmanager
def looking(study: StudyResource, cursor: Cursor) -> Iterator[Workspace]:
    """A look at a large study takes seconds, so the sensor then rests and leaves the cores to the work."""
    start = time.time()
    workspace = study.workspace()
    workspace.inputs.may_read_slides = False
    with plain_errors(workspace.study):
        yield workspace
    cursor.rest_until = time.time() + _REST_FOR_EACH_SECOND * (time.time() - start)


def skipping_faults[**P, T](evaluate: Callable[P, T]) -> Callable[P, T | dg.SkipReason]:
    """A fault in the user's files is the tick's reason for doing nothing, and no stack trace."""

    @wraps(evaluate)
    def careful(*arguments: P.args, **options: P.kwargs) -> T | dg.SkipReason:
        try:
            return evaluate(*arguments, **options)
        except HistoError as error:
            return dg.SkipReason(str(error))

    return careful

"""Run `histo` in a process forked from one that has imported everything, and disturb it at a chosen line."""

import json
import multiprocessing
import os
import signal
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import wraps
from pathlib import Path

import histo_assets

_SOURCE = str(Path(histo_assets.__file__).parent) + os.sep
_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload([f"{__package__}.preloaded"])


@dataclass(frozen=True)
class Point:
    """A moment in a run: after so many events of a phase, or else at the phase's end.

    A phase is `build STEP`, `commit STEP`, `conversion` or `saving the model`, whose events are the product's
    lines of code, or `first start` or `dagster` (one of its runs), whose events are SQL statements.
    """

    phase: str
    events: float = float("inf")
    skip: int = 0
    """How many such phases to let pass."""


def kill():
    os.kill(os.getpid(), signal.SIGKILL)


def fill_disk(ballast, spare_bytes=0):
    with ballast.open("wb", buffering=0) as file:
        with suppress(OSError):
            while file.write(bytes(2**20)):
                pass
        file.truncate(max(0, file.tell() - spare_bytes))


def pause(until):
    while not until.exists():
        time.sleep(0.05)


def fail_with(error):
    raise error


class Run:
    def __init__(self, arguments, environment, log, point=None, action=kill):
        self._log, self._report = log, log.with_suffix(".json")
        self._report.unlink(missing_ok=True)
        arguments = [str(argument) for argument in arguments]
        self._process = _PROCESSES.Process(
            target=_histo, args=(arguments, environment, log, self._report, point, action)
        )
        self._process.start()

    def wait(self):
        self._process.join(300)
        self._process.kill()
        assert self._process.exitcode is not None, f"the run hangs: {self.output}"
        assert "\nTraceback" not in f"\n{self.output}", self.output
        return self

    @property
    def status(self):
        return self._process.exitcode

    @property
    def output(self):
        return self._log.read_text() if self._log.exists() else ""

    @property
    def landing(self):
        """Where the action struck: the phase, the number of events, and the stack. None if it never did."""
        return json.loads(self._report.read_text()) if self._report.exists() else None


def _histo(arguments, environment, log, report, point, action):
    import huggingface_hub

    from histo_assets.cli.main import main

    os.environ.update(environment)
    huggingface_hub.constants.HF_HUB_CACHE = environment["HF_HUB_CACHE"]
    with log.open("w") as file:
        for descriptor in (1, 2):
            os.dup2(file.fileno(), descriptor)
    if point:
        Trap(point, action, report).set()
    sys.argv = ["histo", *arguments]
    main()


class Trap:
    def __init__(self, point, action, report):
        self._point, self._action, self._report = point, action, report
        self._to_skip, self._events, self._phase, self._has_struck = point.skip, 0, None, False

    def set(self):
        import dagster as dg
        from sqlalchemy import Engine, event

        from histo_assets.defs import instance
        from histo_assets.encoders import cpu
        from histo_assets.engine import building
        from histo_assets.engine.workspace import Workspace

        self._watch(building, "_attempt", lambda _, tasks: f"build {tasks[0].step.name}")
        self._watch(Workspace, "commit", lambda _, step, *__: f"commit {step.name}")
        self._watch(cpu, "_convert", lambda *_: "conversion")
        self._watch(cpu.ov, "save_model", lambda *_: "saving the model")
        self._watch(instance, "_instance", lambda *_: "first start", by_line=False)
        self._watch(dg.JobDefinition, "execute_in_process", lambda *_: "dagster", by_line=False)
        event.listen(Engine, "before_cursor_execute", lambda *_: self._count())

    def _watch(self, owner, name, describe, by_line=True):
        original = getattr(owner, name)

        @wraps(original)
        def watched(*arguments, **options):
            phase = describe(*arguments)
            if self._has_struck or not fnmatchcase(phase, self._point.phase):
                return original(*arguments, **options)
            if self._to_skip:
                self._to_skip -= 1
                return original(*arguments, **options)
            self._phase = phase
            sys.settrace(self._trace if by_line else None)
            result = original(*arguments, **options)
            self._strike()
            return result

        setattr(owner, name, watched)

    def _trace(self, frame, event, _):
        if not frame.f_code.co_filename.startswith(_SOURCE):
            return None
        if event == "line":
            self._count()
        return self._trace

    def _count(self):
        if self._phase:
            self._events += 1
            if self._events >= self._point.events:
                self._strike()

    def _strike(self):
        import traceback

        if not self._has_struck:
            self._has_struck = True
            sys.settrace(None)
            stack = [f"{Path(frame.filename).name}:{frame.lineno}" for frame in traceback.extract_stack()]
            self._report.write_text(
                json.dumps({"phase": self._phase, "events": self._events, "stack": stack})
            )
            self._action()

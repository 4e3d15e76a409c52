"""A feature: steps that are switched on together, and what a study needs to have them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from histo_assets.engine.step import Step

if TYPE_CHECKING:
    from histo_assets.study import Study


@dataclass(frozen=True)
class Need:
    is_met: Callable[[Study], object]
    advice: str
    """How to meet it."""


@dataclass(frozen=True)
class Feature:
    title: str
    declare: Callable[[Study], list[Step]]
    """Called only for a study that meets the needs."""
    manual: str
    """Its page in docs/, without the suffix."""
    section: str = ""
    """Of the report."""
    needs: tuple[Need, ...] = ()
    assets: tuple[str, ...] = ()
    """With needs: patterns of its steps' names, by which they are known while switched off."""
    jobs: tuple[str, ...] = ()
    """The named jobs that build all its steps."""

    def advice(self, study: Study) -> str | None:
        """What would switch it on. None if it is on."""
        return next((need.advice for need in self.needs if not need.is_met(study)), None)

    def steps(self, study: Study) -> list[Step]:
        return [
            replace(step, manual=self.manual, section=self.section, jobs=(*step.jobs, *self.jobs))
            for step in ([] if self.advice(study) else self.declare(study))
        ]

    def has_asset(self, name: str) -> bool:
        return any(fnmatchcase(name, pattern) for pattern in self.assets)

"""How options are parsed."""

from collections import Counter
from typing import Any

from typer.core import TyperCommand

from histo_assets.errors import HistoError


class SingleOptions(TyperCommand):
    """Refuses a repeated option that takes one value. The parser would keep the last without a word."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        *_, given = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter(given).items():
            if count > 1 and not option.multiple and not getattr(option, "is_flag", False):
                raise HistoError(
                    f"{option.opts[0]} is given {count} times, and takes one value. Give it once."
                )
        return super().parse_args(ctx, args)

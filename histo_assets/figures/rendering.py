"""Pages and drawings from templates, in which users' text stays text."""

import re
from base64 import b64encode
from functools import cache
from typing import TYPE_CHECKING

from slugify import slugify

from histo_assets.figures.cells import shown_columns

if TYPE_CHECKING:
    from jinja2 import Environment


_COMMAND = re.compile(r"`(histo [a-z -]+)`")
_MEDIA = {"svg": "image/svg+xml", "jpg": "image/jpeg", "png": "image/png"}


def data_uri(content: bytes, name: str) -> str:
    return f"data:{_MEDIA[name.rpartition('.')[2]]};base64,{b64encode(content).decode()}"


def render(template: str, **values: object) -> bytes:
    return _templates().get_template(template).render(values).encode()


@cache
def _templates() -> Environment:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    templates = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "data_uri": data_uri,
        "slug": slugify,
        "shown_columns": shown_columns,
        "around_commands": _COMMAND.split,
    }
    return templates

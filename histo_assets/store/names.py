"""Users' names as file names and partition keys."""

import re
from collections import Counter
from collections.abc import Iterable

from slugify import slugify

from histo_assets.store.digests import digest

_PLAIN = re.compile(r"(?!.*\.\.)[A-Za-z0-9_][A-Za-z0-9_.-]{0,119}")


def safe_key(name: str) -> str:
    """The name itself where that is safe in a path and in Dagster; otherwise a slug and a hash."""
    return name if _PLAIN.fullmatch(name) else _hashed_slug(name)


def tissue_slugs(tissues: Iterable[str]) -> dict[str, str]:
    """Each tissue's slug, such as `skin-sun-exposed-lower-leg`, hashed where two would clash."""
    slugs = {tissue: slugify(tissue, max_length=80) for tissue in tissues}
    uses = Counter(slugs.values())
    return {name: slug if slug and uses[slug] == 1 else _hashed_slug(name) for name, slug in slugs.items()}


def _hashed_slug(name: str) -> str:
    return f"{slugify(name, max_length=80) or 'x'}-{digest(name)[:10]}"

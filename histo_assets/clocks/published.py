"""Clocks that a lab has published at an address."""

import shutil
from pathlib import Path

from histo_assets.clocks.clock import Clock, load_clock
from histo_assets.environment import configure_model_hub
from histo_assets.errors import HistoError, SlideError
from histo_assets.remote.addresses import RemoteFile, is_address
from histo_assets.store.atomic import atomic

_HUB = "hf://"
_MOST_BYTES = 2**30


def is_published(name: object) -> bool:
    return is_address(name) or (isinstance(name, str) and name.startswith(_HUB))


def fetch_clock(address: str, target: Path) -> Clock:
    """`target` is written only if the address holds a whole clock."""
    remote = RemoteFile(address, retries=2)

    def refuse_too_large(n_bytes: int) -> None:
        if n_bytes > _MOST_BYTES:
            raise HistoError(f"{remote} is over 1 GiB, which no clock is.")

    with atomic(target) as draft:
        if address.startswith(_HUB):
            shutil.copyfile(_from_hub(address), draft)
        else:
            try:
                remote.download(draft, refuse_too_large)
            except SlideError as error:
                raise HistoError(f"There is no clock: {error.reason}.") from None
        return load_clock(draft, remote)


def _from_hub(address: str) -> str:
    configure_model_hub()
    from huggingface_hub import hf_hub_download

    parts = address.removeprefix(_HUB).split("/", 2)
    if len(parts) < 3 or not all(parts):
        raise HistoError(f"Write {address} as hf://OWNER/NAME/FILE, or as hf://OWNER/NAME@REVISION/FILE.")
    name, _, revision = parts[1].partition("@")
    try:
        return hf_hub_download(f"{parts[0]}/{name}", parts[2], revision=revision or None)
    except (OSError, ValueError) as error:
        raise HistoError(
            f"{address} could not be fetched ({type(error).__name__}). For a private one, run: hf auth login"
        ) from None

"""LazySlide and Histo Assets as warm worker processes."""

import json
import subprocess
import sys
import time
import venv
from importlib.metadata import version
from pathlib import Path
from typing import Self

from benchmarks.measuring import WORK

_LAZYSLIDE = "lazyslide==0.13.0"


def lazyslide_python() -> Path:
    """An environment of its own, with the same torch and timm as ours."""
    home = WORK / "lazyslide"
    if not (home / ".installed").exists():
        venv.create(home, with_pip=True, clear=True)
        same = [f"{name}=={version(name).partition('+')[0]}" for name in ("torch", "torchvision", "timm")]
        subprocess.run([home / "bin" / "pip", "install", "--quiet", _LAZYSLIDE, *same], check=True)
        (home / ".installed").touch()
    return home / "bin" / "python"


class Side:
    def __init__(self, name: str, model: str = "", precision: str = "auto") -> None:
        python = lazyslide_python() if name == "lazyslide" else Path(sys.executable)
        # With -P, the script's neighbours cannot shadow libraries.
        command: list = [python, "-P", Path(__file__).with_name("worker.py"), name, model, precision]
        start = time.perf_counter()
        with (WORK / "workers.log").open("a") as log:
            self._process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, text=True
            )
        self.last = self._answer()
        self.start_seconds = time.perf_counter() - start

    def rate(self, path: Path, **options: object) -> float:
        """Tiles a second, from opening the file to the last feature."""
        print(json.dumps({"path": str(path), **options}), file=self._process.stdin, flush=True)
        self.last = self._answer()
        return self.last["n_tiles"] / self.last["seconds"]

    def _answer(self) -> dict[str, float]:
        assert self._process.stdout
        if not (line := self._process.stdout.readline()):
            raise RuntimeError(f"A worker stopped; see {WORK / 'workers.log'}")
        return json.loads(line)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.communicate()

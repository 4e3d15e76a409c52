"""Run the benchmarks and print a Markdown table. Leave the machine otherwise idle."""

import argparse
import platform

from benchmarks import clocks, embedding, fidelity, fit_memory, interfaces, memory, questions, reading
from benchmarks.measuring import WORK
from histo_assets.environment import usable_cores

SECTIONS = {
    section.__name__: section
    for section in (
        embedding.embedding,
        embedding.other_slides,
        embedding.footprint,
        embedding.masks,
        reading.reading,
        clocks.clocks,
        interfaces.dagster,
        interfaces.commands,
        questions.variables,
        questions.tile_folders,
        memory.memory,
        fit_memory.fit_memory,
        fidelity.fidelity,
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    WORK.mkdir(exist_ok=True)
    print(f"{platform.machine()}, {usable_cores()} cores, Python {platform.python_version()}\n")
    print("| Work | Histo Assets | Reference | Result |\n|---|---|---|---|")
    for name in options.only:
        for row in SECTIONS[name](options.repeats):
            print(row.markdown(), flush=True)


if __name__ == "__main__":
    main()

"""Commands that write outside a study. Run in a stored study, their outputs are stored beside it."""

SLIDE, CLOCK = "inputs/slides/D00-lung.svs", "results/clocks/lung.clock"
FEATURES, METADATA = "artifacts/slide_features/resnet18.h5ad", "--metadata inputs/metadata.csv"
COMMANDS = [
    f"tile {SLIDE} --out out/tiles",
    f"embed {SLIDE} --encoder resnet18 --widths 224 --out out/features.h5ad --tile-features out/tiles",
    f"fit {FEATURES} {METADATA} --permutations 0 --out out/fit",
    f"score {FEATURES} --clock {CLOCK} {METADATA} --recalibrate --out out/all.csv --report out/agreement",
    f"score {SLIDE} --clock {CLOCK} --out out/one.csv --maps out/maps",
    "blood score inputs/counts.csv --models results/blood/models --out out/blood.csv",
    "report --shareable --out out/report.html",
]

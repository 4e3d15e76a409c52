"""Slide to features, and slide to tile positions, against LazySlide."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from benchmarks.limit import matrix_flops, model_flops
from benchmarks.measuring import Row, alternately, rate_row
from benchmarks.sides import Side
from benchmarks.slides import Scan
from histo_assets.encoders.cpu import has_bf16
from histo_assets.environment import usable_cores

MODELS = {
    "ConvNeXt-base": "convnext_base.fb_in22k_ft_in1k",
    "ResNet-50": "resnet50.a1_in1k",
    "ViT-S/16": "vit_small_patch16_224.augreg_in21k_ft_in1k",
}
_TRIAL = Scan(64)


def embedding(repeats: int) -> Iterator[Row]:
    for label, model in MODELS.items():
        path, flops = Scan(300).path, model_flops(model)
        with (
            Side("lazyslide", model) as theirs,
            Side("histo", model) as ours,
            Side("histo", model, "fp32") as exact,
        ):
            for side in (theirs, ours, exact):
                side.rate(_TRIAL.path)
            best = _fastest_setting(theirs)
            runs: dict[str, Callable[..., float]] = {
                "auto": ours.rate,
                "defaults": theirs.rate,
                "fp32": exact.rate,
                "best": partial(theirs.rate, **best),
            }
            rates = alternately({name: partial(run, path) for name, run in runs.items()}, repeats)
        setting = ", ".join(f"{name}={value}" for name, value in best.items())
        yield rate_row(label, rates["auto"], rates["defaults"], "LazySlide's defaults")
        yield rate_row(label, rates["auto"], rates["best"], f"LazySlide at {setting}")
        yield rate_row(f"{label}, fp32", rates["fp32"], rates["defaults"], "LazySlide's defaults")
        for name, precision in (("auto", "bf16" if has_bf16() else "fp32"), ("fp32", "fp32")):
            used, limit = rates[name] * flops, matrix_flops(precision)
            yield Row(
                f"{label}, {precision}, share of the limit",
                f"{used / 1e9:,.0f} GFLOP/s",
                f"{limit / 1e9:,.0f} (matrix products alone)",
                f"{used / limit:.0%}",
            )


def footprint(_repeats: int) -> Iterator[Row]:
    """From starting Python to a loaded model, with weights and conversions cached."""
    for label, model in MODELS.items():
        figures = []
        for name in ("histo", "lazyslide"):
            with Side(name, model) as side:
                side.rate(_TRIAL.path)
            figures.append(f"{side.start_seconds:.1f} s, {side.last['peak_gb']:.2f} GB")
        yield Row(f"{label}, start-up and peak memory", figures[0], f"{figures[1]} (LazySlide's defaults)")


def other_slides(_repeats: int) -> Iterator[Row]:
    """One pass each, since LazySlide's defaults take minutes on these."""
    for label, scan in (
        ("ConvNeXt-base", Scan(1050)),
        ("ResNet-50", Scan(300, 40)),
        ("ResNet-50", Scan(300, codec="jpeg2000")),
    ):
        with Side("lazyslide", MODELS[label]) as theirs, Side("histo", MODELS[label]) as ours:
            rates = ours.rate(scan.path), theirs.rate(scan.path)
        yield rate_row(f"{label}, {scan}, {ours.last['n_tiles']:,} tiles", *rates, "LazySlide's defaults")


def masks(repeats: int) -> Iterator[Row]:
    with Side("lazyslide") as theirs, Side("histo") as ours:

        def time(side: Side, scan: Scan) -> float:
            side.rate(scan.path)
            return side.last["seconds"]

        for scan in (Scan(1050), Scan(1050, 40), Scan(1050, codec="jpeg2000"), Scan(20_000)):
            times = alternately(
                {"ours": partial(time, ours, scan), "theirs": partial(time, theirs, scan)}, repeats + 2
            )
            yield Row(
                f"Mask and tile positions, {scan}, {ours.last['n_tiles']:,} tiles",
                f"{times['ours']:.3f} s",
                f"{times['theirs']:.3f} s (LazySlide, {theirs.last['n_tiles']:,} tiles)",
                f"{times['theirs'] / times['ours']:.1f}x",
            )


def _fastest_setting(theirs: Side) -> dict[str, Any]:
    """Autocast, then the batch size, then the workers, each with the best of the ones before."""
    best: dict[str, Any] = {}
    for name, values in (
        ("amp", [has_bf16()]),
        ("batch_size", [2, 4, 8, 16, 32]),
        ("num_workers", [0, usable_cores()]),
    ):
        if len(values) == 1:
            best[name] = values[0]
        else:
            # Workers take time to start, which only a longer slide repays.
            path = Scan(300).path if name == "num_workers" else _TRIAL.path
            best[name] = max(values, key=lambda value: theirs.rate(path, **best, **{name: value}))
    return best

"""Remake report.png from a finished demo: python docs/pictures/make_report_picture.py demo-study"""

import sys
from pathlib import Path

import polars as pl
from PIL import Image

from histo_assets.age_maps.maps import read_age_map
from histo_assets.age_maps.steps import slide_picture
from histo_assets.clocks.clock import load_clock
from histo_assets.engine.step import Task
from histo_assets.figures.style import DIVERGING, GREY, figure
from histo_assets.slides.tiles import read_tiles
from histo_assets.studies.registry import open_workspace

PICTURE = Path(__file__).with_name("report.png")
WIDTH_PX = 1500

workspace = open_workspace(Path(sys.argv[1]))
gaps, metrics = workspace.read_table("age_gaps"), workspace.read_table("clock")
lungs = gaps.filter(tissue="Lung").sort("age", "slide_id")
slide = lungs[len(lungs) * 3 // 4]
task = Task(workspace, workspace.steps["age_maps"], slide["slide_id"].item())
picture, tiles = slide_picture(task), read_tiles(task.input("slide_tiles", ".h5"))
clock = load_clock(workspace.files("clock", ".clock")["lung"])
age_map = read_age_map(clock, task.input("features/resnet18", ".h5"), tiles, slide)
width, height = picture.scale * picture.pixels.shape[1::-1]
grid_width, grid_height = tiles.pitch * age_map.grid.shape[::-1]

with figure(PICTURE, 8.4, 2.9, "Synthetic slides and donors, from histo demo.") as drawing:
    plain, mapped, points = drawing.subplots(1, 3, width_ratios=(1, 1, 1.1))
    for axes in (plain, mapped):
        axes.imshow(picture.pixels, extent=(0, width, height, 0), interpolation="hanning")
        axes.set_axis_off()
    low, high = age_map.colour_range
    extent = (0, grid_width, grid_height, 0)
    shades = mapped.imshow(age_map.grid, DIVERGING, vmin=low, vmax=high, alpha=0.85, extent=extent)
    drawing.colorbar(shades, ax=mapped, label="Years", shrink=0.85)
    plain.set_title(f"Lung of a donor aged {slide['age'].item():.0f}")
    mapped.set(title="Each tile's predicted age", xlim=(0, width), ylim=(height, 0))
    points.axline((40, 40), slope=1, color=GREY, linewidth=0.8, linestyle=":")
    for own, marker in zip(gaps.sort("tissue").partition_by("tissue"), "o^s", strict=True):
        label = own["tissue"][0].partition(" - ")[0]
        points.scatter(
            own["age"], own["predicted_age"], 9, marker=marker, alpha=0.75, linewidths=0, label=label
        )
    error = metrics.select(pl.col("mae_years").mean()).item()
    points.set(title=f"Held-out donors: error {error:.1f} years", xlabel="True age (years)")
    points.set_ylabel("Predicted age (years)")
    points.legend(handletextpad=0, borderaxespad=0, markerscale=1.5)

with Image.open(PICTURE) as drawn:
    small = drawn.convert("RGB").resize(
        (WIDTH_PX, WIDTH_PX * drawn.height // drawn.width), Image.Resampling.LANCZOS
    )
small.quantize(method=Image.Quantize.MAXCOVERAGE, kmeans=2, dither=Image.Dither.NONE).save(
    PICTURE, optimize=True
)

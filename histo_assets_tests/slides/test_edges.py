import numpy as np

from histo_assets.slides.writing import write_picture_as_svs
from histo_assets_tests.slides.builders import pink, process


def test_glass_between_tissue_and_the_scans_edge_is_not_filled_in(tmp_path):
    picture = np.full((1344, 1344, 3), 243, np.uint8)
    rows, columns = np.indices(picture.shape[:2]) - 672
    disc = np.hypot(rows, columns) < 560
    picture[disc] = pink(1344, 1344)[disc]
    write_picture_as_svs(tmp_path / "a.svs", picture, 0.5)
    mask, tiles, _ = process(tmp_path / "a.svs")
    assert 0.9 < mask.area_mm2 / (disc.sum() * 0.0005**2) < 1.15
    assert all(disc[y : y + 224, x : x + 224].any() for x, y in tiles.coords)

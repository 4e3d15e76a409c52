"""Slides laid out from real pictures, with the truth of what lies where."""

import cv2
import numpy as np
import shapely

from histo_assets.slides.mask import find_tissue
from histo_assets.slides.opening import open_slide
from histo_assets.slides.plane import resize
from histo_assets.slides.thumbnail import read_thumbnail
from histo_assets.slides.writing import write_picture_as_svs
from histo_assets_tests.slides.builders import repeated

MPP = 4
WIDTH, HEIGHT = 2400, 1920
PENS = {"blue": (40, 90, 215), "green": (30, 140, 110), "black": (50, 48, 52), "red": (235, 60, 80)}


def area(draw, *arguments, thickness=-1):
    return draw(np.zeros((HEIGHT, WIDTH), np.uint8), *arguments, 1, thickness) > 0


def texture(picture):
    side = len(picture) // 8
    return repeated(resize(picture, side, side), WIDTH, HEIGHT)


def lay_out(pictures, glass=(243, 243, 243)):
    """A 9.6 x 7.7 mm slide at 4 um/px, lit so that its glass has the given colour."""
    truth = {
        "stroma": area(cv2.rectangle, (150, 300), (700, 1100)),
        "fat": area(cv2.rectangle, (701, 300), (1250, 1100)),
        "lung": area(cv2.circle, (1750, 650), 350),
        "lumen": area(cv2.circle, (1750, 650), 130),
        "fragments": np.any([area(cv2.circle, (x, 1300), 40) for x in range(250, 1200, 200)], axis=0),
    }
    truth["lung"] &= ~truth["lumen"]
    light = np.full((HEIGHT, WIDTH, 3), 243, np.float32)
    for name in ("stroma", "fat", "lung"):
        light[truth[name]] = texture(pictures[name])[truth[name]]
    light[truth["fragments"]] = 243 - (243.0 - texture(pictures["stroma"])[truth["fragments"]]) * 0.2

    truth["ink"] = np.zeros((HEIGHT, WIDTH), bool)
    for i, (name, colour) in enumerate(PENS.items()):
        on_glass = area(cv2.line, (200 + 400 * i, 1500), (450 + 400 * i, 1650), thickness=90)
        truth[name] = on_glass | area(cv2.line, (60, 400 + 190 * i), (450, 400 + 190 * i), thickness=80)
        cover = cv2.GaussianBlur(truth[name].astype(np.float32), (0, 0), 3)[..., None]
        light *= 1 - cover * (1 - np.array(colour, np.float32) / 243)
        truth["ink"] |= truth[name]
    truth["stroma"] &= ~truth["ink"]
    truth["glass"] = ~np.any(list(truth.values()), axis=0)

    random = np.random.default_rng(0)
    dust = np.zeros((HEIGHT, WIDTH), np.uint8)
    for x, y, radius in random.integers((0, 0, 1), (WIDTH, HEIGHT, 12), (300, 3)).tolist():
        cv2.circle(dust, (x, y), radius, 1, -1)
    light[(dust > 0) & truth["glass"]] = (120, 116, 114)
    truth["edges"] = area(cv2.line, (0, 120), (WIDTH, 150), thickness=30)
    light[truth["edges"]] = (150, 146, 150)
    stained_edge = area(cv2.line, (0, 1820), (2100, 1800), thickness=20)
    light[stained_edge] = (215, 170, 200)
    truth["edges"] |= stained_edge

    shading = np.linspace(1.01, 0.98, WIDTH, dtype=np.float32)[:, None] * np.array(glass, np.float32) / 243
    light = light * shading + random.standard_normal(light.shape, np.float32) * 1.5
    light[:, 2160:] = light[1200:1440, 1440:] = 255
    return np.rint(light).clip(0, 255).astype(np.uint8), truth


def mask_of(picture, path, mpp=MPP, method="default"):
    """Through a JPEG file and back: the mask, and which of every fourth pixel it holds."""
    write_picture_as_svs(path, picture, mpp, downsamples=(2,))
    with open_slide(path) as slide:
        mask = find_tissue(slide, read_thumbnail(slide), method)
    y, x = np.mgrid[: picture.shape[0] : 4, : picture.shape[1] : 4] + 0.5
    tissue = shapely.union_all(mask.pieces)
    shapely.prepare(tissue)
    return mask, shapely.contains_xy(tissue, x, y)


def shares(kept, truth):
    return {name: round(float(kept[place[::4, ::4]].mean()), 3) for name, place in truth.items()}

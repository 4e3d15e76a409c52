"""From a scanner's own colours to sRGB."""

from collections.abc import Callable
from io import BytesIO

import cv2
import numpy as np

from histo_assets.errors import SlideError, SlideStatus
from histo_assets.slides.base import GLASS


def srgb_converter(icc_profile: bytes) -> Callable[[np.ndarray], np.ndarray]:
    """A function of RGB pixels, which many threads may call at once."""
    from PIL import Image, ImageCms

    try:
        profile = ImageCms.getOpenProfile(BytesIO(icc_profile))
        intent = ImageCms.Intent(ImageCms.getDefaultIntent(profile))
        transform = ImageCms.buildTransform(profile, ImageCms.createProfile("sRGB"), "RGB", "RGB", intent)
    except ImageCms.PyCMSError as error:
        reason = f'its ICC profile cannot be applied ({error}); use colour = "stored"'
        raise SlideError(SlideStatus.CORRUPT, reason) from error

    def convert(pixels: np.ndarray) -> np.ndarray:
        converted = np.array(transform.apply(Image.fromarray(pixels)))
        # The scanner never saw unscanned areas, so its profile says nothing about them.
        converted[cv2.inRange(pixels, (GLASS,) * 3, (GLASS,) * 3) > 0] = GLASS
        return converted

    return convert

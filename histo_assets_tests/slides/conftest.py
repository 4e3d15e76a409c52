import numpy as np
import pytest
from PIL import Image

_PICTURES = {
    "stroma": "GTEX-111CU_adipose_stroma_tile.jpg",
    "fat": "GTEX-13FLV_adipose_tile.jpg",
    "lung": "tcga-lung-rgb.png",
    "three pens": "diagnostic-slide-thumb.png",
    "green pen": "tcga-green-pen.png",
    "blue pen": "wsi-blue-pen.png",
}


@pytest.fixture(scope="session")
def pictures(shared_data):
    """Real H&E pictures. Stroma, fat and lung are taken to be at 0.5 um/px."""
    folder = shared_data / "images"
    return {name: np.array(Image.open(folder / file).convert("RGB")) for name, file in _PICTURES.items()}

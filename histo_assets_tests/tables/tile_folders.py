"""Tile features in other tools' layouts."""

import h5py
import numpy as np

COORDS = np.array([(256 * (at % 4), 256 * (at // 4)) for at in range(12)])


def write_tiles(path, mean, layout="trident", encoder="uni_v1"):
    path.parent.mkdir(parents=True, exist_ok=True)
    spread = np.random.default_rng(0).normal(size=(len(COORDS), len(mean)))
    tiles = (mean + spread - spread.mean(axis=0)).astype(np.float32)
    if path.suffix == ".npy":
        np.save(path, tiles)
    elif path.suffix == ".pt":
        import torch

        torch.save(torch.from_numpy(tiles), path)
    else:
        with h5py.File(path, "w") as file:
            if layout == "stamp":
                file["feats"], file["coords"] = tiles.astype(np.float16), COORDS / 2
                file.attrs.update(unit="um", extractor=f"{encoder}-dab38abe", tile_size_um=128.0)
            else:
                features = file.create_dataset("features", data=tiles, chunks=(1, len(mean)))
                features.attrs.update({"encoder": encoder} if layout == "trident" else {})
                file["coords"] = COORDS

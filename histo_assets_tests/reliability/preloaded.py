"""The libraries that a run imports, so that each forked run starts at once.

Not the product itself: importing it starts Polars' threads, and a fork would then hang.
"""

from importlib import import_module

_LIBRARIES = """
anndata cv2 dagster duckdb h5py matplotlib.pyplot pandas polars pyarrow.dataset scipy.stats shapely
sqlglot.dialects.duckdb tifffile timm tomlkit typer histo_assets.encoders.openvino_import
openvino.frontend.pytorch.ts_decoder dagster._core.storage.runs.sqlite
dagster._core.storage.event_log.sqlite dagster._core.storage.schedules.sqlite
"""

for name in _LIBRARIES.split():
    import_module(name)

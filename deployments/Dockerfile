# From the repository's root:
#   docker build -f deployments/Dockerfile --target cuda -t histo-assets:cuda .
#   docker build -f deployments/Dockerfile --target cpu -t histo-assets:cpu .
# Neither holds model weights. They are downloaded on first use, into /cache.

FROM python:3.14-slim-bookworm AS base
# libgomp is for LightGBM. tini passes signals on, and reaps the processes that decoders start.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libgomp1 tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 1000 --user-group --home-dir /tmp --no-create-home histo \
    && install --directory --owner histo --group histo /data /cache
ENV PIP_NO_CACHE_DIR=1 \
    PYTHONUNBUFFERED=1 \
    HISTO_CACHE=/cache/histo \
    HF_HOME=/cache/huggingface \
    HF_HUB_DISABLE_TELEMETRY=1 \
    DAGSTER_DISABLE_TELEMETRY=1
COPY constraints.txt /opt/
WORKDIR /data
ENTRYPOINT ["tini", "--"]
CMD ["histo", "--help"]

FROM base AS wheel
RUN apt-get update && apt-get install --yes --no-install-recommends cmake g++ libeigen3-dev libzstd-dev make
COPY . /source
RUN CMAKE_TOOLCHAIN_FILE=/source/deployments/czi/toolchain.cmake \
    pip wheel --constraint /opt/constraints.txt --no-deps --wheel-dir /wheel /source pylibczirw

FROM base AS cpu
RUN pip install --constraint /opt/constraints.txt --no-deps \
    --index-url https://download.pytorch.org/whl/cpu torch torchvision
RUN --mount=from=wheel,source=/wheel,target=/wheel \
    pip install --constraint /opt/constraints.txt --find-links /wheel \
    "$(echo /wheel/histo*.whl)[czi,kubernetes,lightgbm,s3,transformers]"
USER 1000:1000

# PyPI's torch brings CUDA's libraries. The driver is the node's.
FROM base AS cuda
RUN pip install --constraint /opt/constraints.txt torch torchvision
RUN --mount=from=wheel,source=/wheel,target=/wheel \
    pip install --constraint /opt/constraints.txt --find-links /wheel \
    "$(echo /wheel/histo*.whl)[czi,kubernetes,lightgbm,s3,transformers]"
# NVIDIA_VISIBLE_DEVICES stays unset: `all` would hand every GPU of a node to pods that asked for none.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 1000:1000

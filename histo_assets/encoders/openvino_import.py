"""OpenVINO, with its telemetry off. Import it only from here."""

import sys

# OpenVINO reports each import to Google Analytics, unless it cannot import its telemetry package.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

import openvino as ov  # noqa: E402
import openvino.opset13 as ops  # noqa: E402

__all__ = ["ops", "ov"]

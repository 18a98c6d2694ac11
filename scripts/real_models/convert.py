"""Makes of a float32 model the files that people publish, with ONNX Runtime's own tools."""

import contextlib
import io
import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers import float16, optimizer

Arrays = dict[str, NDArray[Any]]

logging.getLogger().setLevel(logging.WARNING)  # The quantiser's import has lowered it.


class _Calibration:
    """The one batch on which static quantisation measures its ranges."""

    def __init__(self, inputs: Arrays) -> None:
        self._batches = iter([inputs])

    def get_next(self) -> Arrays | None:
        return next(self._batches, None)


def _rewrite(source: Path, target: Path, level: str) -> None:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = getattr(
        onnxruntime.GraphOptimizationLevel, f"ORT_ENABLE_{level}"
    )
    options.optimized_model_filepath = str(target)
    onnxruntime.InferenceSession(source, options)


def _dynamic(source: Path, target: Path, inputs: Arrays) -> None:
    """7-bit weights, without which ONNX Runtime's products saturate on CPUs that lack VNNI."""
    quantization.quantize_dynamic(source, target, per_channel=True, reduce_range=True)


def _static(form: str, source: Path, target: Path, inputs: Arrays) -> None:
    _rewrite(source, target, "BASIC")  # The quantiser wants constants folded.
    quantization.quantize_static(
        target,
        target,
        _Calibration(inputs),
        quantization.QuantFormat[form],
        per_channel=True,
        reduce_range=True,
        activation_type=quantization.QuantType.QUInt8,
    )


def _four_bits(source: Path, target: Path, inputs: Arrays, **settings: Any) -> None:
    quantizer = MatMulNBitsQuantizer(onnx.load(source), block_size=32, **settings)
    quantizer.process()
    onnx.save(quantizer.model.model, target)


def _float16(source: Path, target: Path, inputs: Arrays) -> None:
    onnx.save(float16.convert_float_to_float16(onnx.load(source), keep_io_types=True), target)


def _optimised(source: Path, target: Path, inputs: Arrays) -> None:
    """By the optimiser for transformers or, for images, by a session's own rewrites."""
    if any(array.dtype == np.int64 for array in inputs.values()):
        optimizer.optimize_model(str(source), opt_level=0).save_model_to_file(str(target))
    else:
        _rewrite(source, target, "EXTENDED")


CONVERSIONS: dict[str, Callable[[Path, Path, Arrays], None]] = {
    "int8": _dynamic,
    "int8 QDQ": partial(_static, "QDQ"),
    "int8 QLinear": partial(_static, "QOperator"),
    "4-bit": _four_bits,
    "4-bit with tables": partial(_four_bits, op_types_to_quantize=("MatMul", "Gather")),
    "4-bit, 8-bit activations": partial(_four_bits, is_symmetric=True, accuracy_level=4),
    "4-bit QDQ": partial(_four_bits, is_symmetric=True, quant_format=quantization.QuantFormat.QDQ),
    "float16": _float16,
    "optimised": _optimised,
}


def convert(source: Path, how: str, inputs: Arrays) -> Path:
    """The converted file, which is kept beside the source."""
    target = source.with_stem(f"{source.stem}-{how.replace(',', '').replace(' ', '-')}")
    if not target.exists():
        logging.disable(logging.WARNING)
        with contextlib.redirect_stdout(io.StringIO()):
            CONVERSIONS[how](source, target, inputs)
        logging.disable(logging.NOTSET)
    return target


def distance(result: NDArray[Any], exact: NDArray[Any]) -> float:
    """The root of the mean square of the error, as a share of that of the values."""
    return float(np.linalg.norm(result.astype(np.float64) - exact) / np.linalg.norm(exact))

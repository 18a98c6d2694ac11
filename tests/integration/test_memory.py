"""No rank holds, or reads, more than its share."""

import numpy as np
import onnx
import pytest
from arrays import distinct
from job import parse

MIB = 1 << 20


@pytest.mark.parametrize("external", [False, True], ids=["inside", "external"])
@pytest.mark.parametrize("size", [4096, pytest.param(8192, marks=pytest.mark.long)])
def test_four_large_weights_over_8_ranks(job, size, external):
    """They take 256 MiB, or 1 GiB."""
    model = parse(f"""(float[2,{size}] x) => (float[2,{size}] y) {{
        a = MatMul(x, w0)  b = MatMul(a, w1)  c = Gemm <transB = 1> (b, w2)
        y = MatMul(c, w3) }}""")
    x = distinct((2, size))
    expected = x
    for i in range(4):
        weight = (np.random.default_rng(i).random((size, size), np.float32) - 0.5) / 32
        expected = expected @ (weight.T if i == 2 else weight)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight, f"w{i}"))
    path = job.folder / "large.onnx"
    onnx.save(model, path, save_as_external_data=external, location="large.data")
    columns, rows = [[1, 1], [1, 8]], [[1, 8], [8, 1]]
    pins = {"a": columns, "b": rows, "c": [[1, 8], [1, 8]], "y": columns}
    try:
        result = job.run(path, 8, {"x": x}, pins)
    finally:
        for large in job.folder.glob("large.*"):
            large.unlink()
    np.testing.assert_allclose(result.outputs["y"], expected, atol=1e-4)
    weight_bytes = 4 * size * size
    share = 4 * weight_bytes // 8
    for rank in result.report["per_rank"]:
        assert share < int(rank["peak_memory_bytes"]) < share + MIB
        assert share < int(rank["peak_resident_bytes"]) < share + weight_bytes * 2 // 3


def test_check_is_refused_at_once_if_it_cannot_fit(job):
    model = "(float[1000000,1000000] x) => (float[] y) { y = Relu(x) }"
    words = [
        *job.arguments(model),
        "-n",
        2,
        "--random-inputs",
        "--check",
        "--mode",
        "data_parallel",
    ]
    words += ["--memory-limit", "8TiB"]
    assert "--check runs the model unsharded, which takes 7.28 TiB" in job.refusal("run", *words)

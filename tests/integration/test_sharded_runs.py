"""Pinned programs under mpirun, against NumPy."""

import numpy as np
import pytest
from arrays import distinct
from job import BITS, squeeze_model


def test_bit_operators_on_8_ranks(job):
    x = distinct((16, 16), np.int16) * 251
    result = job.run(BITS, 8, {"x": x}, {"*": [[2, 4]]})
    np.testing.assert_array_equal(result.outputs["y"], np.bitwise_count((~x).view(np.uint16)))
    assert result.outputs["y"].dtype == np.float32
    assert len({rank["pid"] for rank in result.report["per_rank"]}) == 8
    ones = job.run(BITS, 8, {"x": np.ones_like(x)}, {"*": [[2, 4]]})
    np.testing.assert_array_equal(ones.outputs["y"], np.full((16, 16), 15.0))


@pytest.mark.parametrize(
    ("squeeze", "axes", "mul", "repeat", "moved"),
    [
        ([16, 1, 1, 1], False, [16, 1], 1, 0),
        ([1, 1, 16, 1], False, [1, 16], 1, 0),
        ([4, 1, 4, 1], True, [8, 2], 1, 6144),
        ([1, 1, 8, 1], False, [2, 8], 2, 7168),
    ],
)
def test_squeeze_then_mul_on_16_ranks(job, squeeze, axes, mul, repeat, moved):
    inputs = {"x": distinct((64, 1, 32, 1)), "b": distinct((64, 32), seed=1)}
    pins = {"s": [squeeze], "y": [mul, mul]}
    result = job.run(squeeze_model(axes), 16, inputs, pins)
    np.testing.assert_array_equal(result.outputs["y"], inputs["x"].squeeze() * inputs["b"])
    plan = job.plan(squeeze_model(axes), 16, inputs, pins)
    op = plan["ops"][0]
    assert (op["in_strategy"], op["device_matrix"], op["repeat"]) == ([squeeze], squeeze, repeat)
    assert sum(result.received) == sum(int(t["bytes"]) for t in plan["transfers"]) == moved


@pytest.mark.parametrize(("ranks", "cut"), [(8, [8, 1]), (16, [4, 2]), (3, [3, 1])])
def test_sum_over_a_cut_axis(job, ranks, cut):
    model = """(float[1024,1024] x, float[1024,1024] y) => (float[1024] s) <int64[1] axes = {0}> {
        z = Add(x, y)  s = ReduceSum <keepdims = 0> (z, axes) }"""
    x, y = distinct((1024, 1024)), distinct((1024, 1024), seed=1)
    pins = {"z": [cut, cut], "s": [cut]}
    result = job.run(model, ranks, {"x": x, "y": y}, pins, ["--check"])
    np.testing.assert_allclose(result.outputs["s"], (x + y).sum(0, np.float64), 1e-6, 2e-5)
    [transfer] = job.plan(model, ranks, pins=pins)["transfers"]
    assert transfer["kind"] == "all_reduce"
    assert transfer["groups"][0] == list(range(0, ranks, ranks // cut[0]))
    groups = ranks // cut[0]
    assert sum(result.received) == groups * 2 * (cut[0] - 1) * 4096 // cut[1]


def test_an_output_larger_than_a_slab_arrives_in_order(job):
    x = distinct((3, 1500, 1000))
    model = "(float[3,1500,1000] x) => (float[] y) { y = Transpose <perm = [0, 2, 1]> (x) }"
    result = job.run(model, 6, {"x": x}, {"y": [[1, 3, 2]]})
    np.testing.assert_array_equal(result.outputs["y"], x.transpose(0, 2, 1))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_check_allows_for_the_rounding_of_16_bit_floats(job, dtype):
    model = f"""({dtype}[64,512] x, {dtype}[512,512] w, {dtype}[512,64] v) => (float[64,64] y) {{
        h = MatMul(x, w)  g = MatMul(h, v)  y = Cast <to = 1> (g) }}"""
    job.run(model, 3, pins={"h": [[1, 3], [3, 1]]}, options=["--random-inputs", "--check"])

"""Weights of 16, 8, 4 and 2 bits stay as they are, and give the numbers of their definitions."""

import gguf
import ml_dtypes
import numpy as np
import partita as pt
import pytest
from networks import Of, on_ranks
from onnx import TensorProto
from single_nodes import (
    MICROSOFT,
    by_partita,
    expect_as_runtime,
    integers,
    kernels,
    node,
    normal,
    save,
)

GGUF = ["Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "Q4_K", "Q5_K", "Q6_K"]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


def random_blocks(name, columns, depth):
    """The blocks, and their values by the gguf package. Those are finite and of modest size."""
    kind = gguf.GGMLQuantizationType[name]
    weights, size = gguf.GGML_QUANT_SIZES[kind]
    blocks = integers("u1", 0, 255, columns, depth // weights, size)
    floats = blocks[..., -2:] if name == "Q6_K" else blocks[..., :4]
    floats[..., 1::2] = floats[..., 1::2] & 0x87 | 0x20
    return blocks, gguf.dequantize(blocks.reshape(columns, -1), kind)


@pytest.mark.parametrize("name", GGUF)
def test_rows_of_a_gguf_table_are_those_of_the_gguf_package(path, name):
    blocks, values = random_blocks(name, 11, 768)
    inputs = {"ids": integers("i8", 0, 10, 2, 7)}
    nodes = [node("Gather", "w ids", "rows"), node("partita.DequantizeBlocks", "rows", format=name)]
    for (rows,) in by_partita(save(path, nodes, inputs, {"w": blocks}), inputs):
        np.testing.assert_allclose(rows, values[inputs["ids"]], 1e-6, 1e-7)


@pytest.mark.parametrize("rows", [1, 7])
@pytest.mark.parametrize("name", GGUF)
def test_a_gguf_product_is_within_the_error_of_its_rounded_activations(path, name, rows):
    blocks, values = random_blocks(name, 75, 1024)
    inputs = {"x": normal(rows, 1024)}
    exact = inputs["x"].astype(float) @ values.T
    for rounds, share in (0, 1e-5), (1, 1e-2):
        save(
            path,
            [node("partita.BlockMatMul", "x w", format=name, rounds=rounds)],
            inputs,
            {"w": blocks},
        )
        for (y,) in by_partita(path, inputs):
            assert np.linalg.norm(y - exact) < share * np.linalg.norm(exact)
    assert name in kernels(path, inputs)


@pytest.mark.parametrize("zeros", ["-", "packed", "floats"])
@pytest.mark.parametrize(
    ("bits", "block", "depth"),
    [(4, 32, 160), (4, 16, 48), (4, 128, 300), (8, 32, 96), (2, 64, 320)],
)
def test_mat_mul_n_bits(path, bits, block, depth, zeros):
    if zeros == "floats" and bits != 4:
        pytest.skip("ONNX Runtime lacks it")
    blocks = -(-depth // block)
    weights = {
        "w": integers("u1", 0, 255, 21, blocks, block * bits // 8),
        "s": normal(21 * blocks),
        "b": normal(21),
    }
    if zeros != "-":
        weights[zeros] = (
            normal(21, blocks)
            if zeros == "floats"
            else integers("u1", 0, 255, 21, -(-blocks * bits // 8))
        )
    made = node(
        f"{MICROSOFT}.MatMulNBits", f"x w s {zeros} - b", K=depth, N=21, bits=bits, block_size=block
    )
    for inputs in {"x": normal(1, depth)}, {"x": normal(2, 5, depth)}:
        expect_as_runtime(path, [made], inputs, weights)
    assert {f"UINT{bits}", "scale strips"} <= kernels(path, inputs)


@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4])
@pytest.mark.parametrize("columns", [150, 7])
def test_a_product_with_int4_weights(path, columns, dtype, has_zeros):
    limits, inputs = ml_dtypes.iinfo(dtype), {"x": normal(5, 96)}
    weights = {"w": integers(dtype, limits.min, limits.max, 96, columns), "s": normal(3, columns)}
    if has_zeros:
        weights["z"] = integers(dtype, limits.min, limits.max, 3, columns)
    nodes = [
        node("DequantizeLinear", " ".join(weights), "b", axis=0, block_size=32),
        node("MatMul", "x b"),
    ]
    expect_as_runtime(path, nodes, inputs, weights)
    assert ("BlockMatMul" in kernels(path, inputs)) == (columns % 2 == 0)


def test_int4_activations_are_refused_and_not_taken_for_int8(path):
    weights = {"s": np.float32(0.1), "z": np.zeros((), ml_dtypes.int4)}
    nodes = [node("QuantizeLinear", "x s z", "q"), node("DequantizeLinear", "q s z")]
    with pytest.raises(ValueError, match='initializer "z": its type is'):
        pt.load_onnx(save(path, nodes, {"x": normal(4)}, weights))(normal(4))


@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize(
    ("dtype", "bits"), [(np.uint8, 4), (np.uint8, 8), (ml_dtypes.int4, 4), (ml_dtypes.uint4, 4)]
)
def test_gather_block_quantized(path, dtype, bits, has_zeros):
    limits, packed = ml_dtypes.iinfo(dtype), 8 // bits if dtype is np.uint8 else 1
    weights = {"w": integers(dtype, limits.min, limits.max, 9, 64 // packed), "s": normal(9, 4)}
    if has_zeros:
        weights["z"] = integers(dtype, limits.min, limits.max, 9, 4 // packed)
    made = node(
        f"{MICROSOFT}.GatherBlockQuantized", "w ids s" + " z" * has_zeros, bits=bits, block_size=16
    )
    expect_as_runtime(path, [made], {"ids": integers("i8", -9, 8, 2, 5)}, weights)


def dequantised(product, shape, axis, activations=True, **attributes):
    nodes = [
        node("QuantizeLinear", "x s z", "q"),
        node("DequantizeLinear", "q s z", "a"),
        node("DequantizeLinear", "w ws wz", "b", axis=axis),
        node(product, "a b" if activations else "x b", **attributes),
    ]
    weights = {"w": integers("i1", -128, 127, *shape), "s": np.float32(0.03), "z": np.uint8(117)}
    return nodes, weights | {
        "ws": abs(normal(shape[axis])),
        "wz": integers("i1", -9, 9, shape[axis]),
    }


@pytest.mark.parametrize(
    ("x", "model", "kernel"),
    [
        (normal(2, 5, 21), dequantised("MatMul", (21, 19), 1), "byte strips"),
        (normal(5, 21), dequantised("MatMul", (21, 19), 1, activations=False), "byte strips"),
        (
            normal(1, 32),
            dequantised("Gemm", (32, 32), 0, activations=False, transB=1),
            "byte strips",
        ),
        (normal(5, 21), dequantised("Gemm", (21, 21), 0, transB=1), "byte strips"),
        (normal(2, 5, 21), dequantised("MatMul", (2, 21, 19), 2), "QuantizedMatMul"),
        (normal(2, 6, 9, 8), dequantised("Conv", (5, 6, 3, 3), 0, pads=[1] * 4), "byte filters"),
        # Scales along the depth cannot be taken out of the sum.
        (normal(5, 21), dequantised("MatMul", (21, 21), 0), "MatMul"),
        (normal(5, 21), dequantised("Gemm", (21, 21), 1, transB=1), "MatMul"),
    ],
)
def test_a_product_of_dequantised_operands_reads_their_bytes(path, x, model, kernel):
    nodes, weights = model
    expect_as_runtime(path, nodes, {"x": x}, weights)
    assert kernel in kernels(path, {"x": x})


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_16_bit_weights_are_packed_as_they_are(path, dtype):
    inputs, w = {"x": normal(5, 40, dtype=dtype)}, normal(33, 40, dtype=dtype)
    save(path, [node("Gemm", "x w", transB=1)], inputs, {"w": w})
    exact = inputs["x"].astype(float) @ w.astype(float).T
    for (y,) in by_partita(path, inputs):
        np.testing.assert_allclose(y.astype(float), exact, float(ml_dtypes.finfo(dtype).eps), 1e-5)
    assert "panels" in kernels(path, inputs)


def test_only_a_users_cast_rounds_between_fused_float16_operators(path):
    x, half = np.float16([1.0]), TensorProto.FLOAT16
    assert Of(lambda x: (x + 4096) - 4096)(x).asnumpy() == 1
    nodes = [node("Cast", "x", "h", to=half), node("Sub", "h big")]
    save(path, nodes, {"x": np.float32([4097])}, {"big": np.float16(4096)})
    assert pt.load_onnx(path)(np.float32([4097])).asnumpy() == 0
    pt.set_context(enable_graph_kernel=False)
    assert Of(lambda x: (x + 4096) - 4096)(x).asnumpy() == 0


def test_a_fused_weight_is_cut_by_heads(path):
    nodes = [
        node("MatMul", "x w", "p"),
        node("Add", "p b", "all"),
        node("Split", "all", "q k v", axis=2, num_outputs=3),
        node("Mul", "q k", "qk"),
        node("Add", "qk v"),
    ]
    inputs = {"x": normal(1, 2, 768)}
    expect_as_runtime(path, nodes, inputs, {"w": normal(768, 2304), "b": normal(2304)})
    on_ranks(4, "auto_parallel")
    plan = pt.load_onnx(path).compile(**inputs).to_dict()
    assert [op["in_strategy"][1] for op in plan["ops"] if op["type"] == "MatMul"] == [[1, 4]] * 3
    assert plan["transfers"] == []

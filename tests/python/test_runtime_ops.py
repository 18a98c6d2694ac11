"""ONNX Runtime's own operators, against it."""

import numpy as np
import partita as pt
import pytest
from single_nodes import MICROSOFT, expect_as_runtime, integers, node, normal, save

X, ROW = normal(2, 5, 24), normal(24)
PADDING = np.int32([[1, 1, 1, 0, 0], [1, 1, 1, 1, 1]])
ANGLES = {"cos": np.cos(normal(20, 4)), "sin": np.sin(normal(20, 4))}
FUSED = {"w": normal(24, 72) / 4, "b": normal(72)}
# Weights have 7 bits, or ONNX Runtime's products would saturate on some CPUs.
BYTES = {"w": integers("i1", -63, 63, 24, 18), "ws": abs(normal(18)) / 50, "wz": np.zeros(18, "i1")}
STEPS = {"s": np.float32(0.02), "z": np.uint8(120), "ys": np.float32(0.05), "yz": np.uint8(100)}
Q = integers("u1", 0, 255, 2, 5, 24)


def case(op, names, inputs, weights=None, outputs="y", **attributes):
    made = node(f"{MICROSOFT}.{op}", names, outputs, **attributes)
    return pytest.param(made, inputs, weights or {}, id=f"{op} {names} {' '.join(attributes)}")


def grouped(names, count, past, total, weights=None, **attributes):
    """6 heads of 16 share 2. Both sequences have `total` tokens after this step."""
    inputs = {"q": normal(2, count, 96 if " k " in names else 160)}
    inputs |= {name: normal(2, count, 32) for name in "kv" if " k " in names}
    inputs |= {name: normal(2, 2, past, 16) for name in ("pk", "pv")}
    for name in "pk", "pv":
        inputs[name][:, :, total - count :] = 0  # ONNX Runtime leaves zeros in the rest.
    inputs |= {"last": np.int32([total - 1] * 2), "total": np.array(total, np.int32)}
    return case(
        "GroupQueryAttention",
        names,
        inputs,
        weights,
        "y k2 v2",
        num_heads=6,
        kv_num_heads=2,
        **attributes,
    )


WIDE_ANGLES = {name: np.tile(table, 2) for name, table in ANGLES.items()}
CASES = [
    case("SkipLayerNormalization", "x r g", {"x": X, "r": normal(5, 24)}, {"g": ROW}),
    case(
        "SkipLayerNormalization",
        "x r g b c",
        {"x": X, "r": -X[::-1]},
        {"g": ROW, "b": normal(24), "c": normal(24)},
        "y - - sum",
        epsilon=0.1,
    ),
    case(
        "SkipSimplifiedLayerNormalization",
        "x r g c",
        {"x": X, "r": -X[::-1]},
        {"g": ROW, "c": normal(24)},
        "y - - sum",
        epsilon=0.1,
    ),
    pytest.param(
        node("SimplifiedLayerNormalization", "x g"), {"x": X}, {"g": ROW}, id="Simplified"
    ),
    case(
        "EmbedLayerNormalization",
        "ids kinds words places table g b mask",
        {"ids": integers("i4", 0, 8, 2, 5), "kinds": PADDING[::-1].copy(), "mask": PADDING},
        {
            "words": normal(9, 24),
            "places": normal(7, 24),
            "table": normal(2, 24),
            "g": ROW,
            "b": normal(24),
        },
        "y count sum",
    ),
    case(
        "EmbedLayerNormalization",
        "ids - words places - g b - at",
        {"ids": integers("i4", 0, 8, 2, 5), "at": integers("i4", 0, 6, 2, 5)},
        {"words": normal(9, 24), "places": normal(7, 24), "g": ROW, "b": normal(24)},
        "y count",
    ),
    case("Gelu", "x", {"x": X}),
    case("BiasGelu", "x b", {"x": X}, {"b": ROW}),
    case("FastGelu", "x b", {"x": X}, {"b": ROW}),
    case("QuickGelu", "x", {"x": X}, alpha=1.3),
    case("FusedMatMul", "x w", {"x": X}, {"w": normal(7, 24)}, transB=1, alpha=0.5),
    case(
        "FusedMatMul", "x w", {"x": X, "w": normal(2, 5, 3)}, transA=1, transBatchA=1, transBatchB=1
    ),
    case(
        "FusedGemm",
        "x w b",
        {"x": X[0]},
        {"w": normal(24, 24), "b": ROW},
        activation="LeakyRelu",
        activation_alpha=0.3,
    ),
    case(
        "FusedConv",
        "x w b r",
        {"x": X, "r": normal(2, 4, 22)},
        {"w": normal(4, 5, 3), "b": normal(4)},
        activation="Clip",
        activation_params=[-1.0, 2.0],
    ),
    case("Attention", "x w b", {"x": X}, FUSED, num_heads=3, scale=0.2),
    case("Attention", "x w b m", {"x": X, "m": PADDING}, FUSED, num_heads=3),
    case(
        "Attention",
        "x w b m",
        {"x": X, "m": np.int32([3, 5])},
        FUSED,
        num_heads=3,
        mask_filter_value=-2.0,
    ),
    case(
        "Attention",
        "x w b m - a",
        {"x": X, "m": np.int32([5, 4, 2, 0]), "a": normal(1, 2, 5, 5)},
        FUSED,
        num_heads=2,
        qkv_hidden_sizes=[16, 16, 40],
    ),
    case(
        "Attention",
        "x w b - past",
        {"x": X, "past": normal(2, 2, 3, 4, 8)},
        FUSED,
        "y present",
        num_heads=3,
        unidirectional=1,
    ),
    case(
        "MultiHeadAttention",
        "q k v b m",
        {"q": X, "k": normal(2, 5, 24), "v": normal(2, 5, 24), "m": PADDING},
        {"b": FUSED["b"]},
        num_heads=3,
    ),
    case(
        "MultiHeadAttention",
        "q k v",
        {"q": X, "k": normal(2, 3, 7, 8), "v": normal(2, 3, 7, 8)},
        num_heads=3,
    ),
    case(
        "MultiHeadAttention",
        "q k v - - - pk pv",
        {
            "q": X,
            "k": normal(2, 5, 24),
            "v": normal(2, 5, 24),
            "pk": normal(2, 3, 4, 8),
            "pv": normal(2, 3, 4, 8),
        },
        None,
        "y k2 v2",
        num_heads=3,
        unidirectional=1,
    ),
    case("RotaryEmbedding", "x at cos sin", {"x": X, "at": np.int64([3])}, ANGLES),
    case(
        "RotaryEmbedding",
        "x at cos sin",
        {"x": X, "at": integers("i8", 0, 19, 2, 5)},
        ANGLES,
        num_heads=2,
        rotary_embedding_dim=8,
        interleaved=1,
    ),
    grouped("q k v pk pv last total", 5, 0, 5),
    grouped("q k v pk pv last total", 1, 6, 7, softcap=2.0),
    grouped("q - - pk pv last total", 1, 12, 7, local_window_size=3),
    grouped(
        "q k v pk pv last total cos sin", 5, 12, 5, WIDE_ANGLES, do_rotary=1, local_window_size=2
    ),
    grouped(
        "q - - pk pv last total cos sin", 1, 6, 7, WIDE_ANGLES, do_rotary=1, rotary_interleaved=1
    ),
    case("DynamicQuantizeMatMul", "x w ws wz b", {"x": X}, BYTES | {"b": normal(18)}),
    case("MatMulIntegerToFloat", "q w s ws z wz", {"q": Q}, BYTES | STEPS),
    case(
        "QGemm",
        "q s z w ws wz c ys yz",
        {"q": Q[0]},
        BYTES | STEPS | {"c": integers("i4", -999, 999, 18)},
        alpha=0.5,
    ),
    case("QGemm", "q s z w ws wz", {"q": Q[0]}, BYTES | STEPS | {"w": BYTES["w"].T}, transB=1),
    case(
        "QAttention",
        "q w b s ws m z wz",
        {"q": Q, "m": np.int32([3, 5])},
        BYTES | STEPS | {"b": normal(18)},
        num_heads=2,
    ),
    case("QLinearAdd", "q s z r ys yz ys z", {"q": Q, "r": Q[0, 0]}, STEPS),
    case("QLinearMul", "q s z r s yz ys yz", {"q": Q, "r": Q[0]}, STEPS),
    case("QLinearSigmoid", "q s z s -", {"q": Q}, STEPS),
    case("QLinearLeakyRelu", "q s z ys yz", {"q": Q}, STEPS, alpha=0.3),
    case(
        "QLinearSoftmax",
        "q s z t o",
        {"q": Q},
        STEPS | {"t": np.float32(1 / 256), "o": np.uint8(0)},
        axis=1,
        opset=11,
    ),
    case("QLinearGlobalAveragePool", "q s z s yz", {"q": Q}, STEPS, channels_last=0),
    case("QLinearAveragePool", "q s z s yz", {"q": Q}, STEPS, kernel_shape=[3], strides=[2]),
    case("QLinearConcat", "ys yz q s z r ys z", {"q": Q, "r": Q[:, :2].copy()}, STEPS, axis=1),
]


@pytest.mark.parametrize(("made", "inputs", "weights"), CASES)
def test_an_operator_gives_what_onnx_runtime_gives(tmp_path, made, inputs, weights):
    used = {name: value for name, value in weights.items() if name in made.input}
    expect_as_runtime(tmp_path / "model.onnx", [made], inputs, used)


def test_a_form_that_partita_lacks_is_refused_by_name(tmp_path):
    made = node(f"{MICROSOFT}.Attention", "x w b", num_heads=3, do_rotary=1)
    net = pt.load_onnx(save(tmp_path / "model.onnx", [made], {"x": X}, FUSED))
    with pytest.raises(ValueError, match=r"Attention .* does not have its form with do_rotary"):
        net(X)

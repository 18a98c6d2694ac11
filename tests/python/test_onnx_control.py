"""ONNX's loops, branches and sequences, and the operators that are made of loops or of lookups.
ONNX Runtime gives the expected results."""

import itertools

import numpy as np
import onnx
import onnxruntime
import partita as pt
import pytest
import torch
from arrays import distinct
from job import parse
from networks import on_ranks
from onnx_programs import MODELS, X


def check(tmp_path, model, *feeds, ranks=3):
    onnx.save(model, tmp_path / "model.onnx")
    on_ranks(ranks, "auto_parallel")
    cell, session = (
        pt.load_onnx(tmp_path / "model.onnx"),
        onnxruntime.InferenceSession(tmp_path / "model.onnx"),
    )
    for inputs in feeds:
        results = cell(**inputs)
        for result, expected in zip(
            results if isinstance(results, tuple) else [results],
            session.run(None, inputs),
            strict=True,
        ):
            np.testing.assert_allclose(result.asnumpy(), expected, 1e-4, 1e-5, strict=True)
    return cell


@pytest.mark.parametrize("ranks", [1, 3])
@pytest.mark.parametrize("name", MODELS)
def test_control_flow_gives_what_onnx_runtime_gives(tmp_path, name, ranks):
    text, loops, splits = MODELS[name]
    cell = check(tmp_path, parse(text), *({"x": x} for x in (X, -X / 3, X * 9, X)), ranks=ranks)
    plan = cell.compile(x=X)
    assert (repr(plan).count("LoopStart"), bool(plan.earlier)) == (loops, splits)


def test_a_counted_loop_has_a_gradient_and_a_model_can_be_a_body(tmp_path):
    cell = check(tmp_path, parse(MODELS["counted"][0]), {"x": X})
    x = torch.tensor(X, requires_grad=True)
    torch.sin(torch.sin(torch.sin(x))).sum().backward()
    np.testing.assert_allclose(pt.grad(lambda x: cell(x)[0])(X).asnumpy(), x.grad, 1e-4, 1e-6)
    branch = check(tmp_path, parse(MODELS["branch"][0]), {"x": X})
    expected = branch(branch(X)).asnumpy()
    np.testing.assert_allclose(
        pt.fori_loop(0, 2, lambda _, x: branch(x), X).asnumpy(), expected, 1e-6
    )


def test_draws_in_a_loop_are_new_in_each_turn_and_each_call(tmp_path):
    model = parse("""() => (float[4,3] y) <int64 n = {4}> {
        y = Loop(n, "") <body = b (int64 i, bool c)
        => (bool c, float[3] r) { r = RandomUniform <shape = [3]> () }> }""")
    onnx.save(model, tmp_path / "model.onnx")
    cell = pt.load_onnx(tmp_path / "model.onnx")
    assert np.unique([cell().asnumpy(), cell().asnumpy()]).size == 24


def single(op, inputs, outputs=1, opset=20, **attributes):
    declared = [
        onnx.helper.make_tensor_value_info(
            name, onnx.helper.np_dtype_to_tensor_dtype(x.dtype), x.shape
        )
        for name, x in inputs.items()
    ]
    names = [f"y{i}" for i in range(outputs)]
    node = onnx.helper.make_node(op, inputs, names, **attributes)
    graph = onnx.helper.make_graph(
        [node], op, declared, list(map(onnx.helper.make_empty_tensor_value_info, names))
    )
    return onnx.helper.make_model(
        graph, ir_version=9, opset_imports=[onnx.helper.make_opsetid("", opset)]
    )


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(
    ("op", "gates", "attributes"),
    [
        ("RNN", 1, {"activations": ["LeakyRelu"], "activation_alpha": [0.3]}),
        ("GRU", 3, {"clip": 0.7}),
        ("GRU", 3, {"linear_before_reset": 1}),
        ("LSTM", 4, {}),
        (
            "LSTM",
            4,
            {
                "input_forget": 1,
                "activations": ["HardSigmoid", "Softsign", "ScaledTanh"],
                "activation_alpha": [0.3, 2.0],
                "activation_beta": [0.4, 0.5],
            },
        ),
    ],
)
def test_recurrent_networks_with_every_input(tmp_path, op, gates, attributes, direction):
    ways = 2 if direction == "bidirectional" else 1
    shapes = {
        "x": (6, 3, 4),
        "w": (ways, gates * 5, 4),
        "r": (ways, gates * 5, 5),
        "b": (ways, gates * 10),
        "n": (3,),
        "h": (ways, 3, 5),
    }
    shapes |= {"c": (ways, 3, 5), "p": (ways, 15)} if op == "LSTM" else {}
    inputs = {name: distinct(shape, seed=at) / 4 for at, (name, shape) in enumerate(shapes.items())}
    inputs["n"] = np.int32([6, 1, 4])
    settings = {name: x * ways if isinstance(x, list) else x for name, x in attributes.items()}
    check(
        tmp_path,
        single(
            op, inputs, 3 if op == "LSTM" else 2, direction=direction, hidden_size=5, **settings
        ),
        inputs,
    )


@pytest.mark.parametrize(
    ("mode", "padding", "aligned"),
    itertools.product(["nearest", "linear", "cubic"], ["zeros", "border", "reflection"], [0, 1]),
)
def test_grid_sample_far_outside_its_images(tmp_path, mode, padding, aligned):
    inputs = {"x": distinct((2, 3, 4, 5)), "grid": distinct((2, 6, 7, 2)) * 1.7 + np.float32(0.003)}
    check(
        tmp_path,
        single("GridSample", inputs, mode=mode, padding_mode=padding, align_corners=aligned),
        inputs,
    )


@pytest.mark.parametrize("length", [1, 2, 7, 12, 64])
@pytest.mark.parametrize(
    ("inverse", "onesided", "parts"), [(0, 0, 2), (1, 0, 2), (0, 1, 1), (1, 1, 2)]
)
def test_fourier_transforms_of_any_length(tmp_path, length, inverse, onesided, parts):
    inputs = {"x": distinct((3, 9, parts)) / 9, "length": np.array(length)}
    onnx.save(single("DFT", inputs, inverse=inverse, onesided=onesided), tmp_path / "model.onnx")
    signal = inputs["x"] @ np.array([1, 1j])[:parts]
    name = ["fft", "ifft", "rfft", "irfft"][inverse + 2 * onesided]
    expected = getattr(np.fft, name)(signal.real if name == "rfft" else signal, length)
    result = pt.load_onnx(tmp_path / "model.onnx")(**inputs).asnumpy()
    np.testing.assert_allclose(result @ np.array([1, 1j])[: result.shape[-1]], expected, 1e-5, 1e-6)


@pytest.mark.parametrize("seed", range(12))
def test_strided_transposed_convolutions_of_random_shapes(tmp_path, seed):
    rng = np.random.default_rng(seed)
    dims, group = rng.integers(1, 4), int(rng.choice([1, 2]))
    sizes, window, strides = (
        rng.integers(3, [0, 900, 40, 9][dims], dims),
        rng.integers(2, 6, dims),
        rng.integers(2, 5, dims),
    )
    inputs = {"x": distinct((2, 6, *sizes)), "w": distinct((6, rng.choice([1, 20]), *window)) / 4}
    settings = {
        "dilations": rng.integers(1, 3, dims),
        "pads": rng.integers(0, 3, 2 * dims),
        "output_padding": rng.integers(0, 2, dims),
    }
    check(
        tmp_path,
        single("ConvTranspose", inputs, group=group, strides=strides, **settings),
        inputs,
        ranks=int(rng.choice([1, 3, 4])),
    )


@pytest.mark.parametrize("seed", range(4))
def test_boxes_are_suppressed_and_regions_aligned(tmp_path, seed):
    rng = np.random.default_rng(seed)
    inputs = {
        "boxes": rng.uniform(1, 9, (2, 200, 4)).astype(np.float32),
        "scores": rng.random((2, 3, 200), np.float32),
        "most": np.array([30]),
        "iou": np.float32([0.3]),
        "least": np.float32([0.2]),
    }
    check(tmp_path, single("NonMaxSuppression", inputs, center_point_box=seed % 2), inputs)
    corners = np.sort(rng.uniform(-4, 24, (7, 2, 2)), 1).reshape(7, 4).astype(np.float32)
    inputs = {"x": distinct((2, 4, 9, 11)), "regions": corners, "images": rng.integers(2, size=7)}
    check(
        tmp_path,
        single(
            "RoiAlign",
            inputs,
            output_height=3,
            output_width=2,
            spatial_scale=0.5,
            sampling_ratio=seed,
        ),
        inputs,
    )

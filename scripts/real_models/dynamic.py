"""Published models with loops, or with shapes that depend on data. Each comes with its inputs."""

import io
import json
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
import transformers
from huggingface_hub import hf_hub_download
from sklearn.datasets import load_sample_image

from real_models.export import Arrays

Case = tuple[Path, Arrays]
_VOICE = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
_PHONEMES = "ðə kwˈɪk bɹˈaʊn fˈɑːks dʒˈʌmps ˌoʊvɚ ðə lˈeɪzi dˈɑːɡ, ænd ɹˈʌnz ɐwˈeɪ."  # noqa: RUF001
_MOST_TOKENS = 32


def piper(_: Path) -> Case:
    """Its noise scales are 0."""
    config = json.loads(Path(hf_hub_download(_VOICE[0], f"{_VOICE[1]}.json")).read_bytes())
    ids = [
        n for sign in f"^{'_'.join(['', *_PHONEMES, ''])}$" for n in config["phoneme_id_map"][sign]
    ]
    return Path(hf_hub_download(*_VOICE)), {
        "input": np.array([ids]),
        "input_lengths": np.array([len(ids)]),
        "scales": np.array([0, 1, 0], np.float32),
    }


def kokoro(_: Path) -> Case:
    """The published file has no random nodes."""
    rng = np.random.default_rng(0)
    return Path(hf_hub_download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx")), {
        "input_ids": np.array([[0, *rng.integers(43, 69, 24), 0]]),
        "style": rng.normal(0, 0.1, (1, 256)).astype(np.float32),
        "speed": np.ones(1, np.float32),
    }


def kokoro_in_halves(folder: Path) -> Case:
    """Kokoro takes the phase of a spectrum that is mostly rounding noise, so no two FFTs give it
    the same sound. This returns that spectrum too, and goes on from ONNX Runtime's."""
    published, inputs = kokoro(folder)
    path, model = folder / "kokoro-in-halves.onnx", onnx.load(published)
    (stft,) = (node for node in model.graph.node if node.op_type == "STFT")
    model.graph.output.append(onnx.helper.make_empty_tensor_value_info("own_spectrum"))
    readers = [node for node in model.graph.node if stft.output[0] in node.input]
    stft.output[0] = "own_spectrum"

    def read_from(name: str) -> onnx.ModelProto:
        for node in readers:
            node.input[0] = name
        return model

    session = onnxruntime.InferenceSession(read_from("own_spectrum").SerializeToString())
    (spectrum,) = session.run(["own_spectrum"], inputs)
    model.graph.input.append(
        onnx.helper.make_tensor_value_info("spectrum", onnx.TensorProto.FLOAT, None)
    )
    return _saved(path, lambda: read_from("spectrum")), inputs | {"spectrum": spectrum}


def _exported(module: Any, inputs: Arrays, outputs: list[str], **options: Any) -> onnx.ModelProto:
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        export: Any = torch.onnx.export
        arguments = tuple(map(torch.from_numpy, inputs.values()))
        export(
            module.eval(),
            arguments,
            file,
            input_names=list(inputs),
            output_names=outputs,
            dynamo=False,
            opset_version=18,
            **options,
        )
    return onnx.load_from_string(file.getvalue())


def _saved(path: Path, make: Callable[[], onnx.ModelProto]) -> Path:
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        onnx.save(make(), path)
    return path


class _Call(torch.nn.Module):
    def __init__(self, model: Any, function: Callable[..., Any]) -> None:
        super().__init__()
        self.model, self.function = model, function

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self.function(*inputs)


def _with_loop(
    encoder: onnx.ModelProto, step: onnx.ModelProto, prompt: list[int], end: int, grows: bool
) -> onnx.ModelProto:
    """Greedy decoding. The tokens grow by one in each turn, or fill a row that keeps its length."""
    first = prompt + ([] if grows else [0] * (_MOST_TOKENS - len(prompt)))
    longer = (
        "Concat <axis = 1> (step_tokens, column)" if grows else "Where(here, column, step_tokens)"
    )
    graph = onnx.parser.parse_graph(f"""decode () => (int64[1,?] tokens)
        <int64[1,{len(first)}] first = {{{str(first)[1:-1]}}},
         int64 start = {{{len(prompt) - 1}}}, int64 end = {{{end}}},
         int64 turns = {{{_MOST_TOKENS - len(prompt)}}}, bool yes = {{1}}, int64 one = {{1}},
         int64[2] cell = {{1, 1}}, int64[1] zeros = {{0}}, int64[1] ones = {{1}},
         int64[{_MOST_TOKENS}] places = {{{str(list(range(_MOST_TOKENS)))[1:-1]}}}> {{
        row, last = Loop(turns, yes, first, start)
            <body = turn (int64 i, bool go, int64[1,?] step_tokens, int64 step_last)
                => (bool going, int64[1,?] longer, int64 next) {{
            next = Add(step_last, one)  here = Equal(places, next)
            column = Reshape(step_token, cell)
            longer = {longer}  ended = Equal(step_token, end)  going = Not(ended) }}>
        length = Add(last, ones)  tokens = Slice(row, zeros, length, ones) }}""")
    inner = onnx.compose.add_prefix_graph(step.graph, "step_")
    body = graph.node[0].attribute[0].g
    nodes = [onnx.helper.make_node("Identity", ["heard"], ["step_heard"]), *inner.node, *body.node]
    del body.node[:], encoder.graph.output[:]
    body.node.extend(nodes)
    encoder.graph.node.extend(graph.node)
    encoder.graph.initializer.extend([*graph.initializer, *inner.initializer])
    encoder.graph.output.extend(graph.output)
    return encoder


def _whisper(folder: Path, grows: bool) -> Case:
    """It hears what piper says."""
    name = "openai/whisper-tiny"
    voice, text = piper(folder)
    sound = onnxruntime.InferenceSession(voice).run(None, text)[0].ravel()
    sound = np.interp(np.arange(0, sound.size, 22050 / 16000), np.arange(sound.size), sound)
    extractor = transformers.WhisperFeatureExtractor.from_pretrained(name)
    features = extractor(sound, sampling_rate=16000, return_tensors="np").input_features

    def make() -> onnx.ModelProto:
        model: Any = transformers.WhisperForConditionalGeneration.from_pretrained(
            name, attn_implementation="eager"
        )
        model.eval().requires_grad_(False)

        def choose(tokens: torch.Tensor, heard: torch.Tensor, last: torch.Tensor) -> Any:
            places = torch.arange(tokens.size(1))
            mask = torch.where(places[:, None] < places, -1e9, 0.0)[None, None]
            states = model.model.decoder(
                tokens, mask, heard, position_ids=places[None], use_cache=False
            )[0]
            return model.proj_out(states[0, last]).argmax()

        config = model.generation_config
        prompt = [
            config.decoder_start_token_id,
            config.lang_to_id["<|en|>"],
            config.task_to_id["transcribe"],
            config.no_timestamps_token_id,
        ]
        encode = _Call(model.model.encoder, lambda x: model.model.encoder(x)[0])
        given = {
            "tokens": np.array([prompt]),
            "heard": encode(torch.from_numpy(features)).numpy(),
            "last": np.array(3),
        }
        step = _exported(
            _Call(model, choose), given, ["token"], dynamic_axes={"tokens": {1: "length"}}
        )
        return _with_loop(
            _exported(encode, {"features": features}, ["heard"]),
            step,
            prompt,
            model.config.eos_token_id,
            grows,
        )

    return _saved(folder / f"whisper-{'growing' if grows else 'fixed'}.onnx", make), {
        "features": features
    }


def detr(folder: Path) -> Case:
    """It keeps the boxes whose best class has a probability above 0.2."""

    def make() -> onnx.ModelProto:
        model: Any = transformers.DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50")

        def detect(pixels: torch.Tensor) -> Any:
            found = model(pixels)
            scores, labels = found.logits[0].softmax(-1)[:, :-1].max(-1)
            kept = scores > 0.2
            return scores[kept], labels[kept], found.pred_boxes[0][kept]

        return _exported(_Call(model, detect), inputs, ["scores", "labels", "boxes"])

    image = (load_sample_image("china.jpg") / 255 - 0.45) / 0.225
    inputs = {"pixels": np.ascontiguousarray(image.transpose(2, 0, 1)[None], np.float32)}
    return _saved(folder / "detr.onnx", make), inputs


DYNAMIC: dict[str, Callable[[Path], Case]] = {
    "piper": piper,
    "kokoro": kokoro,
    "kokoro-in-halves": kokoro_in_halves,
    "whisper": lambda folder: _whisper(folder, grows=False),
    "whisper-growing": lambda folder: _whisper(folder, grows=True),
    "detr": detr,
}

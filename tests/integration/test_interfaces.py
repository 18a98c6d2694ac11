"""The command, Python and the C++ library take the same models and options, and plan alike."""

import json
import subprocess
from dataclasses import dataclass, field, replace

import numpy as np
import partita as pt
import pytest
from arrays import distinct
from job import PARTITA, ROOT
from partita import _core

CLIENT = ROOT / "build/bin/library_client"
RANKS = 6
OPTIONS = {option.key: option for option in _core.plan_options()}
DENSE = """(float[N,96] x, float[96,384] w, float[384,96] v) => (float[N,96] y) {
    h = MatMul(x, w)  a = Relu(h)  b = Neg(a)  p = MatMul(b, v)  y = Add(p, x) }"""
DENSE_INPUTS = {"x": distinct((48, 96)), "w": distinct((96, 384)), "v": distinct((384, 96))}
BY_COLUMNS = {"h": [[1, 1], [1, RANKS]]}
RESHAPED = "(float[12,8] x, int64[2] to) => (float[] y) { r = Reshape(x, to)  y = Relu(r) }"
BRANCHING = """(float[12,8] x, bool which) => (float[] y) { y = If(which) <
    then_branch = a () => (float[] t) { t = Relu(x) },
    else_branch = b () => (float[] e) { e = Neg(x) }> }"""
WITH_DEFAULT = "(float[12,2] x, float[2] b) => (float[] y) <float[2] b = {1, 2}> { y = Add(x, b) }"
X = distinct((12, 8))


@dataclass
class Case:
    model: str = DENSE
    inputs: dict = field(default_factory=lambda: DENSE_INPUTS)
    pins: dict | None = None
    options: dict = field(default_factory=dict)
    refusal: str | None = None
    ranks: int = RANKS


CASES = {
    "defaults": Case(),
    "pins": Case(pins=BY_COLUMNS),
    **{
        mode: Case(options={"parallel_mode": mode}) for mode in OPTIONS["parallel_mode"].choices[1:]
    },
    # In this mode Python has one rank, whatever device_num says.
    "stand_alone": Case(options={"parallel_mode": "stand_alone"}, ranks=1),
    **{
        search: Case(pins=BY_COLUMNS, options={"search_mode": search})
        for search in OPTIONS["search_mode"].choices
    },
    "memory limit": Case(options={"machine_file": "machine.json", "memory_limit": "150KiB"}),
    "machine file": Case(pins=BY_COLUMNS, options={"machine_file": "machine.json"}),
    "no fusion": Case(options={"enable_graph_kernel": False}),
    "fusion flags": Case(options={"graph_kernel_flags": "--opt_level=1 --disable_cluster_ops=Add"}),
    "parallel optimizer": Case(options={"enable_parallel_optimizer": True}),
    "stages": Case(options={"pipeline_stages": 2}),
    "micro-batches": Case(options={"pipeline_stages": 2, "micro_batches": 3}),
    "an input decides a shape": Case(RESHAPED, {"x": X, "to": np.int64([6, 16])}),
    "an input decides a branch": Case(BRANCHING, {"x": X, "which": np.array(False)}),
    "an input has a default": Case(WITH_DEFAULT, {"x": X[:, :2]}),
    "the default is replaced": Case(WITH_DEFAULT, {"x": X[:, :2], "b": X[0, :2]}),
    "too little memory": Case(options={"memory_limit": "1KiB"}, refusal="no plan was found"),
    "a bad flag": Case(options={"graph_kernel_flags": "--opt_level=7"}, refusal="is 0 to 3"),
    "a bad pin": Case(pins={"h": [[5, 1], [1, 1]]}, refusal="5 pieces"),
    "a bad shape": Case(
        RESHAPED, {"x": X.T, "to": np.int64([6, 16])}, refusal="takes shape [12,8]"
    ),
    "an unknown operator": Case(
        "(float[4] x) => (float[] y) { y = Foo(x) }", {"x": X[0, :4]}, refusal="does not have: Foo"
    ),
}


def outcome_of(words, printed):
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, check=False)
    assert done.returncode in (0, 2), done.stderr
    return done.stderr if done.returncode else json.loads(printed(done))


def by_command(job, case):
    words = job.arguments(case.model, case.inputs, case.pins)
    for key, value in case.options.items():
        words.append(OPTIONS[key].flag + ("" if isinstance(value, bool) else f"={value}"))
    words = [PARTITA, "plan", *words, "-n", case.ranks, "--json", "plan.json"]
    return outcome_of(words, lambda _: (job.folder / "plan.json").read_text())


def by_python(case):
    try:
        for key, value in {
            "parallel_mode": "auto_parallel",
            "device_num": case.ranks,
            **case.options,
        }.items():
            (pt.set_context if "graph_kernel" in key else pt.set_auto_parallel_context)(
                **{key: value}
            )
        net = pt.load_onnx("model.onnx", strategy="strategy.json" if case.pins else None)
        return net.compile(**case.inputs).to_dict()
    except (ValueError, pt.StrategyError) as error:
        return str(error)


def by_library(case, *more):
    words = [f"input:{name}=input{number}.npy" for number, name in enumerate(case.inputs)]
    for key, value in case.options.items():
        words.append(f"option:{key}={json.dumps(value) if isinstance(value, bool) else value}")
    words += ["file:strategy=strategy.json"] if case.pins else []
    return outcome_of([CLIENT, "model.onnx", case.ranks, *words, *more], lambda done: done.stdout)


def documented(plan):
    """The fields that docs/command.md lists."""

    def only(entry, keys):
        return {key: entry[key] for key in keys.split()}

    return only(plan, "ranks predicted_seconds optimality_gap peak_memory_bytes") | {
        "ops": [
            only(op, "name type in_strategy device_matrix repeat fusion") for op in plan["ops"]
        ],
        "transfers": [only(t, "tensor kind groups bytes") for t in plan["transfers"]],
    }


@pytest.fixture(autouse=True)
def in_its_folder(job, monkeypatch):
    monkeypatch.chdir(job.folder)
    (job.folder / "machine.json").write_text('{"within_host": {"latency_seconds": 1}}')


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_all_three_give_the_same_plan_or_the_same_refusal(job, case):
    outcomes = [by_command(job, case), by_python(case), by_library(case)]
    if case.refusal:
        assert all(case.refusal in outcome for outcome in outcomes), outcomes
    else:
        command, python, library = map(documented, outcomes)
        assert command == python == library


def test_the_cases_have_every_option_and_each_changes_the_plan(job):
    changing = set()
    for case in CASES.values():
        for key in () if case.refusal else case.options:
            without = replace(case, options={k: v for k, v in case.options.items() if k != key})
            if documented(by_command(job, case)) != documented(by_command(job, without)):
                changing.add(key)
    assert OPTIONS.keys() - changing == {"enable_parallel_optimizer"}  # No model here trains.


def test_the_library_refuses_other_values_for_an_input_that_has_decided_a_shape(job):
    case = CASES["an input decides a shape"]
    job.arguments(case.model, case.inputs)
    np.save("other.npy", np.int64([16, 6]))
    assert by_library(case, "rerun:to=input1.npy")["ranks"] == RANKS
    assert 'input "to" decides a shape' in by_library(case, "rerun:to=other.npy")

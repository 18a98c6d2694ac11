"""ONNX Runtime with all graph optimisations, and its output bound once."""

from pathlib import Path

import onnxruntime

from benchmarks.peers.worker import Setting
from benchmarks.peers.workloads import Workload


def start(rank: int, folder: Path) -> None:
    onnxruntime.set_default_logger_severity(3)


def settings(workload: Workload) -> dict[str, Setting]:
    if workload.kind == "reshard":
        return {}
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 2
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    session = onnxruntime.InferenceSession(workload.model, options)
    result = session.run(None, workload.inputs)[0] * 0
    binding = session.io_binding()
    for name, array in workload.inputs.items():
        binding.bind_cpu_input(name, array)
    output = onnxruntime.OrtValue.ortvalue_from_numpy(result)
    binding.bind_ortvalue_output(session.get_outputs()[0].name, output)
    return {
        "2 threads": Setting(lambda: session.run_with_iobinding(binding), lambda _: output.numpy())
    }

"""Custom operators in model files."""

import shutil

import numpy as np
import pytest
from arrays import distinct

A, B = distinct((6, 5)), distinct((5, 4), seed=1)


def product(func, func_type):
    return f"""(float[6,5] a, float[5,4] b) => (float[6,4] y) {{
        y = partita.Custom <func = "{func}", func_type = "{func_type}", indexing = "logical",
                            sharding_rule = "m k, k n -> m n"> (a, b) }}"""


@pytest.mark.parametrize("func_type", ["julia", "aot"])
def test_code_beside_the_model_runs_once_it_is_allowed(job, request, library, func_type):
    source = request.getfixturevalue("julia") if func_type == "julia" else library
    (job.folder / "code").mkdir()
    shutil.copy(source, job.folder / "code")
    symbol = "Kernels:product!" if func_type == "julia" else "Product"
    model, inputs = product(f"code/{source.name}:{symbol}", func_type), {"a": A, "b": B}
    assert "--allow-custom" in job.refusal("run", *job.arguments(model, inputs), "-n", 2)
    result = job.run(model, 2, inputs, {"y": [[1, 2], [2, 1]]}, ["--allow-custom", "code"])
    np.testing.assert_allclose(result.outputs["y"], A @ B, 1e-5, 1e-5)
    job.python(
        """model = pt.load_onnx("model.onnx", allow_custom="code")
a, b = np.load("input0.npy"), np.load("input1.npy")
expect(model(a, b), a @ b)""",
        1,
    )


def test_no_path_leads_out_of_the_allowed_folder(job, library):
    for folder in ("code", "code2"):
        (job.folder / folder).mkdir()
    shutil.copy(library, job.folder / "code2/k.so")
    (job.folder / "code/link.so").symlink_to(library)
    options = ["-n", 1, "--random-inputs", "--allow-custom", "code"]
    for path in ["code/../code2/k.so", "code2/k.so", "code/link.so", library]:
        words = job.arguments(product(f"{path}:Product", "aot"))
        assert "if you trust that" in job.refusal("run", *words, *options)
    words = job.arguments(product("print", "pyfunc"))
    assert "no Python function" in job.refusal("run", *words, *options)

"""The manual's examples run as they are printed."""

import doctest
import os
import re
import runpy
import subprocess
import sys

import layers
import pytest
from job import PARTITA, ROOT


@pytest.mark.parametrize(
    "page",
    [
        "README",
        "docs/python",
        "docs/training",
        "docs/mindspore",
        "docs/loops",
        "docs/arrays",
        "docs/pipelines",
    ],
)
def test_a_pages_python(page, tmp_path, monkeypatch):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / f"{page}.md").read_text(), re.DOTALL)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "page.py").write_text("\n".join(blocks))
    if page == "docs/mindspore":  # It adds members to Partita's classes.
        subprocess.run([sys.executable, "page.py"], check=True)
    else:
        assert "np" in runpy.run_path("page.py")


def test_the_readme_shows_the_plan_of_its_example(capsys):
    code, plan = re.findall(
        r"```(?:python|text)\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL
    )
    exec(compile(code, "net.py", "exec"), {})
    assert capsys.readouterr().out.startswith(plan)


def test_the_tutorials_commands_print_what_it_shows(tmp_path):
    """In what it shows, "..." stands for any text."""
    page = (ROOT / "docs/tutorial.md").read_text()
    steps = re.findall(r"```sh\n(.*?)```\n\n(?:```text\n(.*?)```)?", page, re.DOTALL)
    assert len(steps) == page.count("```sh") > 0
    env = {**os.environ, "PATH": f"{PARTITA.parent}:{os.environ['PATH']}"}
    for commands, shown in steps:
        printed = subprocess.check_output(["sh", "-ec", commands], cwd=tmp_path, env=env, text=True)
        assert doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS), printed


def test_the_architecture_shows_the_plan_of_its_product_and_every_folder(job):
    page = (ROOT / "docs/architecture.md").read_text()
    model = "(float[4,6] x, float[6,2] w) => (float[4,2] y) { y = MatMul(x, w) }"
    words = job.arguments(model, pins={"y": [[1, 2], [2, 1]]})
    (table,) = re.findall(r"```text\n(.*?)```", page, re.DOTALL)
    assert job.call("plan", *words, "-n", 2).stdout.startswith(table)
    listed = set(re.findall(r"^\| `([\w/]+)/` \|", page, re.MULTILINE))
    assert listed == layers.MAY_INCLUDE.keys() - {"include/partita"} | {"python/partita"}

"""The manual's Python runs as it is printed."""

import re
import runpy

import pytest
from job import ROOT


@pytest.mark.parametrize("page", ["README", "docs/python", "docs/training", "docs/mindspore"])
def test_a_pages_python(page, tmp_path, monkeypatch):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / f"{page}.md").read_text(), re.DOTALL)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "page.py").write_text("\n".join(blocks))
    assert "net" in runpy.run_path("page.py")


def test_the_readme_shows_the_plan_of_its_example(capsys):
    code, plan = re.findall(
        r"```(?:python|text)\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL
    )
    exec(code, {})
    assert capsys.readouterr().out.startswith(plan)

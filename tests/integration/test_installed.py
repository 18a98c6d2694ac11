"""What `cmake --install` gives, used from outside the checkout."""

import re
import subprocess

from job import BLOCK, ROOT


def test_the_command_and_the_library(tmp_path):
    def run(*words):
        return subprocess.run(
            words, cwd=tmp_path, check=True, stdout=subprocess.PIPE, text=True
        ).stdout

    prefix, partita = tmp_path / "prefix", tmp_path / "prefix/bin/partita"
    run("cmake", "--install", ROOT / "build", "--prefix", prefix)
    assert "check passed" in run(partita, "run", *BLOCK, "-n", "8", "--check")

    project = tmp_path / "project"
    project.mkdir()
    (manual,) = re.findall(r"```cpp\n(.*?)```", (ROOT / "docs/cpp.md").read_text(), re.DOTALL)
    (project / "manual.cc").write_text(manual)
    (project / "CMakeLists.txt").write_text(
        f"""cmake_minimum_required(VERSION 3.22)
        project(user CXX)
        find_package(partita 0.1 REQUIRED)
        add_subdirectory("{ROOT}/examples/cpp" example)
        add_executable(manual manual.cc)
        target_link_libraries(manual partita::partita)"""
    )
    run("cmake", "-S", project, "-B", "built", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", "built")
    sums = run(partita, "launch", "-n", "7", "--", "built/example/two_teams")
    assert sorted(sums.splitlines()) == ["team 0: 392000.000000", "team 1: 784000.000000"]
    (tmp_path / "model.onnxtxt").write_text(
        '<ir_version: 8, opset_import: ["" : 18]> g (float[N,2] x) => (y) { y = Mul(x, x) }'
    )
    assert run("built/manual").endswith("1 4 9 16 25 36 \n1 16 81 256 625 1296 \n")

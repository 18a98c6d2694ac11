"""What `cmake --install` gives, used from outside the checkout."""

import re
import subprocess

from job import BLOCK, ROOT

ONE_RANK_ERRS = r"""
#include <partita/partita.h>
#include <cstdio>
int main() {
  MPI_Init(nullptr, nullptr);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  const auto attempt = [](auto call) {
    try { call(); } catch (const std::runtime_error& error) { std::puts(error.what()); }
  };
  partita::Graph graph;
  graph.Input("x", partita::DType::kFloat32, {2});
  graph.Apply("y", "Neg", {"x"});
  graph.Output("y");
  float values[2] = {1, 2};
  const partita::Tensor x(partita::DType::kFloat32, {2}, values);
  const partita::Runtime runtime(MPI_COMM_WORLD);
  attempt([&] { runtime.Compile(graph, {{rank ? "z" : "x", x}}); });
  partita::Plan plan = runtime.Compile(graph, {{"x", x}});
  attempt([&] { plan.Run({{rank ? "z" : "x", x}}); });
  attempt([&] { plan.Run().at("y").Read(values, rank ? 4 : 8); });
  plan.Run().at("y").Read(values, 8);
  MPI_Finalize();
  return values[1] != -2;
}
"""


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
    (project / "errs.cc").write_text(ONE_RANK_ERRS)
    (project / "CMakeLists.txt").write_text(
        f"""cmake_minimum_required(VERSION 3.22)
        project(user CXX)
        find_package(partita 0.1 REQUIRED)
        add_subdirectory("{ROOT}/examples/cpp" example)
        link_libraries(partita::partita)
        add_executable(manual manual.cc)
        add_executable(errs errs.cc)"""
    )
    run("cmake", "-S", project, "-B", "built", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", "built")
    sums = run(partita, "launch", "-n", "7", "--log-dir", "logs", "--", "built/example/two_teams")
    assert sorted(sums.splitlines()) == ["team 0: 392000.000000", "team 1: 784000.000000"]
    logs = {team.name: len(list(team.iterdir())) for team in (tmp_path / "logs").iterdir()}
    assert logs == {"runtime-0-0": 4, "runtime-1-0": 3}

    errors = run(partita, "launch", "-n", "2", "--", "built/errs")
    for cause in ['input "x" is missing', 'the plan has no input "z"', "f32[2] takes 8 bytes"]:
        assert errors.count(f"rank 1 fails, since {cause}") == 2, errors

    (tmp_path / "model.onnxtxt").write_text(
        '<ir_version: 8, opset_import: ["" : 18]> g (float[N,2] x) => (y) { y = Mul(x, x) }'
    )
    assert run("built/manual").endswith("1 4 9 16 25 36 \n1 16 81 256 625 1296 \n")

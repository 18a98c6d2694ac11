// An MPI program whose even and odd ranks each compute a product of their own with Partita.
//
//   cmake -S . -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build
//   partita launch -n 6 -- build/two_teams
#include <mpi.h>
#include <partita/partita.h>

#include <cstdint>
#include <iostream>
#include <numeric>
#include <string>
#include <vector>

namespace {

constexpr auto kFloat = partita::DType::kFloat32;
constexpr int64_t kRows = 10;
constexpr int64_t kInner = 32;
constexpr int64_t kColumns = 50;

// The sum of this rank's columns of relu(x @ w), where x is all `scale` and w[i][j] is j.
double OwnSum(MPI_Comm team, float scale) {
  const partita::Runtime runtime(team);
  partita::Graph graph;
  graph.Input("x", kFloat, {kRows, kInner});
  graph.Weight("w", kFloat, {kInner, kColumns});
  graph.Apply("product", "MatMul", {"x", "w"});
  graph.Apply("y", "Relu", {"product"});
  graph.Output("y");
  graph.Pin("y", {{1, runtime.size()}});

  const std::vector<float> x(kRows * kInner, scale);
  const auto own_part = [](const partita::Box& box, void* into) {
    for (int64_t row = 0; row < box.shape[0]; ++row) {
      float* first = static_cast<float*>(into) + (row * box.shape[1]);
      std::iota(first, first + box.shape[1], static_cast<float>(box.offset[1]));
    }
  };
  partita::Plan plan = runtime.Compile(
      graph, {{"x", partita::Tensor(kFloat, {kRows, kInner}, x.data())},
              {"w", partita::Tensor::FromFunction(kFloat, {kInner, kColumns}, own_part)}});

  const partita::Tensor y = plan.Run().at("y");
  const partita::Shard shard = y.Local().at(0);
  const auto* values = static_cast<const float*>(shard.data);
  return std::accumulate(values, values + (shard.box.shape[0] * shard.box.shape[1]), 0.0);
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm team = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, rank % 2, rank, &team);

  double sum = OwnSum(team, static_cast<float>(1 + (rank % 2)));
  MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, team);
  if (rank < 2) std::cout << "team " + std::to_string(rank) + ": " + std::to_string(sum) + "\n";

  MPI_Comm_free(&team);
  MPI_Finalize();
}

// Uses every declaration of the released C++ headers. It is only compiled, as C++17.
#include <partita/partita.h>

#include <cstddef>
#include <type_traits>

namespace released {

using partita::DType;
using std::is_same_v;
using Ints = std::vector<int64_t>;

constexpr bool Is(DType dtype, uint8_t number) { return static_cast<uint8_t>(dtype) == number; }

static_assert(Is(DType::kFloat32, 1) && Is(DType::kUInt8, 2) && Is(DType::kInt8, 3) &&
              Is(DType::kUInt16, 4) && Is(DType::kInt16, 5) && Is(DType::kInt32, 6) &&
              Is(DType::kInt64, 7) && Is(DType::kBool, 9) && Is(DType::kFloat16, 10) &&
              Is(DType::kFloat64, 11) && Is(DType::kUInt32, 12) && Is(DType::kUInt64, 13) &&
              Is(DType::kBFloat16, 16));
static_assert(is_same_v<partita::v1::Graph, partita::Graph>);
static_assert(is_same_v<partita::Shape, Ints>);
static_assert(is_same_v<partita::Strategy, std::vector<Ints>>);
static_assert(is_same_v<partita::Attribute,
                        std::variant<int64_t, double, std::string, Ints, std::vector<double>>>);
static_assert(is_same_v<partita::Attributes, std::map<std::string, partita::Attribute>>);
static_assert(is_same_v<partita::Tensors, std::map<std::string, partita::Tensor>>);
static_assert(std::is_nothrow_move_constructible_v<partita::Graph> &&
              std::is_nothrow_move_assignable_v<partita::Graph>);
static_assert(std::is_copy_assignable_v<partita::Tensor> &&
              std::is_copy_assignable_v<partita::Plan> &&
              std::is_copy_assignable_v<partita::Runtime>);

// A program that is already compiled passes the options with this layout.
struct OptionsAsReleased {
  std::string mode;
  std::string search_mode;
  int64_t memory_limit;
  std::string machine_file;
  bool fusion;
  std::vector<std::string> allow_custom;
};
static_assert(sizeof(partita::PlanOptions) == sizeof(OptionsAsReleased));

partita::PlanOptions UseOptions() {
  const partita::PlanOptions in_order = {"mode", "search", int64_t{1} << 40, "file", true, {"/"}};
  partita::PlanOptions named;
  named.mode = in_order.mode;
  named.search_mode = in_order.search_mode;
  named.memory_limit = in_order.memory_limit;
  named.machine_file = in_order.machine_file;
  named.fusion = in_order.fusion;
  named.allow_custom = in_order.allow_custom;
  return named;
}

partita::Tensor UseTensors(const std::string& path, const void* data, void* into) {
  const partita::Tensor copied(DType::kFloat32, Ints{2, 3}, data);
  const DType dtype = copied.dtype();
  const Ints& shape = copied.shape();
  const std::vector<partita::Shard> shards = partita::Tensor::Load(path).Local();
  const partita::Shard shard = {{shards[0].box.offset, shards[0].box.shape}, shards[0].data};
  partita::Tensor::Load(path, path).Read(into, int64_t{shard.box.shape[0]});
  return partita::Tensor::FromFunction(dtype, shape, [](const partita::Box&, void*) {});
}

partita::Graph UseGraphs(const std::string& name) {
  partita::Graph graph;
  graph.Input(name, DType::kFloat32, {2, 3});
  graph.Weight(name, DType::kFloat32, {3, 4});
  graph.Apply(name, name, {name, name});
  graph.Apply(name, name, {name}, {{"axes", Ints{0}}, {"alpha", 0.5}});
  graph.Output(name);
  graph.Pin(name, {{2, 1}, {1, 1}});
  graph.Pin(name, {{2, 1}, {1, 1}}, {{2, 1}});
  graph.PinFromFile(name);
  return partita::Graph::Load(name);
}

std::string UsePlans(MPI_Comm comm, const partita::Graph& graph, const partita::Tensors& inputs) {
  const partita::Runtime job(comm);
  const int ranks = job.size();
  partita::Plan plan = partita::Runtime::OnThreads(ranks).Compile(graph, inputs);
  const partita::Tensors outputs = plan.Run();
  const partita::Plan with_options = job.Compile(graph, plan.Run(outputs), UseOptions());
  return with_options.Table() + job.Compile(graph, {}, {}).Json();
}

}  // namespace released

// The installed C++ interface, on top of what the Python package uses too.
#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <optional>

#include "collectives/control.h"
#include "formats/onnx/import.h"
#include "launch/mpirun/mpirun.h"
#include "launch/runtime/model.h"
#include "launch/runtime/program.h"
#include "planner/show/text.h"
#include "planner/strategy/strategy_file.h"
#include "tensor/error.h"

// Last, since its names would make those in the headers above ambiguous.
#include "partita/partita.h"

namespace partita::v1 {
namespace {

// The installed header cannot include the engine's, so it lists the dtypes again. Both use ONNX's
// numbers.
template <DType Installed, partita::DType Inner>
constexpr bool kSame = static_cast<int>(Installed) == static_cast<int>(Inner);
using Own = partita::DType;
static_assert(kSame<DType::kFloat32, Own::kFloat32> && kSame<DType::kFloat64, Own::kFloat64> &&
              kSame<DType::kFloat16, Own::kFloat16> && kSame<DType::kBFloat16, Own::kBFloat16> &&
              kSame<DType::kInt8, Own::kInt8> && kSame<DType::kUInt8, Own::kUInt8> &&
              kSame<DType::kInt16, Own::kInt16> && kSame<DType::kUInt16, Own::kUInt16> &&
              kSame<DType::kInt32, Own::kInt32> && kSame<DType::kUInt32, Own::kUInt32> &&
              kSame<DType::kInt64, Own::kInt64> && kSame<DType::kUInt64, Own::kUInt64> &&
              kSame<DType::kBool, Own::kBool> && kSame<DType::kComplex64, Own::kComplex64> &&
              kSame<DType::kComplex128, Own::kComplex128>);

TensorType TypeFrom(DType dtype, const Shape& shape) {
  const std::optional<partita::DType> own = DTypeFromNumber(static_cast<int64_t>(dtype));
  if (!own) throw InputError("{} is the number of no dtype", static_cast<int>(dtype));
  CheckShape(shape);
  return {*own, shape};
}

GlobalTensor CopyOf(const TensorType& type, const void* data) {
  auto* bytes = static_cast<std::byte*>(const_cast<void*>(data));
  return GlobalTensor(DenseCopy({type.dtype, bytes, DenseWindow(type.shape)}));
}

OptionTexts TextsOf(const PlanOptions& options) {
  OptionTexts texts = {{"parallel_mode", options.mode},
                       {"search_mode", options.search_mode},
                       {"machine_file", options.machine_file},
                       {"enable_graph_kernel", options.fusion ? "true" : "false"}};
  if (options.memory_limit > 0) texts["memory_limit"] = std::to_string(options.memory_limit);
  return texts;
}

// Runs the checks that a process makes by itself before a collective call. If they fail, the other
// processes get the error in that call, and do not wait for this one.
template <typename Action>
auto BeforeCollective(const SharedRanks& ranks, Action action) {
  try {
    return action();
  } catch (const std::runtime_error& error) {
    if (ranks) ranks->Agree(fmt::format("fails, since {}", error.what()));
    throw;
  }
}

// Two Runtimes cannot share a folder of logs. The first gets the folder that the user named, if it
// spans the job. Any other gets a folder inside that.
std::string NextLogFolder(const std::string& named, int processes) {
  static std::atomic<int> made = 0;
  const int number = made++;
  const LauncherRank launcher = StartedByLauncher().value_or(LauncherRank{0, processes});
  if (named.empty() || (number == 0 && processes == launcher.ranks)) return named;
  return std::filesystem::path(named) / fmt::format("runtime-{}-{}", launcher.rank, number);
}

}  // namespace

struct Tensor::State {
  GlobalTensor value;
};

Tensor::Tensor(State state) : state_(std::make_shared<State>(std::move(state))) {}

Tensor::Tensor(DType dtype, const Shape& shape, const void* data)
    : Tensor(State{CopyOf(TypeFrom(dtype, shape), data)}) {}

Tensor Tensor::FromFunction(DType dtype, const Shape& shape,
                            std::function<void(const Box& box, void* into)> fill) {
  const auto feed = [fill = std::move(fill)](const partita::Box& box, const View& into) {
    if (IsDense(into.window)) return fill({box.offset, box.shape}, into.data());
    const partita::Tensor block({into.dtype, box.shape});
    fill({box.offset, box.shape}, block.buffer().get());
    Copy(block.view(), into);
  };
  return Tensor(State{{TypeFrom(dtype, shape), feed, 0}});
}

Tensor Tensor::Load(const std::string& path, const std::string& name) {
  return Tensor(State{GlobalTensor::FromFile(path, name)});
}

DType Tensor::dtype() const { return static_cast<DType>(state_->value.type().dtype); }

const Shape& Tensor::shape() const { return state_->value.type().shape; }

std::vector<Shard> Tensor::Local() const {
  std::vector<Shard> shards;
  for (const ShardedTensor& shard : state_->value.shards())
    shards.push_back({{shard.box.offset, shard.box.shape}, shard.buffer.get()});
  return shards;
}

void Tensor::Read(void* into, int64_t bytes) const {
  const TensorType& type = state_->value.type();
  BeforeCollective(state_->value.ranks(), [&] {
    if (bytes < type.bytes())
      throw InputError("{} takes {} bytes, not {}", ToString(type), type.bytes(), bytes);
  });
  Copy(state_->value.Read().view(),
       {type.dtype, static_cast<std::byte*>(into), DenseWindow(type.shape)});
}

struct Graph::State {
  std::string path;
  std::vector<std::string> required;  // The inputs that the model at `path` needs.
  partita::Graph graph;
  std::map<std::string, ValueId> values;
  std::vector<StrategyEntry> strategies;

  partita::Graph& ToDefine(const std::string& name) {
    if (!path.empty()) throw InputError("a graph from a file can only be pinned");
    if (values.contains(name)) throw InputError("\"{}\" is defined twice", name);
    return graph;
  }

  ValueId Find(const std::string& name) const {
    if (!values.contains(name)) throw InputError("nothing defines \"{}\"", name);
    return values.at(name);
  }

  // Collective, if an input that decides a shape is sharded.
  Model ModelFor(const std::map<std::string, GlobalTensor>& given,
                 const std::vector<std::string>& allow_custom) const {
    if (path.empty()) return {graph};
    for (const std::string& name : required) {
      if (!given.contains(name)) throw InputError("input \"{}\" is missing", name);
    }
    std::map<std::string, GivenInput> inputs;
    for (const auto& [name, tensor] : given)
      inputs[name] = {tensor.type(),
                      [tensor](partita::DType /*declared*/) { return tensor.Read(); }};
    return LoadModel({.path = path, .allow_custom = allow_custom}, inputs);
  }
};

Graph::Graph() : state_(std::make_unique<State>()) {}
Graph::Graph(Graph&& other) noexcept = default;
Graph& Graph::operator=(Graph&& other) noexcept = default;
Graph::~Graph() = default;

Graph Graph::Load(const std::string& path) {
  Graph graph;
  graph.state_->required = OutlineOf(path).required;
  graph.state_->path = std::filesystem::absolute(path);
  return graph;
}

void Graph::Input(const std::string& name, DType dtype, const Shape& shape) {
  const ValueId value = state_->ToDefine(name).AddInput(name, TypeFrom(dtype, shape));
  state_->values[name] = value;
}

void Graph::Weight(const std::string& name, DType dtype, const Shape& shape) {
  Input(name, dtype, shape);
  state_->graph.inputs.back().kept = true;
}

void Graph::Apply(const std::string& name, const std::string& op,
                  const std::vector<std::string>& inputs, const Attributes& attributes) {
  partita::Graph& graph = state_->ToDefine(name);
  const OpDef& definition = OpNamed(op);
  partita::Attributes settings;
  for (const auto& [key, value] : attributes)
    settings[key] =
        std::visit([](const auto& given) -> partita::Attribute { return given; }, value);
  std::vector<ValueId> operands;
  for (const std::string& input : inputs) operands.push_back(state_->Find(input));
  for (const ValueId output : graph.AddNode(definition, name, operands, settings))
    state_->values[graph.values[output].name] = output;
}

void Graph::Output(const std::string& name) { state_->graph.AddOutput(name, state_->Find(name)); }

void Graph::Pin(const std::string& match, const Strategy& in_strategy,
                const Strategy& out_strategy) {
  state_->strategies.push_back({match, {InPieces(in_strategy), InPieces(out_strategy)}});
}

void Graph::PinFromFile(const std::string& strategy_file) {
  std::ranges::move(ReadStrategyFile(strategy_file), std::back_inserter(state_->strategies));
}

struct Plan::State {
  std::optional<Program> program;
  std::map<std::string, size_t> places;  // Of the inputs.
  std::vector<GlobalTensor> inputs;
  std::vector<std::string> outputs;
  std::map<std::string, partita::Tensor> decided;  // The inputs whose values the plan depends on.

  // Throws unless the plan holds for this tensor as the input `name`.
  void CheckInput(const std::string& name, const GlobalTensor& tensor) const {
    if (!places.contains(name)) throw InputError("the plan has no input \"{}\"", name);
    const TensorType& planned = inputs[places.at(name)].type();
    if (tensor.type() != planned) {
      throw InputError("input \"{}\" is {}, but the plan is for {}", name, ToString(tensor.type()),
                       ToString(planned));
    }
    if (decided.contains(name) &&
        BytesOf(tensor.Read().view()) != BytesOf(decided.at(name).view())) {
      throw InputError(
          "input \"{}\" decides a shape or a branch, and the plan is for other values of it; call "
          "Compile with these",
          name);
    }
  }

  // Returns the values of `draft` that stand for the model's inputs.
  std::map<std::string, ValueId> TakeInputs(const partita::Graph& model,
                                            const std::map<std::string, GlobalTensor>& given,
                                            Draft& draft) {
    std::map<std::string, ValueId> operands;
    for (const GraphInput& input : model.inputs) {
      const Value& value = model.values[input.value];
      if (!given.contains(value.name)) throw InputError("input \"{}\" is missing", value.name);
      const GlobalTensor& tensor = inputs.emplace_back(given.at(value.name));
      if (tensor.type() != value.type) {
        throw InputError("input \"{}\" is {}, but the graph takes {}", value.name,
                         ToString(tensor.type()), ToString(value.type));
      }
      places[value.name] = inputs.size() - 1;
      operands[value.name] =
          draft.AddInput(value.name, tensor, input.kept ? Role::kParameter : Role::kArgument);
    }
    for (const auto& [name, tensor] : given) {
      if (!operands.contains(name)) throw InputError("the graph has no input \"{}\"", name);
    }
    return operands;
  }
};

Tensors Plan::Run(const Tensors& inputs) {
  Program& program = state_->program.value();
  BeforeCollective(program.draft().ranks(), [&] {
    for (const auto& [name, tensor] : inputs) state_->CheckInput(name, tensor.state_->value);
  });
  for (const auto& [name, tensor] : inputs)
    state_->inputs[state_->places[name]] = tensor.state_->value;
  for (const size_t i : program.Misplaced(state_->inputs))
    state_->inputs[i] = program.Place(i, state_->inputs[i]);
  const std::vector<GlobalTensor> results = program.Run(state_->inputs);
  Tensors named;
  for (size_t i = 0; i < results.size(); ++i)
    named.emplace(state_->outputs[i], Tensor(Tensor::State{results[i]}));
  return named;
}

std::string Plan::Table() const { return PlanTable(*state_->program.value().plan()); }

std::string Plan::Json() const { return PlanJson(*state_->program.value().plan()); }

struct Runtime::State {
  SharedRanks ranks;
};

Runtime Runtime::OfHandle(MPI_Fint comm) {
  RuntimeSettings settings = SettingsFromEnvironment();
  std::unique_ptr<Communicator> own = JoinRanks(MpiWorld(), settings, comm);
  settings.log_dir = Broadcast(*own, NextLogFolder(settings.log_dir, own->size()));
  return Runtime(
      std::make_shared<State>(State{std::make_shared<LocalRanks>(std::move(own), settings)}));
}

Runtime Runtime::OnThreads(int ranks) {
  RuntimeSettings settings = SettingsFromEnvironment();
  settings.log_dir = NextLogFolder(settings.log_dir, 1);
  return Runtime(std::make_shared<State>(State{std::make_shared<LocalRanks>(ranks, settings)}));
}

int Runtime::size() const { return state_->ranks->size(); }

Plan Runtime::Compile(const Graph& graph, const Tensors& inputs, const PlanOptions& options) const {
  return Compile(graph, inputs, options, {});
}

Plan Runtime::Compile(const Graph& graph, const Tensors& inputs, const PlanOptions& options,
                      const Settings& settings) const {
  std::map<std::string, GlobalTensor> given;
  for (const auto& [name, tensor] : inputs) given.emplace(name, tensor.state_->value);
  const auto plan = std::make_shared<Plan::State>();
  Draft draft("the graph", state_->ranks);
  partita::PlanOptions planning;
  BeforeCollective(state_->ranks, [&] {
    OptionTexts texts = settings;
    texts.merge(TextsOf(options));
    planning = ParsePlanOptions(texts, &Option::key);
    Model model = graph.state_->ModelFor(given, options.allow_custom);
    plan->decided = std::move(model.decided);
    for (const GraphOutput& output : model.graph.outputs) plan->outputs.push_back(output.name);
    const std::map<std::string, ValueId> operands = plan->TakeInputs(model.graph, given, draft);
    model.strategies = graph.state_->strategies;
    for (const ValueId output : draft.AddModel(std::move(model), "", operands))
      draft.AddOutput(output);
  });
  plan->program.emplace(std::move(draft), std::move(planning), plan->inputs);
  return Plan(plan);
}

}  // namespace partita::v1

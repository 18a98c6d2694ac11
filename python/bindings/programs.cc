// Building a graph, planning it and running it.
#include <algorithm>

#include "engine/evaluate.h"
#include "formats/onnx/import.h"
#include "launch/runtime/program.h"
#include "planner/show/page.h"
#include "planner/show/text.h"
#include "planner/strategy/strategy_file.h"
#include "python/bindings/bindings.h"
#include "tensor/error.h"

namespace partita {
namespace {

using nb::literals::operator""_a;
using Inputs = const std::vector<GlobalTensor>&;
// For each dimension of each operand, a number of pieces or the names of axes.
using Cuts = std::vector<std::vector<std::variant<int64_t, std::vector<std::string>>>>;

OperandStrategies StrategiesOf(const Cuts& cuts) {
  OperandStrategies operands;
  for (const auto& operand : cuts) {
    std::vector<DimStrategy>& dims = operands.emplace_back();
    for (const auto& cut : operand) {
      dims.push_back(cut.index() == 0 ? DimStrategy{std::get<0>(cut)}
                                      : DimStrategy{1, std::get<1>(cut)});
    }
  }
  return operands;
}

// The function gets copies of the inputs, since it may keep or change them, and each operand's
// offset, shape and whole shape. It returns the outputs.
Callback CallbackOf(nb::callable function) {
  return [function = Share(std::move(function))](const KernelSpec& spec,
                                                 std::span<std::byte* const> data) {
    std::vector<View> views;
    std::vector<std::vector<Shape>> places;
    for (const std::vector<Operand>* operands : {&spec.inputs, &spec.outputs}) {
      for (const Operand& operand : *operands) {
        views.push_back({operand.whole.dtype, data[views.size()], DenseWindow(operand.box.shape)});
        places.push_back({operand.box.offset, operand.box.shape, operand.whole.shape});
      }
    }
    const nb::gil_scoped_acquire gil;
    try {
      nb::list inputs;
      for (size_t i = 0; i < spec.inputs.size(); ++i) inputs.append(ToNumpy(DenseCopy(views[i])));
      const nb::object outputs = (*function)(inputs, places);
      for (size_t i = 0; i < spec.outputs.size(); ++i)
        CopyInto(views[spec.inputs.size() + i], outputs[i]);
    } catch (const nb::python_error& error) {
      if (error.matches(PyExc_KeyboardInterrupt)) throw Interrupted();
      throw std::runtime_error(error.what());
    }
  };
}

// `read_input` returns the values of one of the draft's inputs, on which the plan then depends.
std::vector<ValueId> AddModel(Draft& draft, const std::string& path, const std::string& prefix,
                              std::map<std::string, ValueId> operands,
                              std::map<std::string, ValueId> weights,
                              const std::string& strategy_file,
                              const std::vector<std::string>& allow_custom,
                              const nb::callable& read_input) {
  const auto read = [&](ValueId input) {
    const nb::gil_scoped_acquire gil;
    return DenseCopy(FromNumpy(read_input(input)).view());
  };
  InputShapes shapes;
  shapes.value_of = [&](const std::string& name, const TensorType& /*type*/) {
    const std::optional<Tensor> value =
        EvaluateConstant(draft.graph(), operands.at(name), EvaluateNode, read);
    if (!value) throw InputError("no custom operator may compute it");
    return *value;
  };
  for (const auto& [name, value] : operands) shapes.inputs[name] = draft.graph().type(value);
  std::vector<StrategyEntry> strategies;
  if (!strategy_file.empty()) strategies = ReadStrategyFile(strategy_file);
  for (StrategyEntry& entry : strategies) entry.origin = strategy_file;
  operands.merge(weights);
  return draft.AddModel(ImportOnnx(path, shapes, EvaluateNode, allow_custom), prefix, operands,
                        std::move(strategies));
}

void BindDraft(nb::module_& module) {
  nb::enum_<Role>(module, "Role")
      .value("ARGUMENT", Role::kArgument)
      .value("CAPTURED", Role::kCaptured)
      .value("PARAMETER", Role::kParameter);
  nb::class_<Draft>(module, "Draft")
      .def(nb::init<std::string, SharedRanks>(), "name"_a, "ranks"_a)
      .def("add_input", &Draft::AddInput, "name"_a, "example"_a, "role"_a, "movable"_a)
      .def(
          "add_constant",
          [](Draft& draft, const NumpyArray& array) { return draft.AddConstant(FromNumpy(array)); },
          "array"_a)
      .def("add_node", &Draft::AddNode, "op"_a, "name"_a, "operands"_a, "attributes"_a)
      .def("add_model", AddModel, "path"_a, "prefix"_a, "operands"_a, "weights"_a,
           "strategy_file"_a, "allow_custom"_a, "read_input"_a, WithoutGil())
      .def(
          "add_callback",
          [](Draft& draft, const std::string& name, nb::callable function) {
            return draft.AddCallback(name, CallbackOf(std::move(function)));
          },
          "name"_a, "function"_a)
      .def("add_output", &Draft::AddOutput, "value"_a, "overwrites"_a = nb::none())
      .def("mark", &Draft::Mark)
      .def("add_gradients", &Draft::AddGradients, "name"_a, "losses"_a, "sources"_a, "first"_a)
      .def("recompute", &Draft::Recompute, "first"_a)
      .def("add_seed", &Draft::AddSeed, "output"_a)
      .def("make_bprop", &Draft::MakeBprop, "first"_a, "seeds"_a, "gradients"_a)
      .def("draws", &Draft::Draws, "first"_a)
      .def("draw_from", &Draft::DrawFrom, "key"_a, "first"_a)
      .def(
          "pin_last",
          [](Draft& draft, const Cuts& inputs, const Cuts& outputs, const Shape& device_matrix,
             const std::vector<std::string>& alias_name, const std::string& origin) {
            draft.PinLast({StrategiesOf(inputs), StrategiesOf(outputs), device_matrix, alias_name},
                          origin);
          },
          "inputs"_a, "outputs"_a, "device_matrix"_a, "alias_name"_a, "origin"_a)
      .def(
          "type",
          [](const Draft& draft, ValueId value) { return draft.graph().values.at(value).type; },
          "value"_a);
}

void MakeProgram(Program* self, const Draft& draft, Inputs inputs, std::string_view mode,
                 bool propagate, int64_t memory_limit, const std::string& machine_file,
                 const FusionOptions& fusion, bool parallel_optimizer) {
  const ModelRequest request = {
      .mode = static_cast<Mode>(std::ranges::find(kModeNames, mode) - kModeNames.begin()),
      .search_mode = propagate ? SearchMode::kShardingPropagation : SearchMode::kDynamicProgramming,
      .machine_file = machine_file,
      .memory_limit = memory_limit,
      .fusion = fusion,
      .parallel_optimizer = parallel_optimizer};
  new (self) Program(draft, request, inputs);
}

}  // namespace

void BindPrograms(nb::module_& module) {
  BindDraft(module);
  using Names = std::vector<std::string>;
  nb::class_<FusionOptions>(module, "FusionOptions")
      .def(nb::init<int, Names, Names, Names>(), "level"_a, "enabled"_a, "disabled"_a, "only"_a);
  using Self = const Program&;
  nb::class_<Program>(module, "Program")
      .def("__init__", MakeProgram, "draft"_a, "inputs"_a, "mode"_a, "propagate"_a,
           "memory_limit"_a, "machine_file"_a, "fusion"_a, "parallel_optimizer"_a, WithoutGil())
      .def(
          "run", [](Program& self, Inputs inputs) { return self.Run(inputs); }, "inputs"_a,
          WithoutGil())
      .def(
          "misplaced", [](Self self, Inputs inputs) { return self.Misplaced(inputs); }, "inputs"_a)
      .def("place", &Program::Place, "input"_a, "tensor"_a, WithoutGil())
      .def("unload", &Program::Unload, WithoutGil())
      .def_prop_ro("peak_memory_bytes", [](Self self) { return self.plan().peak_memory_bytes(); })
      .def("warnings",
           [](Self self) {
             return std::vector(self.plan().warnings().begin(), self.plan().warnings().end());
           })
      .def("table", [](Self self) { return PlanTable(self.plan()); })
      .def("json", [](Self self) { return PlanJson(self.plan()); })
      .def(
          "page",
          [](Self self) {
            return PlanPage(self.plan(), self.Options().machine, self.draft().name());
          },
          WithoutGil())
      .def(
          "explain",
          [](Self self, const std::string& name) {
            return Planner(self.draft().graph(), self.Options(), EvaluateNode).Explain(name);
          },
          "name"_a, WithoutGil());
}

}  // namespace partita

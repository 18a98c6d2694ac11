// Building a graph, planning it and running it.
#include <algorithm>

#include "engine/evaluate.h"
#include "launch/runtime/model.h"
#include "launch/runtime/program.h"
#include "planner/show/page.h"
#include "planner/show/text.h"
#include "planner/strategy/strategy_file.h"
#include "proto/codec.h"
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
  return [function = Share(std::move(function))](const KernelSpec& spec, Pointers data) {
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

// `value_now` returns one of the draft's values, given those that are still needed besides. The
// plan then depends on it. The outputs come with their names.
std::vector<std::pair<std::string, ValueId>> AddModel(Draft& draft, const std::string& path,
                                                      const std::string& prefix,
                                                      std::map<std::string, ValueId> operands,
                                                      std::map<std::string, ValueId> weights,
                                                      const std::string& strategy_file,
                                                      const std::vector<std::string>& allow_custom,
                                                      const nb::callable& value_now) {
  const auto read = [&](ValueId value, const std::vector<ValueId>& live) {
    const nb::gil_scoped_acquire gil;
    return DenseCopy(FromNumpy(value_now(value, live)).view());
  };
  const Graph& graph = draft.graph();
  std::map<std::string, GivenInput> inputs;
  for (const auto& [name, operand] : operands) {
    const auto is_input = [&](ValueId root) { return graph.values[root].input; };
    inputs[name] = {graph.type(operand),
                    [&read, operand](DType /*declared*/) { return read(operand, {}); },
                    std::ranges::all_of(AncestryOf(graph, operand).roots, is_input)};
  }
  std::vector<StrategyEntry> strategies;
  if (!strategy_file.empty()) strategies = ReadStrategyFile(strategy_file);
  // A program may load several models, so a message says which file it is about.
  for (StrategyEntry& entry : strategies) entry.origin = strategy_file;
  operands.merge(weights);
  Draft::ModelCopy copy(draft, prefix, std::move(operands), std::move(strategies));
  const auto run_stage = [&](const Graph& model, ValueId wanted, std::vector<ValueId> live) {
    copy.CatchUp(model);
    for (ValueId& value : live) value = copy.Outer(model, value);
    return read(copy.Outer(model, wanted), live);
  };
  Model model =
      LoadModel({.path = path,
                 .allow_custom = allow_custom,
                 .parsed = draft.family() != nullptr ? draft.family()->Parsed(path) : nullptr},
                inputs, run_stage);
  std::vector<std::pair<std::string, ValueId>> outputs;
  for (const GraphOutput& output : model.graph.outputs) outputs.emplace_back(output.name, 0);
  size_t place = 0;
  for (const ValueId value : copy.Finish(std::move(model))) outputs[place++].second = value;
  return outputs;
}

auto AsTuple(Draft::Split split) {
  return std::tuple(std::move(split.draft), std::move(split.given), std::move(split.results));
}

// Loops, branches, vmap and stages.
void BindControl(nb::class_<Draft>& draft) {
  using Values = std::vector<ValueId>;
  draft.def("add_placeholder", &Draft::AddPlaceholder, "name"_a, "type"_a)
      .def(
          "take_bodies",
          [](Draft& self, const std::vector<std::tuple<size_t, Values, Values>>& given) {
            std::vector<Sketch> sketches;
            for (const auto& [first, arguments, results] : given)
              sketches.push_back({first, arguments, results});
            Extracted extracted = self.TakeBodies(sketches);
            return std::pair(std::move(extracted.bodies), std::move(extracted.captured));
          },
          "sketches"_a)
      .def("add_batched", &Draft::AddBatched, "body"_a, "operands"_a, "batched"_a, "size"_a,
           "own_draws"_a)
      .def_prop_ro("is_split", &Draft::is_split)
      .def(
          "next_stage",
          [](Draft& self, ValueId wanted, const Values& live) {
            return AsTuple(self.NextStage(wanted, live));
          },
          "wanted"_a, "live"_a)
      .def("last_stage", [](const Draft& self) { return AsTuple(self.LastStage()); })
      .def(
          "constant_value",
          [](const Draft& self, ValueId value) {
            const std::optional<Tensor> known = EvaluateConstant(self.graph(), value, EvaluateNode);
            return known ? std::optional(ToNumpy(DenseCopy(known->view()))) : std::nullopt;
          },
          "value"_a);
}

void BindDraft(nb::module_& module) {
  nb::enum_<Role>(module, "Role")
      .value("ARGUMENT", Role::kArgument)
      .value("CAPTURED", Role::kCaptured)
      .value("PARAMETER", Role::kParameter);
  nb::class_<Family>(module, "Family").def(nb::init<>()).def_prop_ro("moves", &Family::moves);
  const nb::class_<Graph> body(module, "Body");
  nb::class_<Draft> drafts(module, "Draft");
  BindControl(drafts);
  drafts
      .def(nb::init<std::string, SharedRanks, std::shared_ptr<Family>>(), "name"_a, "ranks"_a,
           "family"_a.none())
      .def("add_input", &Draft::AddInput, "name"_a, "example"_a, "role"_a, "movable"_a)
      .def("set_example", &Draft::SetExample, "input"_a, "example"_a, "movable"_a)
      .def("feed_back", &Draft::FeedBack, "output"_a, "input"_a)
      .def("clear_feeds", &Draft::ClearFeeds)
      .def("set_source", &Draft::SetSource, "line"_a)
      .def(
          "add_constant",
          [](Draft& draft, const NumpyArray& array) { return draft.AddConstant(FromNumpy(array)); },
          "array"_a)
      .def("add_stored", &Draft::AddStored, "name"_a, "stored"_a)
      .def("add_node", &Draft::AddNode, "op"_a, "name"_a, "operands"_a, "attributes"_a)
      .def("add_model", AddModel, "path"_a, "prefix"_a, "operands"_a, "weights"_a,
           "strategy_file"_a, "allow_custom"_a, "value_now"_a, WithoutGil())
      .def(
          "add_callback",
          [](Draft& draft, const std::string& name, nb::callable function) {
            return draft.AddCallback(name, CallbackOf(std::move(function)));
          },
          "name"_a, "function"_a)
      .def("add_output", &Draft::AddOutput, "value"_a, "overwrites"_a = nb::none())
      .def("mark", &Draft::Mark)
      .def("add_gradients", &Draft::AddGradients, "name"_a, "losses"_a, "sources"_a, "first"_a,
           "seeds"_a)
      .def("add_low_rank", &Draft::AddLowRank, "first"_a, "result"_a, "down"_a, "up"_a)
      .def("recompute", &Draft::Recompute, "first"_a)
      .def("pin_to_stage", &Draft::PinToStage, "first"_a, "stage"_a)
      .def("add_seed", &Draft::AddSeed, "output"_a)
      .def("make_bprop", &Draft::MakeBprop, "first"_a, "seeds"_a, "gradients"_a)
      .def("draws", &Draft::Draws, "first"_a, "only_unseeded"_a, "only_in_bodies"_a = false)
      .def("draw_from", &Draft::DrawFrom, "key"_a, "first"_a, "only_in_bodies"_a)
      .def(
          "pin_last",
          [](Draft& draft, const Cuts& inputs, const Cuts& outputs, const Shape& device_matrix,
             const std::vector<std::string>& alias_name, const std::string& origin) {
            draft.PinLast({StrategiesOf(inputs), StrategiesOf(outputs), device_matrix, alias_name,
                           /*units=*/{}, /*in_python=*/true},
                          origin);
          },
          "inputs"_a, "outputs"_a, "device_matrix"_a, "alias_name"_a, "origin"_a)
      .def(
          "type",
          [](const Draft& draft, ValueId value) { return draft.graph().values.at(value).type; },
          "value"_a);
}

void BindOptions(nb::module_& module) {
  nb::enum_<Option::Kind>(module, "OptionKind")
      .value("CHOICE", Option::kChoice)
      .value("SWITCH", Option::kSwitch)
      .value("SIZE", Option::kSize)
      .value("COUNT", Option::kCount)
      .value("FILE", Option::kFile)
      .value("TEXT", Option::kText);
  nb::class_<Option>(module, "Option")
      .def_ro("key", &Option::key)
      .def_ro("flag", &Option::flag)
      .def_ro("kind", &Option::kind)
      .def_ro("choices", &Option::choices)
      .def_prop_ro("default", [](const Option& option) { return option.get(PlanOptions()); });
  module.def("plan_options", [] { return std::vector(AllOptions().begin(), AllOptions().end()); });
  module.def(
      "check_options",
      [](const OptionTexts& texts) { return ParsePlanOptions(texts, &Option::key).warnings; },
      "texts"_a);
}

// The draft is left empty.
void MakeProgram(Program* self, Draft& draft, Inputs inputs, const OptionTexts& texts,
                 bool on_trial) {
  PlanOptions options = ParsePlanOptions(texts, &Option::key);
  options.warnings.clear();  // Python has shown them when the options were set.
  new (self) Program(std::move(draft), std::move(options), inputs, on_trial);
}

}  // namespace

void BindPrograms(nb::module_& module) {
  BindDraft(module);
  BindOptions(module);
  using Self = const Program&;
  nb::class_<Program>(module, "Program")
      .def("__init__", MakeProgram, "draft"_a, "inputs"_a, "options"_a, "on_trial"_a = false,
           WithoutGil())
      .def(
          "run", [](Program& self, Inputs inputs) { return self.Run(inputs); }, "inputs"_a,
          WithoutGil())
      .def(
          "misplaced", [](Self self, Inputs inputs) { return self.Misplaced(inputs); }, "inputs"_a)
      .def("place", &Program::Place, "input"_a, "tensor"_a, WithoutGil())
      .def("given_inputs", &Program::GivenInputs)
      .def("pinned_inputs", &Program::PinnedInputs)
      .def("pinned_outputs", &Program::PinnedOutputs)
      .def("copy_draft", [](Self self) { return self.draft(); })
      .def_prop_ro("predicted_seconds", [](Self self) { return self.plan()->predicted_seconds(); })
      .def_prop_ro("bytes_moved", [](Self self) { return BytesTransferred(*self.plan()); })
      .def("is_outdated", &Program::IsOutdated)
      .def("forget_graph", &Program::ForgetGraph)
      .def_prop_ro("has_graph", &Program::has_graph)
      .def("load", &Program::Load, WithoutGil())
      .def("unload", &Program::Unload, WithoutGil())
      .def_prop_ro("peak_memory_bytes", [](Self self) { return self.plan()->peak_memory_bytes(); })
      .def("warnings",
           [](Self self) {
             return std::vector(self.plan()->warnings().begin(), self.plan()->warnings().end());
           })
      .def("table", [](Self self) { return PlanTable(*self.plan()); })
      .def("json", [](Self self) { return PlanJson(*self.plan()); })
      .def(
          "page",
          [](Self self) {
            return PlanPage(*self.plan(), self.Options().machine, self.draft().name());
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

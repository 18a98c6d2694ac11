#include "launch/runtime/annotations.h"

#include <algorithm>
#include <set>

#include "planner/strategy/resolve.h"
#include "proto/codec.h"
#include "proto/pipeline.h"
#include "tensor/error.h"
#include "tensor/text.h"

namespace partita {
namespace {

using Spec = pb::NodeDevices::Spec;
using DimAxes = std::vector<Axes>;  // For each dimension of a tensor.

// The devices of each shard, in row-major order of the sharded dimensions as they are listed.
std::vector<Shape> DevicesOfShards(const Spec& spec, int devices) {
  std::vector<Shape> shards;
  for (const int64_t key : spec.device()) {
    const auto& groups = spec.index_to_device_group_map();
    const auto group = std::ranges::find(groups, key, &pb::NodeDevices::Group::key);
    const Shape& own = shards.emplace_back(
        group == groups.end() ? Shape{key} : Shape(group->value().begin(), group->value().end()));
    if (own.empty() || std::ranges::min(own) < 0 || std::ranges::max(own) >= devices)
      throw StrategyError("\"{}\" is on devices that there are not", Printable(spec.tensor_name()));
  }
  return shards;
}

// The axes along which the first devices of `count` shards, `step` apart in the list, follow.
Axes AxesAlong(const std::vector<Shape>& shards, int64_t count, int64_t step) {
  const auto offset = [&](int64_t i) {
    return std::ranges::min(shards[i * step]) - std::ranges::min(shards[0]);
  };
  if (count == 1) return {};
  int64_t size = 2;
  while (size < count && offset(size) == size * offset(1)) ++size;
  if (offset(1) < 1 || count % size != 0) throw StrategyError("its devices form no regular grid");
  Axes axes = AxesAlong(shards, count / size, step * size);
  axes.push_back({static_cast<int>(size), static_cast<int>(offset(1))});
  return axes;
}

// Axes count the devices from `first`.
DimAxes AxesOfSpec(const Spec& spec, size_t dims, const std::vector<Shape>& shards, int64_t first) {
  DimAxes cuts(dims);
  Axes all;
  int64_t step = std::ssize(shards);
  for (const pb::NodeDevices::Dim& dim : spec.sharded_dim()) {
    const int64_t axis = dim.axis() < 0 ? dim.axis() + static_cast<int64_t>(dims) : dim.axis();
    const int64_t count = dim.simple_sharding().empty() ? 1 : dim.simple_sharding(0).num_shards();
    const auto cuts_inner = [&](const auto& part) {
      return &part != &dim.simple_sharding(0) && part.num_shards() != 1;
    };
    if (axis < 0 || std::cmp_greater_equal(axis, dims) || count < 1 || step == 0 ||
        step % count != 0 || std::ranges::any_of(dim.simple_sharding(), cuts_inner))
      throw StrategyError("the shards of \"{}\" are not one block for each entry of its devices",
                          Printable(spec.tensor_name()));
    cuts[axis] = AxesAlong(shards, count, step /= count);
    all.insert(all.end(), cuts[axis].begin(), cuts[axis].end());
  }
  for (int64_t i = 0; i < std::ssize(shards); ++i) {
    const auto lies_so = [&](int64_t device) {
      return IndexOf(all, static_cast<int>(device - first)) == i / step;
    };
    if (!std::ranges::all_of(shards[i], lies_so))
      throw StrategyError("its devices form no regular grid");
  }
  return cuts;
}

// A device matrix that has all the axes of one node, and names for its parts.
class Grid {
 public:
  void Add(const DimAxes& cuts) {
    for (const Axes& axes : cuts) {
      for (const Axis& axis : axes) borders_.insert({axis.stride, axis.stride * axis.size});
    }
  }

  void Describe(int devices, Strategy& strategy) {
    borders_.insert(RoundUp(devices, *borders_.begin()));
    for (auto outer = borders_.begin(), inner = std::next(outer); inner != borders_.end();
         outer = inner++) {
      if (*outer % *inner != 0) throw StrategyError("its devices form no regular grid");
      strategy.device_matrix.push_back(*outer / *inner);
      strategy.alias_name.push_back(fmt::format("stride{}", *inner));
    }
  }

  std::vector<DimStrategy> Named(const DimAxes& cuts) const {
    std::vector<DimStrategy> dims(cuts.size());
    for (size_t d = 0; d < cuts.size(); ++d) {
      for (const Axis& axis : cuts[d]) {
        for (const int64_t stride : borders_) {
          if (stride >= axis.stride && stride < int64_t{axis.stride} * axis.size)
            dims[d].axes.push_back(fmt::format("stride{}", stride));
        }
      }
    }
    return dims;
  }

 private:
  std::set<int64_t, std::greater<>> borders_ = {1};
};

// Operands without a spec follow from those that have one. Throws StrategyError.
Strategy StrategyOf(const Graph& graph, const Node& node,
                    const pb::NodeDevices::Configuration& given, int ranks) {
  int64_t first = ranks;
  int64_t last = 0;
  for (const Spec& spec : given.sharding_spec()) {
    for (const Shape& devices : DevicesOfShards(spec, ranks)) {
      first = std::min(first, std::ranges::min(devices));
      last = std::max(last, std::ranges::max(devices));
    }
  }
  Grid grid;
  std::map<ValueId, DimAxes> cuts;
  for (const auto* values : {&node.inputs, &node.outputs}) {
    for (const ValueId id : *values) {
      const auto spec =
          std::ranges::find(given.sharding_spec(), graph.values[id].name, &Spec::tensor_name);
      if (spec == given.sharding_spec().end()) continue;
      grid.Add(cuts[id] = AxesOfSpec(*spec, graph.type(id).shape.size(),
                                     DevicesOfShards(*spec, ranks), first));
    }
  }
  Strategy strategy;
  grid.Describe(static_cast<int>(std::max<int64_t>(last - first, 0)) + 1, strategy);
  const ShardingRule& rule = node.rule;
  std::vector<std::optional<DimStrategy>> said(rule.factors.size());
  std::set<std::string> used;
  const auto note = [&](ValueId id, const FactorMap& map) {
    const std::vector<DimStrategy> dims = grid.Named(cuts.contains(id) ? cuts[id] : DimAxes());
    for (size_t d = 0; d < dims.size(); ++d) {
      const auto is_used = [&](const std::string& axis) { return used.contains(axis); };
      if (!map[d] || said[*map[d]] || std::ranges::any_of(dims[d].axes, is_used)) continue;
      said[*map[d]] = dims[d];
      used.insert(dims[d].axes.begin(), dims[d].axes.end());
    }
  };
  for (size_t i = 0; i < node.inputs.size(); ++i) note(node.inputs[i], rule.inputs[i]);
  for (size_t i = 0; i < node.outputs.size(); ++i) note(node.outputs[i], rule.outputs[i]);
  std::vector<DimStrategy> factors;
  for (const std::optional<DimStrategy>& cut : said) factors.push_back(cut.value_or(DimStrategy()));
  strategy.inputs = StrategiesOf(rule.inputs, factors);
  if (std::ranges::all_of(node.outputs, [&](ValueId id) { return cuts.contains(id); })) {
    for (const ValueId id : node.outputs) strategy.outputs.push_back(grid.Named(cuts[id]));
  }
  const int64_t devices = NumElements(strategy.device_matrix);
  if (!given.has_pipeline_stage() && ranks % devices != 0)
    throw StrategyError("it is on {} of the {} devices", devices, ranks);
  Resolve(graph, node, strategy, static_cast<int>(devices));
  return strategy;
}

void AddSpec(const std::string& name, const pb::Tensor& tensor, int ranks,
             pb::NodeDevices::Configuration& node) {
  const Layout layout = LayoutOf(tensor);
  if (!layout.partial.empty() ||
      std::ranges::count(node.sharding_spec(), name, &Spec::tensor_name) > 0)
    return;
  Spec& spec = *node.add_sharding_spec();
  spec.set_tensor_name(name);
  for (int d = 0; d < tensor.shape_size(); ++d) {
    if (layout.dims[d].axes.empty()) continue;
    pb::NodeDevices::Dim& dim = *spec.add_sharded_dim();
    dim.set_axis(d);
    dim.add_simple_sharding()->set_num_shards(CountOf(layout.dims[d].axes));
  }
  const Axes axes = CutAxes(layout);
  std::vector<Shape> shards(CountOf(axes));
  for (int rank = 0; rank < layout.team.SizeAmong(ranks); ++rank)
    shards[IndexOf(axes, rank)].push_back(layout.team.first + rank);
  for (const Shape& devices : shards) {
    spec.add_device(devices.size() == 1 ? devices[0] : -1 - spec.device_size());
    if (devices.size() == 1) continue;
    pb::NodeDevices::Group& group = *spec.add_index_to_device_group_map();
    group.set_key(*spec.device().rbegin());
    group.mutable_value()->Add(devices.begin(), devices.end());
  }
}

}  // namespace

std::vector<StrategyEntry> PinsOfModel(const ParsedModel& model, const Graph& graph, int ranks,
                                       std::vector<std::string>& warnings) {
  const std::vector<DeviceConfiguration> all = DeviceConfigurationsOf(model, warnings);
  const auto chosen = std::ranges::find(all, ranks, &DeviceConfiguration::devices);
  if (chosen == all.end()) {
    if (!all.empty() && ranks > 1) {
      warnings.push_back(fmt::format(
          "the model's device configuration \"{}\" is for {} devices and not {}, so it is ignored",
          Printable(all[0].name), all[0].devices, ranks));
    }
    return {};
  }
  std::set<int> stages;  // Only their order counts.
  for (const auto& [output, node] : chosen->nodes) {
    if (node.has_pipeline_stage()) stages.insert(node.pipeline_stage());
  }
  std::vector<StrategyEntry> entries;
  for (const Node& node : graph.nodes) {
    const auto given = chosen->nodes.find(graph.values[node.outputs[0]].name);
    if (given == chosen->nodes.end()) continue;
    StrategyEntry& entry = entries.emplace_back(StrategyEntry{.match = EscapeGlob(given->first),
                                                              .origin = "the model",
                                                              .optional = true,
                                                              .cuts = false,
                                                              .advisory = true});
    if (given->second.has_pipeline_stage())
      entry.stage = std::distance(stages.begin(), stages.find(given->second.pipeline_stage()));
    if (given->second.sharding_spec().empty()) continue;
    try {
      entry.strategy = StrategyOf(graph, node, given->second, ranks);
      entry.cuts = true;
    } catch (const StrategyError& error) {
      warnings.push_back(
          fmt::format("the model's sharding of {} is ignored: {}", Describe(node), error.what()));
    }
  }
  return entries;
}

DeviceConfiguration ConfigurationOf(const pb::Plan& plan, const Graph& graph) {
  const pb::Plan flat = Flattened(plan);
  // The steps by the names of their results, and by those of the operators that they are parts of.
  std::map<std::string, std::vector<const pb::Step*>> makers;
  std::map<std::string, std::vector<const pb::Step*>> parts;
  for (const pb::Step& step : flat.steps()) {
    if (!IsOperator(step)) continue;
    const std::string& name = flat.ops(step.index()).name();
    makers[flat.tensors(step.outputs(0)).name()].push_back(&step);
    for (size_t end = name.find('/'); end != std::string::npos; end = name.find('/', end + 1))
      parts[name.substr(0, end)].push_back(&step);
  }
  DeviceConfiguration configuration = {"partita", plan.ranks()};
  for (const Node& node : graph.nodes) {
    const std::string& output = graph.values[node.outputs[0]].name;
    const bool whole =
        makers.contains(output) && flat.ops(makers[output][0]->index()).name() == node.name;
    const std::vector<const pb::Step*>& steps =
        whole ? makers[output] : parts[parts.contains(node.name) ? node.name : output];
    if (steps.empty()) continue;
    const int stage = flat.ops(steps[0]->index()).stage();
    pb::NodeDevices::Configuration& own = configuration.nodes[output];
    if (flat.stages_size() > 1) own.set_pipeline_stage(stage);
    for (const pb::Step* step : steps) {
      for (int i = 0; i < step->inputs_size() && flat.ops(step->index()).stage() == stage; ++i) {
        const pb::Tensor& tensor = flat.tensors(step->inputs(i));
        for (size_t at = 0; at < node.inputs.size(); ++at) {
          const Value& input = graph.values[node.inputs[at]];
          const bool same = input.name == tensor.name() || (whole && std::cmp_equal(at, i));
          if (same && std::ssize(input.type.shape) == tensor.shape_size())
            AddSpec(input.name, tensor, plan.ranks(), own);
        }
      }
    }
    // Parts may be cut in ways that no cut of their operator can say.
    try {
      if (!own.sharding_spec().empty()) StrategyOf(graph, node, own, plan.ranks());
    } catch (const StrategyError&) {
      own.clear_sharding_spec();
    }
  }
  return configuration;
}

}  // namespace partita

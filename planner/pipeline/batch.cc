#include "planner/pipeline/batch.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <set>

#include "graph/factor_classes.h"
#include "graph/passes/simplify.h"

namespace partita {
namespace {

// Of the inputs' first dimensions, the class that most nodes loop over.
std::optional<size_t> ClassOfBatch(const Graph& graph, const FactorClasses& classes) {
  std::vector<int> loops(classes.size());
  for (size_t n = 0; n < graph.nodes.size(); ++n) {
    for (size_t f = 0; f < graph.nodes[n].rule.factors.size(); ++f) ++loops[classes.OfFactor(n, f)];
  }
  std::optional<size_t> best;
  for (const GraphInput& input : graph.inputs) {
    if (!input.batch || graph.type(input.value).shape.empty()) continue;
    const size_t own = classes.OfDim(input.value, 0);
    if (graph.type(input.value).shape[0] > 0 && (!best || loops[own] > loops[*best])) best = own;
  }
  return best;
}

// Takes the nodes in their order, and tells for each whether it runs for each micro-batch.
class BatchFinder {
 public:
  BatchFinder(Batched& batched, const FactorClasses& classes, size_t batch)
      : batched_(batched),
        graph_(batched.graph),
        bundles_(BundlesOf(graph_)),
        causes_(graph_.values.size()),
        trains_(std::ranges::any_of(graph_.nodes, &Node::backward)) {
    for (ValueId id = 0; id < graph_.values.size(); ++id) {
      for (size_t d = 0; d < graph_.type(id).shape.size(); ++d) {
        if (classes.OfDim(id, d) != batch) continue;
        if (batched_.dims[id]) twice_.insert(id);
        batched_.dims[id] = d;
      }
    }
  }

  // Returns the node that keeps the graph from being cut, if there is one.
  std::optional<size_t> Find() {
    for (size_t first = 0, end = 0; first < graph_.nodes.size(); first = end) {
      while (end < graph_.nodes.size() && bundles_[end] == first) ++end;
      if (const std::optional<size_t> obstacle = Take(first, end)) return obstacle;
    }
    return std::nullopt;
  }

 private:
  bool HasRows(const Node& node) const {
    const auto has = [&](ValueId id) { return batched_.dims[id].has_value(); };
    return std::ranges::any_of(node.inputs, has) || std::ranges::any_of(node.outputs, has);
  }

  // Nothing if the node mixes the rows.
  std::optional<size_t> FactorAlongRows(const Node& node) const {
    const ShardingRule& rule = node.rule;
    std::set<std::optional<size_t>> found;
    for (size_t i = 0; i < node.inputs.size() + node.outputs.size(); ++i) {
      const bool in = i < node.inputs.size();
      const ValueId id = in ? node.inputs[i] : node.outputs[i - node.inputs.size()];
      const FactorMap& map = in ? rule.inputs[i] : rule.outputs[i - node.inputs.size()];
      if (twice_.contains(id)) return std::nullopt;
      if (const std::optional<size_t> dim = batched_.dims[id]) found.insert(map[*dim]);
    }
    const std::optional<size_t> f = *found.begin();
    if (found.size() > 1 || !f) return std::nullopt;
    if (StoresInOrder(node)) return CarriesState(node) ? f : std::nullopt;
    if (!rule.factors[*f].cuttable() || rule.HasReach(*f) || f == rule.shared ||
        (rule.owned && f == rule.owned->rows))
      return std::nullopt;
    for (const ValueId output : node.outputs) {
      if (batched_.dims[output]) continue;
      const TensorType& type = graph_.type(output);
      if (rule.factors[*f].kind != Factor::Kind::kReduced || type.dtype == DType::kBool ||
          IsWidened(CombinerOf(rule.reduction), {type, type}))
        return std::nullopt;
    }
    return f;
  }

  bool CarriesState(const Node& node) const {
    const auto reads = [&](const Node& other) {
      return std::ranges::count(other.inputs, node.inputs[0]) > 0;
    };
    return !batched_.dims[node.inputs[0]] && std::ranges::count_if(graph_.nodes, reads) == 1 &&
           std::ranges::any_of(graph_.outputs, [&](const GraphOutput& output) {
             return output.value == node.outputs[0] && output.overwrites &&
                    graph_.inputs[*output.overwrites].value == node.inputs[0];
           });
  }

  // The node whose mixing or reducing of the rows this one has to wait for, which may be itself.
  std::optional<size_t> Classify(size_t n) {
    const Node& node = graph_.nodes[n];
    std::optional<size_t> cause;
    for (const ValueId input : node.inputs) cause = cause ? cause : causes_[input];
    if (HasRows(node)) {
      batched_.factors[n] = FactorAlongRows(node);
      if (!batched_.factors[n]) cause = n;
    }
    if (node.op->control == Control::kNext &&
        batched_.dims[node.outputs[0]] != batched_.dims[node.lead.value().leader])
      cause = n;
    for (const ValueId output : node.outputs) {
      batched_.totals[output] =
          !cause && batched_.factors[n] && !batched_.dims[output] && !StoresInOrder(node);
      causes_[output] = batched_.totals[output] ? n : cause;
    }
    return cause;
  }

  std::optional<size_t> Take(size_t first, size_t end) {
    std::optional<size_t> cause;
    bool has_rows = false;
    bool differentiated = false;
    for (size_t n = first; n < end; ++n) {
      const Node& node = graph_.nodes[n];
      const std::optional<size_t> own = Classify(n);
      if (!cause) cause = own;
      if (!cause && end > first + 1 && batched_.totals[node.outputs[0]]) cause = n;
      has_rows = has_rows || HasRows(node);
      differentiated = differentiated || node.differentiated;
    }
    if (!cause) return std::nullopt;
    // What comes after the loss, such as a metric, may have the whole batch.
    if ((has_rows || !batched_.factors[*cause]) && (differentiated || !trains_)) return cause;
    for (size_t n = first; n < end; ++n) {
      batched_.once[n] = true;
      for (const ValueId output : graph_.nodes[n].outputs) {
        batched_.totals[output] = false;
        causes_[output] = cause;
      }
    }
    return std::nullopt;
  }

  Batched& batched_;
  const Graph& graph_;
  std::vector<size_t> bundles_;
  std::vector<std::optional<size_t>> causes_;  // For each value that is complete only at the end.
  std::set<ValueId> twice_;                    // The values with two dimensions along the batch.
  bool trains_;
};

// A total of the inputs alone, such as the number of labels that count, need not be waited for:
// every micro-batch can compute it from the whole batch. Returns whether this is such a one.
bool ComputeFromWholeInputs(Graph& graph, std::map<ValueId, ValueId>& wholes, size_t summing) {
  const Ancestry ancestry = AncestryOf(graph, graph.nodes[summing].outputs[0]);
  const auto is_heavy = [](const Node* node) {
    return node->op->tiling == Tiling::kProduct || node->op->foreign ||
           node->op->control != Control::kNone;
  };
  const auto is_data = [&](ValueId id) {
    const auto input = std::ranges::find(graph.inputs, id, &GraphInput::value);
    return input != graph.inputs.end() && !IsWeight(*input);
  };
  if (std::ranges::any_of(ancestry.nodes, is_heavy) ||
      !std::ranges::all_of(ancestry.roots, is_data))
    return false;
  std::map<ValueId, ValueId> copies;
  const auto copy_of = [&](ValueId id) {
    const auto [copy, added] = copies.try_emplace(id, graph.values.size());
    if (!added) return copy->second;
    graph.values.push_back(Value(graph.values[id]));
    if (std::exchange(graph.values.back().input, false)) wholes[copy->second] = id;
    return copy->second;
  };
  for (const ValueId output : graph.nodes[summing].outputs) copies[output] = output;
  std::vector<Node> nodes;
  for (const Node* original : ancestry.nodes) {
    Node& node = nodes.emplace_back(*original);
    node.lead.reset();
    node.fusion = 0;
    for (ValueId& id : node.inputs) id = copy_of(id);
    for (ValueId& id : node.outputs) id = copy_of(id);
  }
  const auto place = graph.nodes.erase(graph.nodes.begin() + static_cast<ptrdiff_t>(summing));
  graph.nodes.insert(place, nodes.begin(), nodes.end());
  RemoveUnused(graph);
  return true;
}

// Gives the outputs, and the nodes that run once, values of the whole batch.
void AddWholes(Batched& batched) {
  Graph& graph = batched.graph;
  std::map<ValueId, ValueId> made;
  const auto make_whole = [&](ValueId& id) {
    if (!batched.dims[id]) return;
    const auto [whole, added] = made.try_emplace(id, graph.values.size());
    if (added) {
      graph.values.push_back({graph.values[id].name, graph.type(id), graph.values[id].constant});
      batched.dims.emplace_back();
      batched.totals.push_back(false);
      if (!graph.values[id].constant) batched.wholes[whole->second] = id;
    }
    id = whole->second;
  };
  for (size_t n = 0; n < graph.nodes.size(); ++n) {
    if (!batched.once[n]) continue;
    batched.factors[n].reset();
    std::ranges::for_each(graph.nodes[n].inputs, make_whole);
    for (const ValueId output : graph.nodes[n].outputs) batched.dims[output].reset();
  }
  for (GraphOutput& output : graph.outputs) make_whole(output.value);
}

}  // namespace

bool StoresInOrder(const Node& node) {
  return node.op->patches && IntAttribute(node.attributes, "in_order", 0) != 0;
}

std::vector<size_t> BundlesOf(const Graph& graph) {
  std::vector<size_t> reach(graph.nodes.size());  // The last node that each stays together with.
  std::iota(reach.begin(), reach.end(), 0);
  std::map<ValueId, size_t> states;
  std::vector<size_t> starts;
  for (size_t n = 0; n < graph.nodes.size(); ++n) {
    const Node& node = graph.nodes[n];
    const Control control = node.op->control;
    for (const ValueId input : node.inputs) {
      const auto state = states.find(input);
      if (state == states.end()) continue;
      reach[state->second] = n;
      if (node.op->view != nullptr && control == Control::kNone)
        states[node.outputs[0]] = state->second;
    }
    if (control == Control::kState || StoresInOrder(node)) states[node.outputs[0]] = n;
    if (control == Control::kNext) reach[states.at(node.lead.value().leader)] = n;
    if (control == Control::kStart) starts.push_back(n);
    if (control != Control::kEnd) continue;
    reach[starts.back()] = n;
    starts.pop_back();
  }
  std::vector<size_t> bundles;
  for (size_t n = 0, last = 0; n < reach.size(); last = std::max(last, reach[n++]))
    bundles.push_back(n > 0 && n <= last ? bundles.back() : n);
  return bundles;
}

Batched::Batched(Graph whole)
    : graph(std::move(whole)),
      dims(graph.values.size()),
      totals(graph.values.size()),
      factors(graph.nodes.size()),
      once(graph.nodes.size()) {}

Batched FindBatch(const Graph& graph) {
  constexpr int kMostTotalsOfInputs = 16;
  Graph rewritten = graph;
  std::map<ValueId, ValueId> wholes;
  for (int round = 0;; ++round) {
    const FactorClasses classes(rewritten);
    const std::optional<size_t> batch = ClassOfBatch(rewritten, classes);
    if (!batch) return Batched(graph);
    Batched batched(rewritten);
    const std::optional<size_t> obstacle = BatchFinder(batched, classes, *batch).Find();
    // A graph that only updates weights has no batch, though its gradients are arguments.
    const auto has_rows = [&](const GraphInput& input) { return batched.dims[input.value]; };
    const auto is_long = [&](const GraphInput& input) {
      return has_rows(input) && graph.type(input.value).shape[*batched.dims[input.value]] > 1;
    };
    const auto is_updated = [&](const GraphOutput& output) {
      return output.overwrites && has_rows(graph.inputs[*output.overwrites]);
    };
    if (std::ranges::none_of(graph.inputs, is_long) ||
        std::ranges::any_of(graph.outputs, is_updated))
      return Batched(graph);
    if (!obstacle) {
      batched.rows = classes.Blocks(*batch);
      batched.wholes = std::move(wholes);
      AddWholes(batched);
      return batched;
    }
    if (round < kMostTotalsOfInputs && batched.totals[rewritten.nodes[*obstacle].outputs[0]] &&
        ComputeFromWholeInputs(rewritten, wholes, *obstacle))
      continue;
    const Node& node = batched.graph.nodes[*obstacle];
    Batched uncut(graph);
    uncut.obstacle = Describe(node);
    if (!node.part_of.empty()) uncut.obstacle += fmt::format(", a part of {},", node.part_of[0]);
    return uncut;
  }
}

Graph Shrunk(const Batched& batched, int64_t rows) {
  Graph graph = batched.graph;
  const auto shrink = [&](int64_t& size) { size = size / batched.rows * rows; };
  for (ValueId id = 0; id < graph.values.size(); ++id) {
    const std::optional<size_t> dim = batched.dims[id];
    if (!dim) continue;
    shrink(graph.values[id].type.shape[*dim]);
    graph.values[id].constant.reset();  // The pipeline loads it, and takes out the rows.
  }
  for (size_t n = 0; n < graph.nodes.size(); ++n) {
    const std::optional<size_t> f = batched.factors[n];
    if (!f) continue;
    Node& node = graph.nodes[n];
    shrink(node.rule.factors[*f].size);
    node.picks.clear();
    if (!node.pin) continue;
    node.pin->sharding[*f].blocks = 0;
    for (size_t i = 0; i < node.pin->outputs.size(); ++i) {
      if (const std::optional<size_t> dim = batched.dims[node.outputs[i]])
        node.pin->outputs[i][*dim].blocks = 0;
    }
  }
  return graph;
}

const OpDef& CombinerOf(Reduction reduction) {
  constexpr std::array kNames = {"Add", "Max", "Min", "Mul"};
  return *FindOp(kNames.at(static_cast<size_t>(reduction)));
}

}  // namespace partita

#include "planner/prepare/split.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <utility>

#include "planner/prepare/pin.h"

namespace partita {
namespace {

constexpr size_t kMostSlices = 4;
constexpr int64_t kNarrowestSlice = 16;

// A product, the nodes that pass its columns on, and the slices that end them.
struct FusedProduct {
  std::vector<size_t> chain;
  std::vector<size_t> slices;
};

std::optional<size_t> ColumnFactor(const Node& node) {
  return node.rule.outputs[0].empty() ? std::nullopt : node.rule.outputs[0].back();
}

bool IsUntied(const Node& node) { return !node.pin && !node.differentiated && !node.lead; }

class Splitter {
 public:
  explicit Splitter(Preparation& work)
      : work_(work),
        graph_(work.graph),
        readers_(graph_.values.size()),
        delivered_(readers_.size()) {
    for (size_t n = 0; n < graph_.nodes.size(); ++n) {
      for (const ValueId input : graph_.nodes[n].inputs) readers_[input].push_back(n);
    }
    for (const GraphOutput& output : graph_.outputs) delivered_[output.value] = true;
  }

  void Run() && {
    std::map<size_t, FusedProduct> found;  // By the last node of the chain.
    std::vector<bool> replaced(graph_.nodes.size());
    for (size_t n = 0; n < graph_.nodes.size(); ++n) {
      const std::optional<FusedProduct> fused = StartingAt(n);
      if (!fused) continue;
      found[fused->chain.back()] = *fused;
      for (const size_t member : fused->chain) replaced[member] = true;
      for (const size_t member : fused->slices) replaced[member] = true;
    }
    if (found.empty()) return;
    std::vector<Node> nodes = std::exchange(graph_.nodes, {});
    for (size_t n = 0; n < nodes.size(); ++n) {
      if (!replaced[n]) graph_.nodes.push_back(std::move(nodes[n]));
      for (size_t s = 0; found.contains(n) && s < found[n].slices.size(); ++s)
        AddPart(nodes, found[n], s);
    }
  }

 private:
  int64_t Columns(ValueId value) const { return graph_.type(value).shape.back(); }

  // Its other operands are no more than a number for each column.
  bool PassesColumnsOn(const Node& node, ValueId value) const {
    const auto is_small = [&](ValueId input) {
      return input == value || NumElements(graph_.type(input).shape) <= Columns(value);
    };
    const bool reshapes =
        node.op->name == "Reshape" && ColumnFactor(node) == node.rule.inputs[0].back();
    return IsUntied(node) && ColumnFactor(node) && Columns(node.outputs[0]) == Columns(value) &&
           (reshapes ||
            (node.op->tiling == Tiling::kPointwise && std::ranges::all_of(node.inputs, is_small)));
  }

  bool TakesColumns(const Node& node, int64_t unit) const {
    if (node.op->name != "Slice" || !IsUntied(node)) return false;
    const int64_t last = std::ssize(graph_.type(node.inputs[0]).shape) - 1;
    const int64_t width = Columns(node.outputs[0]);
    return IntsAttribute(node.attributes, "axes") == Shape{last} &&
           IntsAttribute(node.attributes, "steps") == Shape{1} && width >= kNarrowestSlice &&
           width % unit == 0 && IntsAttribute(node.attributes, "starts")[0] % unit == 0;
  }

  std::optional<FusedProduct> StartingAt(size_t n) const {
    const Node& product = graph_.nodes[n];
    if (product.op->tiling != Tiling::kProduct || !IsUntied(product) ||
        !graph_.values[product.inputs[1]].constant)
      return std::nullopt;
    const std::optional<size_t> factor = ColumnFactor(product);
    ValueId value = product.outputs[0];
    if (!factor || std::ranges::count(product.rule.inputs[0], factor) > 0 || Columns(value) == 0)
      return std::nullopt;
    const int64_t unit = Columns(value) / product.rule.factors[*factor].size;
    FusedProduct fused = {{n}};
    while (!delivered_[value] && readers_[value].size() == 1 &&
           PassesColumnsOn(graph_.nodes[readers_[value][0]], value))
      value = graph_.nodes[fused.chain.emplace_back(readers_[value][0])].outputs[0];
    fused.slices = readers_[value];
    int64_t taken = 0;
    for (const size_t slice : fused.slices) {
      if (!TakesColumns(graph_.nodes[slice], unit)) return std::nullopt;
      taken += Columns(graph_.nodes[slice].outputs[0]);
    }
    const bool pays =
        fused.slices.size() > 1 && fused.slices.size() <= kMostSlices && taken <= Columns(value);
    return pays && !delivered_[value] ? std::optional(fused) : std::nullopt;
  }

  // Strategies can name the node, so that a saved plan is made again.
  void NoteLast() {
    work_.record.NoteNode(graph_, graph_.nodes.back());
    PinIfMatched(work_, graph_.nodes.back(), work_.options.strategies.size());
  }

  ValueId SliceOf(ValueId value, size_t dim, const Span& span, const std::string& name) {
    if (std::optional<Source> source = graph_.values[value].constant) {
      Box box = WholeBox(source->window.shape);
      box.offset[dim] = span.start;
      box.shape[dim] = span.size();
      source->window = Crop(source->window, box);
      return graph_.AddConstant(name, *source);
    }
    const ValueId slice = graph_.Apply(
        "Slice", name, {value},
        {{"axes", static_cast<int64_t>(dim)}, {"starts", span.start}, {"ends", span.end}});
    NoteLast();
    return slice;
  }

  void AddPart(const std::vector<Node>& nodes, const FusedProduct& fused, size_t number) {
    const Node& slice = nodes[fused.slices[number]];
    const int64_t start = IntsAttribute(slice.attributes, "starts")[0];
    const int64_t width = Columns(slice.outputs[0]);
    const int64_t all = Columns(slice.inputs[0]);
    std::map<ValueId, ValueId> parts;
    for (const size_t n : fused.chain) {
      Node node = nodes[n];
      const size_t factor = ColumnFactor(node).value();
      node.name = fmt::format("{}/part{}", work_.record.UniqueName(graph_, node), number);
      for (size_t i = 0; i < node.inputs.size(); ++i) {
        ValueId& input = node.inputs[i];
        const FactorMap& map = node.rule.inputs[i];
        const size_t dim = std::ranges::find(map, factor) - map.begin();
        if (parts.contains(input)) {
          input = parts.at(input);
        } else if (dim < map.size()) {
          const int64_t unit = all / graph_.type(input).shape[dim];
          input = SliceOf(input, dim, {start / unit, (start + width) / unit},
                          fmt::format("{}/input{}", node.name, i));
        }
      }
      TensorType type = graph_.type(node.outputs[0]);
      type.shape.back() = width;
      const bool last = n == fused.chain.back();
      node.outputs = {parts[nodes[n].outputs[0]] = last ? slice.outputs[0] : graph_.values.size()};
      if (node.op->view != nullptr) node.attributes["shape"] = type.shape;
      if (!last) graph_.values.push_back({node.name, type});
      node.rule.factors[factor].size = width / (all / node.rule.factors[factor].size);
      node.named_inputs = kAnyNumber;
      graph_.nodes.push_back(std::move(node));
      NoteLast();
    }
  }

  Preparation& work_;
  Graph& graph_;
  std::vector<std::vector<size_t>> readers_;
  std::vector<bool> delivered_;
};

}  // namespace

void SplitFusedProducts(Preparation& work) { Splitter(work).Run(); }

}  // namespace partita

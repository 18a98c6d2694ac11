#include "graph/factor_classes.h"

#include <numeric>
#include <optional>

namespace partita {

FactorClasses::FactorClasses(const Graph& graph, Extent extent) {
  for (const Value& value : graph.values) {
    first_dim_.push_back(blocks_.size());
    blocks_.insert(blocks_.end(), value.type.shape.begin(), value.type.shape.end());
  }
  for (const Node& node : graph.nodes) {
    first_factor_.push_back(blocks_.size());
    for (const Factor& factor : node.rule.factors) blocks_.push_back(factor.size);
  }
  class_.resize(blocks_.size());
  std::iota(class_.begin(), class_.end(), 0);

  const auto root = [&](size_t member) {
    while (class_[member] != member) member = class_[member] = class_[class_[member]];
    return member;
  };
  for (size_t n = 0; n < graph.nodes.size(); ++n) {
    const Node& node = graph.nodes[n];
    const bool all_cuttable = extent == kAsPinsSpread && node.op->cuts_in_parts;
    const auto join = [&](ValueId value, const FactorMap& map) {
      for (size_t d = 0; d < map.size(); ++d) {
        const std::optional<size_t> factor = map[d];
        if (!factor || !(all_cuttable || node.rule.factors[*factor].cuttable())) continue;
        const size_t a = root(first_dim_[value] + d);
        const size_t b = root(first_factor_[n] + *factor);
        class_[b] = a;
        blocks_[a] = std::gcd(blocks_[a], blocks_[b]);
      }
    };
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      FactorMap map = node.rule.inputs[i];
      for (size_t d = 0; d < map.size(); ++d) {
        if (extent == kWithoutTransfers && node.rule.Reaches(i, d)) map[d].reset();
      }
      join(node.inputs[i], map);
    }
    for (size_t i = 0; i < node.outputs.size(); ++i) join(node.outputs[i], node.rule.outputs[i]);
  }
  for (size_t member = 0; member < class_.size(); ++member) class_[member] = root(member);
}

}  // namespace partita

#include "planner/prepare/rows.h"

#include <algorithm>
#include <map>

#include "graph/define/composition.h"

namespace partita {
namespace {

struct RowIndices {
  ValueId value = 0;
  int64_t dims = 0;  // Those after these have size 1.
};

// `columns` has, for each value that repeats a column, that column.
std::optional<RowIndices> RowIndicesOf(const Graph& graph, const Node& node,
                                       const std::map<ValueId, ValueId>& columns) {
  const std::string_view op = node.op->name;
  const Shape& table = graph.type(node.inputs[0]).shape;
  const Shape& indices = graph.type(node.inputs[1]).shape;
  if (op == "GatherND" || op == "ScatterND") {
    if (indices.back() != 1 || IntAttribute(node.attributes, "batch_dims", 0) != 0)
      return std::nullopt;
    return RowIndices{node.inputs[1], std::ssize(indices) - 1};
  }
  if ((op != "GatherElements" && op != "ScatterElements") ||
      IntAttribute(node.attributes, "axis") != 0 ||
      !std::equal(table.begin() + 1, table.end(), indices.begin() + 1))
    return std::nullopt;
  if (indices.size() == 1) return RowIndices{node.inputs[1], 1};
  const auto column = columns.find(node.inputs[1]);
  return column == columns.end() ? std::nullopt : std::optional(RowIndices{column->second, 1});
}

bool RepeatsColumn(const Graph& graph, const Node& node) {
  if (node.op->name != "Expand") return false;
  const Shape& from = graph.type(node.inputs[0]).shape;
  const Shape& to = graph.type(node.outputs[0]).shape;
  return from.size() == to.size() && !from.empty() && from[0] == to[0] &&
         NumElements(from) == from[0];
}

}  // namespace

void PreferWholeRows(Preparation& work) {
  Graph& graph = work.graph;
  std::map<ValueId, ValueId> columns;
  for (Node& node : graph.nodes) {
    if (RepeatsColumn(graph, node)) columns[node.outputs[0]] = node.inputs[0];
    if (node.op->index_limit == nullptr || node.pin || node.lead) continue;
    const std::optional<RowIndices> rows = RowIndicesOf(graph, node, columns);
    if (!rows) continue;
    const TensorType& table = graph.type(node.inputs[0]);
    const int64_t picks = NumElements(graph.type(rows->value).shape);
    // A few updates of a large table are cheaper in place.
    const bool adds = TextAttribute(node.attributes, "reduction", "") == "add" &&
                      IsNumber(table.dtype) && !IsHalf(table.dtype) && 2 * picks >= table.shape[0];
    if (picks < kFewestPicksByOwner || (node.op->patches && !adds)) continue;
    node.part_of.push_back(node.op->name);
    node.op = FindOp("RowsAt");
    node.inputs[1] = rows->value;
    node.attributes = {{"dims", rows->dims}};
    node.rule = SignatureOf(Expand(graph, node)).rule;
  }
}

}  // namespace partita

// Every operator's example, with each of its factors cut. docs/operators.md has their rules.
#include <set>

#include "engine/kernels/kernel.h"
#include "graph/define/op.h"
#include "tests/support/harness.h"

namespace partita {
namespace {

TEST(Operators, HaveAKernelUnlessTheyAreViewsOrAlwaysExpand) {
  std::set<std::string_view> rows;
  for (const KernelRow& row : AllKernels()) {
    EXPECT_TRUE(rows.insert(row.op).second) << row.op << " has two rows";
    EXPECT_NE(FindOp(row.op), nullptr) << row.op;
  }
  for (const OpDef& op : AllOps()) {
    const Graph graph = SingleNodeGraph(op, op.example);
    if (graph.nodes.empty() || op.view != nullptr || IsComposition(graph, graph.nodes[0])) continue;
    EXPECT_TRUE(rows.contains(op.name)) << op.name;
  }
}

TEST(Operators, GiveTheSameWithEachFactorCutEvenlyUnevenlyAndWithEmptyShards) {
  for (const OpDef& op : AllOps()) {
    if (op.foreign) continue;  // It has no kernel of its own.
    const Graph graph = SingleNodeGraph(op, op.example);
    for (const Node& node : graph.nodes) {
      for (size_t f = 0; f < node.rule.factors.size(); ++f) {
        const int64_t size = node.rule.factors[f].size;
        if (size == 1) continue;
        for (const int64_t ranks : {size, size - 1, size + 3}) {
          SCOPED_TRACE(fmt::format("{}, factor {} in {} pieces", op.name, f, ranks));
          const pb::Plan plan = PlanOf(graph, static_cast<int>(ranks), {CutFactor(node, f, ranks)});
          // Only a tall matrix's QR is cut in parts, and the example is a batch of small ones.
          if (node.rule.factors[f].cuttable() || (op.cuts_in_parts && op.name != "QR")) {
            EXPECT_GT(std::ranges::count(plan.ops(), 1, &pb::Op::repeat), 0) << "nothing is cut";
          }
          ExpectAsUnsharded(graph, plan);
        }
      }
    }
  }
}

}  // namespace
}  // namespace partita

// Every operator's example: its rule as text, and each of its factors cut.
#include "graph/ops/op.h"
#include "planner/strategy/resolve.h"
#include "tests/harness.h"

namespace partita {
namespace {

TEST(Operators, HaveTheseRules) {
  const std::string unary = "(i,j) -> (i,j)";
  const std::string binary = "(i,j),(j) -> (i,j)";
  const std::map<std::string_view, std::string> expected = {
      {"Abs", unary},
      {"Add", binary},
      {"And", binary},
      {"BitwiseAnd", binary},
      {"BitwiseNot", unary},
      {"BitwiseOr", binary},
      {"BitwiseXor", binary},
      {"Cast", unary},
      {"Concat", "(i,j),(i,j) -> (i,j); whole j"},
      {"Custom", "(i,j),(j,k) -> (i,k); sum j"},
      {"Div", binary},
      {"Equal", binary},
      {"Erf", unary},
      {"Exp", unary},
      {"FloorDiv", binary},
      {"FloorMod", binary},
      {"Gather", "(i,j),(k,l) -> (k,l,j); sum i"},
      {"Gemm", "(i,j),(j,k),(k) -> (i,k); sum j"},
      {"Greater", binary},
      {"GreaterOrEqual", binary},
      {"Identity", unary},
      {"Less", binary},
      {"LessOrEqual", binary},
      {"MatMul", "(i,j),(j,k) -> (i,k); sum j"},
      {"Mul", binary},
      {"Neg", unary},
      {"Not", unary},
      {"Or", binary},
      {"PopulationCount", unary},
      {"Pow", binary},
      {"ReduceMax", "(i,j) -> (i); max j"},
      {"ReduceMean", "(i,j) -> (i); sum j"},
      {"ReduceMin", "(i,j) -> (i); min j"},
      {"ReduceProd", "(i,j) -> (i); product j"},
      {"ReduceSum", "(i,j) -> (i); sum j"},
      {"Relu", unary},
      {"Reshape", "(i,j) -> (i,j,_)"},
      {"Shape", "a constant"},
      {"Slice", "(i,j) -> (i,j); whole j"},
      {"Softmax", "(i,j) -> (i,j); whole j"},
      {"Sqrt", unary},
      {"Squeeze", "(i,1,j,1) -> (i,j)"},
      {"Sub", binary},
      {"Transpose", "(i,j) -> (j,i)"},
      {"Unsqueeze", "(i,j) -> (i,_,j)"},
      {"Xor", binary},
  };
  std::map<std::string_view, std::string> rules;
  for (const OpDef& op : AllOps()) {
    const Graph graph = SingleNodeGraph(op, op.example);
    rules[op.name] = graph.nodes.empty() ? "a constant" : ToString(graph.nodes[0].rule);
  }
  EXPECT_EQ(rules, expected);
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
          Shape pieces(node.rule.factors.size(), 1);
          pieces[f] = ranks;
          ExpectAsUnsharded(graph, PlanOf(graph, static_cast<int>(ranks),
                                          {Pinned(node.name, InputPieces(node.rule, pieces))}));
        }
      }
    }
  }
}

}  // namespace
}  // namespace partita

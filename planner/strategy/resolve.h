// Checks a strategy against an operator's sharding rule.
#pragma once

#include "graph/graph.h"
#include "planner/strategy/strategy.h"

namespace partita {

// The axes that `strategy` gives each factor of `node` on so many ranks. Throws StrategyError.
// The pin may cut factors that the kernel needs whole; ApplyStrategies sees to those.
Pin Resolve(const Graph& graph, const Node& node, const Strategy& strategy, int ranks);

// The strategy in its usual form: the pieces of each dimension of each input.
std::vector<Shape> InputPieces(const ShardingRule& rule, const Shape& factor_pieces);

// Each dimension gets the strategy of its factor.
OperandStrategies StrategiesOf(const std::vector<FactorMap>& operands,
                               const std::vector<DimStrategy>& factors);

}  // namespace partita

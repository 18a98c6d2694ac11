// Puts the user's strategies on the nodes that they match.
#pragma once

#include "planner/prepare/passes.h"

namespace partita {

// The pass: pins each node that an entry matches. Throws StrategyError.
void PinNodes(Preparation& work);

// Pins one node, if an entry matches it that comes before the entry number `before`.
void PinIfMatched(Preparation& work, Node& node, size_t before);

// Hands the pin of a composition on to its parts, which are the nodes of `body`.
void PinParts(const Node& node, const Pin& pin, Graph& body);

// Whether `sharding` cuts a factor of this kind.
bool CutsFactor(const ShardingRule& rule, const Sharding& sharding, Factor::Kind kind);

// The cut of each of an operand's dimensions.
Sharding DimCuts(const FactorMap& operand, const Sharding& sharding);

}  // namespace partita

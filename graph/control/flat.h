// A loop or a branch, spelled out as ordinary nodes between markers:
//
//   s = LoopState(first)    A copy of each state, whose cut the search chooses.
//   LoopStart               Its attribute "turns" is the most that it makes, or -1.
//     ...
//     LoopTest(bool)        Leaves the loop unless the bool is true. Counted loops have none.
//     ...
//     LoopNext(value)       What s is in the next turn. It is cut as s is.
//   LoopEnd
//   LoopResult(s)           The state after the last turn.
//
// So one search sees the nodes inside and outside a loop, and the number of turns only weighs them.
// A branch is two loops of at most one turn, of which the second takes over the first one's states.
#pragma once

#include "graph/graph.h"

namespace partita {

// Takes the inputs of `node`, and then its key and its turn if it has them. Nodes inside may be
// loops again.
Body Flattened(const Graph& graph, const Node& node);

// Moves the nodes that compute the same in each turn out of these loops, unless they could fail.
void HoistInvariants(std::vector<Node>& nodes);

// Sets Value::turns.
void MarkTurns(Graph& graph);

// How often a run is expected to compute the node.
double TurnsOf(const Graph& graph, const Node& node);

}  // namespace partita

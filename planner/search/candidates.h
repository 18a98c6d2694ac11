// The ways of cutting an operator that the search considers.
//
// All cuts in all axis orders are too many: 27,545 for four factors on 1,024 ranks. So each of a
// few meshes is searched by itself. On a mesh of two axes, a candidate gives each axis to a factor
// or to repeats, which makes about 25. That includes the slabs and the pencils of a grid. A graph
// that reads a grid of more dimensions through halos also gets meshes with an axis for each, on
// which the candidates are the grid's blocks.
#pragma once

#include <vector>

#include "graph/factor_classes.h"
#include "graph/graph.h"

namespace partita {

class Candidates {
 public:
  Candidates(const Graph& graph, int ranks, int ranks_per_host);

  const std::vector<Axes>& meshes() const { return meshes_; }
  // To bound the work, a mesh or a factor has been left out.
  bool some_untried() const { return some_untried_; }

  // The factors that a node's candidates cut on a mesh of so many axes.
  std::vector<size_t> FactorsToCut(size_t node, size_t axes) const;
  // Those that cut outer factors come first, and win ties.
  std::vector<Sharding> On(const Axes& mesh, size_t node) const;

 private:
  void AddPairs(int ranks, int ranks_per_host);
  void AddBlocks(int ranks, size_t dims);
  void FindGrids(int ranks);
  void SpareWideNodes();

  const Graph& graph_;
  FactorClasses classes_;
  std::vector<bool> along_grid_;  // For each class.
  std::vector<bool> too_wide_;    // For each node: its loops with reaches stay uncut.
  std::vector<Axes> meshes_;
  bool some_untried_ = false;
};

// For each node without a pin, a few cuts that continue the layouts of the nearest pins and fixed
// inputs, which need not lie on any mesh.
std::vector<std::vector<Sharding>> CandidatesFromPins(const Graph& graph);

}  // namespace partita

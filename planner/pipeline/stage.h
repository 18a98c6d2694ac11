// Chooses the cuts inside one stage of a pipeline.
#pragma once

#include <map>
#include <memory>

#include "planner/pipeline/parts.h"
#include "planner/search/search.h"

namespace partita {

// The layout in which the pipeline takes this input for the stage `team`, if that is given. A
// weight that lies on other ranks is to be moved, and so has none.
std::optional<Layout> GivenLayout(const Chain& chain, ValueId value, const Team& team, int ranks);

// One search sees all parts of the stage, each weighed by how often it runs. So a weight has one
// layout, and a gradient follows its operator.
class StageCuts {
 public:
  // `micro` is the chain's graph on a largest micro-batch.
  StageCuts(const Chain& chain, const Graph& micro, const std::vector<PartOutline>& parts,
            int stage, const Site& site, int micro_batches, const PlanOptions& options);
  StageCuts(const StageCuts&) = delete;
  StageCuts& operator=(const StageCuts&) = delete;
  ~StageCuts() = default;

  // Gives the placements. Stages share nothing, so all can do it at once.
  void Choose(int64_t memory_limit, const PlanOptions& options);

  const Graph& graph() const { return own_.graph; }
  const Machine& machine() const { return machine_; }
  const std::vector<Placement>& placements() const { return placements_; }
  const Search* search() const { return search_.get(); }  // Null unless the mode is auto_parallel.
  const std::set<size_t>& nodes() const { return nodes_; }  // Of the whole graph.

  // By the nodes of the whole graph, which may be that of a smaller micro-batch.
  std::map<size_t, Placement> PlacementsIn(const Graph& micro) const;

 private:
  void Weigh(const std::vector<PartOutline>& parts, int stage, int micro_batches);
  void DropPinsOfOtherStages(Graph& graph) const;

  const Chain& chain_;
  int ranks_;
  std::set<size_t> nodes_;
  Subgraph own_;
  Machine machine_;
  std::unique_ptr<Search> search_;
  std::vector<Placement> placements_;
};

}  // namespace partita

// Lowers each part of a pipeline to a plan, and joins those with links.
#pragma once

#include <deque>

#include "planner/pipeline/stage.h"

namespace partita {

struct Assembly {
  pb::Plan plan;  // Without a schedule yet.
  // The part before which all ranks agree that no kernel has failed, or the number of parts for an
  // agreement at the end. None if the graph overwrites nothing that has to be kept from harm.
  std::optional<int> agreement;
};

Assembly Assemble(const Chain& chain, const std::vector<PartOutline>& parts,
                  const std::deque<StageCuts>& cuts, const std::vector<Site>& sites,
                  int micro_batches, const PlanOptions& options);

// The chain's graph for a micro-batch of so many rows, ready for the search.
Graph MicroGraph(const Chain& chain, int64_t rows, const PlanOptions& options);

}  // namespace partita

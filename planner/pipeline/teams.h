// Shares the ranks out among a pipeline's stages.
#pragma once

#include <vector>

#include "planner/options.h"

namespace partita {

// Fewer stages than hosts take whole hosts, and more share each host's ranks. Either way they get
// about equal power.
std::vector<Team> TeamsFor(const Machine& machine, int ranks, int stages);

// The numbers of stages that the search tries.
std::vector<int> StageCountsFor(const Machine& machine, int ranks);

// What a stage's plans are made for.
struct Site {
  Team team;
  Machine machine;
  int64_t memory_limit = 0;
};
std::vector<Site> SitesOf(const PlanOptions& options, const std::vector<Team>& teams);

// What joins the ranks of two teams.
const Link& LinkBetween(const Machine& machine, int ranks, const Team& one, const Team& other);

}  // namespace partita

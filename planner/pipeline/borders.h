// Chooses where a pipeline's stages end, from estimates that need no search for cuts.
#pragma once

#include <vector>

#include "planner/pipeline/chain.h"
#include "planner/pipeline/teams.h"

namespace partita {

// What each place of a chain costs with a given number of micro-batches, on one rank of speed 1.
struct Loads {
  Loads(const Chain& chain, const Machine& machine, int micro_batches);

  int micro_batches;
  std::vector<double> seconds;          // For one micro-batch.
  std::vector<double> closing_seconds;  // For a whole run.
  std::vector<double> kept_bytes;       // Weights, their state and their gradients.
  std::vector<double> saved_bytes;      // For one micro-batch's backward pass.
  std::vector<double> passing_bytes;    // Its largest intermediate.
  // What would cross a border before the place: for each micro-batch, and once.
  std::vector<double> crossing_bytes;
  std::vector<double> crossing_once;
};

struct Borders {
  std::vector<size_t> firsts;  // Each stage's first place, and then the number of places.
  double seconds = 0;          // For a whole run, if no stage had transfers of its own.
  bool fits = true;            // The stages' memory limits.
  // For each stage: its time in a whole run, and its memory on one rank.
  std::vector<double> stage_seconds;
  std::vector<double> stage_bytes;

  int StageOf(size_t place) const;
};

// Dynamic programming over the places. With m micro-batches it minimises the sum of the stages'
// times plus m - 1 times the longest, where a link counts like a stage. It obeys the pins, and
// leaves weights on the ranks that have them. No stage is empty unless it has to be.
Borders ChooseBorders(const Chain& chain, const Loads& loads, const PlanOptions& options,
                      const std::vector<Site>& sites);

// Makes the loads of a stage's places agree with what its plans really take.
void Correct(Loads& loads, const Borders& borders, int stage, double seconds, double bytes);

}  // namespace partita

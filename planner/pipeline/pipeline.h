// The plan of a graph as a pipeline with given borders and micro-batches.
#pragma once

#include <deque>
#include <memory>

#include "planner/pipeline/stage.h"
#include "planner/strategy/record.h"

namespace partita {

// A prepared graph, lined up for micro-batches or for none.
struct Lineup {
  Chain chain;
  StrategyRecord record;
  std::vector<std::string> warnings;
};

class Pipeline {
 public:
  // `options` has the stages' teams.
  Pipeline(std::shared_ptr<const Lineup> lineup, const Borders& borders, int micro_batches,
           const PlanOptions& options);

  pb::Plan& plan() { return plan_; }
  const pb::Plan& plan() const { return plan_; }
  // The stage that is furthest past its memory limit, or nearest to it.
  int FullestStage() const;
  int64_t LimitOf(int stage) const { return sites_[stage].memory_limit; }
  // By how much that stage is too large, as a fraction of its limit; 0 if it fits.
  double Overflow() const { return OverflowOf(plan_); }

  // As in Planner.
  std::vector<StrategyEntry> Strategies() const;
  std::string Explain(const std::string& name) const;

 private:
  double OverflowOf(const pb::Plan& plan) const;
  void ChooseCuts(const std::map<int, int64_t>& limits, const PlanOptions& options);
  void Schedule(const std::vector<PartOutline>& parts, int micro_batches,
                const PlanOptions& options);

  std::shared_ptr<const Lineup> lineup_;
  std::vector<Site> sites_;
  Graph micro_;
  std::deque<StageCuts> cuts_;
  pb::Plan plan_;
};

}  // namespace partita

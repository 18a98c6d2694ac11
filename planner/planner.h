// The planner's front door: a graph and strategies in, a Plan out.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "graph/graph.h"
#include "graph/passes/simplify.h"
#include "planner/options.h"
#include "planner/precedents.h"
#include "planner/strategy/record.h"
#include "proto/plan.pb.h"

namespace partita {

class Pipeline;

// Plans a graph, and keeps what is needed to explain the plan. The same arguments always give the
// same plan.
class Planner {
 public:
  // Throws StrategyError for a strategy that cannot be planned, and InputError if no plan is found
  // that fits the memory limit.
  Planner(Graph graph, PlanOptions options, const Evaluator& evaluator);
  Planner(const Planner&) = delete;
  Planner& operator=(const Planner&) = delete;
  ~Planner();

  const pb::Plan& plan() const;
  pb::Plan TakePlan() &&;
  // What later plans can follow, if there are precedents and this one has searched. Else null.
  std::shared_ptr<const Precedent> precedent() const;
  const PlanOptions& options() const { return options_; }

  // Strategies that pin every operator as it is in this plan.
  std::vector<StrategyEntry> Strategies() const;

  // Why the operator of this name is cut as it is, and what the runners-up would cost.
  std::string Explain(const std::string& name) const;

 private:
  struct Attempt;

  void PlanWhole(Graph graph, const Evaluator& evaluator);
  void PlanEitherWay(Graph graph, const Evaluator& evaluator, bool names_stages);
  pb::Plan& chosen() const;
  void WarnOfMissingStages(bool names_stages);
  void CheckMemory();

  PlanOptions options_;
  // One of these two is null.
  std::unique_ptr<Attempt> best_;
  std::unique_ptr<Pipeline> pipeline_;
};

pb::Plan MakePlan(Graph graph, const PlanOptions& options, const Evaluator& evaluator);

}  // namespace partita

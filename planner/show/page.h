// A plan as one web page.
#pragma once

#include <string>

#include "planner/cost/machine.h"
#include "proto/plan.pb.h"

namespace partita {

// The page loads nothing from elsewhere. It holds the plan as JSON, which page/page.js draws.
std::string PlanPage(const pb::Plan& plan, const Machine& machine, const std::string& title);

}  // namespace partita

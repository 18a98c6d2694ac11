// Plans and operators as text for people, and as JSON.
#pragma once

#include <string>
#include <vector>

#include "proto/plan.pb.h"

namespace partita {

// A row for each operator and transfer, in the order in which they run; the lines of the user's
// program that cause large transfers; and a summary.
std::string PlanTable(const pb::Plan& given);
// For a pipeline, a table of the stages comes first.
std::string PlanSummary(const pb::Plan& plan, bool with_stages = true);

// The plan with its groups spelled out, and without the constants' elements.
std::string PlanJson(const pb::Plan& given);

// Every operator, with the sharding rule of a typical call.
std::string OperatorTable();

std::string FormatSeconds(double seconds);                    // "12.8 ms"
std::string StrategyText(const pb::Op& op);                   // "((2,4),(4,1))"
std::string Counted(int64_t count, const std::string& noun);  // "1 rank", "8 ranks"

// Left-aligned columns, two spaces apart. Control characters in a cell are shown as '?'.
std::string FormatTable(const std::vector<std::vector<std::string>>& rows);

}  // namespace partita

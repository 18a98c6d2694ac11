// The strategy file.
#pragma once

#include <string>
#include <vector>

#include "planner/strategy/strategy.h"

namespace partita {

inline constexpr int kStrategyFileVersion = 1;

// Throws InputError, naming the file and the entry.
std::vector<StrategyEntry> ReadStrategyFile(const std::string& path);

// A line for each entry.
std::string StrategyFileText(const std::vector<StrategyEntry>& entries);

}  // namespace partita

// Finds the entry of a strategy file that applies to a node.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "graph/graph.h"
#include "planner/strategy/strategy.h"

namespace partita {

class Matcher {
 public:
  explicit Matcher(std::span<const StrategyEntry> entries);

  // Of the entries that are, or as globs match, either name: the index of the first that gives
  // cuts, and of the first that gives a stage.
  struct Matches {
    std::optional<size_t> cuts;
    std::optional<size_t> stage;
  };
  Matches Match(const std::string& node_name, const std::string& output_name,
                bool takes_cuts = true);

  // Whether an entry would give this name cuts. That does not count as a match.
  bool Names(const std::string& name) const;

  // Throws StrategyError, with near names, if an entry has matched no node so far.
  void CheckAllMatched() const;

  bool matched(size_t entry) const { return matched_[entry]; }

 private:
  std::span<const StrategyEntry> entries_;
  std::unordered_multimap<std::string, size_t> literal_;
  std::vector<size_t> globs_;
  std::vector<bool> matched_;
  std::vector<std::string> names_;
};

// A few of `names` that resemble `pattern`, quoted and joined, for a message.
std::string NearNames(std::string_view pattern, std::vector<std::string> names);

// The entries for one stage of a split graph. Only the last stage checks that they match: a node of
// the `whole` graph, or a part of one.
std::vector<StrategyEntry> ForStageOf(const Graph& whole, bool last,
                                      std::vector<StrategyEntry> entries);

}  // namespace partita

#include "planner/strategy/matcher.h"

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

#include "graph/define/body.h"
#include "tensor/error.h"

namespace partita {
namespace {

// The edit distance, where a * in the pattern stands for any stretch at no cost.
size_t Distance(std::string_view pattern, std::string_view name) {
  std::vector<size_t> row(name.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char wanted : pattern) {
    const size_t edit = wanted == '*' ? 0 : 1;
    size_t diagonal = std::exchange(row[0], row[0] + edit);
    for (size_t j = 1; j < row.size(); ++j) {
      const size_t replace = diagonal + (wanted == name[j - 1] ? 0 : edit);
      diagonal = std::exchange(row[j], std::min({replace, row[j] + edit, row[j - 1] + edit}));
    }
  }
  return row.back();
}

}  // namespace

Matcher::Matcher(std::span<const StrategyEntry> entries)
    : entries_(entries), matched_(entries.size()) {
  for (size_t i = 0; i < entries.size(); ++i) {
    literal_.emplace(entries[i].match, i);
    if (entries[i].match.find_first_of("*?[\\") != std::string::npos) globs_.push_back(i);
  }
}

Matcher::Matches Matcher::Match(const std::string& node_name, const std::string& output_name,
                                bool takes_cuts) {
  Matches first;
  const auto found = [&](size_t entry) {
    if (entries_[entry].cuts && !takes_cuts) return;
    matched_[entry] = true;
    if (entries_[entry].cuts) first.cuts = std::min(first.cuts.value_or(entry), entry);
    if (entries_[entry].stage) first.stage = std::min(first.stage.value_or(entry), entry);
  };
  for (const std::string& name : {node_name, output_name}) {
    const auto [begin, end] = literal_.equal_range(name);
    for (auto entry = begin; entry != end; ++entry) found(entry->second);
    for (const size_t entry : globs_) {
      if (fnmatch(entries_[entry].match.c_str(), name.c_str(), 0) == 0) found(entry);
    }
  }
  if (!entries_.empty()) names_.insert(names_.end(), {node_name, output_name});
  return first;
}

bool Matcher::Names(const std::string& name) const {
  return literal_.contains(name) || std::ranges::any_of(globs_, [&](size_t entry) {
           return entries_[entry].cuts &&
                  fnmatch(entries_[entry].match.c_str(), name.c_str(), 0) == 0;
         });
}

void Matcher::CheckAllMatched() const {
  for (size_t i = 0; i < entries_.size(); ++i) {
    if (matched_[i] || entries_[i].optional) continue;
    throw StrategyError("the strategy for \"{}\" matches no operator; near names: {}",
                        entries_[i].match, NearNames(entries_[i].match, names_));
  }
}

std::vector<StrategyEntry> ForStageOf(const Graph& whole, bool last,
                                      std::vector<StrategyEntry> entries) {
  Matcher matcher(entries);
  std::set<std::string> names;
  const auto note = [&](const auto& self, const Graph& graph) -> void {
    for (const Node& node : graph.nodes) {
      const std::string& output = graph.values[node.outputs[0]].name;
      matcher.Match(node.name, output);
      names.insert({EscapeGlob(node.name), EscapeGlob(output)});
      for (const Graph* body : BodiesOf(node)) self(self, *body);
    }
  };
  if (last && !entries.empty()) note(note, whole);
  for (size_t i = 0; i < entries.size(); ++i) {
    const std::string& match = entries[i].match;
    entries[i].optional = entries[i].optional || !last || matcher.matched(i);
    for (size_t end = match.find('/'); end != std::string::npos; end = match.find('/', end + 1))
      entries[i].optional = entries[i].optional || names.contains(match.substr(0, end));
  }
  return entries;
}

std::string NearNames(std::string_view pattern, std::vector<std::string> names) {
  constexpr size_t kShown = 3;
  std::set<std::pair<size_t, std::string>> ranked;
  for (std::string& name : names) {
    const size_t distance = Distance(pattern, name);
    ranked.emplace(distance, std::move(name));
  }
  std::vector<std::string> shown;
  for (const auto& [distance, name] : ranked) {
    if (shown.size() < kShown) shown.push_back(fmt::format("\"{}\"", name));
  }
  return shown.empty() ? "none" : fmt::format("{}", fmt::join(shown, ", "));
}

}  // namespace partita

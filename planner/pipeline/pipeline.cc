#include "planner/pipeline/pipeline.h"

#include <algorithm>

#include <future>
#include "planner/lower/lower.h"
#include "planner/pipeline/timetable.h"
#include "planner/show/explain.h"
#include "tensor/error.h"

namespace partita {

// A stage's search sees one micro-batch at a time. If the stage holds too much with those that wait
// for their backward pass, the search is given less room.
Pipeline::Pipeline(std::shared_ptr<const Lineup> lineup, const Borders& borders, int micro_batches,
                   const PlanOptions& options)
    : lineup_(std::move(lineup)),
      sites_(SitesOf(options, options.teams)),
      micro_(MicroGraph(lineup_->chain, DivideUp(lineup_->chain.batched().rows, micro_batches),
                        options)) {
  constexpr int kRetries = 2;
  const std::vector<PartOutline> parts = OutlineParts(lineup_->chain, borders);
  std::map<int, int64_t> limits;  // Of the stages whose cuts are to be chosen.
  for (int s = 0; s < std::ssize(sites_); ++s) {
    cuts_.emplace_back(lineup_->chain, micro_, parts, s, sites_[s], micro_batches, options);
    limits[s] = LimitOf(s);
  }
  for (int retry = 0; retry <= kRetries && !limits.empty(); ++retry) {
    ChooseCuts(limits, options);
    Schedule(parts, micro_batches, options);
    for (const auto& [s, limit] : std::exchange(limits, {})) {
      const Search* search = cuts_[s].search();
      const double room = static_cast<double>(LimitOf(s)) /
                          static_cast<double>(plan_.stages(s).peak_memory_bytes());
      if (room < 1 && borders.fits && search != nullptr && sites_[s].team.size > 1 &&
          search->best().peak_bytes <= limit)
        limits[s] = static_cast<int64_t>(room * static_cast<double>(search->best().peak_bytes));
    }
  }
  plan_.mutable_warnings()->Add(lineup_->warnings.begin(), lineup_->warnings.end());
}

void Pipeline::ChooseCuts(const std::map<int, int64_t>& limits, const PlanOptions& options) {
  std::vector<std::future<void>> searches;
  searches.reserve(limits.size());
  for (const auto& [s, limit] : limits)
    searches.push_back(std::async(&StageCuts::Choose, &cuts_[s], limit, std::cref(options)));
  for (std::future<void>& search : searches) search.get();
}

void Pipeline::Schedule(const std::vector<PartOutline>& parts, int micro_batches,
                        const PlanOptions& options) {
  constexpr double kWorthMemory = 0.97;
  Assembly assembly = Assemble(lineup_->chain, parts, cuts_, sites_, micro_batches, options);
  const bool trains =
      std::ranges::count(parts, pb::Part::backward, &PartOutline::kind) > 0 && micro_batches > 2;
  if (!trains) {
    plan_ = Scheduled(std::move(assembly), sites_, options, /*lead=*/1);
    return;
  }
  plan_ = Scheduled(assembly, sites_, options, /*lead=*/1);
  pb::Plan eager = Scheduled(std::move(assembly), sites_, options, /*lead=*/2);
  if (OverflowOf(eager) == 0 &&
      eager.predicted_seconds() < kWorthMemory * plan_.predicted_seconds())
    plan_ = std::move(eager);
}

double Pipeline::OverflowOf(const pb::Plan& plan) const {
  double most = 0;
  for (int s = 0; s < plan.stages_size(); ++s) {
    const int64_t excess = plan.stages(s).peak_memory_bytes() - LimitOf(s);
    most = std::max(most, static_cast<double>(excess) / static_cast<double>(LimitOf(s)));
  }
  return most;
}

int Pipeline::FullestStage() const {
  const auto filled = [&](int s) {
    return static_cast<double>(plan_.stages(s).peak_memory_bytes()) /
           static_cast<double>(LimitOf(s));
  };
  int fullest = 0;
  for (int s = 1; s < plan_.stages_size(); ++s) fullest = filled(s) > filled(fullest) ? s : fullest;
  return fullest;
}

std::vector<StrategyEntry> Pipeline::Strategies() const {
  const StrategyRecord& record = lineup_->record;
  std::vector<StrategyEntry> entries;
  std::map<std::string, int> stages;  // Of nodes, and of the operators that they are parts of.
  std::vector<StrategyEntry> only_stages;
  for (int s = 0; s < plan_.stages_size(); ++s) {
    const Graph& graph = cuts_[s].graph();
    for (const Node& node : graph.nodes) {
      if (node.backward || node.op->control > Control::kState) continue;
      const std::string name = EscapeGlob(record.UniqueName(graph, node));
      if (stages.emplace(name, s).second)
        only_stages.push_back({.match = name, .stage = s, .cuts = false});
      for (size_t end = name.find('/'); end != std::string::npos; end = name.find('/', end + 1))
        stages.emplace(name.substr(0, end), s);
    }
    std::ranges::move(record.Entries(graph, cuts_[s].placements(), sites_[s].team.size),
                      std::back_inserter(entries));
  }
  std::set<std::string> seen;
  std::erase_if(entries,
                [&](const StrategyEntry& entry) { return !seen.insert(entry.match).second; });
  for (StrategyEntry& entry : entries) {
    if (stages.contains(entry.match)) entry.stage = stages[entry.match];
  }
  // A pinned operator's parts may lie in other stages than its first, so their entries come first.
  std::erase_if(only_stages,
                [&](const StrategyEntry& entry) { return seen.contains(entry.match); });
  entries.insert(entries.begin(), only_stages.begin(), only_stages.end());
  entries.push_back(MicroBatchesEntry(plan_.micro_batches()));
  return entries;
}

std::string Pipeline::Explain(const std::string& name) const {
  const size_t node = FindNode(micro_, name);
  for (int s = 0; s < plan_.stages_size(); ++s) {
    const StageCuts& stage = cuts_[s];
    const auto own = stage.nodes().find(node);
    if (own == stage.nodes().end()) continue;
    pb::Plan plan = Lower(stage.graph(), stage.placements(), sites_[s].team.size, stage.machine());
    plan.set_mode(plan_.mode());
    return fmt::format("In stage {}, for {} micro-batch{}:\n", s, plan_.micro_batches(),
                       plan_.micro_batches() == 1 ? "" : "es") +
           partita::Explain(stage.graph(), plan, std::distance(stage.nodes().begin(), own),
                            stage.search(), LimitOf(s));
  }
  throw InputError("no stage needs {}", Describe(micro_.nodes[node]));
}

}  // namespace partita

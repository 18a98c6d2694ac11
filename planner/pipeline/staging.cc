#include "planner/pipeline/staging.h"

#include <algorithm>

#include <bit>
#include <climits>
#include <cmath>
#include <tuple>
#include "graph/passes/gradient.h"
#include "planner/prepare/passes.h"
#include "tensor/error.h"

namespace partita {
namespace {

struct Staging {
  std::shared_ptr<const Lineup> lineup;
  std::vector<Team> teams;
  std::shared_ptr<const Loads> loads;
  Borders borders;
  int turn = 0;        // Its place among those with as many stages.
  double promise = 0;  // The seconds that it is expected to take.
};

// A graph as the passes leave it for stages of some sizes: without micro-batches, and with.
struct Lineups {
  std::shared_ptr<const Lineup> whole;
  std::shared_ptr<const Lineup> cut;  // Null if it has no batch to cut.
  std::string obstacle;
  std::map<int, std::shared_ptr<const Loads>> loads;  // By micro-batches.
};

// Powers of two, each moved to a near divisor of the rows if there is one.
std::set<int> CountsToTry(int64_t rows) {
  constexpr int kMostTried = 64;
  std::set<int> counts = {static_cast<int>(std::min<int64_t>(rows, kMostTried))};
  for (int count = 1; count <= std::min<int64_t>(rows, kMostTried); count *= 2) {
    int divisor = count;
    while (rows % divisor != 0) --divisor;
    counts.insert(10 * divisor >= 7 * count ? divisor : count);
  }
  return counts;
}

class StagingSearch {
 public:
  StagingSearch(const Graph& graph, const PlanOptions& options, const Evaluator& evaluator,
                bool recompute_all)
      : graph_(graph), options_(options), evaluator_(evaluator), recompute_all_(recompute_all) {}

  // Returns a pipeline that is better than `best`, which it updates, or null.
  std::unique_ptr<Pipeline> Beat(std::optional<Rival>& best) {
    std::vector<Staging> stagings = Estimate(best && best->overflow == 0);
    SortByPromise(stagings, best);
    for (const Staging& staging : stagings) {
      const bool settled = best && best->overflow == 0;
      if ((settled && work_ > kMostWork) || (found_ && work_ > 4 * kMostWork)) break;
      if (settled ? IsWorthTrying(staging, best->seconds)
                  : staging.borders.fits || !found_ || staging.turn <= 1)
        Try(staging, best);
    }
    return std::move(found_);
  }

 private:
  static constexpr double kWorthIt = 0.97;
  static constexpr size_t kMostWork =
      20'000;  // Nodes searched, times their stages' sizes' logarithm.

  bool SpansHosts(const Staging& staging) const {
    return std::ranges::any_of(SitesOf(options_, staging.teams),
                               [](const Site& site) { return site.machine.ranks_per_host > 0; });
  }

  // The estimates leave out the transfers inside stages. What those add to the rival is taken to
  // shrink with the number of stages, and to vanish where no stage spans hosts. As that is a guess,
  // each number of stages gets its turn before any gets a second.
  void SortByPromise(std::vector<Staging>& stagings, std::optional<Rival> rival) const {
    if (stagings.empty()) return;
    const auto estimate = [](const Staging& staging) { return staging.borders.seconds; };
    std::ranges::stable_sort(stagings, {}, [&](const Staging& staging) {
      return std::pair(!staging.borders.fits, estimate(staging));
    });
    const double least = estimate(std::ranges::min(stagings, {}, estimate));
    const double added = rival && rival->overflow == 0 ? rival->seconds - least : INFINITY;
    std::map<size_t, int> seen;
    for (Staging& staging : stagings) {
      const size_t stages = staging.teams.size();
      staging.turn = seen[stages]++;
      staging.promise =
          estimate(staging) + (SpansHosts(staging) ? added / static_cast<double>(stages) : 0);
    }
    std::ranges::stable_sort(stagings, {}, [](const Staging& staging) {
      return std::tuple(!staging.borders.fits, staging.turn, staging.promise);
    });
  }

  // Whether it could beat a plan that fits. A long search has to promise a clear gain.
  static bool IsWorthTrying(const Staging& staging, double to_beat) {
    constexpr double kClearGain = 0.9;
    return staging.borders.fits && staging.borders.seconds < kWorthIt * to_beat &&
           (WorkOf(staging) <= kMostWork || staging.promise <= kClearGain * to_beat);
  }

  static size_t WorkOf(const Staging& staging) {
    return staging.lineup->chain.graph().nodes.size() *
           std::bit_width(static_cast<unsigned>(staging.teams[0].size));
  }

  PlanOptions OptionsFor(const std::vector<Team>& teams) const {
    PlanOptions options = options_;
    options.teams = teams;
    return options;
  }

  // Only pins make the passes depend on the stages.
  Lineups& LineupsFor(const std::vector<Team>& teams) {
    const bool pinned = std::ranges::any_of(options_.strategies, &StrategyEntry::cuts);
    const auto key = pinned ? teams : std::vector<Team>();
    if (const auto known = lineups_.find(key); known != lineups_.end()) return known->second;
    const PlanOptions options = OptionsFor(teams);
    Preparation work = {graph_, options, evaluator_, recompute_all_};
    Prepare(work);
    const auto line_up = [&](Batched batched) {
      return std::make_shared<Lineup>(
          Lineup{Chain(std::move(batched), options_.precedents.get()), work.record, work.warnings});
    };
    Batched batched = FindBatch(work.graph);
    Lineups lineups = {line_up(Batched(work.graph)), nullptr, batched.obstacle};
    if (batched.rows > 1) lineups.cut = line_up(std::move(batched));
    return lineups_[key] = std::move(lineups);
  }

  std::set<int> MicroBatchCounts(const Lineups& lineups) const {
    const int asked = options_.micro_batches;
    if (asked > 1 && !lineups.obstacle.empty()) {
      throw StrategyError(
          "{} mixes the rows of the batch, so {} micro-batches would change the result; ask for 1, "
          "or leave the number to the search",
          lineups.obstacle, asked);
    }
    if (!lineups.cut) return {1};
    const int64_t rows = lineups.cut->chain.batched().rows;
    return asked == kAutomatic ? CountsToTry(rows)
                               : std::set{static_cast<int>(std::min<int64_t>(asked, rows))};
  }

  // Throws StrategyError for a pin past the last stage.
  static bool Suits(const Chain& chain, const std::vector<Team>& teams, bool stay, int ranks) {
    for (const ChainPlace& place : chain.places()) {
      if (teams.size() > 1 && place.stage >= std::ssize(teams)) {
        throw StrategyError("{} is pinned to stage {}, but the {} stages count from 0",
                            Describe(chain.graph().nodes[place.node]), place.stage.value(),
                            teams.size());
      }
      if (stay && place.holders &&
          std::ranges::count(teams, Team{place.holders->first, place.holders->SizeAmong(ranks)}) ==
              0)
        return false;
    }
    return chain.places().size() >= teams.size() || chain.places()[0].stage;
  }

  void Estimate(int stages, bool stay, std::vector<Staging>& stagings) {
    const std::vector<Team> teams = TeamsFor(options_.machine, options_.ranks, stages);
    Lineups& lineups = LineupsFor(teams);
    const std::vector<Site> sites = SitesOf(options_, teams);
    for (const int count : MicroBatchCounts(lineups)) {
      const std::shared_ptr<const Lineup>& lineup = count > 1 ? lineups.cut : lineups.whole;
      if ((stages == 1 && count == 1) || !Suits(lineup->chain, teams, stay, options_.ranks))
        continue;
      std::shared_ptr<const Loads>& loads = lineups.loads[count];
      if (!loads) loads = std::make_shared<Loads>(lineup->chain, options_.machine, count);
      stagings.push_back(
          {lineup, teams, loads, ChooseBorders(lineup->chain, *loads, options_, sites)});
    }
  }

  // With `stay`, it keeps to the stages whose ranks have the weights already.
  std::vector<Staging> Estimate(bool stay) {
    std::vector<Staging> stagings;
    if (const int stages = StagesWanted(options_); stages != kAutomatic) {
      Estimate(stages, /*stay=*/false, stagings);
      return stagings;
    }
    std::exception_ptr refusal;
    for (const int stages : StageCountsFor(options_.machine, options_.ranks)) {
      try {
        Estimate(stages, stay, stagings);
      } catch (const StrategyError&) {
        if (!refusal) refusal = std::current_exception();
      }
    }
    if (stagings.empty() && refusal && (!stay || options_.micro_batches > 1))
      std::rethrow_exception(refusal);
    return stagings;
  }

  // Plans it, and again with the borders that its stages' real times and sizes suggest.
  void Try(const Staging& staging, std::optional<Rival>& best) {
    constexpr int kRounds = 3;
    const PlanOptions options = OptionsFor(staging.teams);
    const Chain& chain = staging.lineup->chain;
    Loads loads = *staging.loads;
    Borders borders = staging.borders;
    for (int round = 0; round < kRounds; ++round) {
      auto pipeline =
          std::make_unique<Pipeline>(staging.lineup, borders, loads.micro_batches, options);
      work_ += WorkOf(staging);
      const pb::Plan& plan = pipeline->plan();
      const Rival result = {pipeline->Overflow(), plan.predicted_seconds()};
      for (int s = 0; s < plan.stages_size(); ++s) {
        Correct(loads, borders, s, plan.stages(s).predicted_seconds(),
                static_cast<double>(plan.stages(s).peak_memory_bytes()));
      }
      // A plan without stages is simpler, and wins a near tie.
      const double margin = found_ ? 1 : kWorthIt;
      if (!best || std::pair(result.overflow, result.seconds) <
                       std::pair(best->overflow, margin * best->seconds)) {
        best = result;
        found_ = std::move(pipeline);
      }
      if (best->overflow == 0 && work_ > kMostWork) break;
      const std::vector<size_t> tried = borders.firsts;
      borders = ChooseBorders(chain, loads, options, SitesOf(options, staging.teams));
      if (borders.firsts == tried || !borders.fits ||
          (result.overflow == 0 &&
           borders.seconds >= kWorthIt * std::min(result.seconds, best->seconds)))
        break;
    }
  }

  const Graph& graph_;
  const PlanOptions& options_;
  const Evaluator& evaluator_;
  bool recompute_all_;
  std::map<std::vector<Team>, Lineups> lineups_;
  std::unique_ptr<Pipeline> found_;
  size_t work_ = 0;
};

}  // namespace

int StagesWanted(const PlanOptions& options) {
  if (options.mode == Mode::kStandAlone) return 1;
  int named = 1;
  for (const StrategyEntry& entry : options.strategies) {
    if (entry.stage) named = std::max(named, std::min(*entry.stage, INT_MAX - 1) + 1);
  }
  const int stages = options.pipeline_stages.value_or(named);
  if (stages <= options.ranks) return stages;
  throw StrategyError("{} {} stages, and each needs a rank, but there {} {}",
                      options.pipeline_stages ? "the options ask for" : "the strategies name",
                      stages, options.ranks == 1 ? "is" : "are", options.ranks);
}

std::unique_ptr<Pipeline> FindPipeline(const Graph& graph, const PlanOptions& options,
                                       const Evaluator& evaluator, std::optional<Rival> rival) {
  std::unique_ptr<Pipeline> best = StagingSearch(graph, options, evaluator, false).Beat(rival);
  if (!rival || rival->overflow == 0 || options.mode != Mode::kAutoParallel ||
      std::ranges::none_of(graph.nodes, IsGradientRequest))
    return best;
  std::unique_ptr<Pipeline> recomputing =
      StagingSearch(graph, options, evaluator, true).Beat(rival);
  return recomputing ? std::move(recomputing) : std::move(best);
}

}  // namespace partita

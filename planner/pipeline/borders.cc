#include "planner/pipeline/borders.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "graph/control/flat.h"
#include "planner/cost/cost.h"

namespace partita {
namespace {

// The places that have to do with a value: for each micro-batch, and at all.
struct Uses {
  size_t first = SIZE_MAX;
  size_t last = 0;

  void Add(const Uses& other) {
    *this = {std::min(first, other.first), std::max(last, other.last)};
  }
  bool empty() const { return first > last; }
};

std::vector<double> RunningSums(const std::vector<double>& values) {
  std::vector<double> sums = {0};
  std::partial_sum(values.begin(), values.end(), std::back_inserter(sums));
  return sums;
}

// A beginning of the pipeline, up to some border.
struct Prefix {
  double sum = INFINITY;  // Of one micro-batch's times in the stages and on the links.
  double longest = 0;
  double closing = 0;   // The longest that a stage takes after the micro-batches.
  double overflow = 0;  // Past the memory limits, as fractions of them.
  double penalty = 0;   // For weights that would move, and for empty stages.
  size_t from = 0;      // The candidate at which its last stage begins.
};

class BorderSearch {
 public:
  BorderSearch(const Chain& chain, const Loads& loads, const PlanOptions& options,
               const std::vector<Site>& sites)
      : chain_(chain),
        loads_(loads),
        sites_(sites),
        seconds_(RunningSums(loads.seconds)),
        closing_(RunningSums(loads.closing_seconds)),
        kept_(RunningSums(loads.kept_bytes)),
        saved_(RunningSums(loads.saved_bytes)) {
    for (size_t s = 0; s < sites.size(); ++s) {
      powers_.push_back(sites[s].team.size * sites[s].machine.matrix_flops_per_second /
                        options.machine.matrix_flops_per_second);
      links_.push_back(LinkBetween(options.machine, options.ranks, sites[s].team,
                                   sites[s > 0 ? s - 1 : s].team));
      std::vector<double> strangers;
      for (const ChainPlace& place : chain.places())
        strangers.push_back(place.holders && *place.holders != sites[s].team ? 1 : 0);
      strangers_.push_back(RunningSums(strangers));
    }
    ListCandidates();
  }

  Borders Choose() const {
    std::vector<std::vector<Prefix>> best(sites_.size() + 1,
                                          std::vector<Prefix>(candidates_.size()));
    best[0][0].sum = 0;
    for (size_t s = 0; s < sites_.size(); ++s) {
      const auto [least, most] = RangeOfEnd(s);
      for (size_t to = 0; to < candidates_.size(); ++to) {
        if (candidates_[to] < least || candidates_[to] > most) continue;
        double passing = 0;
        for (size_t from = to + 1; from-- > 0;) {
          if (from < to) passing = std::max(passing, passing_[from]);
          if (std::isinf(best[s][from].sum)) continue;
          const Prefix longer = Extended(best[s][from], s, from, to, passing);
          if (ScoreOf(longer) < ScoreOf(best[s + 1][to])) best[s + 1][to] = longer;
        }
      }
    }
    const Prefix& whole = best.back().back();
    Borders borders = {{chain_.places().size()}, SecondsOf(whole), whole.overflow == 0};
    for (size_t s = sites_.size(), to = candidates_.size() - 1; s-- > 0;) {
      const size_t from = best[s + 1][to].from;
      const auto begin = passing_.begin();
      const double passing = std::reduce(begin + static_cast<ptrdiff_t>(from),
                                         begin + static_cast<ptrdiff_t>(to), 0.0, std::ranges::max);
      borders.firsts.insert(borders.firsts.begin(), candidates_[from]);
      borders.stage_seconds.insert(
          borders.stage_seconds.begin(),
          ((loads_.micro_batches * Between(seconds_, from, to)) + Between(closing_, from, to)) /
              powers_[s]);
      borders.stage_bytes.insert(borders.stage_bytes.begin(), BytesOf(s, from, to, passing));
      to = from;
    }
    return borders;
  }

 private:
  // A long chain offers, from each of many equal stretches, the border that least crosses.
  void ListCandidates() {
    const std::vector<ChainPlace>& places = chain_.places();
    const size_t stretches = std::max<size_t>(192, 4 * sites_.size());
    std::set<size_t> chosen = {0, places.size()};
    const auto cheaper = [&](size_t a, size_t b) {
      return loads_.crossing_bytes[a] + loads_.crossing_once[a] <
             loads_.crossing_bytes[b] + loads_.crossing_once[b];
    };
    for (size_t i = 0; i < stretches; ++i) {
      size_t cheapest = i * places.size() / stretches;
      for (size_t p = cheapest; p < (i + 1) * places.size() / stretches; ++p)
        cheapest = cheaper(p, cheapest) ? p : cheapest;
      chosen.insert(cheapest);
    }
    std::optional<int> stage;
    std::optional<Team> holders;
    for (size_t p = 0, after_pin = 0, after_held = 0; p < places.size(); ++p) {
      if (places[p].stage && std::exchange(stage, places[p].stage) != places[p].stage)
        chosen.insert({after_pin, p});
      if (places[p].holders && std::exchange(holders, places[p].holders) != places[p].holders) {
        for (size_t between = after_held; between <= p; ++between) chosen.insert(between);
      }
      if (places[p].stage) after_pin = p + 1;
      if (places[p].holders) after_held = p + 1;
    }
    candidates_.assign(chosen.begin(), chosen.end());
    const auto place = [&](size_t c) {
      return loads_.passing_bytes.begin() + static_cast<ptrdiff_t>(candidates_[c]);
    };
    for (size_t c = 0; c + 1 < candidates_.size(); ++c)
      passing_.push_back(*std::max_element(place(c), place(c + 1)));
  }

  // Where the pins let a stage end.
  std::pair<size_t, size_t> RangeOfEnd(size_t stage) const {
    const std::vector<ChainPlace>& places = chain_.places();
    size_t least = stage + 1 == sites_.size() ? places.size() : 0;
    for (size_t p = 0; p < places.size(); ++p) {
      if (!places[p].stage) continue;
      if (std::cmp_greater(places[p].stage.value(), stage)) return {least, p};
      least = std::max(least, p + 1);
    }
    return {least, places.size()};
  }

  double Between(const std::vector<double>& sums, size_t from, size_t to) const {
    return sums[candidates_[to]] - sums[candidates_[from]];
  }

  double BytesOf(size_t stage, size_t from, size_t to, double passing) const {
    const auto in_flight =
        std::min<double>(static_cast<double>(sites_.size() - stage), loads_.micro_batches);
    return (Between(kept_, from, to) + (in_flight * Between(saved_, from, to)) + (2 * passing)) /
           sites_[stage].team.size;
  }

  Prefix Extended(Prefix prefix, size_t stage, size_t from, size_t to, double passing) const {
    const double seconds = Between(seconds_, from, to) / powers_[stage];
    double sending = 0;
    double once = 0;
    if (stage > 0 && from > 0 && from < to) {
      const Link& link = links_[stage];
      const double rate =
          link.bytes_per_second * std::min(sites_[stage].team.size, sites_[stage - 1].team.size);
      sending = loads_.crossing_bytes[candidates_[from]] / rate;
      once = link.latency_seconds + (loads_.crossing_once[candidates_[from]] / rate);
    }
    prefix.sum += seconds + sending + once;
    prefix.longest = std::max({prefix.longest, seconds, sending});
    prefix.closing = std::max(prefix.closing, Between(closing_, from, to) / powers_[stage]);
    prefix.overflow += std::max(
        (BytesOf(stage, from, to, passing) / static_cast<double>(sites_[stage].memory_limit)) - 1,
        0.0);
    prefix.penalty += (from == to ? 1 : 0) + (4 * Between(strangers_[stage], from, to));
    prefix.from = from;
    return prefix;
  }

  double SecondsOf(const Prefix& prefix) const {
    return prefix.sum + ((loads_.micro_batches - 1) * prefix.longest) + prefix.closing;
  }

  // With one micro-batch the stages take turns, but a later plan for the same weights may have
  // more.
  std::tuple<bool, double, double, double> ScoreOf(const Prefix& prefix) const {
    constexpr double kWorthOfBalance = 0.25;
    return {std::isinf(prefix.sum), prefix.overflow, prefix.penalty,
            SecondsOf(prefix) + (kWorthOfBalance * prefix.longest)};
  }

  const Chain& chain_;
  const Loads& loads_;
  const std::vector<Site>& sites_;
  std::vector<double> seconds_;  // This and the next three are running sums over the places.
  std::vector<double> closing_;
  std::vector<double> kept_;
  std::vector<double> saved_;
  std::vector<std::vector<double>>
      strangers_;  // For each stage: places whose weights lie elsewhere.
  std::vector<double> powers_;
  std::vector<Link> links_;  // Into each stage.
  std::vector<size_t> candidates_;
  std::vector<double> passing_;  // From each candidate to the next.
};

}  // namespace

Loads::Loads(const Chain& chain, const Machine& machine, int micro_batches)
    : micro_batches(micro_batches) {
  const Batched& batched = chain.batched();
  const Graph graph = Shrunk(batched, DivideUp(batched.rows, micro_batches));
  const size_t places = chain.places().size();
  seconds = closing_seconds = kept_bytes = saved_bytes = passing_bytes =
      std::vector<double>(places);
  crossing_bytes = crossing_once = std::vector<double>(places + 1);
  const std::vector<double> kernels = UncutSeconds(machine, graph);
  std::vector<Uses> each(graph.values.size());
  std::vector<Uses> ever(each.size());
  std::vector<bool> saved(each.size());
  for (size_t n = graph.nodes.size(); n-- > 0;) {
    const Node& node = graph.nodes[n];
    const ValueId output = node.outputs[0];
    const bool roams = chain.IsRoaming(n);
    const Uses own =
        roams && !ever[output].empty() ? ever[output] : Uses{chain.AnchorOf(n), chain.AnchorOf(n)};
    const bool closing = roams ? each[output].empty() : chain.PhaseOf(n) == Phase::kClosing;
    (closing ? closing_seconds : seconds)[own.first] += TurnsOf(graph, node) * kernels[n];
    const bool backward = !roams && chain.PhaseOf(n) == Phase::kBackward;
    for (const ValueId input : node.inputs) {
      ever[input].Add(own);
      if (!closing) each[input].Add(own);
      saved[input] = saved[input] || backward || (node.op->view != nullptr && saved[output]);
    }
    for (const ValueId id : node.outputs) {
      if (roams) continue;
      ever[id].Add(own);
      if (!closing && !batched.totals[id]) each[id].Add(own);
      if (node.op->view != nullptr) continue;
      const auto bytes = static_cast<double>(graph.type(id).bytes());
      if (batched.totals[id]) kept_bytes[own.first] += bytes;
      if (saved[id] && chain.PhaseOf(n) == Phase::kForward) saved_bytes[own.first] += bytes;
      if (!closing && !batched.totals[id] && !graph.values[id].fused)
        passing_bytes[own.first] = std::max(passing_bytes[own.first], bytes);
    }
  }
  for (ValueId id = 0; id < each.size(); ++id) {
    const std::optional<size_t> maker = chain.MakerOf(id);
    if (ever[id].empty() || (maker && chain.IsRoaming(*maker))) continue;
    if (!maker) kept_bytes[ever[id].first] += static_cast<double>(batched.graph.type(id).bytes());
    if (!maker && !chain.IsWeight(id)) continue;  // Each stage loads it for itself.
    const bool often = maker && !each[id].empty();
    const Uses& uses = often ? each[id] : ever[id];
    std::vector<double>& changes = often ? crossing_bytes : crossing_once;
    changes[uses.first + 1] += static_cast<double>(graph.type(id).bytes());
    changes[uses.last + 1] -= static_cast<double>(graph.type(id).bytes());
  }
  for (std::vector<double>* bytes : {&crossing_bytes, &crossing_once})
    std::partial_sum(bytes->begin(), bytes->end(), bytes->begin());
}

int Borders::StageOf(size_t place) const {
  return static_cast<int>(std::ranges::upper_bound(firsts, place) - firsts.begin()) - 1;
}

Borders ChooseBorders(const Chain& chain, const Loads& loads, const PlanOptions& options,
                      const std::vector<Site>& sites) {
  return BorderSearch(chain, loads, options, sites).Choose();
}

void Correct(Loads& loads, const Borders& borders, int stage, double seconds, double bytes) {
  const auto ratio = [](double real, double estimate) {
    return estimate > 0 ? real / estimate : 1;
  };
  const double slower = ratio(seconds, borders.stage_seconds[stage]);
  const double larger = ratio(bytes, borders.stage_bytes[stage]);
  for (size_t p = borders.firsts[stage]; p < borders.firsts[stage + 1]; ++p) {
    for (std::vector<double>* times : {&loads.seconds, &loads.closing_seconds})
      (*times)[p] *= slower;
    for (std::vector<double>* sizes : {&loads.kept_bytes, &loads.saved_bytes, &loads.passing_bytes})
      (*sizes)[p] *= larger;
  }
}

}  // namespace partita

#include "planner/search/memory_model.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>
#include <utility>

#include "planner/lower/memory.h"

namespace partita {

MemoryModel::MemoryModel(const Problem& problem) : problem_(problem) {
  const Graph& graph = problem.catalog().graph();
  bytes_.resize(graph.nodes.size());
  // A view's root is the value whose memory it is in.
  std::vector<ValueId> roots(graph.values.size());
  std::iota(roots.begin(), roots.end(), 0);
  std::vector<bool> in_arena(roots.size());
  std::vector<size_t> producers(roots.size());
  for (size_t n = 0; n < graph.nodes.size(); ++n) {
    const Node& node = graph.nodes[n];
    bytes_[n].last_reader = n;
    for (const ValueId input : node.inputs) {
      if (in_arena[roots[input]]) bytes_[producers[roots[input]]].last_reader = n;
    }
    for (const ValueId output : node.outputs) {
      in_arena[output] = node.op->view == nullptr && !graph.values[output].fused;
      if (node.op->view != nullptr) roots[output] = roots[node.inputs[0]];
      producers[output] = n;
    }
  }
  for (const GraphOutput& output : graph.outputs) in_arena[roots[output.value]] = false;
  for (size_t n = 0; n < graph.nodes.size(); ++n) CountNode(n, roots, in_arena);

  for (const GraphOutput& output : graph.outputs) {
    if (output.overwrites || graph.values[output.value].loaded()) continue;
    const size_t n = producers[output.value];
    const std::vector<ValueId>& results = graph.nodes[n].outputs;
    const LayoutIds& layouts =
        problem.menu(n).finished[std::ranges::find(results, output.value) - results.begin()];
    for (size_t c = 0; c < layouts.size(); ++c) {
      bytes_[n].kept[c] += problem.catalog().TableOf(output.value).bytes(layouts[c]);
    }
  }
  weights_.assign(bytes_.size(), 1.0 / static_cast<double>(std::max<size_t>(bytes_.size(), 1)));
}

void MemoryModel::CountNode(size_t node, const std::vector<ValueId>& roots,
                            const std::vector<bool>& in_arena) {
  const Catalog& catalog = problem_.catalog();
  const Node& of = catalog.graph().nodes[node];
  const Menu& menu = problem_.menu(node);
  Bytes& bytes = bytes_[node];
  bytes.working = bytes.waiting = bytes.kept = std::vector<double>(menu.seconds.size());
  for (size_t c = 0; c < menu.seconds.size(); ++c) {
    double read = 0;
    double written = 0;
    std::set<ValueId> seen;
    for (size_t i = 0; i < of.inputs.size(); ++i) {
      const ValueId root = roots[of.inputs[i]];
      if (!in_arena[root] || !seen.insert(root).second) continue;
      read += catalog.TableOf(of.inputs[i]).bytes(menu.inputs[i][c]);
    }
    for (size_t i = 0; i < of.outputs.size(); ++i) {
      if (!in_arena[of.outputs[i]]) continue;
      written += catalog.TableOf(of.outputs[i]).bytes(menu.computed[i][c]);
      bytes.waiting[c] += catalog.TableOf(of.outputs[i]).bytes(menu.delivered[i][c]);
    }
    bytes.working[c] = of.op->in_place ? std::max(read, written) : read + written;
  }
}

void MemoryModel::Emphasise(const Choice& choice) {
  std::vector<double> alive(bytes_.size());
  std::vector<double> freed(bytes_.size());
  double waiting = 0;
  for (size_t n = 0; n < bytes_.size(); ++n) {
    waiting -= freed[n];
    alive[n] = waiting + bytes_[n].working[problem_.Chosen(n, choice)];
    if (bytes_[n].last_reader == n) continue;
    waiting += bytes_[n].waiting[problem_.Chosen(n, choice)];
    freed[bytes_[n].last_reader] += bytes_[n].waiting[problem_.Chosen(n, choice)];
  }
  Emphasise(std::move(alive));
}

// A transfer counts for the operator that follows it.
void MemoryModel::Emphasise(const pb::Plan& plan) {
  const std::vector<int64_t> at_steps = BytesAlive(plan);
  std::vector<double> alive(bytes_.size());
  int64_t most = 0;
  for (int s = 0; s < plan.steps_size(); ++s) {
    most = std::max(most, at_steps[s]);
    const pb::Step& step = plan.steps(s);
    if (step.kind() == pb::Step::kernel || step.kind() == pb::Step::view)
      alive[step.index()] = static_cast<double>(std::exchange(most, 0));
  }
  Emphasise(std::move(alive));
}

void MemoryModel::Emphasise(std::vector<double> alive) {
  const double most = alive.empty() ? 0 : std::ranges::max(alive);
  if (most <= 0) return;
  for (double& share : alive) share = std::pow(share / most, 4);
  const double sum = std::accumulate(alive.begin(), alive.end(), 0.0);
  for (size_t n = 0; n < bytes_.size(); ++n) weights_[n] = (weights_[n] + (alive[n] / sum)) / 2;
}

Prices MemoryModel::Certain(double seconds_per_byte) const {
  Prices prices;
  for (const Flow& flow : problem_.flows())
    prices.bytes.push_back(flow.source ? 0 : seconds_per_byte);
  for (size_t n = 0; n < bytes_.size(); ++n) {
    std::vector<double>& candidates = prices.candidates.emplace_back(bytes_[n].kept);
    for (size_t c = 0; c < candidates.size(); ++c) {
      candidates[c] = seconds_per_byte * (candidates[c] + (weights_[n] * bytes_[n].working[c]));
    }
  }
  return prices;
}

Prices MemoryModel::Steering(double seconds_per_byte) const {
  constexpr double kSpread = 0.25;
  Prices prices = Certain(seconds_per_byte);
  const auto flows = static_cast<double>(prices.bytes.size());
  for (size_t f = 0; f < prices.bytes.size(); ++f) {
    const Flow& flow = problem_.flows()[f];
    prices.bytes[f] *= 1 - (kSpread * static_cast<double>(f) / flows);
    if (!flow.source) continue;
    for (const End& use : flow.uses) {
      if (use.at < weights_.size()) prices.bytes[f] += seconds_per_byte * weights_[use.at];
    }
  }
  std::vector<double> up_to(weights_.size());
  std::partial_sum(weights_.begin(), weights_.end(), up_to.begin());
  for (size_t n = 0; n < bytes_.size(); ++n) {
    const double between = up_to[std::max(bytes_[n].last_reader, n + 1) - 1] - up_to[n];
    for (size_t c = 0; c < prices.candidates[n].size(); ++c) {
      prices.candidates[n][c] += seconds_per_byte * between * bytes_[n].waiting[c];
    }
  }
  return prices;
}

double MemoryModel::LeastPeak(const Choice& choice) const {
  double held = 0;
  double working = 0;
  for (const Flow& flow : problem_.flows()) {
    if (flow.source) continue;
    std::set<int> loaded;
    for (const End& use : flow.uses) loaded.insert(use.LayoutIn(choice));
    for (const int layout : loaded) held += flow.table->bytes(layout);
  }
  for (size_t n = 0; n < bytes_.size(); ++n) {
    held += bytes_[n].kept[problem_.Chosen(n, choice)];
    working = std::max(working, bytes_[n].working[problem_.Chosen(n, choice)]);
  }
  return held + working;
}

}  // namespace partita

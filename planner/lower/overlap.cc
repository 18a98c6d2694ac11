#include "planner/lower/overlap.h"

#include <algorithm>
#include <set>

#include "planner/cost/cost.h"
#include "proto/codec.h"

namespace partita {
namespace {

class Overlapper {
 public:
  Overlapper(pb::Plan& plan, const Machine& machine) : plan_(plan), machine_(machine) {
    for (int s = 0; s < plan.steps_size(); s = order_.back().second + 1)
      order_.push_back(StepsRunWith(plan, s));
  }

  void Overlap() && {
    std::vector<std::pair<size_t, size_t>> spans;  // Where each transfer starts and has ended.
    for (size_t at = 0; at < order_.size(); ++at) {
      if (!IsWorthHiding(order_[at])) continue;
      const double seconds = SecondsOf(order_[at]);
      double hidden = 0;
      const size_t start = Hoist(at, spans.empty() ? 0 : spans.back().second, seconds, hidden);
      const size_t end = Postpone(start, at + 1, seconds, hidden);
      if (hidden == 0) continue;
      spans.emplace_back(start, end);
      const double turns = plan_.transfers(plan_.steps(order_[start].first).index()).turns();
      plan_.set_overlapped_seconds(
          plan_.overlapped_seconds() +
          (std::max(turns, 1.0) * kHiddenShare * std::min(hidden, seconds)));
      at = end - 1;
    }
    Rewrite(spans);
  }

 private:
  // Steps that run together, the first and the last.
  using Stretch = std::pair<int, int>;

  // The rank's own core still copies the bytes, and a round begins only between two kernels.
  static constexpr double kHiddenShare = 0.6;
  static constexpr size_t kFurthest = 256;  // Keeps the planning of a large graph linear.

  double SecondsOf(const Stretch& stretch) const {
    double seconds = 0;
    for (int s = stretch.first; s <= stretch.second; ++s) {
      const pb::Step& step = plan_.steps(s);
      if (step.kind() == pb::Step::kernel) seconds += plan_.ops(step.index()).predicted_seconds();
      if (step.kind() == pb::Step::transfer)
        seconds += plan_.transfers(step.index()).predicted_seconds();
    }
    return seconds;
  }

  bool UsesNetwork(const Stretch& stretch) const {
    const pb::Step& step = plan_.steps(stretch.first);
    return step.kind() == pb::Step::transfer &&
           CrossesHosts(machine_, AxesOf(plan_.transfers(step.index()).group_axes()));
  }

  // One that fills a part of a kernel's output is no ordinary input of that kernel.
  bool IsWorthHiding(const Stretch& stretch) const {
    const pb::Step& step = plan_.steps(stretch.first);
    return UsesNetwork(stretch) && step.merge() == 0 &&
           plan_.tensors(step.outputs(0)).storage() != pb::Tensor::alias &&
           SecondsOf(stretch) > 4 * machine_.between_hosts.latency_seconds;
  }

  bool Touches(const Stretch& stretch, const std::set<int>& tensors, bool as_input) const {
    for (int s = stretch.first; s <= stretch.second; ++s) {
      for (const int t : as_input ? plan_.steps(s).inputs() : plan_.steps(s).outputs()) {
        if (tensors.contains(t)) return true;
      }
    }
    return false;
  }

  // Moves the transfer at `at` up, but not before `earliest`, and returns its new place.
  size_t Hoist(size_t at, size_t earliest, double seconds, double& hidden) {
    const std::set<int> input = {plan_.steps(order_[at].first).inputs(0)};
    size_t start = at;
    for (; start > earliest && at - start < kFurthest && hidden < seconds; --start) {
      const Stretch& before = order_[start - 1];
      if (IsMarker(plan_.steps(before.first)) || UsesNetwork(before) ||
          Touches(before, input, /*as_input=*/false))
        break;
      if (plan_.steps(before.first).kind() <= pb::Step::view) hidden += SecondsOf(before);
    }
    if (hidden == 0) return at;
    std::rotate(Place(start), Place(at), Place(at + 1));
    return start;
  }

  // Moves steps from `next` on that do not need the transfer at `start` before those that do.
  // Returns the place of the first that then has to wait for it.
  size_t Postpone(size_t start, size_t next, double seconds, double& hidden) {
    const pb::Step& transfer = plan_.steps(order_[start].first);
    std::set<int> awaited(transfer.outputs().begin(), transfer.outputs().end());
    size_t end = next;
    for (size_t at = next; at < std::min(order_.size(), next + kFurthest) && hidden < seconds;
         ++at) {
      const Stretch stretch = order_[at];
      if (IsMarker(plan_.steps(stretch.first))) break;
      if (UsesNetwork(stretch) || Touches(stretch, awaited, /*as_input=*/true)) {
        for (int s = stretch.first; s <= stretch.second; ++s)
          awaited.insert(plan_.steps(s).outputs().begin(), plan_.steps(s).outputs().end());
        continue;
      }
      if (plan_.steps(stretch.first).kind() <= pb::Step::view) hidden += SecondsOf(stretch);
      std::rotate(Place(end++), Place(at), Place(at + 1));
    }
    return end;
  }

  std::vector<Stretch>::iterator Place(size_t index) {
    return order_.begin() + static_cast<ptrdiff_t>(index);
  }

  void Rewrite(const std::vector<std::pair<size_t, size_t>>& spans) {
    Repeated<pb::Step> steps;
    steps.Swap(plan_.mutable_steps());
    std::vector<int> firsts;
    for (const auto& [first, last] : order_) {
      firsts.push_back(plan_.steps_size());
      for (int s = first; s <= last; ++s) *plan_.add_steps() = std::move(steps[s]);
    }
    firsts.push_back(plan_.steps_size());
    for (const auto& [start, end] : spans)
      plan_.mutable_steps(firsts[start])->set_ends_before(firsts[end]);
  }

  pb::Plan& plan_;
  const Machine& machine_;
  std::vector<Stretch> order_;
};

}  // namespace

void OverlapTransfers(pb::Plan& plan, const Machine& machine) {
  if (machine.ranks_per_host > 0) Overlapper(plan, machine).Overlap();
}

}  // namespace partita

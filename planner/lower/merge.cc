#include "planner/lower/merge.h"

#include <algorithm>
#include <optional>
#include <set>
#include <tuple>
#include <utility>
#include <vector>

#include "planner/cost/cost.h"
#include "proto/codec.h"

namespace partita {
namespace {

// Steps that run together, the first and the last.
using Unit = std::pair<int, int>;

// Keeps the planning of a large graph linear.
constexpr size_t kFurthestMerge = 2048;

class Merger {
 public:
  Merger(pb::Plan& plan, const Machine& machine) : plan_(plan), machine_(machine) {
    for (int s = 0; s < plan.steps_size(); s = units_.back().second + 1) {
      units_.push_back(StepsRunWith(plan, s));
      last_number_ = std::max(last_number_, plan.steps(s).fusion());
    }
  }

  void Merge() && {
    for (size_t u = 0; u < units_.size();) {
      if (!MergeFrom(u)) ++u;
    }
    Repeated<pb::Step> steps;
    steps.Swap(plan_.mutable_steps());
    for (const auto& [first, last] : units_) {
      for (int s = first; s <= last; ++s) *plan_.add_steps() = std::move(steps[s]);
    }
  }

 private:
  using Sort = std::tuple<pb::Transfer::Kind, Axes, DType, Reduction>;

  // What transfers must have in common, or nothing if this step is not one to merge.
  std::optional<Sort> SortOf(const pb::Step& step) const {
    if (step.kind() != pb::Step::transfer || step.merge() != 0) return std::nullopt;
    const pb::Transfer& transfer = plan_.transfers(step.index());
    const pb::Tensor& from = plan_.tensors(step.inputs(0));
    const Axes group = AxesOf(transfer.group_axes());
    const int64_t bytes =
        std::max(LargestShardBytes(from), LargestShardBytes(plan_.tensors(step.outputs(0))));
    if (!IsMergeable(machine_, static_cast<Pattern>(transfer.kind()), group, bytes))
      return std::nullopt;
    return Sort(transfer.kind(), group, TypeOf(from).dtype, LayoutOf(from).reduction);
  }

  // What is known of the steps that wait, while later ones are looked at.
  struct Waiting {
    std::set<int> results;
    std::set<int> memory;  // The intermediates that they touch.
    int64_t bytes = 0;
  };

  bool Needs(const Unit& unit, const Waiting& waiting) const {
    for (int s = unit.first; s <= unit.second; ++s) {
      for (const int input : plan_.steps(s).inputs()) {
        if (waiting.results.contains(input)) return true;
      }
    }
    return false;
  }

  // Returns whether there is room for it.
  bool Add(const Unit& unit, Waiting& waiting) const {
    for (int s = unit.first; s <= unit.second; ++s) {
      const pb::Step& step = plan_.steps(s);
      waiting.results.insert(step.outputs().begin(), step.outputs().end());
      for (const auto* tensors : {&step.inputs(), &step.outputs()}) {
        for (const int t : *tensors) {
          const int base = BaseOf(plan_, t);
          const pb::Tensor& tensor = plan_.tensors(base);
          const bool counts =
              tensor.storage() == pb::Tensor::arena || step.kind() == pb::Step::transfer;
          if (counts && waiting.memory.insert(base).second)
            waiting.bytes += LargestShardBytes(tensor);
        }
      }
    }
    return static_cast<double>(waiting.bytes) <= machine_.merged_bytes;
  }

  // Returns whether unit `first` has found partners. Another unit may then have its place.
  bool MergeFrom(size_t first) {
    const std::optional<Sort> sort = SortOf(plan_.steps(units_[first].first));
    if (!sort) return false;
    enum class Turn : uint8_t { kBefore, kMerged, kAfter };
    std::vector<std::pair<Turn, Unit>> order;
    Waiting waiting;
    for (size_t u = first; u < std::min(units_.size(), first + kFurthestMerge); ++u) {
      if (IsMarker(plan_.steps(units_[u].first))) break;
      const bool alike = SortOf(plan_.steps(units_[u].first)) == sort;
      const bool needs = Needs(units_[u], waiting);
      if ((alike && needs) || ((alike || needs) && !Add(units_[u], waiting))) break;
      const Turn other = needs ? Turn::kAfter : Turn::kBefore;
      order.emplace_back(alike ? Turn::kMerged : other, units_[u]);
    }
    while (!order.empty() && order.back().first != Turn::kMerged) order.pop_back();
    if (order.size() < 2) return false;
    ++last_number_;
    std::ranges::stable_sort(order, {}, [](const auto& entry) { return entry.first; });
    for (const auto& [turn, unit] : order) {
      units_[first++] = unit;
      if (turn == Turn::kMerged) plan_.mutable_steps(unit.first)->set_merge(last_number_);
    }
    return true;
  }

  pb::Plan& plan_;
  const Machine& machine_;
  std::vector<Unit> units_;  // In their new order.
  int last_number_ = 0;
};

}  // namespace

void MergeTransfers(pb::Plan& plan, const Machine& machine) {
  if (machine.ranks_per_host > 0) Merger(plan, machine).Merge();
}

}  // namespace partita

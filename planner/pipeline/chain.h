// Lines a graph up, so that stages are stretches of one chain.
//
// The "places" of the chain are the nodes of the forward pass that depend on data, in their order.
// Every other node is anchored at one of those: a gradient where its operator is, and an update
// where its weight is first read. So borders between places give every node a stage.
#pragma once

#include <optional>
#include <vector>

#include "planner/options.h"
#include "planner/pipeline/batch.h"

namespace partita {

enum class Phase : uint8_t { kForward, kBackward, kClosing };

struct ChainPlace {
  size_t node = 0;              // Its first.
  std::optional<int> stage;     // As pinned.
  std::optional<Team> holders;  // The ranks that already have a weight which it reads.
};

class Chain {
 public:
  // `precedents` may be null. Throws StrategyError if the pins of stages contradict the graph.
  Chain(Batched batched, const Precedents* precedents);

  const Batched& batched() const { return batched_; }
  const Graph& graph() const { return batched_.graph; }
  const std::vector<ChainPlace>& places() const { return places_; }

  Phase PhaseOf(size_t node) const { return phases_[node]; }
  size_t AnchorOf(size_t node) const { return anchors_[node]; }
  size_t BundleOf(size_t node) const { return bundles_[node]; }
  // Such a node is computed anew by whichever part needs it: it only prepares weights or constants,
  // or it is a view that would be larger to send than what it views.
  bool IsRoaming(size_t node) const { return roaming_[node]; }
  bool IsAlone(size_t node) const;  // In its bundle.
  std::optional<size_t> MakerOf(ValueId value) const { return makers_[value]; }
  // The graph's input that the value is, or is the whole batch of.
  std::optional<size_t> InputOf(ValueId value) const { return inputs_[value]; }
  bool IsWeight(ValueId value) const;
  // Where it is made or, if it is loaded, first read.
  size_t HomeOf(ValueId value) const { return homes_[value].value_or(places_.size() - 1); }

 private:
  template <typename Visit>
  void ForEachBundle(Visit visit) const;
  // Calls `visit(value)` for what the nodes from `first` to before `end` read of earlier ones,
  // looking through roaming views.
  template <typename Visit>
  void ForEachSource(size_t first, size_t end, Visit visit) const;
  void FindPhases();
  void LineUp();
  std::vector<int> OrderOfStages() const;
  void FindHomes();
  void AnchorTheRest();
  size_t AnchorFor(size_t first, size_t end) const;
  void NoteHolders(const Precedents* precedents);

  Batched batched_;
  std::vector<size_t> bundles_;
  std::vector<std::optional<size_t>> makers_;
  std::vector<std::optional<size_t>> inputs_;
  std::vector<bool> of_data_;  // For each value: whether it depends on more than weights.
  std::vector<bool> roaming_;
  std::vector<bool> on_chain_;
  std::vector<Phase> phases_;
  std::vector<size_t> anchors_;
  std::vector<std::optional<size_t>> homes_;
  std::vector<ChainPlace> places_;
};

}  // namespace partita

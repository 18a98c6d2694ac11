// Memory as something that the search can put a price on.
//
// A rank's peak is what it holds throughout (weights, inputs, outputs) plus the most that is alive
// at one step. The first part is a sum over nodes and flows. The second is a maximum, which is at
// least any weighted mean over the steps; the weights are moved to the steps that prove fullest.
#pragma once

#include <vector>

#include "planner/search/problem.h"
#include "proto/plan.pb.h"

namespace partita {

class MemoryModel {
 public:
  explicit MemoryModel(const Problem& problem);

  // Takes over the weights of another mesh's model.
  void WeighAs(const MemoryModel& other) { weights_ = other.weights_; }
  // Moves half of the weight to the steps at which `choice` holds most.
  void Emphasise(const Choice& choice);
  // The same from a lowered plan, which knows its transfer buffers and what its fusions hold.
  void Emphasise(const pb::Plan& plan);

  // Prices that count only bytes that are certainly held, and so give a lower bound.
  Prices Certain(double seconds_per_byte) const;

  // Prices that also count results while they wait for their consumers, and the second copy that a
  // transfer makes. They differ a little from the first weight to the last, so that identical
  // layers give way one by one, not all at once.
  Prices Steering(double seconds_per_byte) const;

  // The peak of the plan for `choice` is at least this.
  double LeastPeak(const Choice& choice) const;

 private:
  // For each candidate of a node.
  struct Bytes {
    std::vector<double> working;  // Intermediates that the kernel reads and writes.
    std::vector<double> waiting;  // Its results, until `last_reader` runs.
    std::vector<double> kept;     // Its results that are the graph's outputs.
    size_t last_reader = 0;
  };

  void Emphasise(std::vector<double> alive);
  void CountNode(size_t node, const std::vector<ValueId>& roots, const std::vector<bool>& in_arena);

  const Problem& problem_;
  std::vector<Bytes> bytes_;
  std::vector<double> weights_;
};

}  // namespace partita

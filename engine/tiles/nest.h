// Kernels that run together, and the loops along which one rank's share of them is cut into tiles.
#pragma once

#include <cstdint>
#include <vector>

#include "engine/kernels/kernel.h"
#include "graph/define/op.h"
#include "proto/codec.h"

namespace partita {

inline constexpr int kOuter = -1;

// How a member's operand takes part.
struct Use {
  int inner = kOuter;     // Else it names a value that exists only a tile at a time.
  std::vector<int> dims;  // For each loop: a dimension, kNotAlongLoop or kThroughReach.
};

struct Member {
  const OpDef* op = nullptr;
  KernelSpec spec;
  std::vector<Use> uses;  // Of the inputs, and then of the one output.

  Operand& operand(size_t i) { return i < spec.inputs.size() ? spec.inputs[i] : spec.outputs[0]; }
  const Operand& operand(size_t i) const {
    return i < spec.inputs.size() ? spec.inputs[i] : spec.outputs[0];
  }
  bool is_product() const { return op->tiling == Tiling::kProduct; }
  bool Reduces(size_t loop) const {
    return uses.front().dims[loop] >= 0 && uses.back().dims[loop] == kNotAlongLoop;
  }
};

struct Nest {
  std::vector<Member> members;
  Shape blocks;  // Of each loop. Every dimension along it is a multiple of that long.

  bool HasProduct() const;
  bool IsReduced(size_t loop) const;
  // The tile that has `size` blocks of each loop from `start` on. Its inner values are dense.
  Nest Tile(const Shape& start, const Shape& size) const;
};

}  // namespace partita

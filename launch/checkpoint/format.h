// What saving and loading a checkpoint agree on. A checkpoint is a folder with a safetensors file
// from each rank that has written something, and an index of their pieces.
#pragma once

#include <cstdint>
#include <string_view>

#include "tensor/layout.h"

namespace partita {

inline constexpr int kCheckpointVersion = 1;
inline constexpr std::string_view kCheckpointIndex = "partita.index.json";

class PieceChecksum {
 public:
  explicit PieceChecksum(const Box& piece);

  void Add(std::string_view bytes);
  uint32_t value() const { return value_; }

 private:
  uint32_t value_ = 0;
};

// How ranks share a tensor that no plan has cut: evenly, unless it is small.
Layout EvenLayout(const TensorType& type, int ranks);

}  // namespace partita

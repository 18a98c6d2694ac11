// A window that slides along one axis, as in a convolution or a pooling.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "graph/attributes.h"
#include "tensor/layout.h"

namespace partita {

struct Sliding {
  int64_t window = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t before = 0;  // Padding.
  int64_t after = 0;
  int64_t count = 0;        // The positions of the output.
  bool transposed = false;  // The window slides over the output instead.

  int64_t span() const { return ((window - 1) * dilation) + 1; }
  Reach reach() const;
  // The input position that an output position meets at a tap of the window. It may be padding.
  std::optional<int64_t> Source(int64_t position, int64_t tap) const;
};

// All but the batch and the channels.
inline Shape Spatial(const Shape& shape) { return {shape.begin() + 2, shape.end()}; }

// One for each of the `spatial` dimensions, from ONNX's attributes of Conv, ConvTranspose or a
// pool.
std::vector<Sliding> SlidingsOf(const Shape& spatial, const Shape& windows,
                                const Attributes& attributes, bool transposed = false);

// Whether a Conv of such shards is faster by Winograd's algorithm, whose transforms must be shared
// by enough channels, filters and positions.
bool SuitsWinograd(const TensorType& weights, const Shape& output, const Attributes& attributes);

// From the attributes of the operator Pool.
Sliding PoolSliding(const Attributes& attributes);

}  // namespace partita

// The names of the forms in which products want their weights. The planner chooses among them, and
// engine/kernels/packing.h implements them. The name of a BlockFormat is one too.
#pragma once

#include <string_view>

#include "graph/define/block_formats.h"

namespace partita {

inline constexpr std::string_view kPanels = "panels";  // A matrix of floats, [depth, columns].
inline constexpr std::string_view kTurnedPanels = "turned panels";  // The panels of its transpose.
// Those for each matrix of [matrices, columns, depth]. A BlockFormat packs such a stack too.
inline constexpr std::string_view kStackedPanels = "stacked panels";
inline constexpr std::string_view kByteStrips =
    "byte strips";  // [depth, columns], of 8-bit integers.
inline constexpr std::string_view kScaleStrips = "scale strips";  // [columns, blocks].
inline constexpr std::string_view kByteFilters = "byte filters";  // A convolution's 8-bit weights.

// Whether single rows can be read out of a tensor of `dims` dimensions that is packed so.
constexpr bool KeepsRowsReadable(std::string_view packing, size_t dims) {
  const BlockFormat* format = FindBlockFormat(packing);
  return packing == kTurnedPanels || (format != nullptr && format->has_scales() && dims == 3);
}

}  // namespace partita

// The checks that all operators on quantised blocks share.
#pragma once

#include "graph/define/block_formats.h"
#include "graph/define/op.h"

namespace partita {

// The one that the attribute "format" names.
const BlockFormat& FormatOf(const Attributes& attributes);

// Checks that these are blocks of that format, and that it holds its own scales. Returns how many
// weights a block has.
int64_t CheckScaledBlocks(const Attributes& attributes, const TensorType& blocks);

}  // namespace partita

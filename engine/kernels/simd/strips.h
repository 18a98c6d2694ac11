// How narrow weights lie in memory. A "strip" has as many columns as a vector has floats, and holds
// them interleaved: first a word of each column, then the next word of each, and so on. One load
// then gives a word of every column, and the kernels never sum across a vector. The last strip is
// filled up with zeros.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tensor/view.h"

namespace partita {

int64_t StripColumns();

// A matrix of bytes is filled up to a depth that is a multiple of this.
inline constexpr int64_t kStripDepthUnit = 16;

// Interleaves the rows of `columns`, a matrix, element by element.
void PackElementStrips(const View& columns, std::byte* to);
// Interleaves the rows of `columns`, a matrix of bytes, four at a time. Signed bytes become
// unsigned, and 128 more.
void PackByteStrips(const View& columns, std::byte* to);

// Whether integer products use AVX-512's VNNI. A test may switch that off.
bool UsesVnni();
void AllowVnni(bool allowed);

}  // namespace partita

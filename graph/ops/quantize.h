// The terms from which the quantised operators are written.
#pragma once

#include "graph/define/term.h"

namespace partita {

// Input `first` in float32. The next two inputs are its scale and perhaps its zero point, and lists
// of those go along `axis`.
Term Dequantized(const Call& call, size_t first, int64_t axis = -1);
Term Dequantized(const Term& integers, const Term& scale, const std::optional<Term>& zero,
                 int64_t axis = -1);

// `x` by the scale that is input `first`, and the zero point after it. Without one it is `dtype`.
Term Quantized(const Term& x, const Call& call, size_t first, DType dtype);

}  // namespace partita

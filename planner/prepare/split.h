// Takes apart a product whose result is only read in slices, as that with a fused QKV weight is.
// Cut by columns, it would give one rank all the queries and another all the values. As three
// products, each is cut by heads, and nothing moves.
#pragma once

#include "planner/prepare/passes.h"

namespace partita {

// The pass. The nodes that it makes of "qkv" are "qkv/part0" and so on. A pin keeps a product
// whole.
void SplitFusedProducts(Preparation& work);

}  // namespace partita

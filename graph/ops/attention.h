// The terms from which the attention operators are written.
#pragma once

#include "graph/define/term.h"

namespace partita {

// [batch, positions, heads * size] becomes [batch, heads, positions, size], and back.
Term SplitHeads(const Term& x, int64_t heads);
Term JoinHeads(const Term& x);

// Attention in which query [batch, position] sees the keys from `starts` up to `ends`, which
// broadcast to that shape.
Term AttendWithin(const Term& query, const Term& key, const Term& value, const Term& starts,
                  const Term& ends, double scale, double softcap);

}  // namespace partita

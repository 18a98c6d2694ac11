// Replaces each request for gradients by the nodes that compute them.
#pragma once

#include "planner/prepare/passes.h"

namespace partita {

// The pass. It reads the tape, since a composition may have a gradient of its own, which its parts
// alone would not show.
void AnswerGradientRequests(Preparation& work);

}  // namespace partita

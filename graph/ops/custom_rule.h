// The sharding rule and the output types that a user writes for a custom operator.
#pragma once

#include <string>

#include "graph/define/op.h"

namespace partita {

// `rule` names the factor of each dimension, as in "m k, k n -> m n; whole k". A factor that no
// output has is summed, unless a clause gives it "max", "min", "product" or "whole". One that only
// some outputs have needs a clause, since the others may or may not depend on it. "_" is a whole
// factor of its own, and so is a factor that no input has. An empty rule leaves everything whole.
// `outputs` is CustomCall::outputs. Throws InputError.
Signature CustomSignature(const Types& inputs, const std::string& rule, const std::string& outputs);

}  // namespace partita

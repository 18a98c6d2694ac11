// What it takes to give each rank the halo that it lacks.
#pragma once

#include <optional>

#include "collectives/algorithm.h"

namespace partita {

// The effort of a hop that leaves each piece where it is and only adds halos, in closed form.
// Nothing if the hop does more than that. `bytes_handled` is left at 0.
std::optional<Effort> EffortOfHalos(const TensorType& type, const Hop& hop);

}  // namespace partita

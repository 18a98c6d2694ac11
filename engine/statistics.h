// A tensor's values in a few numbers.
#pragma once

#include <cstdint>
#include <limits>
#include <string>

#include "tensor/view.h"

namespace partita {

struct Statistics {
  int64_t count = 0;  // Of numbers; NaNs are only counted.
  int64_t nans = 0;
  double min = std::numeric_limits<double>::infinity();
  double max = -std::numeric_limits<double>::infinity();
  double sum = 0;

  void Add(const View& given);  // A complex number counts as its two parts.
};

std::string ToString(const Statistics& statistics);  // "min -1, max 2, mean 0.5, 0 NaN"

}  // namespace partita

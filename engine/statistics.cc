#include "engine/statistics.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "tensor/row_walk.h"

namespace partita {

void Statistics::Add(const View& given) {
  const View view = InParts(given);
  const RowWalk walk(view.window.shape, {view.window.strides});
  VisitDType(view.dtype, [&]<typename T>(std::type_identity<T>) {
    const T* elements = reinterpret_cast<const T*>(view.data());
    walk.ForEachElement([&](const RowWalk::Offsets& at) {
      const auto value = static_cast<double>(elements[at[0]]);
      if (std::isnan(value)) {
        ++nans;
        return;
      }
      ++count;
      min = std::min(min, value);
      max = std::max(max, value);
      sum += value;
    });
  });
}

std::string ToString(const Statistics& statistics) {
  if (statistics.count == 0) return fmt::format("no numbers, {} NaN", statistics.nans);
  return fmt::format("min {:g}, max {:g}, mean {:g}, {} NaN", statistics.min, statistics.max,
                     statistics.sum / static_cast<double>(statistics.count), statistics.nans);
}

}  // namespace partita

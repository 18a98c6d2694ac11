// Wall-clock time.
#pragma once

#include <chrono>

namespace partita {

// The seconds that `action` takes.
template <typename Action>
double Timed(const Action& action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace partita

// Keeps the libraries that kernels call from starting threads.
#pragma once

#include <omp.h>

namespace partita {

// Ranks and tiles already fill the cores. The setting is the host program's
// too, which gets it back.
class OneThread {
 public:
  OneThread() { omp_set_num_threads(1); }
  OneThread(const OneThread&) = delete;
  OneThread& operator=(const OneThread&) = delete;
  ~OneThread() { omp_set_num_threads(before_); }

 private:
  int before_ = omp_get_max_threads();
};

}  // namespace partita

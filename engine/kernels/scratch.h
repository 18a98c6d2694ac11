// Working memory for one call of a kernel.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tensor/tensor.h"

namespace partita {

// Each thread keeps what its kernels have used, so the next kernel finds it in the cache.
class ScratchSpace {
 public:
  explicit ScratchSpace(int64_t bytes);
  ScratchSpace(const ScratchSpace&) = delete;
  ScratchSpace& operator=(const ScratchSpace&) = delete;
  ~ScratchSpace();

  std::byte* data() const { return data_; }
  float* floats() const { return reinterpret_cast<float*>(data_); }

 private:
  std::byte* data_;
};

}  // namespace partita

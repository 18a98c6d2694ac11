#include "graph/tensor/tensor.h"

#include <fmt/core.h>

#include <array>
#include <new>
#include <stdexcept>

namespace partita {

Buffer Allocate(int64_t bytes) {
  constexpr std::align_val_t kAlign{kAlignment};
  void* memory = ::operator new(bytes, kAlign, std::nothrow);
  if (memory == nullptr) {
    throw std::runtime_error(fmt::format("out of memory: cannot allocate {}", FormatBytes(bytes)));
  }
  return {static_cast<std::byte*>(memory),
          [](std::byte* data) { ::operator delete(data, kAlign); }};
}

Tensor DenseCopy(const View& view) {
  Tensor tensor({view.dtype, view.window.shape});
  Copy(view, tensor.view());
  return tensor;
}

Tensor Scalar(DType dtype, double value) { return Tensor::Of({dtype, {}}, std::array{value}); }

}  // namespace partita

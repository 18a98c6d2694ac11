#include "tensor/tensor.h"

#include <fmt/core.h>
#include <sys/mman.h>

#include <array>
#include <new>
#include <stdexcept>

namespace partita {

// Large blocks ask for huge pages, which spare streamed weights a page walk every 4 KiB.
Buffer Allocate(int64_t bytes) {
  constexpr int64_t kHugePage = int64_t{2} << 20;
  const std::align_val_t alignment{
      static_cast<size_t>(bytes >= kHugePage ? kHugePage : kAlignment)};
  void* memory = ::operator new(bytes, alignment, std::nothrow);
  if (memory == nullptr) {
    throw std::runtime_error(fmt::format("out of memory: cannot allocate {}", FormatBytes(bytes)));
  }
  if (bytes >= kHugePage) madvise(memory, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  return {static_cast<std::byte*>(memory),
          [alignment](std::byte* data) { ::operator delete(data, alignment); }};
}

Tensor DenseCopy(const View& view) {
  Tensor tensor({view.dtype, view.window.shape});
  Copy(view, tensor.view());
  return tensor;
}

Tensor Scalar(DType dtype, double value) { return Tensor::Of({dtype, {}}, std::array{value}); }

}  // namespace partita

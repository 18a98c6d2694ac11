#include "engine/store/huge_pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <utility>

namespace partita {

Buffer HugePages::Take(int64_t bytes) {
  constexpr int64_t kChunkBytes = int64_t{64} << 20;
  // The last huge page is partly wasted, so a plan that loads little does without.
  constexpr int64_t kWorthAPage = int64_t{4} << 20;
  asked_ += bytes;
  if (asked_ < kWorthAPage || bytes > kChunkBytes / 4) return Allocate(bytes);
  bytes = RoundUp(bytes, kAlignment);
  if (!chunk_ || used_ + bytes > kChunkBytes) {
    chunk_ = Allocate(kChunkBytes);
    used_ = 0;
  }
  const int64_t start = std::exchange(used_, used_ + bytes);
  return {chunk_.get() + start, [chunk = chunk_, start, end = used_](std::byte* /*data*/) mutable {
            const int64_t page = getpagesize();
            const int64_t first = RoundUp(start, page);
            if (first < end)
              madvise(chunk.get() + first, (end - first) / page * page, MADV_DONTNEED);
            chunk = nullptr;  // A weak pointer to the buffer keeps this function alive.
          }};
}

}  // namespace partita

#include "tensor/source.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "tensor/file.h"
#include "tensor/remote.h"
#include "tensor/row_walk.h"

namespace partita {
namespace {

// Files are read with pread, never mapped: a mapped cut by columns would touch every page.
constexpr int64_t kStagingBytes = int64_t{1} << 20;
// Reading over a gap this small costs less than another system call.
constexpr int64_t kSmallGapBytes = 256;

// Reorders the dimensions of both windows so that `file` runs forwards through the file.
void PutInFileOrder(Window& file, Window& memory) {
  std::vector<size_t> order(file.shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(),
                           [&](size_t d) { return std::abs(file.strides[d]); });
  const Window before = file;
  for (Window* window : {&file, &memory}) {
    Window sorted{{}, {}, window->offset};
    for (const size_t d : order) {
      const bool backwards = before.strides[d] < 0;
      if (backwards) sorted.offset += (window->shape[d] - 1) * window->strides[d];
      sorted.shape.push_back(window->shape[d]);
      sorted.strides.push_back(backwards ? -window->strides[d] : window->strides[d]);
    }
    *window = sorted;
  }
}

// Reads a window that is in file order into consecutive memory.
void ReadPacked(const InputFile& file, const Source& source, const Window& window,
                std::byte* into) {
  const int64_t size = SizeOf(source.dtype);
  const int64_t start = source.position + (window.offset * size);
  const int64_t count = NumElements(window.shape);
  const int64_t span = ExtentOf(window);
  const RowWalk walk(window.shape, {window.strides});
  const int64_t run = walk.step(0) == 1 ? walk.length() : 1;
  if (run < count && (span - count) * size <= count / run * kSmallGapBytes) {
    const Buffer spanned = Allocate(span * size);
    file.Read(start, spanned.get(), span * size);
    Copy({source.dtype, spanned.get(), {window.shape, window.strides}},
         {source.dtype, into, DenseWindow(window.shape)});
    return;
  }
  walk.ForEach([&](const RowWalk::Offsets& at) {
    for (int64_t i = 0; i < walk.length(); i += run, into += run * size) {
      file.Read(start + ((at[0] + (i * walk.step(0))) * size), into, run * size);
    }
  });
}

}  // namespace

Source InMemory(const Tensor& tensor) {
  return {.dtype = tensor.type().dtype, .window = tensor.view().window, .buffer = tensor.buffer()};
}

Source InFile(const TensorType& type, const std::string& path, int64_t position) {
  return {
      .dtype = type.dtype, .window = DenseWindow(type.shape), .path = path, .position = position};
}

void ReadBox(const Source& source, const Box& box, const View& into) {
  if (box.empty()) return;
  Window window = Crop(source.window, box);
  if (source.buffer) {
    Copy({source.dtype, source.buffer.get(), window}, into);
    return;
  }
  View target = into;
  PutInFileOrder(window, target.window);
  if (RemoteFiles* remote = RemoteFor(source.path)) {
    remote->Read({source.dtype, window, nullptr, source.path, source.position}, target);
    return;
  }
  const InputFile file(source.path);
  // A slab is sized so that it fits the staging memory even if its small gaps are read with it.
  const int64_t size = SizeOf(source.dtype);
  const int64_t spread =
      std::clamp<int64_t>(ExtentOf(window) / NumElements(window.shape), 1, kSmallGapBytes / size);
  ForEachSlab(window.shape, kStagingBytes / size / spread, [&](const Box& slab) {
    const View part = Crop(target, slab);
    if (IsDense(part.window)) {
      ReadPacked(file, source, Crop(window, slab), part.data());
    } else {
      const Tensor staged({source.dtype, slab.shape});
      ReadPacked(file, source, Crop(window, slab), staged.buffer().get());
      Copy(staged.view(), part);
    }
  });
}

Tensor ReadWhole(const Source& source) {
  Tensor tensor(source.type());
  ReadBox(source, WholeBox(source.window.shape), tensor.view());
  return tensor;
}

Feed FeedFrom(Source source) {
  return [source = std::move(source)](const Box& box, const View& into) {
    ReadBox(source, box, into);
  };
}

}  // namespace partita

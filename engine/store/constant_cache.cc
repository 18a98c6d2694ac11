#include "engine/store/constant_cache.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "engine/kernels/simd/panel_gemm.h"
#include "proto/codec.h"
#include "tensor/file.h"

namespace partita {
namespace {

// A slab at a time, in the order of the file, so that the shard is never held twice.
Buffer ReadInPanels(const Source& source, const Box& box) {
  constexpr int64_t kSlabElements = int64_t{1} << 17;
  const int64_t bytes = NumElements(box.shape) * int64_t{sizeof(float)};
  Buffer packed = Allocate(bytes + kPackedSlackBytes);
  std::memset(packed.get() + bytes, 0, kPackedSlackBytes);
  const bool by_columns = std::abs(source.window.strides[1]) > std::abs(source.window.strides[0]);
  const Shape order = by_columns ? Shape{box.shape[1], box.shape[0]} : box.shape;
  ForEachSlab(order, kSlabElements, [&](Box slab) {
    const Tensor values({DType::kFloat32, slab.shape});
    View view = values.view();
    if (by_columns) {
      for (Shape* pair : {&slab.offset, &slab.shape, &view.window.shape, &view.window.strides})
        std::ranges::reverse(*pair);
    }
    ReadBox(source, {{box.offset[0] + slab.offset[0], box.offset[1] + slab.offset[1]}, slab.shape},
            view);
    PackInto(view, slab, box.shape, packed.get());
  });
  return packed;
}

Buffer ReadShard(const Source& source, const Shard& shard) {
  if (shard.packed) return ReadInPanels(source, shard.box);
  const Tensor values({shard.type.dtype, shard.box.shape});
  ReadBox(source, shard.box, values.view());
  return values.buffer();
}

}  // namespace

Buffer ConstantCache::Load(const pb::Tensor& constant, const Shard& shard) {
  const std::string& path = constant.source().path();
  if (path.empty()) return ReadShard(SourceOf(constant), shard);
  std::weak_ptr<std::byte>& known = shards_[InputFile(path).stamp() + constant.SerializeAsString()];
  Buffer loaded = known.lock();
  if (!loaded) known = loaded = ReadShard(SourceOf(constant), shard);
  return loaded;
}

}  // namespace partita

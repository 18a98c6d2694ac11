#include "engine/store/weight_store.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "engine/kernels/packing.h"
#include "engine/kernels/simd/panel_gemm.h"
#include "engine/store/huge_pages.h"
#include "graph/define/packings.h"
#include "proto/codec.h"
#include "tensor/file.h"

namespace partita {
namespace {

Buffer ReadAs(Source shard, std::string_view packing, const Allocator& allocate = Allocate) {
  if (packing.empty()) return ReadWhole(shard).buffer();
  if (packing == kTurnedPanels) {
    shard.window = Turned(shard.window);
    packing = kPanels;
  }
  const Shape& strides = shard.window.strides;
  const bool by_columns =
      (packing == kPanels || packing == kByteStrips) && std::abs(strides[1]) > std::abs(strides[0]);
  return Pack(packing, shard.type(), FeedFrom(shard), by_columns, allocate);
}

Buffer ReadConstant(const pb::Tensor& constant, const Shard& shard, const Allocator& allocate) {
  Source source = SourceOf(constant);
  source.window = Crop(source.window, shard.box);
  return ReadAs(source, shard.packing, allocate);
}

}  // namespace

std::vector<Buffer> WeightStore::Load(const pb::Plan& plan, const std::vector<Shard>& shards) {
  std::vector<Buffer> buffers(shards.size());
  std::map<std::string, std::string> stamps;
  const size_t before = shards_.size();
  std::vector<int> constants;
  double bytes = 1;
  for (int t = 0; t < plan.tensors_size(); ++t) {
    if (plan.tensors(t).storage() != pb::Tensor::constant) continue;
    constants.push_back(t);
    bytes += static_cast<double>(shards[t].bytes());
  }
  HugePages pages;
  const Allocator allocate = [&pages](int64_t size) { return pages.Take(size); };
  double done = 0;
  for (const int t : constants) {
    const pb::Tensor& tensor = plan.tensors(t);
    progress_ = std::exchange(done, done + static_cast<double>(shards[t].bytes())) / bytes;
    const std::string& path = tensor.source().path();
    if (path.empty() || shards[t].box.empty()) {
      buffers[t] = ReadConstant(tensor, shards[t], Allocate);
      continue;
    }
    if (!stamps.contains(path)) stamps[path] = InputFile(path).stamp();
    const Box& box = shards[t].box;
    std::weak_ptr<std::byte>& known =
        shards_[stamps[path] + tensor.dtype() + ToString(box.offset) + ToString(box.shape) +
                tensor.packing() + tensor.source().SerializeAsString()];
    buffers[t] = known.lock();
    if (!buffers[t]) known = buffers[t] = ReadConstant(tensor, shards[t], allocate);
  }
  if (shards_.size() > before)
    std::erase_if(shards_, [](const auto& entry) { return entry.second.expired(); });
  return buffers;
}

ShardedTensor Repacked(const ShardedTensor& tensor, const std::string& packing) {
  if (tensor.packing == packing) return tensor;
  Tensor dense({tensor.type.dtype, tensor.box.shape}, tensor.buffer);
  if (!tensor.packing.empty()) {
    dense = Tensor(dense.type());
    View view = dense.view();
    if (tensor.packing == kTurnedPanels) view = Turned(view);
    UnpackInto(tensor.buffer.get(), WholeBox(view.window.shape), view.window.shape, view);
  }
  return {tensor.type, tensor.layout, tensor.box,
          packing.empty() ? dense.buffer() : ReadAs(InMemory(dense), packing), packing};
}

}  // namespace partita

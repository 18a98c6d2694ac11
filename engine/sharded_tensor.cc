#include "engine/sharded_tensor.h"

#include <exception>
#include <utility>
#include <vector>

namespace partita {
namespace {

constexpr int64_t kSlabBytes = int64_t{8} << 20;

// Fills `values` from `holders`, whose boxes together cover the tensor.
void Collect(Communicator& comm, const ShardedTensor& tensor, const std::vector<int>& holders,
             const Box& slab, const Tensor& values) {
  std::vector<Message> sends;
  std::vector<Message> receives;
  for (const int holder : holders) {
    if (comm.rank() != 0 && comm.rank() != holder) continue;
    const Box part = Intersect(slab, BoxOf(tensor.type.shape, tensor.layout, holder));
    if (comm.rank() != 0) {
      sends.push_back({0, Crop(tensor.view(), Relative(part, tensor.box))});
    } else if (holder != 0) {
      receives.push_back({holder, Crop(values.view(), Relative(part, slab))});
    } else {
      Copy(Crop(tensor.view(), Relative(part, tensor.box)),
           Crop(values.view(), Relative(part, slab)));
    }
  }
  comm.Exchange(std::move(sends), std::move(receives));
}

}  // namespace

Feed FeedFrom(Source source) {
  return [source = std::move(source)](const Box& box, const View& into) {
    ReadBox(source, box, into);
  };
}

ShardedTensor LoadShard(const TensorType& type, const Layout& layout, int rank, const Feed& feed) {
  const Box box = BoxOf(type.shape, layout, rank);
  const ShardedTensor tensor = {type, layout, box,
                                Allocate(NumElements(box.shape) * SizeOf(type.dtype))};
  feed(box, tensor.view());
  return tensor;
}

void GatherSlabs(Communicator& comm, const ShardedTensor& tensor,
                 const std::function<void(const Box& slab, const Tensor& values)>& visit) {
  const DType dtype = tensor.type.dtype;
  const bool root = comm.rank() == 0;
  const Axes cut = CutAxes(tensor.layout);
  std::exception_ptr failure;
  ForEachSlab(tensor.type.shape, kSlabBytes / SizeOf(dtype), [&](const Box& slab) {
    const TensorType type = {dtype, root ? slab.shape : Shape{0}};
    const Tensor values(type);
    for (const int first : GroupOf(tensor.layout.partial, 0)) {
      const Tensor term = first == 0 ? values : Tensor(type);
      Collect(comm, tensor, GroupOf(cut, first), slab, term);
      if (first != 0) Accumulate(tensor.layout.reduction, term.view(), values.view());
    }
    try {
      if (root && !failure) visit(slab, values);
    } catch (...) {
      failure = std::current_exception();
    }
  });
  if (failure) std::rethrow_exception(failure);
}

Tensor GatherWhole(Communicator& comm, const ShardedTensor& tensor) {
  Tensor whole({tensor.type.dtype, comm.rank() == 0 ? tensor.type.shape : Shape{0}});
  GatherSlabs(comm, tensor, [&](const Box& slab, const Tensor& values) {
    Copy(values.view(), Crop(whole.view(), slab));
  });
  return whole;
}

}  // namespace partita

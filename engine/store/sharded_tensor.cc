#include "engine/store/sharded_tensor.h"

#include <exception>
#include <sstream>
#include <utility>
#include <vector>

#include "collectives/collectives.h"
#include "collectives/control.h"
#include "engine/store/parcels.h"

namespace partita {
namespace {

// Within `group`, each rank has the box that `held` gives, and gets the one that `wanted` gives.
void Regroup(Communicator& comm, const Group& group, const std::function<Box(int rank)>& held,
             const View& from, const std::function<Box(int rank)>& wanted, const View& into) {
  const Box own = held(comm.rank());
  const Box needed = wanted(comm.rank());
  std::vector<View> sends;
  std::vector<View> receives;
  for (const int member : group.ranks) {
    sends.push_back(Crop(from, Relative(Intersect(own, wanted(member)), own)));
    receives.push_back(Crop(into, Relative(Intersect(needed, held(member)), needed)));
  }
  AllToAll(comm, group, sends, receives);
}

// Fills `values` from `holders`, whose boxes together cover the tensor.
void CollectOnRoot(Communicator& comm, const ShardedTensor& tensor, const std::vector<int>& holders,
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

ShardedTensor LoadShard(const TensorType& type, const Layout& layout, int rank, const Feed& feed) {
  const Box box = BoxOf(type.shape, layout, rank);
  const ShardedTensor tensor = {type, layout, box,
                                Allocate(NumElements(box.shape) * SizeOf(type.dtype))};
  feed(box, tensor.view());
  return tensor;
}

void Collect(Communicator& comm, const ShardedTensor& tensor,
             const std::function<Box(int rank)>& wanted, const View& into) {
  Deliver(comm, ParcelsOf(tensor.type.shape, tensor.layout, {0, comm.size()}, wanted, comm.rank()),
          tensor.view(), tensor.box, into, wanted(comm.rank()));
}

ShardedTensor Reshard(Communicator& comm, const ShardedTensor& tensor, const Layout& layout) {
  return LoadShard(tensor.type, layout, comm.rank(), [&](const Box& /*box*/, const View& into) {
    Collect(comm, tensor, [&](int rank) { return BoxOf(tensor.type.shape, layout, rank); }, into);
  });
}

ShardedTensor JoinRows(Communicator& comm, const Tensor& own) {
  std::string counts;
  for (const std::string& count : GatherToRoot(comm, std::to_string(own.type().shape[0])))
    counts += count + ' ';
  std::istringstream rows(Broadcast(comm, counts));
  TensorType type = own.type();
  type.shape[0] = 0;
  std::vector<Box> held(comm.size(), WholeBox(type.shape));
  for (Box& box : held) {
    rows >> box.shape[0];
    box.offset[0] = type.shape[0];
    type.shape[0] += box.shape[0];
  }
  const Axes all = {{comm.size(), 1}};
  Layout layout = WholeLayout(type.shape.size());
  layout.dims[0] = MakeCut(type.shape[0], all);
  return LoadShard(type, layout, comm.rank(), [&](const Box& /*box*/, const View& into) {
    Regroup(
        comm, Group(all, comm.rank()), [&](int rank) { return held[rank]; }, own.view(),
        [&](int rank) { return BoxOf(type.shape, layout, rank); }, into);
  });
}

void GatherSlabs(Communicator& comm, const ShardedTensor& tensor,
                 const std::function<void(const Box& slab, const Tensor& values)>& visit) {
  const DType dtype = tensor.type.dtype;
  const bool root = comm.rank() == 0;
  std::exception_ptr failure;
  ForEachSlab(tensor.type.shape, kSlabBytes / SizeOf(dtype), [&](const Box& slab) {
    const TensorType type = {dtype, root ? slab.shape : Shape{0}};
    const Tensor values(type);
    for (const int first : GroupOf(tensor.layout.partial, 0)) {
      const Tensor term = first == 0 ? values : Tensor(type);
      CollectOnRoot(comm, tensor, HoldersFor(tensor.layout, first), slab, term);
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

}  // namespace partita

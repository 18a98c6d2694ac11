#include "engine/owners/by_owner.h"

#include <algorithm>
#include <cstring>

#include "engine/kernels/rows.h"
#include "engine/kernels/scratch.h"
#include "engine/owners/pattern.h"
#include "proto/codec.h"

namespace partita {
namespace {

// Rows travel in parcels of about this size, so that the buffers stay small and cached.
constexpr int64_t kParcelBytes = 256 << 10;

// The table's shard is [outer, rows, row], and the slices are [outer, indices, row].
class ByOwner {
 public:
  ByOwner(Communicator& comm, RowPattern pattern, const RowLookup& lookup, bool sums)
      : comm_(comm),
        pattern_(std::move(pattern)),
        lookup_(lookup),
        sums_(sums),
        row_bytes_(lookup.row * SizeOf(lookup.dtype)),
        parcel_rows_(
            std::max<int64_t>(kParcelBytes / std::max<int64_t>(row_bytes_ * lookup.outer, 1), 1)),
        add_(sums ? AccumulateRowFor(Reduction::kSum, lookup.dtype) : nullptr) {}

  // In round d, each member sends to the one d ahead of it. So sums are added in one fixed order.
  void operator()(Pointers data, const KernelContext& /*context*/) {
    if (lookup_.index_dtype == DType::kInt32) {
      pattern_.Update(std::span(reinterpret_cast<const int32_t*>(data[1]), lookup_.indices));
    } else {
      pattern_.Update(std::span(reinterpret_cast<const int64_t*>(data[1]), lookup_.indices));
    }
    (sums_ ? SumRows : TakeRows)(lookup_, data);
    const Group& group = pattern_.group();
    const size_t members = group.ranks.size();
    for (size_t d = 1; d < members; ++d)
      Round((group.self + d) % members, (group.self + members - d) % members, data);
    pattern_.Check();
  }

 private:
  // A parcel is [rows, outer, row].
  void Round(size_t to, size_t from, Pointers data) const {
    const Neighbour& ahead = pattern_.neighbour(to);
    const Neighbour& behind = pattern_.neighbour(from);
    const int64_t sent = sums_ ? ahead.slots() : std::ssize(ahead.served);
    const int64_t received = sums_ ? std::ssize(behind.served) : behind.slots();
    const int64_t bytes = row_bytes_ * lookup_.outer;
    const ScratchSpace outgoing(std::min(sent, parcel_rows_) * bytes);
    const ScratchSpace incoming(std::min(received, parcel_rows_) * bytes);
    for (int64_t first = 0; first < std::max(sent, received); first += parcel_rows_) {
      const Span out = {first, std::clamp(sent, first, first + parcel_rows_)};
      const Span in = {first, std::clamp(received, first, first + parcel_rows_)};
      if (sums_) {
        if (out.size() > 0) std::memset(outgoing.data(), 0, out.size() * bytes);
        ForEachPick(ahead, out, data[0], outgoing.data(),
                    [&](auto* slice, auto* parcel) { Add(slice, parcel); });
      } else {
        ForEachServed(ahead, out, data[0], outgoing.data(),
                      [&](auto* row, auto* parcel) { std::memcpy(parcel, row, row_bytes_); });
      }
      comm_.Exchange({{pattern_.group().ranks[to],
                       {DType::kUInt8, outgoing.data(), DenseWindow({out.size() * bytes})}}},
                     {{pattern_.group().ranks[from],
                       {DType::kUInt8, incoming.data(), DenseWindow({in.size() * bytes})}}});
      if (sums_) {
        ForEachServed(behind, in, data[2], incoming.data(),
                      [&](auto* row, auto* parcel) { Add(parcel, row); });
      } else {
        ForEachPick(behind, in, data[2], incoming.data(),
                    [&](auto* slice, auto* parcel) { std::memcpy(slice, parcel, row_bytes_); });
      }
    }
  }

  void Add(const std::byte* more, std::byte* total) const { add_(more, 1, total, 1, lookup_.row); }

  template <typename Visit>
  void ForEachPick(const Neighbour& neighbour, const Span& slots, std::byte* slices,
                   std::byte* parcel, Visit visit) const {
    const std::vector<Pick>& picks = neighbour.picks;
    for (auto pick = std::ranges::lower_bound(picks, slots.start, {}, &Pick::slot);
         pick != picks.end() && pick->slot < slots.end; ++pick) {
      for (int64_t o = 0; o < lookup_.outer; ++o) {
        visit(slices + (((o * lookup_.indices) + pick->position) * row_bytes_),
              parcel + ((((pick->slot - slots.start) * lookup_.outer) + o) * row_bytes_));
      }
    }
  }

  template <typename Visit>
  void ForEachServed(const Neighbour& neighbour, const Span& slots, std::byte* table,
                     std::byte* parcel, Visit visit) const {
    for (int64_t slot = slots.start; slot < slots.end; ++slot) {
      for (int64_t o = 0; o < lookup_.outer; ++o, parcel += row_bytes_)
        visit(table + (((o * lookup_.held) + neighbour.served[slot]) * row_bytes_), parcel);
    }
  }

  Communicator& comm_;
  RowPattern pattern_;
  RowLookup lookup_;
  bool sums_;
  int64_t row_bytes_;
  int64_t parcel_rows_;
  AccumulateRow add_;
};

}  // namespace

StepKernel MakeKernelByOwner(Communicator& comm, const pb::Plan& plan,
                             const std::vector<Shard>& shards, const pb::Step& step) {
  const pb::Op& op = plan.ops(step.index());
  const bool sums = op.type() == "SumAt";
  const Shard& table = shards[sums ? step.outputs(0) : step.inputs(0)];
  const Shard& indices = shards[step.inputs(1)];
  const int64_t axis = IntAttribute(AttributesOf(op), "axis");
  const Group group(AxesOf(op.exchange().group_axes()), comm.rank());
  std::vector<Span> spans;
  for (const int member : group.ranks) {
    const Box box = BoxOf(table.type.shape, table.layout, member);
    spans.push_back({box.offset[axis], box.offset[axis] + box.shape[axis]});
  }
  RowLookup lookup =
      RowLookupOf(table.type, table.box, axis, {indices.type.dtype, indices.box.shape});
  lookup.checks = false;
  return {ByOwner(comm, RowPattern(comm, group, std::move(spans), lookup.rows), lookup, sums),
          {step.inputs(0), step.inputs(1), step.outputs(0)}};
}

}  // namespace partita

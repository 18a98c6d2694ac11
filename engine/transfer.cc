#include "engine/transfer.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "collectives/algorithm.h"
#include "collectives/background.h"
#include "engine/kernels/scratch.h"
#include "proto/codec.h"

namespace partita {
namespace {

// For each member, the part of `own` that lies in the member's box of `other`.
std::vector<View> Overlaps(const Group& group, const Shard& own, const Shard& other) {
  const View whole = {own.type.dtype, nullptr, {own.box.shape, own.window.strides}};
  std::vector<View> parts;
  for (const int member : group.ranks) {
    const Box part = Intersect(own.box, BoxOf(other.type.shape, other.layout, member));
    parts.push_back(Crop(whole, Relative(part, own.box)));
  }
  return parts;
}

// The member of the group that has the same piece in `theirs` as this rank has in `mine`.
size_t Partner(const Group& group, const Layout& mine, const Layout& theirs) {
  const int piece = IndexOf(CutAxes(mine), group.ranks[group.self]);
  const Axes axes = CutAxes(theirs);
  return std::ranges::find(group.ranks, piece, [&](int member) { return IndexOf(axes, member); }) -
         group.ranks.begin();
}

// Its views have no memory yet. Bind gives them that, for each call.
Collective CollectiveOf(const pb::Transfer& transfer, const Shard& from, const Shard& to,
                        int rank) {
  Group group(AxesOf(transfer.group_axes()), rank);
  group.by_hosts = transfer.by_hosts();
  return {group,
          from.layout.reduction,
          Partner(group, from.layout, to.layout),
          Partner(group, to.layout, from.layout),
          Overlaps(group, from, to),
          Overlaps(group, to, from)};
}

void Bind(Collective& call, std::byte* from, std::byte* to) {
  for (View& view : call.sends) view.base = from;
  for (View& view : call.receives) view.base = to;
}

// Lays out the sends, or the receives, of several collectives in one buffer. All that goes to one
// member lies together, and so is one message.
class Packing {
 public:
  using Side = std::vector<View> Collective::*;

  // Unless `all_members`, the collective uses this rank's own entry alone.
  Packing(const std::vector<Collective>& parts, Side side, bool all_members) : side_(side) {
    const Group& group = parts[0].group;
    const DType dtype = parts[0].sends[0].dtype;
    for (size_t member = 0; member < group.ranks.size(); ++member) {
      const int64_t start = elements_;
      for (size_t p = 0; p < parts.size() && (all_members || member == group.self); ++p) {
        const View& view = (parts[p].*side)[member];
        pieces_.push_back({p, member, DenseWindow(view.window.shape)});
        pieces_.back().window.offset = std::exchange(elements_, elements_ + view.size());
      }
      messages_.push_back({dtype, nullptr, {{elements_ - start}, {1}, start}});
    }
  }

  const std::vector<View>& messages() const { return messages_; }
  int64_t bytes() const { return elements_ * SizeOf(messages_[0].dtype); }

  // Calls `visit(view, its place in the buffer)` for each view of the parts.
  template <typename Visit>
  void ForEach(const std::vector<Collective>& parts, std::byte* buffer, Visit visit) const {
    for (const auto& [part, member, window] : pieces_) {
      const View& view = (parts[part].*side_)[member];
      visit(view, View{view.dtype, buffer, window});
    }
  }

 private:
  struct Piece {
    size_t part;
    size_t member;
    Window window;
  };

  Side side_;
  std::vector<Piece> pieces_;
  std::vector<View> messages_;
  int64_t elements_ = 0;
};

// Runs several collectives as one. The kernel takes each part's input and output.
Kernel MergedKernel(Communicator& comm, const Algorithm& algorithm, std::vector<Collective> parts) {
  Collective whole = parts[0];
  const Packing out(parts, &Collective::sends, algorithm.uses_all_sends);
  const Packing in(parts, &Collective::receives, algorithm.uses_all_receives);
  whole.sends = out.messages();
  whole.receives = in.messages();
  return [=, &comm](Pointers data, const KernelContext& /*context*/) mutable {
    const ScratchSpace outgoing(out.bytes());
    const ScratchSpace incoming(in.bytes());
    const ScratchSpace scratch(2 * out.bytes());
    for (size_t p = 0; p < parts.size(); ++p) Bind(parts[p], data[2 * p], data[(2 * p) + 1]);
    out.ForEach(parts, outgoing.data(), [](const View& own, const View& at) { Copy(own, at); });
    Bind(whole, outgoing.data(), incoming.data());
    algorithm.run(comm, whole, {scratch.data(), static_cast<size_t>(2 * out.bytes())});
    in.ForEach(parts, incoming.data(), [](const View& own, const View& at) { Copy(at, own); });
  };
}

}  // namespace

StepKernel MakeTransfer(Communicator& comm, const pb::Plan& plan, const std::vector<Shard>& shards,
                        int step, std::unique_ptr<Flight>& background) {
  std::vector<Collective> parts;
  std::vector<int> operands;
  for (int s = StepsRunWith(plan, step).first; s <= step; ++s) {
    const int from = plan.steps(s).inputs(0);
    const int to = plan.steps(s).outputs(0);
    parts.push_back(
        CollectiveOf(plan.transfers(plan.steps(s).index()), shards[from], shards[to], comm.rank()));
    operands.insert(operands.end(), {from, to});
  }
  const pb::Transfer::Kind kind = plan.transfers(plan.steps(step).index()).kind();
  const Algorithm& algorithm = AlgorithmOf(static_cast<Pattern>(kind));
  if (parts.size() > 1) return {MergedKernel(comm, algorithm, std::move(parts)), operands};
  size_t scratch_bytes = 0;
  if (plan.steps(step).outputs_size() > 1) {
    operands.push_back(plan.steps(step).outputs(1));
    scratch_bytes = shards[operands.back()].bytes();
  }
  return {
      [&comm, &background, waits = plan.steps(step).ends_before() == 0, algorithm, scratch_bytes,
       only = std::move(parts[0])](Pointers data, const KernelContext& /*context*/) mutable {
        Bind(only, data[0], data[1]);
        const auto run = [&](Communicator& on) {
          algorithm.run(on, only, {data.back(), scratch_bytes});
        };
        if (waits) {
          run(comm);
        } else {
          background = StartInBackground(comm, run);
        }
      },
      operands};
}

}  // namespace partita

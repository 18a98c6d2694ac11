#include "engine/tiles/tiled_kernel.h"

#include <algorithm>
#include <array>
#include <exception>
#include <optional>
#include <utility>

#include "engine/kernels/scratch.h"
#include "engine/tiles/stages.h"
#include "engine/tiles/tile_size.h"

namespace partita {
namespace {

// A loop with more than one tile.
struct CutLoop {
  size_t loop = 0;
  int64_t tiles = 1;
  // How many of its tiles need kernels of their own. Where a kernel reads through a reach, all do.
  // Otherwise all are alike, except perhaps a shorter last one.
  int64_t kinds = 1;
  Shape bytes;  // From one tile to the next, for each use.

  int64_t KindOf(int64_t tile) const { return std::max<int64_t>(tile - (tiles - kinds), 0); }
};

class TiledKernel {
 public:
  TiledKernel(const Nest& nest, const TileSize& size)
      : staging_(StagingOf(nest)), threads_(size.threads) {
    // Reduced loops go innermost, so that one set of totals is alive at a time.
    for (const bool reduced : {false, true}) {
      for (size_t l = 0; l < nest.blocks.size(); ++l) {
        if (nest.IsReduced(l) != reduced || size.blocks[l] == nest.blocks[l]) continue;
        loops_.push_back(Describe(nest, l, size.blocks[l]));
        (reduced ? reduced_tiles_ : parallel_tiles_) *= loops_.back().tiles;
      }
    }
    for (size_t s = 0; s < staging_.stages.size() && reduced_tiles_ > 1; ++s) {
      if (nest.members[staging_.stages[s].last_member()].Reduces(loops_.back().loop)) summing_ = s;
    }
    PlaceInnerValues(nest.Tile(Shape(size.blocks.size()), size.blocks));
    MakeKernels(nest, size.blocks);
  }

  void operator()(Pointers data, const KernelContext& context) const {
    if (threads_ == 1) {
      RunTiles(data, context, 0, parallel_tiles_);
      return;
    }
    std::exception_ptr failure;
    // In a few lots for each thread, so that one whose core is slower takes fewer.
    const int64_t lots = std::min<int64_t>(parallel_tiles_, int64_t{8} * threads_);
#pragma omp parallel for num_threads(threads_) schedule(dynamic)
    for (int64_t t = 0; t < lots; ++t) {
      try {
        RunTiles(data, context, parallel_tiles_ * t / lots, parallel_tiles_ * (t + 1) / lots);
      } catch (...) {
#pragma omp critical
        failure = std::current_exception();
      }
    }
    if (failure) std::rethrow_exception(failure);
  }

 private:
  static constexpr int64_t kOutside = -1;

  static CutLoop Describe(const Nest& nest, size_t l, int64_t size) {
    CutLoop cut = {l, DivideUp(nest.blocks[l], size), nest.blocks[l] % size == 0 ? 1 : 2};
    for (const Member& member : nest.members) {
      for (size_t i = 0; i < member.uses.size(); ++i) {
        const Operand& operand = member.operand(i);
        const int dim = member.uses[i].dims[l];
        if (dim == kThroughReach) cut.kinds = cut.tiles;
        const bool moves = dim >= 0 && member.uses[i].inner == kOuter;
        cut.bytes.push_back(moves ? operand.box.shape[dim] / nest.blocks[l] * size *
                                        operand.strides[dim] * SizeOf(operand.whole.dtype)
                                  : 0);
      }
    }
    return cut;
  }

  // The scratch memory holds the slots, the running totals, and the pointers of the current tile.
  void PlaceInnerValues(const Nest& tile) {
    int64_t slot_bytes = 0;
    for (const Member& member : tile.members) {
      const Operand& output = member.spec.outputs[0];
      if (!staging_.slots.contains(member.uses.back().inner)) continue;
      slot_bytes = std::max(slot_bytes, NumElements(output.box.shape) * SizeOf(output.whole.dtype));
    }
    slot_bytes = RoundUp(slot_bytes, kAlignment);
    for (const Member& member : tile.members) {
      for (const Use& use : member.uses) {
        const auto slot = staging_.slots.find(use.inner);
        places_.push_back(slot == staging_.slots.end() ? kOutside : slot->second * slot_bytes);
      }
    }
    pointers_at_ = totals_at_ = staging_.slot_count * slot_bytes;
    if (!summing_) return;
    const Member& sum = tile.members[staging_.stages[*summing_].last_member()];
    pointers_at_ += RoundUp(NumElements(sum.spec.outputs[0].box.shape) * kBytesOfTotal, kAlignment);
  }

  void MakeKernels(const Nest& nest, const Shape& full) {
    int64_t kinds = 1;
    for (const CutLoop& cut : loops_) kinds *= cut.kinds;
    for (int64_t kind = 0; kind < kinds; ++kind) {
      Shape start(full.size());
      Shape size = full;
      int64_t rest = kind;
      for (auto cut = loops_.rbegin(); cut != loops_.rend(); rest /= (cut++)->kinds) {
        const size_t l = cut->loop;
        start[l] = ((rest % cut->kinds) + cut->tiles - cut->kinds) * full[l];
        size[l] = std::min(full[l], nest.blocks[l] - start[l]);
      }
      const Nest tile = nest.Tile(start, size);
      for (const Stage& stage : staging_.stages)
        kernels_.push_back(MakeStageKernel(tile, staging_, stage));
    }
  }

  void RunTiles(Pointers data, const KernelContext& context, int64_t first, int64_t end) const {
    const size_t uses = places_.size();
    const ScratchSpace scratch(pointers_at_ + static_cast<int64_t>(uses * sizeof(std::byte*)));
    const std::span pointers(reinterpret_cast<std::byte**>(scratch.data() + pointers_at_), uses);
    for (size_t u = 0; u < uses; ++u)
      pointers[u] = places_[u] == kOutside ? data[u] : scratch.data() + places_[u];
    const auto move = [&](const CutLoop& cut, int64_t tiles) {
      for (size_t u = 0; u < uses; ++u) pointers[u] += tiles * cut.bytes[u];
    };
    std::array<int64_t, kMaxDims> index{};
    int64_t rest = first * reduced_tiles_;
    for (size_t l = loops_.size(); l-- > 0 && rest > 0; rest /= loops_[l].tiles)
      move(loops_[l], index[l] = rest % loops_[l].tiles);
    KernelContext summing = context;
    for (int64_t tile = first; tile < end; ++tile) {
      for (int64_t term = 0; term < reduced_tiles_; ++term) {
        int64_t kind = 0;
        for (size_t l = 0; l < loops_.size(); ++l)
          kind = (kind * loops_[l].kinds) + loops_[l].KindOf(index[l]);
        summing.running = {scratch.data() + totals_at_, term == 0, term + 1 == reduced_tiles_};
        RunStages(kind, pointers, context, summing);
        for (size_t l = loops_.size(); l-- > 0;) {
          const bool wraps = ++index[l] == loops_[l].tiles;
          move(loops_[l], wraps ? 1 - loops_[l].tiles : 1);
          if (!wraps) break;
          index[l] = 0;
        }
      }
    }
  }

  // `summing` is the context of the stage whose reduction spans several tiles.
  void RunStages(int64_t kind, Pointers pointers, const KernelContext& context,
                 const KernelContext& summing) const {
    const Kernel* kernel = &kernels_[kind * staging_.stages.size()];
    for (size_t s = 0; s < staging_.stages.size(); ++s) {
      kernel[s](pointers.subspan(staging_.stages[s].first_use, staging_.stages[s].uses),
                summing_ == s ? summing : context);
    }
  }

  Staging staging_;
  int threads_;
  std::vector<CutLoop> loops_;
  int64_t parallel_tiles_ = 1;
  int64_t reduced_tiles_ = 1;
  std::optional<size_t> summing_;  // The stage whose reduction spans several tiles.
  Shape places_;                   // For each use, its offset in the scratch memory.
  int64_t totals_at_ = 0;
  int64_t pointers_at_ = 0;
  std::vector<Kernel> kernels_;  // For each kind of tile and each stage.
};

}  // namespace

Kernel MakeTiledKernel(const Nest& nest, int threads) {
  const TileSize size = ChooseTileSize(nest, threads);
  if (nest.members.size() == 1 && size.blocks == nest.blocks)
    return MakeKernel(nest.members[0].spec);
  return TiledKernel(nest, size);
}

}  // namespace partita

#include "engine/tiles/tile_size.h"

#include <algorithm>
#include <numeric>
#include <optional>

#include "engine/kernels/simd/panel_gemm.h"
#include "engine/tiles/stages.h"

namespace partita {
namespace {

// In elements of the largest value.
constexpr int64_t kFirstLevelTile = 3072;
constexpr int64_t kChainTile = int64_t{1} << 16;  // One chain holds nothing but its totals.
constexpr int64_t kSmallProductTile = int64_t{1} << 14;
constexpr int64_t kProductTile = int64_t{1} << 16;
constexpr int64_t kLargestProductTile = int64_t{1} << 22;
// A product that uses an operand fewer times than this is slowed by packing it.
constexpr int64_t kLeastReuse = 128;
// Below this many additions' worth of work, waking threads costs more than it saves.
constexpr double kLeastThreadedWork = 1e5;
constexpr int64_t kEndless = INT64_MAX;

class TileCutter {
 public:
  explicit TileCutter(const Nest& nest) : nest_(nest), size_(nest.blocks), steps_(size_.size(), 1) {
    // A tile of a product's columns is whole panels, and one of a chain's is whole vectors.
    for (const Member& member : nest.members) {
      const bool convolves = std::ranges::count(member.uses[0].dims, kThroughReach) > 0;
      for (size_t l = 0; l < size_.size() && !convolves; ++l) {
        const Shape& shape = member.spec.outputs[0].box.shape;
        const bool last = member.uses.back().dims[l] + 1 == std::ssize(shape) && !shape.empty();
        const bool packed = member.is_product() && member.spec.inputs[1].packed();
        if (last && (packed || shape.back() == size_[l]) && member.op->tiling != Tiling::kRows &&
            (member.is_product() || l + 1 == size_.size())) {
          steps_[l] = kWidestPanel;
        }
      }
    }
  }

  const Shape& size() const { return size_; }

  // Outer loops go first, so that a tile is a stretch of memory.
  void Fit(int64_t most) {
    for (size_t l = 0; l < size_.size(); ++l) {
      const int64_t elements = Elements();
      if (elements <= most) return;
      // Rather than cut a row that is only a little too long.
      if (steps_[l] > 1 && elements <= 2 * most) return;
      const int64_t fitting = std::max<int64_t>(size_[l] * most / elements, 1);
      CutInto(l, DivideUp(size_[l], fitting));
    }
  }

  void FitProducts() {
    // A product that packs or widens as it goes does so again for each tile, and gains from larger
    // ones.
    const auto packs = [](const Member& member) {
      if (!member.is_product()) return false;
      const Operand& weights = member.spec.inputs[1];
      return !weights.packed() || weights.whole.dtype != DType::kFloat32;
    };
    const int64_t usual =
        std::ranges::any_of(nest_.members, packs) ? 2 * kProductTile : kProductTile;
    if (const std::optional<int64_t> rows = FewestWholeRows()) {
      while (Elements() > usual && size_[0] >= 2 * *rows) CutInto(0, 2 * Pieces(0));
    }
    while (const std::optional<size_t> loop = Cheapest(/*parallel=*/false)) {
      const int64_t reuse = Reuse(*loop);
      const int64_t limit = reuse == kEndless      ? kSmallProductTile
                            : reuse >= kLeastReuse ? usual
                                                   : kLargestProductTile;
      if (Elements() <= limit) return;
      CutInto(*loop, 2 * Pieces(*loop));
    }
  }

  // Until the tiles divide among the threads, or are so many that it does not matter.
  void ShareAmong(int threads) {
    while (ParallelTiles() % threads != 0 && ParallelTiles() < 8 * threads) {
      const std::optional<size_t> loop = Cheapest(/*parallel=*/true);
      if (!loop) return;
      CutInto(*loop, Pieces(*loop) * (threads / std::gcd<int64_t>(ParallelTiles(), threads)));
    }
  }

  int64_t ParallelTiles() const {
    int64_t tiles = 1;
    for (size_t l = 0; l < size_.size(); ++l) tiles *= nest_.IsReduced(l) ? 1 : Pieces(l);
    return tiles;
  }

 private:
  int64_t Pieces(size_t loop) const {
    return size_[loop] == 0 ? 1 : DivideUp(nest_.blocks[loop], size_[loop]);
  }

  // Always makes the tile smaller, if it has more than one step.
  void CutInto(size_t loop, int64_t pieces) {
    const int64_t step = steps_[loop];
    const int64_t size = RoundUp(DivideUp(nest_.blocks[loop], pieces), step);
    if (size_[loop] > step) size_[loop] = std::min(size, (size_[loop] - 1) / step * step);
  }

  int64_t Elements() const {
    int64_t most = 0;
    for (const Member& member : nest_.members) {
      const size_t i = member.op->tiling == Tiling::kRows ? 0 : member.uses.size() - 1;
      int64_t elements = NumElements(member.operand(i).box.shape);
      for (size_t l = 0; l < size_.size() && elements > 0; ++l) {
        if (member.uses[i].dims[l] >= 0) elements = elements / nest_.blocks[l] * size_[l];
      }
      most = std::max(most, elements);
    }
    return most;
  }

  // A product whose tile goes into several results, as a gradient goes into a weight and its state,
  // is bound by memory, which is fastest in whole rows. Packing its second operand again for each
  // tile costs little as long as a tile has as many rows as that operand.
  std::optional<int64_t> FewestWholeRows() const {
    const auto leaves = [](const Member& member) { return member.uses.back().inner == kOuter; };
    const Member& first = nest_.members[0];
    if (!first.is_product() || first.spec.inputs[1].box.shape.size() != 2 || size_.size() != 2 ||
        leaves(first) || std::ranges::count_if(nest_.members, leaves) < 2) {
      return std::nullopt;
    }
    return std::max<int64_t>(first.spec.inputs[1].box.shape[0], kLeastReuse / 4);
  }

  // How often a tile uses each element of the product operands that cutting this loop repeats.
  int64_t Reuse(size_t loop) const {
    int64_t least = kEndless;
    for (const Member& member : nest_.members) {
      for (size_t i = 0; i < member.spec.inputs.size() && member.is_product(); ++i) {
        const std::vector<int>& dims = member.uses[i].dims;
        if (dims[loop] != kNotAlongLoop) continue;
        int64_t reuse = 1;
        for (size_t l = 0; l < size_.size(); ++l) reuse *= dims[l] == kNotAlongLoop ? size_[l] : 1;
        least = std::min(least, reuse);
      }
    }
    return least;
  }

  // The loop that it costs least to cut; of equals, the outermost.
  std::optional<size_t> Cheapest(bool parallel) const {
    std::optional<size_t> best;
    for (size_t l = 0; l < size_.size(); ++l) {
      if (size_[l] <= steps_[l] || (parallel && nest_.IsReduced(l))) continue;
      if (!best || Reuse(l) > Reuse(*best)) best = l;
    }
    return best;
  }

  const Nest& nest_;
  Shape size_;
  Shape steps_;
};

bool IsWorthThreads(const Nest& nest) {
  constexpr double kFlopsPerAddition = 4;
  double additions = 0;
  for (const Member& member : nest.members) {
    const auto shards = [](const std::vector<Operand>& operands) {
      Types types;
      for (const Operand& operand : operands)
        types.push_back({operand.whole.dtype, operand.box.shape});
      return types;
    };
    const KernelSpec& spec = member.spec;
    const Work work =
        WorkOf(*member.op, shards(spec.inputs), shards(spec.outputs), spec.attributes);
    additions += work.vector_ops + (work.matrix_flops / kFlopsPerAddition);
  }
  return additions >= kLeastThreadedWork;
}

}  // namespace

TileSize ChooseTileSize(const Nest& nest, int threads) {
  TileCutter cutter(nest);
  if (nest.members.size() > 1 && nest.HasProduct()) {
    cutter.FitProducts();
  } else if (nest.members.size() > 1) {
    cutter.Fit(StagesOf(nest).size() == 1 ? kChainTile : kFirstLevelTile);
  }
  if (threads == 1 || !IsWorthThreads(nest)) return {cutter.size(), 1};
  cutter.ShareAmong(threads);
  return {cutter.size(), static_cast<int>(std::min<int64_t>(threads, cutter.ParallelTiles()))};
}

}  // namespace partita

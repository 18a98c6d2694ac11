#include "collectives/doubling.h"

#include <algorithm>
#include <bit>

namespace partita {
namespace {

// Memory for the members' blocks, from this rank's own on. Copies share it.
class Lineup {
 public:
  Lineup(const Group& group, std::span<const View> blocks) : dtype_(blocks[0].dtype) {
    for (size_t i = 0; i < blocks.size(); ++i) {
      blocks_.push_back(blocks[group.Ahead(i)]);
      starts_.push_back(starts_.back() + blocks_.back().size());
    }
    memory_ = Allocate(starts_.back() * SizeOf(dtype_));
  }

  View Stretch(size_t first, size_t count) const {
    return {
        dtype_, memory_.get(), {{starts_[first + count] - starts_[first]}, {1}, starts_[first]}};
  }
  View Block(size_t i) const {
    return {dtype_, Stretch(i, 1).data(), DenseWindow(blocks_[i].window.shape)};
  }
  void Fill() const {
    for (size_t i = 0; i < blocks_.size(); ++i) Copy(blocks_[i], Block(i));
  }
  void Deliver() const {
    for (size_t i = 0; i < blocks_.size(); ++i) Copy(Block(i), blocks_[i]);
  }

 private:
  DType dtype_;
  std::vector<View> blocks_;
  std::vector<int64_t> starts_ = {0};
  Buffer memory_;
};

}  // namespace

void GatherByDoubling(Communicator& comm, const Group& group, const View& mine,
                      std::span<const View> parts) {
  const Lineup lineup(group, parts);
  comm.Then([=] { Copy(mine, lineup.Block(0)); });
  for (size_t distance = 1; distance < parts.size(); distance *= 2) {
    const size_t count = std::min(distance, parts.size() - distance);
    comm.Exchange({{group.ranks[group.Behind(distance)], lineup.Stretch(0, count)}},
                  {{group.ranks[group.Ahead(distance)], lineup.Stretch(distance, count)}});
  }
  comm.Then([=] { lineup.Deliver(); });
}

void ReduceByHalving(Communicator& comm, const Group& group, Reduction reduction,
                     std::span<const View> terms, const View& result) {
  const Lineup sums(group, terms);
  const Lineup arrived(group, terms);
  comm.Then([=] { sums.Fill(); });
  for (size_t distance = std::bit_floor(terms.size() - 1); distance > 0; distance /= 2) {
    const size_t count = std::min(distance, terms.size() - distance);
    comm.Exchange({{group.ranks[group.Ahead(distance)], sums.Stretch(distance, count)}},
                  {{group.ranks[group.Behind(distance)], arrived.Stretch(0, count)}});
    comm.Then([=] { Accumulate(reduction, arrived.Stretch(0, count), sums.Stretch(0, count)); });
  }
  comm.Then([=] { Copy(sums.Block(0), result); });
}

}  // namespace partita

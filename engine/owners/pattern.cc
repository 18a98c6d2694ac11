#include "engine/owners/pattern.h"

#include <algorithm>
#include <array>
#include <bit>

#include "collectives/control.h"
#include "engine/kernels/rows.h"
#include "tensor/hash.h"

namespace partita {
namespace {

// In several lanes, so that it runs at about the speed of memory.
template <typename Index>
uint64_t DigestOfIndices(std::span<const Index> indices) {
  constexpr size_t kLanes = 8;
  constexpr uint64_t kOdd = 0x9E3779B97F4A7C15;
  std::array<uint64_t, kLanes> lanes{};
  size_t i = 0;
  for (; i + kLanes <= indices.size(); i += kLanes) {
#pragma GCC unroll 8
    for (size_t lane = 0; lane < kLanes; ++lane)
      lanes[lane] = std::rotl((lanes[lane] + static_cast<uint64_t>(indices[i + lane])) * kOdd, 29);
  }
  uint64_t digest = 0;
  for (const uint64_t lane : lanes) digest = Mix(digest, lane);
  for (; i < indices.size(); ++i) digest = Mix(digest, indices[i]);
  return digest;
}

View ViewOfNumbers(std::span<int32_t> numbers) {
  return {DType::kInt32, reinterpret_cast<std::byte*>(numbers.data()),
          DenseWindow({std::ssize(numbers)})};
}

}  // namespace

RowPattern::RowPattern(Communicator& comm, Group group, std::vector<Span> spans, int64_t rows)
    : comm_(comm), group_(std::move(group)), spans_(std::move(spans)), rows_(rows) {}

template <typename Index>
void RowPattern::Update(std::span<const Index> indices) {
  const uint64_t digest = DigestOfIndices(indices);
  if (Extremes(comm_, group_.ranks, group_.self, digest_ == digest ? 0 : 1)[1] == 0) return;
  digest_.reset();
  Announce(FindPicks(indices));
  digest_ = digest;
}

template void RowPattern::Update(std::span<const int32_t> indices);
template void RowPattern::Update(std::span<const int64_t> indices);

// Returns, for each member, the distinct rows of its shard that this rank picks.
template <typename Index>
std::vector<std::vector<int32_t>> RowPattern::FindPicks(std::span<const Index> indices) {
  neighbours_.assign(spans_.size(), {});
  bad_index_.reset();
  for (size_t i = 0; i < indices.size(); ++i) {
    const int64_t row = FromTheFront(indices[i], rows_);
    if (row >= own().start && row < own().end) continue;
    if (row < 0 || row >= rows_) {
      bad_index_ = bad_index_.value_or(indices[i]);
      continue;
    }
    const size_t owner = std::ranges::upper_bound(spans_, row, {}, &Span::end) - spans_.begin();
    neighbours_[owner].picks.push_back(
        {static_cast<int32_t>(i), static_cast<int32_t>(row - spans_[owner].start)});
  }
  // So far a slot is the row itself.
  std::vector<std::vector<int32_t>> wanted(spans_.size());
  for (size_t member = 0; member < spans_.size(); ++member) {
    std::vector<Pick>& picks = neighbours_[member].picks;
    picks.shrink_to_fit();
    std::ranges::stable_sort(picks, {}, &Pick::slot);
    for (Pick& pick : picks) {
      if (wanted[member].empty() || wanted[member].back() != pick.slot)
        wanted[member].push_back(pick.slot);
      pick.slot = static_cast<int32_t>(wanted[member].size()) - 1;
    }
  }
  return wanted;
}

void RowPattern::Announce(std::vector<std::vector<int32_t>> wanted) {
  const size_t members = wanted.size();
  std::vector<int32_t> asked(members);
  std::vector<int32_t> told(members);
  std::vector<View> sends;
  std::vector<View> receives;
  for (size_t member = 0; member < members; ++member) {
    asked[member] = static_cast<int32_t>(wanted[member].size());
    sends.push_back(ViewOfNumbers({&asked[member], 1}));
    receives.push_back(ViewOfNumbers({&told[member], 1}));
  }
  AllToAll(comm_, group_, sends, receives);
  for (size_t member = 0; member < members; ++member) {
    neighbours_[member].served.resize(told[member]);
    sends[member] = ViewOfNumbers(wanted[member]);
    receives[member] = ViewOfNumbers(neighbours_[member].served);
  }
  AllToAll(comm_, group_, sends, receives);
}

void RowPattern::Check() const {
  if (bad_index_) ThrowOutOfRange(*bad_index_, rows_);
}

}  // namespace partita

#include "tests/collectives/checks.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <span>
#include <vector>

#include "collectives/collectives.h"
#include "collectives/control.h"

namespace partita {
namespace {

constexpr int32_t kSentinel = -777;

int32_t Element(int from, int to, int64_t i) {
  return static_cast<int32_t>((((from * 37) + (to * 11) + i) * 7919 % 1001) - 500);
}

// Rows of 3, with gaps between the rows and, if `transposed`, between their elements.
struct Strided {
  Strided(int64_t rows, bool transposed)
      : memory(Tensor::Of({DType::kInt32, {(rows + 1) * 4}}, Shape((rows + 1) * 4, kSentinel))),
        view{DType::kInt32,
             memory.buffer().get(),
             {{rows, 3}, transposed ? Shape{1, rows + 1} : Shape{4, 1}}} {}

  void Fill(int from, int to) const {
    Shape values;
    for (int64_t i = 0; i < view.size(); ++i) values.push_back(Element(from, to, i));
    Copy(Tensor::Of({DType::kInt32, view.window.shape}, values).view(), view);
  }

  void Expect(const std::function<int32_t(int64_t)>& expected) const {
    const std::vector<int32_t> values = DenseCopy(view).ToVector<int32_t>();
    for (int64_t i = 0; i < view.size(); ++i) ASSERT_EQ(values[i], expected(i));
    EXPECT_EQ(std::ranges::count(memory.elements<int32_t>(), kSentinel),
              NumElements(memory.type().shape) - view.size());
  }

  Tensor memory;
  View view;
};

std::vector<View> Views(const std::vector<Strided>& parts) {
  std::vector<View> views;
  for (const Strided& part : parts) views.push_back(part.view);
  return views;
}

int64_t Rows(int rank) { return rank * 5 % 7; }

int32_t Reduced(const Group& group, Reduction reduction, int to, int64_t i) {
  int32_t sum = 0;
  int32_t max = INT32_MIN;
  for (const int member : group.ranks) {
    sum += Element(member, to, i);
    max = std::max(max, Element(member, to, i));
  }
  return reduction == Reduction::kSum ? sum : max;
}

void CheckMoves(Communicator& comm, const Group& group) {
  const int self = comm.rank();
  std::vector<Strided> sends;
  std::vector<Strided> receives;
  std::vector<Strided> parts;
  for (const int member : group.ranks) {
    sends.emplace_back(Rows(self + (2 * member)), false).Fill(self, member);
    receives.emplace_back(Rows(member + (2 * self)), true);
    parts.emplace_back(Rows(member), false);
  }
  AllToAll(comm, group, Views(sends), Views(receives));
  const Strided mine(Rows(self), true);
  mine.Fill(self, 0);
  AllGather(comm, group, mine.view, Views(parts));
  for (size_t m = 0; m < group.ranks.size(); ++m) {
    receives[m].Expect([&](int64_t i) { return Element(group.ranks[m], self, i); });
    parts[m].Expect([&](int64_t i) { return Element(group.ranks[m], 0, i); });
  }
  const int next = group.ranks[(group.self + 1) % group.ranks.size()];
  const int previous = group.ranks[(group.self + group.ranks.size() - 1) % group.ranks.size()];
  const Strided got(Rows(previous), false);
  Permute(comm, {next, mine.view}, {previous, got.view});
  got.Expect([&](int64_t i) { return Element(previous, 0, i); });
}

void CheckReductions(Communicator& comm, const Group& group, Reduction reduction, size_t room) {
  const int self = comm.rank();
  std::vector<std::byte> scratch(room);
  std::vector<Strided> terms;
  for (const int member : group.ranks) terms.emplace_back(Rows(member), true).Fill(self, member);
  const Strided result(Rows(self), false);
  ReduceScatter(comm, group, reduction, Views(terms), result.view, scratch);
  result.Expect([&](int64_t i) { return Reduced(group, reduction, self, i); });

  for (const int64_t count : {0, 1, 5, 17}) {
    Shape values;
    for (int64_t i = 0; i < count; ++i) values.push_back(Element(self, 0, i));
    const Tensor tensor = Tensor::Of({DType::kInt32, {count}}, values);
    AllReduce(comm, group, reduction, tensor.view(), tensor.view(), scratch);
    for (int64_t i = 0; i < count; ++i) {
      ASSERT_EQ(tensor.elements<int32_t>()[i], Reduced(group, reduction, 0, i));
    }
  }
}

// No shift by a power of two leaves a pattern of this period unchanged.
constexpr int64_t kPeriod = 251;

// Whole periods of the sum of these ranks' patterns.
std::vector<uint8_t> Pattern(const std::vector<int>& ranks) {
  std::vector<uint8_t> block(kPeriod * 64);
  for (const int rank : ranks) {
    for (int64_t i = 0; i < std::ssize(block); ++i) block[i] += (i + rank) % kPeriod;
  }
  return block;
}

void Repeat(const std::vector<uint8_t>& block, std::span<uint8_t> bytes) {
  for (size_t i = 0; i < bytes.size(); i += block.size())
    std::copy_n(block.data(), std::min(block.size(), bytes.size() - i), &bytes[i]);
}

bool Repeats(const std::vector<uint8_t>& block, std::span<const uint8_t> bytes) {
  for (size_t i = 0; i < bytes.size(); i += block.size()) {
    const auto part = bytes.subspan(i, std::min(block.size(), bytes.size() - i));
    if (!std::equal(part.begin(), part.end(), block.begin())) return false;
  }
  return true;
}

}  // namespace

void CheckCollectives(Communicator& comm) {
  std::vector<Axes> groupings = {{{comm.size(), 1}}};
  if (comm.size() % 2 == 0) groupings.insert(groupings.end(), {{{2, 1}}, {{comm.size() / 2, 2}}});
  for (const Axes& axes : groupings) {
    const Group group(axes, comm.rank());
    CheckMoves(comm, group);
    for (const size_t room : {72, 150, 4096}) {
      CheckReductions(comm, group, Reduction::kSum, room);
      CheckReductions(comm, group, Reduction::kMax, room);
    }
  }
  Barrier(comm);
  EXPECT_EQ(Broadcast(comm, comm.rank() == 0 ? "the plan" : ""), "the plan");
  const std::vector<std::string> all = GatherToRoot(comm, std::string(comm.rank(), 'x'));
  ASSERT_EQ(all.size(), comm.rank() == 0 ? comm.size() : 0);
  for (size_t rank = 0; rank < all.size(); ++rank) EXPECT_EQ(all[rank], std::string(rank, 'x'));
}

void CheckLargeCounts(Communicator& comm, int64_t count) {
  const Group group({{comm.size(), 1}}, comm.rank());
  const Tensor all({DType::kUInt8, {comm.size(), count}});
  std::vector<View> parts;
  for (const int member : group.ranks) parts.push_back(Crop(all.view(), {{member, 0}, {1, count}}));
  const auto row = [&](int rank) { return all.elements<uint8_t>().subspan(rank * count, count); };
  Repeat(Pattern({comm.rank()}), row(comm.rank()));

  AllGather(comm, group, parts[group.self], parts);
  for (const int member : group.ranks) EXPECT_TRUE(Repeats(Pattern({member}), row(member)));

  const std::span scratch(parts[(group.self + 1) % parts.size()].data(), count);
  AllReduce(comm, group, Reduction::kSum, parts[group.self], parts[group.self], scratch);
  EXPECT_TRUE(Repeats(Pattern(group.ranks), row(comm.rank())));
}

}  // namespace partita

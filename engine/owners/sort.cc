#include "engine/owners/sort.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <memory>
#include <numeric>

#include "engine/kernels/sort.h"

namespace partita {
namespace {

View ViewOfWords(void* words, int64_t count) {
  return {DType::kUInt64, static_cast<std::byte*>(words), DenseWindow({count})};
}

// Gives the whole pages back to the system, which freeing them need not do.
void Release(void* memory, size_t bytes) {
  const auto page = static_cast<size_t>(getpagesize());
  if (std::align(page, page, memory, bytes) != nullptr)
    madvise(memory, bytes / page * page, MADV_DONTNEED);
}

template <size_t Words>
class SharedSort {
  using Entry = std::array<uint64_t, Words>;
  using Entries = std::span<Entry>;

 public:
  SharedSort(Communicator& comm, Group group, LineSorter sorter, Shape starts)
      : comm_(comm),
        group_(std::move(group)),
        sorter_(std::move(sorter)),
        starts_(std::move(starts)) {}

  void operator()(Pointers data, const KernelContext& /*context*/) const {
    sorter_.lines.starts.ForEachElement([&](const RowWalk::Offsets& at) {
      Buffer own = Allocate(sorter_.bytes());
      Buffer other = Allocate(sorter_.bytes());
      sorter_.Sort(data[0], at[0], reinterpret_cast<uint64_t*>(own.get()));
      Shape runs = Exchange(EntriesIn(own), EntriesIn(other));
      for (; runs.size() > 2; std::swap(own, other))
        runs = MergePairs(EntriesIn(other), runs, EntriesIn(own));
      Release(own.get(), sorter_.bytes());  // Before the output's memory is touched.
      sorter_.Write(reinterpret_cast<uint64_t*>(other.get()), data[1], at[1]);
    });
  }

 private:
  static uint64_t Key(const Entry& entry) { return entry.back(); }

  Entries EntriesIn(const Buffer& memory) const {
    return {reinterpret_cast<Entry*>(memory.get()), static_cast<size_t>(sorter_.lines.count)};
  }

  // For each member, a key that at most `starts_` entries are below and at least so many are not
  // above.
  std::vector<uint64_t> Borders(Entries sorted) const {
    const size_t members = starts_.size();
    std::vector<uint64_t> low(members);
    std::vector<uint64_t> high(members, UINT64_MAX);
    high[0] = 0;
    std::vector<uint64_t> counts(members);
    while (low != high) {
      const auto middle = [&](size_t m) { return std::midpoint(low[m], high[m]); };
      for (size_t m = 0; m < members; ++m)
        counts[m] = std::ranges::upper_bound(sorted, middle(m), {}, Key) - sorted.begin();
      ReduceWords(comm_, group_, Reduction::kSum, counts);
      for (size_t m = 0; m < members; ++m) {
        if (low[m] == high[m]) continue;
        const uint64_t key = middle(m);
        const auto wanted = static_cast<uint64_t>(starts_[m]);
        if (counts[m] >= wanted) high[m] = key;
        if (counts[m] <= wanted) low[m] = counts[m] == wanted ? key : key + 1;
      }
    }
    return low;
  }

  // cuts[from][to] is the first of member `from`'s sorted entries that goes to member `to` or
  // beyond.
  std::vector<Shape> Cuts(Entries sorted) const {
    const auto members = std::ssize(starts_);
    Shape own;  // For each border, how many entries are below it and how many at it. Then, how many
                // in all.
    for (const uint64_t border : Borders(sorted)) {
      const auto equal = std::ranges::equal_range(sorted, border, {}, Key);
      own.insert(own.end(), {equal.begin() - sorted.begin(), std::ssize(equal)});
    }
    own.push_back(std::ssize(sorted));
    std::vector<Shape> counts(members, own);
    std::vector<View> parts;
    for (Shape& each : counts) parts.push_back(ViewOfWords(each.data(), std::ssize(each)));
    AllGather(comm_, group_, ViewOfWords(own.data(), std::ssize(own)), parts);
    std::vector<Shape> cuts(members);
    for (int64_t to = 0; to < members; ++to) {
      int64_t missing = starts_[to];
      for (const Shape& each : counts) missing -= each[2 * to];
      for (int64_t from = 0; from < members; ++from) {
        const int64_t taken = std::min(missing, counts[from][(2 * to) + 1]);
        cuts[from].push_back(counts[from][2 * to] + taken);
        missing -= taken;
      }
    }
    for (int64_t from = 0; from < members; ++from) cuts[from].push_back(counts[from].back());
    return cuts;
  }

  // Returns the borders of the sorted runs that have arrived.
  Shape Exchange(Entries sorted, Entries arrived) const {
    const std::vector<Shape> cuts = Cuts(sorted);
    const size_t self = group_.self;
    const auto part = [](Entries of, int64_t start, int64_t count) {
      return ViewOfWords(of.data() + start, count * int64_t{Words});
    };
    Shape runs = {0};
    std::vector<View> sends;
    std::vector<View> receives;
    for (size_t m = 0; m < cuts.size(); ++m) {
      sends.push_back(part(sorted, cuts[self][m], cuts[self][m + 1] - cuts[self][m]));
      const int64_t count = cuts[m][self + 1] - cuts[m][self];
      receives.push_back(part(arrived, runs.back(), count));
      if (count > 0) runs.push_back(runs.back() + count);
    }
    AllToAll(comm_, group_, sends, receives);
    return runs;
  }

  // Without a branch that depends on the keys, and from both ends at once, so that two comparisons
  // are always under way.
  static void Merge(const Entry* a, const Entry* a_end, const Entry* b_end, Entry* to) {
    const Entry* b = a_end;
    Entry* to_end = to + (b_end - a);
    while (const int64_t safe = std::min(a_end - a, b_end - b) / 2) {
      for (int64_t i = 0; i < safe; ++i) {
        const int64_t second = Key(*b) < Key(*a) ? 1 : 0;
        *to++ = a[(b - a) & -second];
        a += 1 - second;
        b += second;
        const int64_t first = Key(b_end[-1]) < Key(a_end[-1]) ? 1 : 0;
        *--to_end = b_end[((a_end - b_end) & -first) - 1];
        a_end -= first;
        b_end -= 1 - first;
      }
    }
    std::ranges::merge(a, a_end, b, b_end, to, {}, Key, Key);
  }

  static Shape MergePairs(Entries from, const Shape& runs, Entries to) {
    Shape merged = {0};
    for (size_t r = 0; r + 1 < runs.size(); r += 2) {
      merged.push_back(runs[std::min(r + 2, runs.size() - 1)]);
      Merge(from.data() + runs[r], from.data() + runs[r + 1], from.data() + merged.back(),
            to.data() + runs[r]);
    }
    return merged;
  }

  Communicator& comm_;
  Group group_;
  LineSorter sorter_;
  Shape starts_;
};

}  // namespace

Kernel MakeSharedSort(Communicator& comm, const Group& group, const KernelSpec& spec,
                      Shape starts) {
  const LineSorter sorter(spec);
  if (sorter.words == 1) return SharedSort<1>(comm, group, sorter, std::move(starts));
  return SharedSort<2>(comm, group, sorter, std::move(starts));
}

void ReduceWords(Communicator& comm, const Group& group, Reduction reduction,
                 std::span<uint64_t> words) {
  std::vector<uint64_t> scratch(words.size() + group.ranks.size());
  const View view = ViewOfWords(words.data(), std::ssize(words));
  AllReduce(comm, group, reduction, view, view, std::as_writable_bytes(std::span(scratch)));
}

}  // namespace partita

#include "engine/tiles/chain.h"

#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include "engine/kernels/scratch.h"
#include "engine/kernels/simd/float_chain.h"
#include "tensor/row_walk.h"

namespace partita {
namespace {

constexpr size_t kMostChainMembers = 32;
constexpr size_t kMostChainRows = 3 * kMostChainMembers;
static_assert(kMostChainMembers <= kMostSavedValues);

DType DTypeOf(const Member& member) { return member.spec.outputs[0].whole.dtype; }

std::optional<ChainStep> StepOf(const Member& member, bool swapped = false) {
  if (member.operand(0).whole.dtype != DTypeOf(member)) return std::nullopt;
  return FindChainStep(member.spec.op, DTypeOf(member), member.spec.inputs.size(), swapped);
}

bool IsSum(const Member& member) {
  const std::optional<ChainStep> step = StepOf(member);
  return step && step->op == ChainOp::kSum;
}

// The operand that has every element which the member visits.
size_t FullOperand(const Member& member) { return IsSum(member) ? 0 : member.uses.size() - 1; }

Shape StridesOver(const Operand& operand, const Shape& shape) {
  return BroadcastStrides(operand.box.shape, operand.strides, shape.size());
}

Shape KeptShape(const Member& sum) {
  Shape kept = sum.spec.inputs[0].box.shape;
  for (const int64_t axis : IntsAttribute(sum.spec.attributes, "axes")) kept[axis] = 1;
  return kept;
}

Shape StridesOfTotals(const Shape& kept) {
  return BroadcastStrides(kept, DenseWindow(kept).strides, kept.size());
}

// A chain is interpreted anew for each row, so a member with short or strided ones runs by itself.
bool HasLongRows(const Member& member, const Shape& shape) {
  constexpr int64_t kShortestRow = 64;
  std::vector<Shape> strides;
  for (const Operand& input : member.spec.inputs) strides.push_back(StridesOver(input, shape));
  strides.push_back(IsSum(member) ? StridesOfTotals(KeptShape(member))
                                  : member.spec.outputs[0].strides);
  const RowWalk walk(shape, strides);
  for (size_t i = 0; i < strides.size(); ++i) {
    if (walk.step(i) != 0 && walk.step(i) != 1) return false;
  }
  return walk.length() >= kShortestRow || walk.loops().empty();
}

class ChainKernel {
 public:
  explicit ChainKernel(std::span<const Member> chain)
      : dtype_(DTypeOf(chain[0])), shape_(chain[0].spec.outputs[0].box.shape) {
    size_t first_use = 0;
    for (size_t m = 0; m < chain.size(); first_use += chain[m++].uses.size()) {
      const Member& member = chain[m];
      const int running = m == 0 ? kOuter : chain[m - 1].uses.back().inner;
      const auto is_running = [&](size_t i) {
        return running != kOuter && i < member.spec.inputs.size() &&
               member.uses[i].inner == running;
      };
      const bool swapped = !is_running(0) && is_running(1) && StepOf(member, true);
      if (!is_running(0) && !swapped) AddStep({ChainOp::kLoad}, member, 0, first_use);
      const ChainStep step = StepOf(member, swapped).value();
      if (step.op == ChainOp::kSum) {
        AddSum(member, first_use + 1);
        break;
      }
      if (member.spec.inputs.size() == 2) {
        AddStep(step, member, swapped ? 0 : 1, first_use);
      } else {
        steps_.push_back(step);
      }
      AddStep({ChainOp::kStore}, member, member.uses.size() - 1, first_use);
    }
    DropUnreadStores();
    MakeLoops();
  }

  void operator()(Pointers data, const KernelContext& context) const {
    if (!sum_) {
      Walk(data, nullptr);
      return;
    }
    RunningTotals running = context.running;
    const ScratchSpace own(running.totals == nullptr ? sum_->count * kBytesOfTotal : 0);
    if (running.totals == nullptr) running.totals = own.data();
    auto* totals = reinterpret_cast<double*>(running.totals);
    if (running.first) std::fill_n(totals, sum_->count, 0);
    Walk(data, running.totals);
    if (!running.last) return;
    if (dtype_ == DType::kFloat32) {
      Finish(totals, reinterpret_cast<float*>(data[rows_.back().use]));
    } else {
      Finish(totals, reinterpret_cast<double*>(data[rows_.back().use]));
    }
  }

 private:
  struct Row {
    size_t use;
    Shape strides;
    int64_t element_bytes;
  };
  struct Loop {
    int64_t count;
    Shape strides;  // Of each row, in bytes.
  };
  struct Sum {
    RowWalk results;
    int64_t count;
    double divisor;
  };

  template <typename T>
  void Finish(const double* totals, T* results) const {
    const Sum& sum = sum_.value();
    const int64_t length = sum.results.length();
    const int64_t step = sum.results.step(0);
    const double divisor = sum.divisor;
    sum.results.ForEach([&](const RowWalk::Offsets& at) {
      const double* from = std::exchange(totals, totals + length);
      T* to = results + at[0];
      if (step == 1 && divisor == 1) {
#pragma omp simd
        for (int64_t i = 0; i < length; ++i) to[i] = static_cast<T>(from[i]);
      } else {
        for (int64_t i = 0; i < length; ++i) to[i * step] = static_cast<T>(from[i] / divisor);
      }
    });
  }

  // Adds a step that reads or writes one of the member's operands.
  void AddStep(ChainStep step, const Member& member, size_t operand, size_t first_use) {
    if (const int inner = member.uses[operand].inner; inner != kOuter) {
      step.operand = ChainStep::kSaved;
      step.index = saved_.try_emplace(inner, saved_.size()).first->second;
    } else {
      step.index = static_cast<uint16_t>(rows_.size());
      rows_.push_back(
          {first_use + operand, StridesOver(member.operand(operand), shape_), SizeOf(dtype_)});
    }
    steps_.push_back(step);
  }

  void AddSum(const Member& member, size_t use) {
    const Shape kept = KeptShape(member);
    double count = 1;
    for (const int64_t axis : IntsAttribute(member.spec.attributes, "axes"))
      count *= static_cast<double>(member.spec.inputs[0].whole.shape[axis]);
    steps_.push_back({ChainOp::kSum, ChainStep::kRow, static_cast<uint16_t>(rows_.size())});
    rows_.push_back({use, StridesOfTotals(kept), kBytesOfTotal});
    const Operand& output = member.spec.outputs[0];
    sum_ = {RowWalk(output.box.shape, {output.strides}), NumElements(kept),
            member.spec.op == "ReduceMean" ? count : 1};
  }

  void DropUnreadStores() {
    std::vector<int> mentions(saved_.size());
    for (const ChainStep& step : steps_) {
      if (step.operand == ChainStep::kSaved) ++mentions[step.index];
    }
    std::erase_if(steps_, [&](const ChainStep& step) {
      return step.operand == ChainStep::kSaved && mentions[step.index] == 1;
    });
  }

  // As a RowWalk does, for any number of operands. Innermost first.
  void MakeLoops() {
    for (size_t d = shape_.size(); d-- > 0;) {
      if (shape_[d] == 1) continue;
      Loop loop = {shape_[d], {}};
      for (const Row& row : rows_) loop.strides.push_back(row.strides[d] * row.element_bytes);
      const auto follows = [&](int64_t outer, int64_t inner) {
        return outer == inner * loops_.back().count;
      };
      if (!loops_.empty() && std::ranges::equal(loop.strides, loops_.back().strides, follows)) {
        loops_.back().count *= loop.count;
      } else {
        loops_.push_back(loop);
      }
    }
    // The innermost loop becomes the row, if its elements are consecutive or broadcast. Otherwise,
    // as in a last tile of one column, each row is a single element.
    const auto fits = [](int64_t stride, const Row& row) {
      return stride == 0 || stride == row.element_bytes;
    };
    Shape strides(rows_.size());
    if (!loops_.empty() &&
        std::equal(loops_[0].strides.begin(), loops_[0].strides.end(), rows_.begin(), fits)) {
      length_ = loops_[0].count;
      strides = loops_[0].strides;
      loops_.erase(loops_.begin());
    }
    for (ChainStep& step : steps_) {
      const bool reads = step.op <= ChainOp::kSum && step.op != ChainOp::kStore;
      if (reads && step.operand == ChainStep::kRow && strides[step.index] == 0)
        step.operand = ChainStep::kSingle;
    }
    constexpr int64_t kShortRowBytes = 2048;
    for (size_t r = 0; r < rows_.size() && !loops_.empty(); ++r) {
      const int64_t bytes = length_ * strides[r];
      if (bytes > 0 && bytes <= kShortRowBytes && loops_[0].strides[r] > bytes)
        scattered_.push_back(r);
    }
  }

  void Walk(Pointers data, std::byte* totals) const {
    std::array<std::byte*, kMostChainRows> rows;  // NOLINT(*-member-init)
    const size_t count = rows_.size();
    for (size_t r = 0; r < count; ++r) rows[r] = data[rows_[r].use];
    if (sum_) rows[count - 1] = totals;
    std::array<int64_t, kMaxDims> index{};
    for (size_t level = 0; !empty_;) {
      for (const size_t r : scattered_) {
        const std::byte* later = rows[r] + (2 * loops_[0].strides[r]);
        for (int64_t at = 0; at < length_ * rows_[r].element_bytes; at += kAlignment)
          __builtin_prefetch(later + at, 0, 2);
      }
      run_(steps_, rows.data(), length_);
      for (level = 0; level < loops_.size(); ++level) {
        const Loop& loop = loops_[level];
        const bool wraps = ++index[level] == loop.count;
        for (size_t r = 0; r < count; ++r)
          rows[r] += (wraps ? 1 - loop.count : 1) * loop.strides[r];
        if (!wraps) break;
        index[level] = 0;
      }
      if (level == loops_.size()) return;
    }
  }

  DType dtype_;
  Shape shape_;
  bool empty_ = NumElements(shape_) == 0;
  ChainFunction run_ = FindChainFunction(dtype_);
  std::vector<ChainStep> steps_;
  std::vector<Row> rows_;
  std::map<int, uint16_t> saved_;
  std::optional<Sum> sum_;
  std::vector<Loop> loops_;
  int64_t length_ = 1;
  std::vector<size_t> scattered_;  // Rows too short and far apart for the processor to fetch ahead.
};

}  // namespace

bool ExtendsChain(std::span<const Member> chain, const Member& next) {
  const std::optional<ChainStep> step = StepOf(next);
  if (!step) return false;
  const Shape& shape = next.operand(FullOperand(next)).box.shape;
  if (!HasLongRows(next, shape)) return false;
  if (chain.empty()) return step->op != ChainOp::kSum;
  const Member& last = chain.back();
  return chain.size() < kMostChainMembers && !IsSum(last) && DTypeOf(next) == DTypeOf(last) &&
         shape == last.spec.outputs[0].box.shape &&
         next.uses[FullOperand(next)].dims == last.uses.back().dims;
}

Kernel MakeChainKernel(std::span<const Member> chain) { return ChainKernel(chain); }

}  // namespace partita

// The rows become signed, and the columns are unsigned, which is what VNNI multiplies. With zero
// points y and z, the sum of (a - y)(b - z) is that of ab, less y times that of b, less z times
// that of (a - y). Without VNNI, x86's product of bytes would saturate, so both sides are widened
// to 16 bits, and y is taken off while doing so. Where one side has only 7 bits, it cannot
// saturate, and is used.
#include "engine/kernels/simd/integer_gemm.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "engine/kernels/scratch.h"
#include "engine/kernels/simd/panel_gemm.h"
#include "engine/kernels/simd/strips.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/kernels/simd/integer_gemm.cc"
#include <hwy/foreach_target.h>

#include "engine/kernels/simd/words-inl.h"

HWY_BEFORE_NAMESPACE();
namespace partita::HWY_NAMESPACE {
namespace {

constexpr int64_t kRows = 6;
constexpr int64_t kStrips = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64 ? 4 : 2;  // In a panel.
constexpr int64_t kAheadBytes = 2048;
constexpr Dot kDotForSmallBytes = PARTITA_MULTIPLIES_PAIRS ? Dot::kSmallQuads : Dot::kQuads;

// How many words a quad becomes: itself, or its even and its odd bytes.
template <Dot Way>
constexpr int64_t kWordsOfQuad = Way == Dot::kPairs ? 2 : 1;

template <Dot Way>
HWY_INLINE Words AddProducts(Words sums, Words column, Words row) {
#if PARTITA_MULTIPLIES_PAIRS
  if constexpr (Way == Dot::kPairs)
    return AddInPlace(sums, PairProducts(As<Shorts>(column), As<Shorts>(row)));
  if constexpr (Way == Dot::kSmallQuads)
    return AddInPlace(sums, SumsOfHalves(BytePairProducts(column, row)));
#endif
  return AddQuadProducts(sums, column, row);
}

HWY_INLINE Words Lowered(Words quads, int32_t by) {
  return As<Words>(As<Bytes>(quads) - static_cast<uint8_t>(by));
}

struct RowTerms {
  int32_t zero;  // What is left to be taken off.
  int32_t sum;   // Of the row less its zero point.
  float scale;
};

// Writes the words of a row, and a vector more. With pairs, all even ones come first.
template <Dot Way>
RowTerms PrepareRow(const ByteRows& a, int64_t row, int64_t depth, std::byte* bytes, int32_t* to) {
  const int64_t quads = DivideUp(depth, 4);
  const int64_t padded = RoundUp(quads, kLanes);
  const auto zero = static_cast<int16_t>(a.zeros[row] - a.middle);
  const std::byte* from = a.data + (row * a.leading);
  if (depth < 4 * padded) {
    std::memset(bytes + depth, a.middle, (4 * padded) - depth);
    std::memset(bytes + depth, a.zeros[row], (4 * quads) - depth);
    from = static_cast<std::byte*>(std::memcpy(bytes, from, depth));
  }
  Words sums{};
  for (int64_t q = 0; q < quads; q += kLanes) {
    __builtin_prefetch(from + (4 * q) + kAheadBytes);
    const Words quad = Lowered(LoadWords(from + (4 * q)), a.middle);
    sums = Way == Dot::kPairs ? sums + SumOfPair(EvenSigned(quad) + OddSigned(quad))
                              : AddProducts<Way>(sums, Words{} + kEachByte, quad);
    StoreWords(Way == Dot::kPairs ? As<Words>(EvenSigned(quad) - zero) : quad, to + q);
  }
  for (int64_t q = 0; q < quads && Way == Dot::kPairs; q += kLanes)
    StoreWords(As<Words>(OddSigned(Lowered(LoadWords(from + (4 * q)), a.middle)) - zero),
               to + quads + q);
  auto sum = static_cast<int32_t>(-4 * quads * zero);
  for (int64_t j = 0; j < kLanes; ++j) sum += sums[j];
  return {Way == Dot::kPairs ? 0 : zero, sum, a.scales != nullptr ? a.scales[row] : 1};
}

// Writes the results of a row for one strip. `sums` are those of the strip's columns.
HWY_INLINE void Finish(Words products, Words sums, const RowTerms& row, const ByteColumns& b,
                       int64_t column, float* to, int64_t count) {
  const Words exact =
      products - (sums * row.zero) - ((LoadWords(b.zeros + column) + b.raised) * row.sum);
  StoreUpTo(b.scales == nullptr
                ? As<Vector>(exact)
                : hn::Mul(ToFloats(exact), hn::Mul(Load(b.scales + column), Splat(row.scale))),
            to, count);
}

struct IntegerPatch {
  const int32_t* a;
  int64_t a_leading;
  const RowTerms* terms;
  const Words* panel;  // kStrips vectors for each word of a row, and then the columns' sums.
  int64_t words;
  int64_t column;
  float* c;
  int64_t columns;         // Of all of c.
  const std::byte* ahead;  // What to fetch meanwhile, and how much of it for each word.
  int64_t ahead_step;
};

template <Dot Way, int64_t Rows>
void MultiplyIntegerPatch(const IntegerPatch& patch, const ByteColumns& b) {
  Words sums[Rows][kStrips] = {};
  std::array<const int32_t*, Rows> ends{};
#pragma GCC unroll 6
  for (int64_t i = 0; i < Rows; ++i) {
    ends[i] = patch.a + (i * patch.a_leading) + patch.words;
    asm("" : "+r"(ends[i]));  // As in panel_gemm.cc.
  }
  const Words* panel = patch.panel;
  const std::byte* ahead = patch.ahead;
#pragma GCC unroll 2
  for (int64_t p = -patch.words; p < 0; ++p, panel += kStrips, ahead += patch.ahead_step) {
    __builtin_prefetch(ahead, 0, 2);
#pragma GCC unroll 6
    for (int64_t i = 0; i < Rows; ++i) {
      const Words row = SplatWord(ends[i] + p);
#pragma GCC unroll 4
      for (int64_t s = 0; s < kStrips; ++s)
        sums[i][s] = AddProducts<Way>(sums[i][s], panel[s], row);
    }
  }
#pragma GCC unroll 24
  for (int64_t v = 0; v < Rows * kStrips; ++v) {
    const int64_t i = v / kStrips;
    const int64_t column = patch.column + (v % kStrips * kLanes);
    RowTerms row = patch.terms[i];
    if (Way == Dot::kPairs) row.zero = 0;
    Finish(sums[i][v % kStrips], panel[v % kStrips], row, b, column,
           patch.c + (i * patch.columns) + column, patch.columns - column);
  }
}

template <Dot Way, size_t... Index>
constexpr auto IntegerPatches(std::index_sequence<Index...> /*indices*/) {
  return std::array{MultiplyIntegerPatch<Way, Index + 1>...};
}

// The three ways to read the quads of a strip.
struct FromStrip {
  const std::byte* start;

  HWY_INLINE Words operator()(int64_t quad) const {
    __builtin_prefetch(start + (quad * kVectorBytes) + kAheadBytes);
    return LoadWords(start + (quad * kVectorBytes));
  }
};

struct FromNeighbours {
  const int32_t* first;
  const int32_t* taps;

  HWY_INLINE Words operator()(int64_t quad) const { return LoadWords(first + taps[quad]); }
};

struct FromAnywhere {
  const ByteColumns& b;
  const int32_t* starts;

  HWY_INLINE Words operator()(int64_t quad) const {
    const hn::RebindToSigned<Floats> ints;
    return As<Words>(hn::GatherIndex(ints, b.image + b.taps[quad], hn::LoadU(ints, starts)));
  }
};

template <Dot Way, typename Read>
HWY_INLINE void StageStrip(Read read, int64_t quads, int32_t least, Words* to) {
  Words sums{};
  for (int64_t q = 0; q < quads; ++q) {
    const Words quad = Way == Dot::kSmallQuads ? Lowered(read(q), least) : read(q);
    if constexpr (Way == Dot::kPairs) {
      to[q * kStrips] = As<Words>(EvenUnsigned(quad));
      to[(quads + q) * kStrips] = As<Words>(OddUnsigned(quad));
    } else {
      to[q * kStrips] = quad;
      sums = AddProducts<Way>(sums, quad, Words{} + kEachByte);
    }
  }
  to[kWordsOfQuad<Way> * quads * kStrips] = sums;
}

FromStrip StripAt(const ByteColumns& b, const GemmSize& size, int64_t column) {
  return {b.strips +
          (std::min(column, size.n - 1) / kLanes * kLanes * RoundUp(size.k, kStripDepthUnit))};
}

template <Dot Way>
void StagePanel(const ByteColumns& b, const GemmSize& size, int64_t column, Words* to) {
  const int64_t quads = DivideUp(size.k, 4);
  for (int64_t s = 0; s < kStrips; ++s, column += kLanes) {
    if (b.strips != nullptr) {
      StageStrip<Way>(StripAt(b, size, column), quads, b.least, to + s);
      continue;
    }
    const int32_t* starts = b.starts + column;
    const auto apart = [](int32_t start, int32_t next) { return next != start + 1; };
    if (std::adjacent_find(starts, starts + kLanes, apart) == starts + kLanes) {
      StageStrip<Way>(FromNeighbours{b.image + starts[0], b.taps}, quads, b.least, to + s);
    } else {
      StageStrip<Way>(FromAnywhere{b, starts}, quads, b.least, to + s);
    }
  }
}

// One row is bound by memory, so it reads the strips where they lie, in a few long streams.
template <Dot Way>
void MultiplyOneRow(const GemmSize& size, const int32_t* a, const RowTerms& terms,
                    const ByteColumns& b, float* c) {
  constexpr int64_t kStreams = 4;
  const int64_t quads = DivideUp(size.k, 4);
  const int64_t apart = DivideUp(size.n, kStreams * kLanes) * kLanes;
  for (int64_t j = 0; j < apart; j += kLanes) {
    std::array<FromStrip, kStreams> strips{};
    for (int64_t s = 0; s < kStreams; ++s) strips[s] = StripAt(b, size, j + (s * apart));
    Words products[kStreams] = {};
    Words sums[kStreams] = {};
    for (int64_t q = 0; q < quads; ++q) {
#pragma GCC unroll 4
      for (int64_t s = 0; s < kStreams; ++s) {
        const Words quad = strips[s](q);
        if constexpr (Way == Dot::kPairs) {
          products[s] =
              AddProducts<Way>(products[s], As<Words>(EvenUnsigned(quad)), SplatWord(a + q));
          products[s] =
              AddProducts<Way>(products[s], As<Words>(OddUnsigned(quad)), SplatWord(a + quads + q));
        } else {
          products[s] = AddQuadProducts(products[s], quad, SplatWord(a + q));
          sums[s] = AddQuadProducts(sums[s], quad, Words{} + kEachByte);
        }
      }
    }
#pragma GCC unroll 4
    for (int64_t s = 0; s < kStreams; ++s) {
      const int64_t column = j + (s * apart);
      if (column < size.n)
        Finish(products[s], sums[s], terms, b, column, c + column, size.n - column);
    }
  }
}

template <Dot Way>
void MultiplyIntegersBy(const GemmSize& size, const ByteRows& a, const ByteColumns& b, float* c) {
  static constexpr auto kPatches = IntegerPatches<Way>(std::make_index_sequence<kRows>());
  constexpr int64_t kBlockWords = int64_t{1} << 18;  // Of the rows that share a staged panel.
  constexpr int64_t kFewestRows = 8 * kRows;
  const int64_t words = kWordsOfQuad<Way> * DivideUp(size.k, 4);
  const int64_t leading = words + kLanes;
  const int64_t blocks = DivideUp(size.m, std::max(kBlockWords / leading, kFewestRows));
  const int64_t step = DivideUp(size.m, blocks);
  const ScratchSpace bytes(size.k + kVectorBytes + 4);
  const ScratchSpace prepared(step * leading * int64_t{sizeof(int32_t)});
  const ScratchSpace prepared_terms(step * int64_t{sizeof(RowTerms)});
  const ScratchSpace staged((words + 1) * kStrips * kVectorBytes);
  auto* rows = reinterpret_cast<int32_t*>(prepared.data());
  auto* terms = reinterpret_cast<RowTerms*>(prepared_terms.data());
  auto* panel = reinterpret_cast<Words*>(staged.data());
  for (int64_t first = 0; first < size.m; first += step) {
    const int64_t count = std::min(step, size.m - first);
    for (int64_t i = 0; i < count; ++i)
      terms[i] = PrepareRow<Way>(a, first + i, size.k, bytes.data(), rows + (i * leading));
    if constexpr (Way != Dot::kSmallQuads) {
      if (size.m == 1 && b.strips != nullptr) {
        MultiplyOneRow<Way>(size, rows, terms[0], b, c);
        return;
      }
    }
    // Each patch fetches its share of the next panel's strips.
    const int64_t share =
        b.strips == nullptr
            ? 0
            : DivideUp(kStrips * kVectorBytes, kWordsOfQuad<Way> * DivideUp(count, kRows));
    for (int64_t j = 0; j < size.n; j += kStrips * kLanes) {
      StagePanel<Way>(b, size, j, panel);
      const std::byte* ahead =
          share == 0 ? staged.data() : StripAt(b, size, j + (kStrips * kLanes)).start;
      for (int64_t i = 0, height = 0; i < count; i += height, ahead += share * words) {
        height = DivideUp(count - i, DivideUp(count - i, kRows));
        kPatches[height - 1]({rows + (i * leading), leading, terms + i, panel, words, j,
                              c + ((first + i) * size.n), size.n, ahead, share},
                             b);
      }
    }
  }
}

ByteRange Scan(const std::byte* bytes, int64_t count, bool is_signed) {
  const uint8_t raised = is_signed ? 128 : 0;
  uint8_t least = UINT8_MAX;
  uint8_t most = 0;
  for (int64_t i = 0; i < count; ++i) {
    least = std::min<uint8_t>(least, static_cast<uint8_t>(bytes[i]) ^ raised);
    most = std::max<uint8_t>(most, static_cast<uint8_t>(bytes[i]) ^ raised);
  }
  return {least - raised, most - raised};
}

// The side that has the weights is shifted to 0..128 or to -64..64, if they fit that.
void MultiplyIntegers(const GemmSize& size, ByteRows a, ByteColumns b, const WeightRange& range,
                      float* c) {
  if constexpr (kDotWithoutVnni == Dot::kPairs) {
    const bool widens = !(UsesVnni() && kDotWithVnni == Dot::kQuads);
    const ByteRange weights =
        widens && (size.m > 1 || b.strips == nullptr) ? range() : ByteRange{0, UINT8_MAX};
    if (weights.most - weights.least <= 128) {
      if (b.strips != nullptr) {
        b.raised -= b.least = weights.least;
      } else {
        a.middle = weights.least + 64;
      }
      MultiplyIntegersBy<kDotForSmallBytes>(size, a, b, c);
      return;
    }
  }
  const auto multiply =
      UsesVnni() ? MultiplyIntegersBy<kDotWithVnni> : MultiplyIntegersBy<kDotWithoutVnni>;
  multiply(size, a, b, c);
}

}  // namespace
}  // namespace partita::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace partita {
namespace {

HWY_EXPORT(MultiplyIntegers);
HWY_EXPORT(Scan);

template <typename From, typename To>
void ReadEach(const Operand& operand, const std::byte* data, int64_t count, std::vector<To>& to) {
  int64_t step = 0;
  for (size_t d = 0; d < operand.strides.size(); ++d)
    step += operand.box.shape[d] > 1 ? operand.strides[d] : 0;
  to.resize(count + kWidestPanel);
  for (int64_t i = 0; i < count; ++i) to[i] = +reinterpret_cast<const From*>(data)[i * step];
}

}  // namespace

Quantization ReadQuantization(const KernelSpec& spec, Pointers data, size_t operand,
                              int64_t count) {
  Quantization read;
  const size_t zero = operand + 2;
  const size_t scale = operand + 4;
  if (spec.inputs[zero].whole.dtype == DType::kInt8) {
    ReadEach<int8_t>(spec.inputs[zero], data[zero], count, read.zeros);
  } else {
    ReadEach<uint8_t>(spec.inputs[zero], data[zero], count, read.zeros);
  }
  if (scale < spec.inputs.size())
    ReadEach<float>(spec.inputs[scale], data[scale], count, read.scales);
  return read;
}

ByteRange ByteRanges::Of(const std::byte* bytes, int64_t count, bool is_signed) {
  const std::scoped_lock lock(mutex_);
  if (!lasting_) known_.clear();
  const auto [range, added] = known_.try_emplace(bytes);
  if (added) range->second = HWY_DYNAMIC_DISPATCH(Scan)(bytes, count, is_signed);
  return range->second;
}

void IntegerGemm(const GemmSize& size, const ByteRows& a, const ByteColumns& b,
                 const WeightRange& range, std::byte* c) {
  HWY_DYNAMIC_DISPATCH(MultiplyIntegers)(size, a, b, range, reinterpret_cast<float*>(c));
}

}  // namespace partita
#endif

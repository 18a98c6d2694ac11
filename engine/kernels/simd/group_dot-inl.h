// The product of one group of a strip's weights with activations that are rounded to 8 bits.
// Highway includes this once for each instruction set, which is why the guard toggles.
#if defined(PARTITA_GROUP_DOT_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PARTITA_GROUP_DOT_INL_H_
#undef PARTITA_GROUP_DOT_INL_H_
#else
#define PARTITA_GROUP_DOT_INL_H_
#endif

#include <bit>

#include "engine/kernels/simd/block_codecs-inl.h"

HWY_BEFORE_NAMESPACE();
namespace partita::HWY_NAMESPACE {

// A group of activations: each is about `step` times its integer.
template <int Group>
struct RoundedGroup {
  std::array<int8_t, Group> integers;
  float step;
  float sum;  // Of the rounded activations.
};

// The integers are from -127 to 127. A group with a NaN or an infinity gets NaN as its sum.
template <int Group>
HWY_INLINE void Round(const float* x, RoundedGroup<Group>& to) {
  constexpr float kTiny = 1e-30F;  // Of less, the inverse could overflow.
  const hn::RebindToSigned<Floats> ints;
  auto bits = hn::Zero(ints);  // Compared as integers, NaN is the largest.
  for (int i = 0; i < Group; i += kLanes)
    bits = hn::Max(bits, hn::BitCast(ints, hn::Abs(Load(x + i))));
  const auto largest = std::bit_cast<float>(hn::GetLane(hn::MaxOfLanes(ints, bits)));
  const Vector inverse = Splat(largest > kTiny ? 127 / largest : 0);
  auto sums = hn::Zero(ints);
  for (int i = 0; i < Group; i += kLanes) {
    const auto integers = hn::NearestInt(hn::Mul(Load(x + i), inverse));
    const hn::Rebind<int8_t, Floats> bytes;
    hn::StoreU(hn::DemoteTo(bytes, integers), bytes, &to.integers[i]);
    sums = hn::Add(sums, integers);
  }
  to.step = largest * (1.0F / 127);
  to.sum = (to.step * static_cast<float>(hn::GetLane(hn::SumOfLanes(ints, sums)))) + (largest * 0);
}

// Sums the products of quads of weights, which have `Bits` bits, with quads of activations. `i`
// counts the quads of the group, and must be a constant.
template <Dot Way, int Bits>
class GroupDot {
 public:
  static constexpr float kLowered = 0;  // It takes each weight for so much less than it is.

  HWY_INLINE void Add(int /*i*/, Words weights, Words activations) {
    sums_ = AddQuadProducts(sums_, weights, activations);
  }
  HWY_INLINE Words Total() const { return sums_; }

 private:
  Words sums_{};
};

#if PARTITA_MULTIPLIES_PAIRS
// The sums stay in 16 bits for as long as they cannot overflow.
template <int Bits>
class GroupDot<Dot::kPairs, Bits> {
 public:
  static constexpr float kLowered = 0;

  HWY_INLINE void Add(int i, Words weights, Words activations) {
    constexpr int kRun = INT16_MAX / (2 * 127 * ((1 << Bits) - 1));
    if (i > 0 && i % kRun == 0) {
      sums_ = Total();
      run_ = Shorts{};
    }
    run_ = InOrder(run_ + BytePairProducts(weights, activations));
  }
  HWY_INLINE Words Total() const { return sums_ + PairProducts(run_, Shorts{} + 1); }

 private:
  Words sums_{};
  Shorts run_{};
};

// Two products of 255 would saturate. So the weights become signed, and then hand their signs to
// the activations: 2 * 128 * 127 fits.
template <>
class GroupDot<Dot::kPairs, 8> {
 public:
  static constexpr float kLowered = 128;

  HWY_INLINE void Add(int /*i*/, Words weights, Words activations) {
    const Words lowered = weights ^ kSignBits;
    const Shorts pairs = BytePairProducts(NegatedWhereNegative(lowered, lowered),
                                          NegatedWhereNegative(activations, lowered));
    sums_ = InOrder(sums_ + PairProducts(pairs, Shorts{} + 1));
  }
  HWY_INLINE Words Total() const { return sums_; }

 private:
  Words sums_{};
};
#endif

// `total` plus the group's product, where `line` is that of the weights as `dot` has taken them.
template <typename GroupDot, int Group>
HWY_INLINE Vector AddGroup(Vector total, const GroupDot& dot, const Line& line,
                           const RoundedGroup<Group>& x) {
  return hn::MulAdd(ToFloats(dot.Total()), hn::Mul(line.slope, Splat(x.step)),
                    hn::MulAdd(line.intercept, Splat(x.sum), total));
}

template <typename GroupDot>
HWY_INLINE Line AsTaken(const Line& line) {
  if constexpr (GroupDot::kLowered == 0) return line;
  return {line.slope, hn::MulAdd(line.slope, Splat(GroupDot::kLowered), line.intercept)};
}

}  // namespace partita::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

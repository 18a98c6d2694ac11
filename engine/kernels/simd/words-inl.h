// Vectors of 32-bit words, for the products of narrow weights. A word of four bytes that follow
// each other along a product's depth is a "quad". Highway includes this once for each instruction
// set, which is why the guard toggles.
#if defined(PARTITA_WORDS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PARTITA_WORDS_INL_H_
#undef PARTITA_WORDS_INL_H_
#else
#define PARTITA_WORDS_INL_H_
#endif

#include <cstring>
#include <utility>

#include "engine/kernels/simd/vector_math-inl.h"
#include "tensor/half.h"

// x86 multiplies pairs of bytes, and pairs of 16-bit integers, in one instruction.
#define PARTITA_MULTIPLIES_PAIRS (HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3)

HWY_BEFORE_NAMESPACE();
namespace partita::HWY_NAMESPACE {

// These are the compiler's vectors, whose operators also take plain numbers.
using Words = int32_t __attribute__((vector_size(4 * kLanes)));
using Shorts = int16_t __attribute__((vector_size(4 * kLanes)));
using Bytes = uint8_t __attribute__((vector_size(4 * kLanes)));
inline constexpr int64_t kVectorBytes = 4 * kLanes;
inline constexpr int32_t kEachByte = 0x01010101;
inline constexpr int32_t kSignBits = static_cast<int32_t>(0x80808080);

template <typename To, typename From>
HWY_INLINE To As(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  std::memcpy(static_cast<void*>(&to), &from, sizeof to);
  return to;
}

HWY_INLINE Words LoadWords(const void* from) {
  Words words;
  std::memcpy(&words, from, sizeof words);
  return words;
}

HWY_INLINE void StoreWords(Words words, void* to) { std::memcpy(to, &words, sizeof words); }

HWY_INLINE Words SplatWord(const void* from) {
  int32_t word = 0;
  std::memcpy(&word, from, sizeof word);
  return Words{} + word;
}

HWY_INLINE Vector ToFloats(Words words) {
  return hn::ConvertTo(Floats(), As<hn::Vec<hn::RebindToSigned<Floats>>>(words));
}

template <size_t First, size_t... Lane>
HWY_INLINE Words EverySecondOf(Words a, Words b, std::index_sequence<Lane...> /*lanes*/) {
  return __builtin_shufflevector(a, b, (First + (2 * Lane))...);
}

template <size_t Half, size_t... Lane>
HWY_INLINE Words InTurnsOf(Words a, Words b, std::index_sequence<Lane...> /*lanes*/) {
  return __builtin_shufflevector(
      a, b, ((((Half * kLanes) + Lane) / 2) + (((Half * kLanes) + Lane) % 2 * kLanes))...);
}

// Of a followed by b, every second lane from `First` on.
template <size_t First>
HWY_INLINE Vector EverySecond(Vector a, Vector b) {
  return As<Vector>(
      EverySecondOf<First>(As<Words>(a), As<Words>(b), std::make_index_sequence<kLanes>()));
}

// The reverse: one half of the lanes of a and b, taken in turns.
template <size_t Half>
HWY_INLINE Vector InTurns(Vector a, Vector b) {
  return As<Vector>(
      InTurnsOf<Half>(As<Words>(a), As<Words>(b), std::make_index_sequence<kLanes>()));
}

// Stores the first `count` lanes, which may be none or more than there are.
HWY_INLINE void StoreUpTo(Vector v, float* to, int64_t count) {
  if (count >= kLanes) {
    Store(v, to);
  } else if (count > 0) {
    StoreTail(v, to, count);
  }
}

// A vector of elements of any size, as floats or as words.
HWY_INLINE Vector Load(const Float16* from) {
#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128  // Highway's would lose infinities.
  std::array<float, kLanes> lanes{};
  std::copy_n(from, kLanes, lanes.data());
  return Load(lanes.data());
#else
  const hn::Rebind<hwy::float16_t, Floats> halves;
  return hn::PromoteTo(Floats(), hn::LoadU(halves, reinterpret_cast<const hwy::float16_t*>(from)));
#endif
}

template <typename Narrow>
HWY_INLINE Words LoadWidened(const Narrow* from) {
  const hn::RebindToSigned<Floats> ints;
  return As<Words>(hn::PromoteTo(ints, hn::LoadU(hn::Rebind<Narrow, Floats>(), from)));
}

HWY_INLINE Vector Load(const BFloat16* from) {
  return As<Vector>(LoadWidened(reinterpret_cast<const uint16_t*>(from)) << 16);
}

// Bytes 0 and 2, and bytes 1 and 3, of each quad.
HWY_INLINE Shorts EvenUnsigned(Words quads) { return As<Shorts>(quads) & 0xFF; }
HWY_INLINE Shorts OddUnsigned(Words quads) { return (As<Shorts>(quads) >> 8) & 0xFF; }
HWY_INLINE Shorts EvenSigned(Words quads) { return (As<Shorts>(quads) << 8) >> 8; }
HWY_INLINE Shorts OddSigned(Words quads) { return As<Shorts>(quads) >> 8; }

HWY_INLINE Words SumOfPair(Shorts pairs) {
  return ((As<Words>(pairs) << 16) >> 16) + (As<Words>(pairs) >> 16);
}

// The ways to multiply bytes.
enum class Dot : uint8_t {
  kQuads,       // Four products are summed exactly: by VNNI, or in portable code.
  kPairs,       // x86 without VNNI.
  kSmallQuads,  // Likewise, where one side has 7 bits, so that no sum of two products saturates.
};

// Adds the four products of each word's unsigned bytes with its signed ones.
HWY_INLINE Words AddQuadProducts(Words sums, Words unsigned_bytes, Words signed_bytes) {
#if HWY_TARGET == HWY_AVX3
  // Spelled in assembly, so that CPUs with and without VNNI can share all other code.
  asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(unsigned_bytes), "v"(signed_bytes));
  return sums;
#else
  return sums + SumOfPair(EvenUnsigned(unsigned_bytes) * EvenSigned(signed_bytes)) +
         SumOfPair(OddUnsigned(unsigned_bytes) * OddSigned(signed_bytes));
#endif
}

#if PARTITA_MULTIPLIES_PAIRS
#if HWY_TARGET == HWY_AVX3
HWY_INLINE Words PairProducts(Shorts a, Shorts b) {
  return As<Words>(_mm512_madd_epi16(As<__m512i>(a), As<__m512i>(b)));
}
HWY_INLINE Shorts BytePairProducts(Words unsigned_bytes, Words signed_bytes) {
  return As<Shorts>(_mm512_maddubs_epi16(As<__m512i>(unsigned_bytes), As<__m512i>(signed_bytes)));
}
HWY_INLINE Words NegatedWhereNegative(Words bytes, Words signs) {
  const auto x = As<__m512i>(bytes);
  return As<Words>(
      _mm512_mask_sub_epi8(x, _mm512_movepi8_mask(As<__m512i>(signs)), _mm512_setzero_si512(), x));
}
#else
// The sum of each word's two products.
HWY_INLINE Words PairProducts(Shorts a, Shorts b) {
  return As<Words>(_mm256_madd_epi16(As<__m256i>(a), As<__m256i>(b)));
}
// The sum of each two neighbouring products. It saturates at 16 bits.
HWY_INLINE Shorts BytePairProducts(Words unsigned_bytes, Words signed_bytes) {
  return As<Shorts>(_mm256_maddubs_epi16(As<__m256i>(unsigned_bytes), As<__m256i>(signed_bytes)));
}
// A byte whose sign is 0 is either kept or cleared.
HWY_INLINE Words NegatedWhereNegative(Words bytes, Words signs) {
  return As<Words>(_mm256_sign_epi8(As<__m256i>(bytes), As<__m256i>(signs)));
}
#endif

// Keeps the compiler from reordering a sum of integers, which would keep all its terms alive at
// once and so out of registers.
template <typename V>
HWY_INLINE V InOrder(V sums) {
  asm("" : "+v"(sums));
  return sums;
}

// The same for `sums + terms`, where GCC would also copy each sum to another register and back.
HWY_INLINE Words AddInPlace(Words sums, Words terms) {
  asm("vpaddd %1, %0, %0" : "+v"(sums) : "v"(terms));
  return sums;
}

// The sum of each word's two halves. The ones stay in memory, as AVX2 has no register to spare.
HWY_INLINE Words SumsOfHalves(Shorts halves) {
  static constexpr Shorts kOnes = Shorts{} + 1;
  asm("vpmaddwd %1, %0, %0" : "+v"(halves) : "m"(kOnes));
  return As<Words>(halves);
}
#endif

// What this instruction set does where the CPU has VNNI, and where it has not.
inline constexpr Dot kDotWithVnni = HWY_TARGET == HWY_AVX2 ? Dot::kPairs : Dot::kQuads;
inline constexpr Dot kDotWithoutVnni = PARTITA_MULTIPLIES_PAIRS ? Dot::kPairs : Dot::kQuads;

}  // namespace partita::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

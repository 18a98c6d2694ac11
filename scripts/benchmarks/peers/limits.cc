// Prints what two cores can do at most: float32 flops a second, and bytes read from memory.
#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <thread>

#include <sys/mman.h>

#ifdef __AVX512F__
using Vector = float __attribute__((vector_size(64)));
#elif defined(__AVX__)
using Vector = float __attribute__((vector_size(32)));
#else
using Vector = float __attribute__((vector_size(16)));
#endif

constexpr size_t kChains = 12;
constexpr size_t kSteps = 10'000'000;
constexpr size_t kStreams = 4;
constexpr size_t kBytes = size_t{256} << 20;  // For each core.
constexpr size_t kVectors = kBytes / sizeof(Vector);

volatile float sink = 0.5F;

void Multiply(const Vector* /*memory*/) {
  const Vector factor = Vector{} + sink;
  std::array<Vector, kChains> sums{};
  for (Vector& sum : sums) sum += sink;
  for (size_t step = 0; step < kSteps; ++step) {
#pragma GCC unroll 12
    for (Vector& sum : sums) sum = (sum * factor) + factor;
  }
  for (const Vector sum : sums) sink = sum[0] / 2;
}

void Read(const Vector* memory) {
  std::array<Vector, kStreams> sums{};
  for (size_t i = 0; i < kVectors / kStreams; ++i) {
#pragma GCC unroll 4
    for (size_t s = 0; s < kStreams; ++s) sums[s] += memory[(s * kVectors / kStreams) + i];
  }
  for (const Vector sum : sums) sink = sum[0];
}

double Fastest(void (*work)(const Vector*), const Vector* memory) {
  double best = 1e9;
  for (int round = 0; round < 15; ++round) {
    const auto start = std::chrono::steady_clock::now();
    std::thread other(work, memory + kVectors);
    work(memory);
    other.join();
    best = std::min(
        best, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  return best;
}

int main() {
  auto* memory = static_cast<Vector*>(std::aligned_alloc(size_t{2} << 20, 2 * kBytes));
  madvise(memory, 2 * kBytes, MADV_HUGEPAGE);
  std::memset(memory, 0, 2 * kBytes);
  const double flops = 4.0 * kChains * kSteps * sizeof(Vector) / sizeof(float);
  std::printf("%g ", flops / Fastest(Multiply, memory));
  std::printf("%g\n", 2.0 * kBytes / Fastest(Read, memory));
}

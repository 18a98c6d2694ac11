// Attention in which each query sees one stretch of the keys, known only at run time. Keys outside
// the stretches are never read, so a cache costs what is filled of it.
#include <algorithm>
#include <limits>

#include "engine/kernels/kernel.h"
#include "engine/kernels/scratch.h"
#include "engine/kernels/simd/attend.h"

namespace partita {
namespace {

enum Input : uint8_t { kQueries, kKeys, kValues, kStarts, kEnds };

class FilledAttention {
 public:
  explicit FilledAttention(const KernelSpec& spec)
      : spec_(spec),
        scale_(static_cast<float>(FloatAttribute(spec.attributes, "scale"))),
        cap_(static_cast<float>(FloatAttribute(spec.attributes, "softcap", 0))),
        positions_(spec.inputs[kQueries].box.shape[2]),
        sharing_(spec.inputs[kQueries].box.shape[1] / spec.inputs[kKeys].box.shape[1]),
        width_(spec.inputs[kValues].box.shape[3]),
        log_sums_(spec.outputs[0].box.shape[3] > width_) {}

  void operator()(Pointers data, const KernelContext& /*context*/) const {
    const Shape& keys = spec_.inputs[kKeys].box.shape;
    std::vector<Query> queries;
    for (int64_t batch = 0; batch < keys[0]; ++batch) {
      for (Span run; run.end < positions_;) {
        run = RunFrom(data, batch, run.end);
        for (int64_t head = 0; head < keys[1]; ++head) AttendRun(data, batch, head, run, queries);
      }
    }
  }

 private:
  Span Seen(Pointers data, int64_t batch, int64_t position) const {
    const auto read = [&](Input input) {
      const Shape& strides = spec_.inputs[input].strides;
      return std::clamp<int64_t>(reinterpret_cast<const int64_t*>(
                                     data[input])[(batch * strides[0]) + (position * strides[1])],
                                 0, spec_.inputs[kKeys].box.shape[2]);
    };
    return {std::min(read(kStarts), read(kEnds)), read(kEnds)};
  }

  // The positions from `first` on whose stretches overlap, as those of one text do.
  Span RunFrom(Pointers data, int64_t batch, int64_t first) const {
    constexpr int64_t kMostQueries = 384;
    Span run = {first, first + 1};
    for (Span last = Seen(data, batch, first);
         run.end < positions_ && run.size() * sharing_ < kMostQueries; ++run.end) {
      const Span next = Seen(data, batch, run.end);
      if (std::max(last.start, next.start) >= std::min(last.end, next.end)) break;
      last = next;
    }
    return run;
  }

  CachedRows RowsOf(Pointers data, Input input, int64_t batch, int64_t head) const {
    const Operand& cache = spec_.inputs[input];
    const int64_t first = (batch * cache.strides[0]) + (head * cache.strides[1]);
    return {cache.whole.dtype, data[input] + (first * SizeOf(cache.whole.dtype)),
            cache.box.shape[3], cache.strides[2], cache.strides[3]};
  }

  // For all heads of the queries that share this one of the keys. A query that sees nothing gets
  // zeros.
  void AttendRun(Pointers data, int64_t batch, int64_t head, const Span& run,
                 std::vector<Query>& queries) const {
    const Shape& from = spec_.inputs[kQueries].strides;
    const Shape& to = spec_.outputs[0].strides;
    const int64_t depth = spec_.inputs[kQueries].box.shape[3];
    const ScratchSpace scratch(run.size() * sharing_ * depth * int64_t{sizeof(float)});
    float* scaled = scratch.floats();
    queries.clear();
    for (int64_t p = run.start; p < run.end; ++p) {
      const Span seen = Seen(data, batch, p);
      for (int64_t h = head * sharing_; h < (head + 1) * sharing_; ++h, scaled += depth) {
        const float* x = reinterpret_cast<const float*>(data[kQueries]) + (batch * from[0]) +
                         (h * from[1]) + (p * from[2]);
        float* y =
            reinterpret_cast<float*>(data.back()) + (batch * to[0]) + (h * to[1]) + (p * to[2]);
        for (int64_t d = 0; d < depth; ++d) scaled[d] = x[d * from[3]] * scale_;
        queries.push_back({scaled, seen, y, std::numeric_limits<float>::lowest()});
      }
    }
    if (queries[0].seen.size() > 0) {
      Attend({RowsOf(data, kKeys, batch, head), RowsOf(data, kValues, batch, head), cap_}, queries);
    }
    for (const Query& query : queries) {
      if (query.seen.size() == 0) std::fill_n(query.result, width_, 0.0F);
      if (log_sums_) query.result[width_] = query.log_sum;
    }
  }

  KernelSpec spec_;
  float scale_;
  float cap_;
  int64_t positions_;
  int64_t sharing_;  // How many heads of the queries share one of the keys.
  int64_t width_;
  bool log_sums_;
};

}  // namespace

KernelTable AttentionKernels() {
  return {
      {"FilledAttention", [](const KernelSpec& spec) -> Kernel { return FilledAttention(spec); }}};
}

}  // namespace partita

// ONNX Runtime's attention operators, as that computes them on a CPU.
#include <array>
#include <cmath>
#include <limits>

#include "graph/ops/attention.h"
#include "graph/ops/families.h"
#include "graph/ops/quantize.h"
#include "tensor/error.h"

namespace partita {
namespace {

using Projections = std::array<Term, 3>;  // The queries, the keys and the values.

void Refuse(bool used, std::string_view what) {
  if (used) throw InputError("Partita does not have its form with {}", what);
}

double ScaleOf(const Call& call, const Term& query) {
  const double given = call.Float("scale", 0);
  return given != 0 ? given : 1 / std::sqrt(static_cast<double>(query.Size(3)));
}

// A list has each sequence's length, and perhaps after those each one's start. Any other mask has
// a 0 for each key that is hidden.
Term Visible(const Term& mask, const Term& scores) {
  const int64_t batch = scores.Size(0);
  if (mask.dims() == 2 || mask.dims() == 3)
    return Less(0.0, mask).Unsqueeze(mask.dims() == 2 ? Shape{1, 2} : Shape{1});
  Refuse(mask.shape() != Shape{batch} && mask.shape() != Shape{2 * batch},
         "a mask of " + ToString(mask.shape()));
  const auto bound = [&](int64_t first) {
    return mask.Slice(0, first, first + batch).Cast(DType::kInt64).Before(3);
  };
  Term before_end = Less(scores.Positions(3), bound(0));
  if (mask.Size(0) == batch) return before_end;
  return Binary("And", before_end, Binary("GreaterOrEqual", scores.Positions(3), bound(batch)));
}

// All are by heads, and the keys and values include those of the past.
Term Attend(const Call& call, const Projections& x, const std::optional<Term>& mask,
            const std::optional<Term>& bias) {
  const Term query = x[0].Widened();
  Term scores =
      Binary("MatMul", query, x[1].Widened().Transposed()).Named("scores") * ScaleOf(call, query);
  if (mask)
    scores = scores +
             Where(Visible(*mask, scores), scores.Like(0), call.Float("mask_filter_value", -10000));
  if (bias) scores = scores + bias->Widened();
  if (call.Flag("unidirectional") && query.Size(2) > 1) {
    const Term last = scores.Positions(2) + static_cast<double>(scores.Size(3) - scores.Size(2));
    scores = scores + Where(Less(last, scores.Positions(3)),
                            scores.Like(-std::numeric_limits<double>::infinity()), 0.0);
  }
  return JoinHeads(Binary("MatMul", scores.Map("Softmax"), x[2].Widened()).Named("values"));
}

// `project(start, end)` gives those columns of the product with the fused weight. Each third is a
// product of its own, so that all three can be cut by heads. `past` is [2, batch, heads, ...].
template <typename Project>
Terms AttendToProjections(const Call& call, Project project, const std::optional<Term>& mask,
                          const std::optional<Term>& past, const std::optional<Term>& bias) {
  Refuse(call.Flag("do_rotary"), "do_rotary");
  Refuse(call.Flag("past_present_share_buffer"), "past_present_share_buffer");
  const int64_t columns = call[1].Size(-1);
  const Shape sizes = call.Ints("qkv_hidden_sizes", Shape(3, columns / 3));
  if (sizes.size() != 3 || std::ranges::min(sizes) < 0 || sizes[0] + sizes[1] + sizes[2] != columns)
    throw InputError("its weight {} does not hold queries, keys and values of {}",
                     ToString(call[1].shape()), ToString(sizes));
  const auto third = [&](int64_t i, int64_t start) {
    Term y = project(start, start + sizes[i]).Named(std::array{"query", "key", "value"}.at(i));
    if (call.Has(2)) y = y + call[2].Slice(0, start, start + sizes[i]).Widened();
    y = SplitHeads(y, call.Int("num_heads"));
    return past && i > 0 ? Concat({past->Slice(0, i - 1, i).Squeeze(0).Widened(), y}, 2) : y;
  };
  const Projections x = {third(0, 0), third(1, sizes[0]), third(2, sizes[0] + sizes[1])};
  const DType dtype = call.Has(2) ? call[2].dtype() : call[0].dtype();
  Terms outputs = {Attend(call, x, mask, bias).Cast(dtype)};
  if (call.Int("num_outputs", 1) > 1)
    outputs.push_back(Concat({x[1].Unsqueeze({0}), x[2].Unsqueeze({0})}, 0).Cast(dtype));
  return outputs;
}

Terms ExpandFusedAttention(const Call& call) {
  const Term x = call[0].Widened();
  const auto project = [&](int64_t start, int64_t end) {
    return Binary("MatMul", x, call[1].Slice(1, start, end).Widened());
  };
  return AttendToProjections(call, project, call.Maybe(3), call.Maybe(4), call.Maybe(5));
}

Terms ExpandQuantizedAttention(const Call& call) {
  const Term x = Dequantized(call[0], call[3], call.Maybe(6));
  const auto project = [&](int64_t start, int64_t end) {
    const auto part = [&](const Term& values) {
      return NumElements(values.shape()) == 1 ? values : values.Slice(-1, start, end);
    };
    return Binary("MatMul", x,
                  Dequantized(part(call[1]), part(call[4]),
                              call.Has(7) ? std::optional(part(call[7])) : std::nullopt));
  };
  return AttendToProjections(call, project, call.Maybe(5), call.Maybe(8), std::nullopt);
}

// Keys and values of 4 dimensions are by heads already, and take no bias.
Terms ExpandMultiHeadAttention(const Call& call) {
  enum Input : uint8_t { kBias = 3, kMask, kScoresBias, kPast, kSharedLength = 8 };
  Refuse(call[0].dims() != 3 || !call.Has(2), "packed queries, keys or values");
  Refuse(call.inputs.size() > kSharedLength, "a buffer that past and present share");
  const auto by_heads = [&](size_t i) {
    Term x = call[i];
    const int64_t start = static_cast<int64_t>(i) * call[0].Size(2);
    if (x.dims() == 4) return x;
    if (call.Has(kBias)) x = x + call[kBias].Slice(0, start, start + x.Size(-1));
    x = SplitHeads(x, call.Int("num_heads"));
    return i > 0 && call.Has(kPast + i - 1) ? Concat({call[kPast + i - 1], x}, 2) : x;
  };
  const Projections x = {by_heads(0), by_heads(1), by_heads(2)};
  return {Attend(call, x, call.Maybe(kMask), call.Maybe(kScoresBias)), x[1], x[2]};
}

// `x` is by heads, and `positions` broadcast to [batch, positions]. The tables' rows have an angle
// for each pair of elements that is rotated.
Term Rotated(const Term& x, const Term& positions, const Term& cos, const Term& sin, int64_t size,
             bool interleaved) {
  const auto angles = [&](const Term& table) {
    return Apply("Gather", {table, positions.dims() == 1 ? positions.Unsqueeze({0}) : positions})
        .Slice(-1, 0, size / 2)
        .Widened();
  };
  return Apply("RotaryEmbedding", {x.Widened(), angles(cos), angles(sin)},
               {{"interleaved", interleaved ? 1 : 0}, {"rotary_embedding_dim", size}})
      .Cast(x.dtype());
}

// A single position is that of the first token.
Terms ExpandMicrosoftRotary(const Call& call) {
  Refuse(call.Flag("is_packed_batching"), "is_packed_batching");
  Refuse(call.Float("scale", 1) != 1, "a scale");
  const int64_t heads = call.Int("num_heads", 0) > 0
                            ? call.Int("num_heads")
                            : call[0].Size(-1) / std::max<int64_t>(2 * call[2].Size(1), 1);
  const Term x = call[0].dims() == 4 ? call[0] : SplitHeads(call[0], heads);
  const Term positions = NumElements(call[1].shape()) == 1
                             ? call[1].Reshape({}) + Iota(call.body, x.Size(2))
                             : call[1];
  const int64_t size =
      call.Int("rotary_embedding_dim", 0) > 0 ? call.Int("rotary_embedding_dim") : x.Size(3);
  const Term y = Rotated(x, positions, call[2], call[3], size, call.Flag("interleaved"));
  return {call[0].dims() == 4 ? y : JoinHeads(y)};
}

Projections GroupedProjections(const Call& call) {
  const int64_t heads = call.Int("num_heads");
  const int64_t shared = call.Int("kv_num_heads");
  if (call.Has(1))
    return {SplitHeads(call[0], heads), SplitHeads(call[1], shared), SplitHeads(call[2], shared)};
  const int64_t size = SplitHeads(call[0], heads + (2 * shared)).Size(3);
  const auto part = [&](int64_t first, int64_t count) {
    return SplitHeads(call[0].Slice(2, first * size, (first + count) * size), count);
  };
  return {part(0, heads), part(heads, shared), part(heads + shared, shared)};
}

// The caches grow to the total length, unless they are that long already. A first prompt, which is
// as long as the total, starts at position 0 even if it is padded.
Terms ExpandGroupQueryAttention(const Call& call) {
  enum Input : uint8_t { kPast = 3, kLastKeys = 5, kCos, kSin, kPositions, kFurther };
  Refuse(call.inputs.size() > kFurther, "a bias, a sink, a quantised cache or norms");
  Refuse(call.Int("smooth_softmax", 0) > 0, "smooth_softmax");
  Refuse(call.Flag("qk_output") || !call.Flag("causal", true),
         "qk_output, or without a causal order");
  Projections x = GroupedProjections(call);
  const int64_t count = x[0].Size(2);
  const int64_t total = call.Int("total_sequence_length");
  const Term filled = call[kLastKeys].Cast(DType::kInt64).Reshape({x[0].Size(0), 1}) + 1.0;
  const Term past = count == total ? filled.Zeros() : filled - static_cast<double>(count);
  const Term places = past + Iota(call.body, count);
  for (size_t i = 0; i < 2 && call.Flag("do_rotary"); ++i) {
    x.at(i) = Rotated(x.at(i), call.Maybe(kPositions).value_or(places), call[kCos], call[kSin],
                      2 * call[kCos].Size(1), call.Flag("rotary_interleaved"));
  }
  const auto present = [&](size_t i) {
    const Term& fresh = x.at(i);
    const Term old = call.Maybe(kPast + i - 1).value_or(fresh.Slice(2, 0, 0));
    const Term cache = old.Pad(2, 0, std::max<int64_t>(total - old.Size(2), 0), old.Like(0));
    return Apply("TensorScatter", {cache, fresh, past.Squeeze(1)}, {{"axis", 2}});
  };
  const Term key = present(1);
  const Term value = present(2);
  const int64_t window = call.Int("local_window_size", -1);
  const Term y = AttendWithin(
      x[0], key, value, window < 0 ? places.Like(0) : places + static_cast<double>(1 - window),
      Min(places + 1.0, filled), ScaleOf(call, x[0]), call.Float("softcap", 0));
  return {JoinHeads(y.Cast(call[0].dtype())), key, value};
}

}  // namespace

std::vector<OpDef> MicrosoftAttentionOps() {
  const TensorType x = F32({2, 5, 12});
  const Attributes heads = {{"num_heads", 3}, {"num_outputs", 1}};
  const std::vector<std::string_view> common = {"num_heads", "scale", "mask_filter_value",
                                                "unidirectional", "num_outputs"};
  std::vector<std::string_view> fused = common;
  fused.insert(fused.end(), {"qkv_hidden_sizes", "do_rotary", "rotary_embedding_dim",
                             "past_present_share_buffer"});
  OpDef grouped =
      Composed("com.microsoft.GroupQueryAttention", ExpandGroupQueryAttention,
               {{F32({2, 5, 24}), x, x, F32({2, 3, 7, 4}), F32({2, 3, 7, 4}), I32({2})},
                {{"num_heads", 6}, {"kv_num_heads", 3}, {"total_sequence_length", 5}}},
               {"num_heads", "kv_num_heads", "scale", "softcap", "local_window_size", "do_rotary",
                "rotary_interleaved", "smooth_softmax", "qk_output", "causal", "num_outputs"});
  grouped.settings = {"", "", "", "", "", "total_sequence_length"};
  return {
      WithInputs(TakingHalf(grouped), 1, 16),
      WithInputs(TakingHalf(Composed("com.microsoft.Attention", ExpandFusedAttention,
                                     {{x, F32({12, 36}), F32({36}), I32({2, 5})}, heads}, fused)),
                 2, 6),
      WithInputs(TakingHalf(Composed(
                     "com.microsoft.QAttention", ExpandQuantizedAttention,
                     {{U8({2, 5, 12}), I8({12, 36}), F32({36}), F32({}), F32({})}, heads}, fused)),
                 5, 9),
      WithInputs(Composed("com.microsoft.MultiHeadAttention", ExpandMultiHeadAttention,
                          {{x, x, x}, heads}, common),
                 1, 10),
      TakingHalf(Composed(
          "com.microsoft.RotaryEmbedding", ExpandMicrosoftRotary,
          {{x, I64({2, 5}), F32({70, 2}), F32({70, 2})}},
          {"num_heads", "rotary_embedding_dim", "interleaved", "is_packed_batching", "scale"}))};
}

}  // namespace partita

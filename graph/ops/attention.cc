// Attention and rotary position embeddings, whose parts can be cut by batch, heads or positions.
#include "graph/ops/attention.h"

#include <cmath>
#include <limits>

#include "graph/ops/families.h"
#include "tensor/error.h"

namespace partita {
namespace {

constexpr double kNever = -std::numeric_limits<double>::infinity();

enum AttentionInput : uint8_t { kQuery, kKey, kValue, kMask, kPastKey, kPastValue, kValidKeys };

Term ByHeads(const Term& x, const Call& call, std::string_view attribute) {
  return x.dims() == 4 ? x : SplitHeads(x, x.dims() == 3 ? call.Int(attribute) : 1);
}

Term AsGiven(const Term& x, const Term& given) { return given.dims() == 4 ? x : JoinHeads(x); }

// Several heads of x may share one of `shared`, which is not copied for them.
Term ProductByHeads(const Term& x, const Term& shared) {
  const int64_t heads = shared.Size(1);
  if (heads == x.Size(1) || heads == 1) return Binary("MatMul", x, shared);
  if (heads == 0 || x.Size(1) % heads != 0)
    throw InputError("{} query heads cannot share {} heads", x.Size(1), heads);
  const Term grouped = x.Reshape({x.Size(0), heads, x.Size(1) / heads, x.Size(2), x.Size(3)});
  return Binary("MatMul", grouped, shared.Unsqueeze({2}))
      .Reshape({x.Size(0), x.Size(1), x.Size(2), shared.Size(3)});
}

// What the masks, the causal order and the windows add to the scores.
std::optional<Term> BiasOf(const Call& call, const Term& scores) {
  std::optional<Term> bias;
  const auto allow = [&](const Term& allowed) {
    bias = Where(allowed, bias.value_or(scores.Like(0)), kNever);
  };
  if (call.Has(kMask)) {
    const Term& mask = call[kMask];
    const int64_t short_by = std::max<int64_t>(scores.Size(3) - mask.Size(-1), 0);
    if (mask.dtype() == DType::kBool) {
      allow(mask.Pad(-1, 0, short_by, mask.Like(0)));
    } else {
      bias = mask.Cast(scores.dtype()).Pad(-1, 0, short_by, scores.Like(kNever));
    }
  }
  const Term keys = scores.Positions(3);
  Term queries = scores.Positions(2);
  if (call.Has(kPastKey)) queries = queries + static_cast<double>(call[kPastKey].Size(2));
  if (call.Has(kValidKeys)) {
    const Term valid = call[kValidKeys].Before(3);
    allow(Less(keys, valid));
    if (!call.Has(kPastKey)) queries = queries + (valid - static_cast<double>(scores.Size(2)));
  }
  const int64_t left = call.Int("left_window_size", -1);
  const int64_t right = call.Flag("is_causal") ? 0 : call.Int("right_window_size", -1);
  if (right >= 0)
    allow(Less(keys, queries + static_cast<double>(std::min(right, kMaxElements) + 1)));
  if (left >= 0) allow(Less(queries - static_cast<double>(std::min(left, kMaxElements) + 1), keys));
  return bias;
}

Terms ExpandAttention(const Call& call) {
  if (call.Has(kPastKey) != call.Has(kPastValue))
    throw InputError("it needs both past_key and past_value, or neither");
  const auto present = [&](size_t now, size_t past) {
    const Term x = ByHeads(call[now], call, "kv_num_heads");
    return call.Has(past) ? Concat({call[past], x}, 2) : x;
  };
  const Term query = ByHeads(call[kQuery], call, "q_num_heads");
  const Term key = present(kKey, kPastKey);
  const Term value = present(kValue, kPastValue);
  const double scale = call.Float("scale", 1 / std::sqrt(static_cast<double>(query.Size(3))));
  const double cap = call.Float("softcap", 0);

  const Term raw = ProductByHeads(query * scale, key.Transpose({0, 1, 3, 2})).Named("scores");
  const Term capped = cap > 0 ? (raw / cap).Map("Tanh") * cap : raw;
  const std::optional<Term> bias = BiasOf(call, raw);
  const Term biased = bias ? capped + *bias : capped;
  if (biased.shape() != raw.shape())
    throw InputError("the mask does not fit the scores, {}", ToString(raw.shape()));
  const bool wide =
      DTypeAttribute(call.attributes, "softmax_precision", DType::kFloat32) == DType::kFloat64;
  Term weights = (wide ? biased.Cast(DType::kFloat64) : biased).Map("Softmax").Cast(raw.dtype());
  // A query that may see no key gets zeros.
  if (bias) weights = Where(Equal(bias->Reduce("ReduceMax", {-1}), kNever), 0.0, weights);

  const Terms stages = {raw, capped, biased, weights};
  const int64_t stage = call.Int("qk_matmul_output_mode", 0);
  if (stage < 0 || stage > 3) throw InputError("qk_matmul_output_mode is 0 to 3, not {}", stage);
  const Term y = ProductByHeads(weights, value.Cast(raw.dtype())).Named("values");
  return {AsGiven(y, call[kQuery]), key, value, stages[stage]};
}

// A cache with its filled length, and no mask besides.
Terms AttendToFilled(const Call& call) {
  if (!call.Has(kValidKeys) || call.Has(kMask) || call.Has(kPastKey) ||
      call.attributes.contains("softmax_precision"))
    return {};
  const Term query = ByHeads(call[kQuery], call, "q_num_heads").Widened();
  const Term key = ByHeads(call[kKey], call, "kv_num_heads");
  const Term value = ByHeads(call[kValue], call, "kv_num_heads");
  if (query.dtype() != DType::kFloat32 || SizeOf(value.dtype()) > 4 ||
      NumElements(key.shape()) == 0 || key.Size(0) != query.Size(0) ||
      value.Size(0) != key.Size(0) || value.Size(1) != key.Size(1) ||
      query.Size(1) % key.Size(1) != 0) {
    return {};
  }
  const Term valid = call[kValidKeys].Before(1);
  const Term positions =
      Iota(call.body, query.Size(2)) + (valid - static_cast<double>(query.Size(2)));
  const int64_t left = std::min(call.Int("left_window_size", -1), kMaxElements);
  const int64_t right =
      call.Flag("is_causal") ? 0 : std::min(call.Int("right_window_size", -1), kMaxElements);
  const Term y = AttendWithin(
      query, key, value, left < 0 ? valid.Like(0) : positions - static_cast<double>(left),
      right < 0 ? valid : Min(valid, positions + static_cast<double>(right + 1)),
      call.Float("scale", 1 / std::sqrt(static_cast<double>(query.Size(3)))),
      call.Float("softcap", 0));
  return {AsGiven(y.Cast(call[kQuery].dtype()), call[kQuery])};
}

// The inputs are the queries, keys and values by heads, and for each query its first key and the
// one after its last. The factors are the batch, the heads of the keys, and the queries' positions.
// With `log_sums`, each result has one more element: the logarithm of its softmax's denominator.
Signature InferFilledAttention(const Types& inputs, Attributes& attributes) {
  FloatAttribute(attributes, "scale");
  const Shape& q = inputs[0].shape;
  const Shape& k = inputs[1].shape;
  const Shape& v = inputs[2].shape;
  const auto is_cache = [](const TensorType& x) {
    return x.shape.size() == 4 && IsFloat(x.dtype) && SizeOf(x.dtype) <= 4;
  };
  if (q.size() != 4 || inputs[0] != F32(q) || !is_cache(inputs[1]) || !is_cache(inputs[2]) ||
      k[0] != q[0] || k[1] < 1 || q[1] % k[1] != 0 || k[3] != q[3] || k[3] < 1 ||
      v != Shape{k[0], k[1], k[2], v[3]} || inputs[3] != I64({q[0], q[2]}) ||
      inputs[4] != inputs[3]) {
    throw InputError("queries {}, keys {}, values {} and bounds {} do not fit each other",
                     ToString(inputs[0]), ToString(inputs[1]), ToString(inputs[2]),
                     ToString(inputs[4]));
  }
  const bool log_sums = IntAttribute(attributes, "log_sums", 0) != 0;
  Signature signature = {{F32({q[0], q[1], q[2], v[3] + (log_sums ? 1 : 0)})}};
  ShardingRule& rule = signature.rule;
  const size_t batch = rule.AddFactor(q[0]);
  const size_t heads = rule.AddFactor(k[1]);
  const size_t queries = rule.AddFactor(q[2]);
  const size_t depth = rule.AddFactor(q[3], Factor::Kind::kWhole);
  const size_t keys = rule.AddFactor(k[2], Factor::Kind::kWhole);
  const size_t width = rule.AddFactor(v[3], Factor::Kind::kWhole);
  rule.inputs = {{batch, heads, queries, depth},
                 {batch, heads, keys, depth},
                 {batch, heads, keys, width},
                 {batch, queries},
                 {batch, queries}};
  rule.outputs = {{batch, heads, queries, log_sums ? std::nullopt : std::optional(width)}};
  return signature;
}

// The plan is made for a cache that is half full.
void FilledAttentionWork(const Types& inputs, const Types& outputs,
                         const Attributes& /*attributes*/, Work& work) {
  constexpr double kOpsOfSoftmax = 30;
  const Shape& q = inputs[0].shape;
  const double scores =
      static_cast<double>(q[0] * q[1] * q[2]) * static_cast<double>(inputs[1].shape[2]) / 2;
  work.matrix_flops = 2 * scores * static_cast<double>(q[3] + outputs[0].shape[3]);
  work.vector_ops = kOpsOfSoftmax * scores;
  work.bytes_read[1] /= 2;
  work.bytes_read[2] /= 2;
}

Terms ExpandRotaryEmbedding(const Call& call) {
  const Term x = ByHeads(call[0], call, "num_heads");
  const int64_t size =
      call.Int("rotary_embedding_dim", 0) > 0 ? call.Int("rotary_embedding_dim") : x.Size(3);
  const auto angles = [&](const Term& cache) {
    const Term rows = call.Has(3) ? Apply("Gather", {cache, call[3]}) : cache;
    if (rows.dims() != 3 || 2 * rows.Size(2) != size || size > x.Size(3)) {
      throw InputError("a cache of {} cannot rotate {} of a head's {} elements",
                       ToString(cache.shape()), size, x.Size(3));
    }
    return rows.Unsqueeze({1});
  };
  const Term cos = angles(call[1]);
  const Term sin = angles(call[2]);
  const bool pairs = call.Flag("interleaved");
  const Term a = pairs ? x.Slice(3, 0, size, 2) : x.Slice(3, 0, size / 2);
  const Term b = pairs ? x.Slice(3, 1, size, 2) : x.Slice(3, size / 2, size);
  Terms parts = {(a * cos) - (b * sin), (a * sin) + (b * cos)};
  if (pairs) {
    parts = {Concat({parts[0].Before(1), parts[1].Before(1)}, 4)
                 .Reshape({x.Size(0), x.Size(1), x.Size(2), size})};
  }
  parts.push_back(x.Slice(3, size, x.Size(3)));
  return {AsGiven(Concat(parts, 3), call[0])};
}

// One kernel in place of the slices and products, where no angle has to be broadcast.
Terms RotateAtOnce(const Call& call) {
  const Term x = ByHeads(call[0], call, "num_heads");
  const auto angles = [&](size_t i) {
    return call.Has(3) ? Apply("Gather", {call[i], call[3]}) : call[i];
  };
  const Term cos = angles(1);
  const Term sin = angles(2);
  if (x.dtype() != DType::kFloat32 || cos.Size(0) != x.Size(0) || cos.Size(1) != x.Size(2) ||
      sin.shape() != cos.shape())
    return {};
  return {AsGiven(Apply("Rotate", {x, cos, sin}, {{"interleaved", call.Int("interleaved", 0)}}),
                  call[0])};
}

}  // namespace

Term SplitHeads(const Term& x, int64_t heads) {
  if (x.dims() != 3) throw InputError("it takes 3 or 4 dimensions, not {}", ToString(x.shape()));
  if (heads < 1 || x.Size(2) % heads != 0)
    throw InputError("{} does not make {} heads", ToString(x.shape()), heads);
  return x.Reshape({x.Size(0), x.Size(1), heads, x.Size(2) / heads}).Transpose({0, 2, 1, 3});
}

Term JoinHeads(const Term& x) {
  return x.Transpose({0, 2, 1, 3}).Reshape({x.Size(0), x.Size(2), x.Size(1) * x.Size(3)});
}

Term AttendWithin(const Term& query, const Term& key, const Term& value, const Term& starts,
                  const Term& ends, double scale, double softcap) {
  const Shape each = {query.Size(0), query.Size(2)};
  return Apply("FilledAttention",
               {query.Widened(), key, value, starts.Expand(each), ends.Expand(each)},
               {{"scale", scale}, {"softcap", softcap}});
}

std::vector<OpDef> AttentionOps() {
  OpDef attention = Composed(
      "Attention", ExpandAttention,
      {{F32({2, 3, 5, 4}), F32({2, 3, 6, 4}), F32({2, 3, 6, 7})},
       {{"is_causal", 1}, {"num_outputs", 1}}},
      {"is_causal", "kv_num_heads", "q_num_heads", "qk_matmul_output_mode", "scale", "softcap",
       "softmax_precision", "left_window_size", "right_window_size", "num_outputs"});
  attention.max_inputs = kValidKeys + 1;
  attention.shortcut = AttendToFilled;
  OpDef rotary = Composed("RotaryEmbedding", ExpandRotaryEmbedding,
                          {{F32({2, 3, 5, 8}), F32({2, 5, 4}), F32({2, 5, 4})}},
                          {"interleaved", "num_heads", "rotary_embedding_dim"});
  rotary.max_inputs = 4;
  rotary.shortcut = RotateAtOnce;
  return {attention,
          rotary,
          {.name = "FilledAttention",
           .domain = "partita",
           .min_inputs = 5,
           .max_inputs = 5,
           .attributes = {"scale", "softcap", "log_sums"},
           .infer = InferFilledAttention,
           .work = FilledAttentionWork,
           .tiling = Tiling::kAlone,
           .takes_half = true,
           .example = {
               {F32({2, 6, 5, 4}), F32({2, 3, 7, 4}), F32({2, 3, 7, 8}), I64({2, 5}), I64({2, 5})},
               {{"scale", 0.5}}}}};
}

}  // namespace partita

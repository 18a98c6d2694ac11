// The operators with which a language model reads tokens: it rotates their queries and keys, stores
// those in a cache, and sends each token to a few experts.
//
// A cache is [stripes, heads, cells, size]. Its place p is cell p / stripes of stripe p % stripes,
// so ranks that have a stripe each share even a short text evenly.
#include "graph/define/block_formats.h"
#include "graph/define/packings.h"
#include "graph/ops/families.h"
#include "graph/ops/narrow.h"
#include "tensor/error.h"

namespace partita {
namespace {

// The inputs are x [batch, heads, positions, size], and cosines and sines [batch, positions,
// pairs].
Signature InferRotate(const Types& inputs, Attributes& /*attributes*/) {
  const Shape& x = inputs[0].shape;
  const Shape& angles = inputs[1].shape;
  if (x.size() != 4 || angles.size() != 3 || inputs[0] != F32(x) || 2 * angles[2] > x[3] ||
      inputs[1] != F32({x[0], x[2], angles[2]}) || inputs[2] != inputs[1]) {
    throw InputError("{} and {} cannot rotate {}", ToString(inputs[1]), ToString(inputs[2]),
                     ToString(inputs[0]));
  }
  Signature signature = AlongAxes(inputs[0], {3}, Factor::Kind::kWhole);
  ShardingRule& rule = signature.rule;
  const FactorMap each = {rule.inputs[0][0], rule.inputs[0][2],
                          rule.AddFactor(angles[2], Factor::Kind::kWhole)};
  rule.inputs.insert(rule.inputs.end(), {each, each});
  return signature;
}

// The inputs are the cache, float32 rows [1, heads, tokens, size], and each token's place. A token
// whose place is not in the cache is left out. The attribute "in_order" promises that nothing which
// is computed for a token needs what later tokens store, so the tokens can go in micro-batches.
Signature InferStoreInCache(const Types& inputs, Attributes& /*attributes*/) {
  const Shape& cache = inputs[0].shape;
  const int64_t tokens = NumElements(inputs[2].shape);
  if (cache.size() != 4 || !IsFloat(inputs[0].dtype) || inputs[2] != I64({tokens}) ||
      inputs[1] != F32({1, cache[1], tokens, cache[3]})) {
    throw InputError("a cache of {} cannot take {} at places {}", ToString(inputs[0]),
                     ToString(inputs[1]), ToString(inputs[2]));
  }
  Signature signature = AlongAxes(inputs[0], {2, 3}, Factor::Kind::kWhole);
  ShardingRule& rule = signature.rule;
  const size_t each = rule.AddFactor(tokens, Factor::Kind::kWhole);
  rule.inputs.push_back({std::nullopt, rule.inputs[0][1], each, rule.inputs[0][3]});
  rule.inputs.push_back({each});
  return signature;
}

void StoreInCacheWork(const Types& /*inputs*/, const Types& /*outputs*/,
                      const Attributes& /*attributes*/, Work& work) {
  work.bytes_read[0] = 0;
  work.vector_ops = work.bytes_read[1];
}

// From what FilledAttention with `log_sums` gives for each stripe, [stripes, heads, tokens,
// size + 1], to the attention over all stripes, [tokens, heads, size].
Signature InferMergeAttention(const Types& inputs, Attributes& /*attributes*/) {
  const Shape& parts = inputs[0].shape;
  if (parts.size() != 4 || inputs[0] != F32(parts) || parts[0] < 1 || parts[3] < 1)
    throw InputError("{} is not attention to stripes", ToString(inputs[0]));
  Signature signature = AlongAxes(inputs[0], {0, 3}, Factor::Kind::kWhole);
  const FactorMap map = signature.rule.inputs[0];
  signature.outputs = {F32({parts[2], parts[1], parts[3] - 1})};
  signature.rule.outputs = {{map[2], map[1], std::nullopt}};
  return signature;
}

// The inputs are x [tokens, 1 or choices, depth], the experts' matrices, and the chosen experts
// [tokens, choices]. The matrices are floats [experts, columns, depth] or, with a `format`, its
// blocks [experts, columns, blocks, bytes]. The choice of an expert that is not there gives zeros,
// so the experts can be cut too.
Signature InferExpertMatMul(const Types& inputs, Attributes& attributes) {
  const Shape& w = inputs[1].shape;
  const Shape& chosen = inputs[2].shape;
  const bool blocks = attributes.contains("format");
  const int64_t weights = blocks ? CheckScaledBlocks(attributes, inputs[1]) : 1;
  const bool fits = w.size() == (blocks ? 4 : 3) && chosen.size() == 2 &&
                    inputs[2] == I64(chosen) &&
                    (blocks || (IsFloat(inputs[1].dtype) && SizeOf(inputs[1].dtype) <= 4));
  const bool shared = fits && inputs[0] == F32({chosen[0], 1, w[2] * weights});
  if (!shared && (!fits || inputs[0] != F32({chosen[0], chosen[1], w[2] * weights}))) {
    throw InputError("rows {}, experts {} and choices {} do not fit each other",
                     ToString(inputs[0]), ToString(inputs[1]), ToString(inputs[2]));
  }
  Signature signature = {{F32({chosen[0], chosen[1], w[1]})}};
  ShardingRule& rule = signature.rule;
  const size_t tokens = rule.AddFactor(chosen[0]);
  const size_t columns = rule.AddFactor(w[1]);
  const size_t depth = rule.AddFactor(w[2], Factor::Kind::kReduced);
  const size_t experts = rule.AddFactor(w[0], Factor::Kind::kReduced);
  const size_t choices = rule.AddFactor(chosen[1], Factor::Kind::kWhole);
  rule.inputs = {{tokens, shared ? std::nullopt : std::optional(choices), depth},
                 {experts, columns, depth},
                 {tokens, choices}};
  if (blocks) rule.inputs[1].emplace_back(rule.AddFactor(w[3], Factor::Kind::kWhole));
  rule.outputs = {{tokens, choices, columns}};
  return signature;
}

// It is priced for the slowest rank, which may have all the experts that are chosen.
void ExpertMatMulWork(const Types& inputs, const Types& outputs, const Attributes& attributes,
                      Work& work) {
  const auto experts = static_cast<double>(std::max<int64_t>(inputs[1].shape[0], 1));
  work.bytes_read[1] *= std::min(static_cast<double>(NumElements(inputs[2].shape)) / experts, 1.0);
  work.matrix_flops = (attributes.contains("format") ? 1 : 2) *
                      static_cast<double>(NumElements(outputs[0].shape)) *
                      static_cast<double>(inputs[0].shape[2]);
  work.packed_bytes = work.bytes_read[1];
}

std::string_view PackingOfExperts(size_t input, const Types& /*shards*/,
                                  const Attributes& attributes) {
  if (input != 1) return "";
  return attributes.contains("format") ? FormatOf(attributes).name : kStackedPanels;
}

}  // namespace

std::vector<OpDef> DecoderOps() {
  return {{.name = "Rotate",
           .domain = "partita",
           .min_inputs = 3,
           .max_inputs = 3,
           .attributes = {"interleaved"},
           .infer = InferRotate,
           .ops_per_element = 3,
           .example = {{F32({2, 3, 5, 8}), F32({2, 5, 3}), F32({2, 5, 3})}}},
          {.name = "StoreInCache",
           .domain = "partita",
           .min_inputs = 3,
           .max_inputs = 3,
           .attributes = {"in_order"},
           .infer = InferStoreInCache,
           .work = StoreInCacheWork,
           .patches = true,
           .takes_half = true,
           .example = {{F32({3, 2, 7, 4}), F32({1, 2, 5, 4}), I64({5})}}},
          {.name = "MergeAttention",
           .domain = "partita",
           .infer = InferMergeAttention,
           .ops_per_element = 3,
           .example = {{F32({3, 2, 5, 5})}}},
          {.name = "ExpertMatMul",
           .domain = "partita",
           .min_inputs = 3,
           .max_inputs = 3,
           .attributes = {"format"},
           .infer = InferExpertMatMul,
           .work = ExpertMatMulWork,
           .packing = PackingOfExperts,
           .takes_half = true,
           .example = {{F32({6, 1, 5}), F32({4, 7, 5}), I64({6, 2})}}}};
}

}  // namespace partita

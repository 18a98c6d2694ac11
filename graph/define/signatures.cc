#include "graph/define/signatures.h"

#include <algorithm>
#include <numeric>

#include "tensor/error.h"

namespace partita {

OpDef Composed(std::string_view name, decltype(OpDef::expand) expand, Example example,
               std::vector<std::string_view> attributes, size_t optional) {
  return {.name = name,
          .min_inputs = example.inputs.size() - optional,
          .max_inputs = example.inputs.size(),
          .attributes = std::move(attributes),
          .expand = expand,
          .example = std::move(example)};
}

OpDef Own(OpDef op) {
  op.domain = "partita";
  return op;
}

OpDef TakingHalf(OpDef op) {
  op.takes_half = true;
  return op;
}

OpDef WithInputs(OpDef op, size_t least, size_t most) {
  op.min_inputs = least;
  op.max_inputs = most;
  return op;
}

OpDef WithSettings(OpDef op, std::vector<std::string_view> settings) {
  op.settings = std::move(settings);
  return op;
}

OpDef WithGradient(OpDef op, decltype(OpDef::gradient) gradient) {
  op.gradient = gradient;
  return op;
}

Term Nonzero(const Term& x) { return Where(Equal(x, 0.0), 1.0, x); }

Term IsZero(const Term& x) { return Equal(x, 0.0).Cast(x.dtype()); }

Term OtherFactors(const Term& x, const Term& nonzero_product, const Term& zeros) {
  return Where(Equal(zeros, IsZero(x)), nonzero_product / Nonzero(x), 0.0);
}

Term GradientOfTaps(const Backward& call, int64_t axis, const std::vector<std::vector<Tap>>& taps) {
  Shape readers;
  Shape positions;
  std::vector<double> weights;
  for (int64_t reader = 0; reader < std::ssize(taps); ++reader) {
    for (const Tap& tap : taps[reader]) {
      readers.push_back(reader);
      positions.push_back(tap.position);
      weights.push_back(tap.weight);
    }
  }
  const auto list = [&](DType dtype, const Attribute& values) {
    return Constant(call.body, dtype, {std::ssize(readers)}, values);
  };
  const Term& dy = call.dy();
  const Term shares = Apply("Gather", {dy, list(DType::kInt64, readers)}, {{"axis", axis}}) *
                      list(dy.dtype(), weights).Before(dy.dims() - 1 - axis);
  return Apply("SumAt", {shares, list(DType::kInt64, positions)},
               {{"axis", axis}, {"size", call[0].Size(axis)}});
}

Term CheckedIndices(const Term& indices, int64_t limit) {
  return Apply("Gather", {Iota(indices.body(), limit), indices});
}

OpDef Elementwise(std::string_view name, decltype(OpDef::infer) infer, Types example,
                  double ops_per_element) {
  return {.name = name,
          .min_inputs = example.size(),
          .max_inputs = example.size(),
          .infer = infer,
          .ops_per_element = ops_per_element,
          .in_place = true,
          .tiling = Tiling::kPointwise,
          .example = {std::move(example)}};
}

DType CommonDType(const Types& inputs, bool (*allowed)(DType)) {
  const DType dtype = inputs.front().dtype;
  for (const TensorType& input : inputs) {
    if (input.dtype != dtype) {
      throw InputError("its inputs are {} and {}; Cast one to the other's type", Name(dtype),
                       Name(input.dtype));
    }
  }
  if (allowed != nullptr && !allowed(dtype)) throw InputError("it does not take {}", Name(dtype));
  return dtype;
}

size_t NormalizeAxis(int64_t axis, size_t dims) {
  const auto count = static_cast<int64_t>(dims);
  if (axis < -count || axis >= count) {
    throw InputError("axis {} is out of range for {} dimensions", axis, dims);
  }
  return axis < 0 ? axis + count : axis;
}

std::vector<int64_t> NormalizeAxes(std::vector<int64_t> axes, size_t dims) {
  std::vector<bool> seen(dims);
  for (int64_t& axis : axes) {
    axis = static_cast<int64_t>(NormalizeAxis(axis, dims));
    if (seen[axis]) throw InputError("axis {} is named twice", axis);
    seen[axis] = true;
  }
  return axes;
}

std::vector<int64_t> AllAxes(size_t dims) {
  std::vector<int64_t> axes(dims);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

bool HasAxis(const std::vector<int64_t>& axes, size_t axis) {
  return std::ranges::find(axes, static_cast<int64_t>(axis)) != axes.end();
}

Signature Broadcast(const Types& inputs, DType dtype) {
  Shape shape;
  for (const TensorType& input : inputs) {
    if (input.shape.size() > shape.size()) {
      shape.insert(shape.begin(), input.shape.size() - shape.size(), 1);
    }
    const size_t lead = shape.size() - input.shape.size();
    for (size_t d = 0; d < input.shape.size(); ++d) {
      if (input.shape[d] == 1) continue;
      if (shape[lead + d] != 1 && shape[lead + d] != input.shape[d]) {
        throw InputError("shapes {} and {} do not broadcast", ToString(inputs.front().shape),
                         ToString(input.shape));
      }
      shape[lead + d] = input.shape[d];
    }
  }
  Signature signature = AlongAxes({dtype, shape}, {}, Factor::Kind::kParallel);
  signature.rule.inputs.clear();
  for (const TensorType& input : inputs) {
    FactorMap& map = signature.rule.inputs.emplace_back(input.shape.size());
    const size_t lead = shape.size() - input.shape.size();
    for (size_t d = 0; d < input.shape.size(); ++d) {
      if (input.shape[d] == shape[lead + d]) map[d] = lead + d;
    }
  }
  return signature;
}

Signature AlongAxes(const TensorType& input, const std::vector<int64_t>& axes, Factor::Kind kind) {
  ShardingRule rule;
  FactorMap map;
  for (size_t d = 0; d < input.shape.size(); ++d) {
    map.emplace_back(
        rule.AddFactor(input.shape[d], HasAxis(axes, d) ? kind : Factor::Kind::kParallel));
  }
  rule.inputs = {map};
  rule.outputs = {map};
  return {{input}, rule};
}

Signature Along(const TensorType& input, Attributes& attributes, const Reach& reach) {
  const size_t axis = NormalizeAxis(IntAttribute(attributes, "axis"), input.shape.size());
  attributes["axis"] = static_cast<int64_t>(axis);
  Signature signature = AlongAxes(input, {}, Factor::Kind::kParallel);
  signature.rule.SetReach(0, axis, input.shape[axis], reach);
  signature.outputs[0].shape[axis] = reach.size;
  return signature;
}

}  // namespace partita

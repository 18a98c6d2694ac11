#include "graph/define/op.h"

#include <algorithm>

#include "tensor/error.h"

namespace partita {
namespace {

// A vector holds half as many wide elements, and functions of complex numbers have no vector code.
double OpsPerElement(const OpDef& op, DType dtype) {
  constexpr double kCheapestFunction = 10;
  constexpr double kSlownessOfLibm = 30;
  constexpr double kOpsForABool = 16;  // It is narrowed or widened to the other operands' lanes.
  if (dtype == DType::kBool) return std::max(op.ops_per_element, kOpsForABool);
  if (SizeOf(dtype) <= 4) return op.ops_per_element;
  const bool function = op.tiling == Tiling::kPointwise && op.ops_per_element >= kCheapestFunction;
  return op.ops_per_element *
         (function && IsComplex(dtype) ? kSlownessOfLibm : static_cast<double>(SizeOf(dtype)) / 4);
}

// A kernel goes through `shape` in rows: the longest run of last dimensions along which each of the
// `others` either has all the elements or is broadcast.
double Rows(const Shape& shape, const Types& others) {
  std::optional<uint64_t> pattern;
  size_t d = shape.size();
  for (; d > 0; --d) {
    if (shape[d - 1] == 1) continue;
    uint64_t has = 0;
    for (const TensorType& other : others) {
      const size_t from_end = shape.size() - d;
      has = (2 * has) + (from_end < other.shape.size() && other.shape.rbegin()[from_end] > 1);
    }
    if (pattern.value_or(has) != has) break;
    pattern = has;
  }
  return static_cast<double>(NumElements({shape.begin(), shape.begin() + d}));
}

}  // namespace

const OpDef* FindOp(std::string_view name) {
  const std::span<const OpDef> ops = AllOps();
  const auto found = std::ranges::lower_bound(ops, name, {}, &OpDef::name);
  if (found != ops.end() && found->name == name) return &*found;
  const auto control = std::ranges::find(ControlOps(), name, &OpDef::name);
  return control == ControlOps().end() ? nullptr : &*control;
}

const OpDef& OpNamed(std::string_view name) {
  const OpDef* op = FindOp(name);
  if (op == nullptr || op->control > Control::kNested)
    throw InputError("there is no operator {}", name);
  return *op;
}

bool OpDef::Knows(std::string_view attribute) const {
  return std::ranges::count(attributes, attribute) + std::ranges::count(settings, attribute) > 0;
}

bool IsWidened(const OpDef& op, const Types& inputs) {
  return !op.takes_half && op.view == nullptr &&
         std::ranges::any_of(inputs, IsHalf, &TensorType::dtype);
}

bool IsComposition(const OpDef& op, const Types& inputs, const Attributes& attributes) {
  return op.infer == nullptr || IsWidened(op, inputs) ||
         (op.has_kernel != nullptr && !op.has_kernel(inputs, attributes));
}

Work WorkOf(const OpDef& op, const Types& inputs, const Types& outputs,
            const Attributes& attributes) {
  Work work;
  for (const TensorType& input : inputs)
    work.bytes_read.push_back(static_cast<double>(input.bytes()));
  for (const Types* operands : {&inputs, &outputs}) {
    for (const TensorType& type : *operands) {
      const auto elements = static_cast<double>(NumElements(type.shape));
      work.vector_ops = std::max(work.vector_ops, OpsPerElement(op, type.dtype) * elements);
    }
  }
  // Starting a row costs as much as so many additions, which shows where rows are short.
  constexpr double kOpsToStartARow = 250;
  if (op.tiling == Tiling::kPointwise) {
    work.vector_ops += kOpsToStartARow * Rows(outputs[0].shape, inputs);
  } else if (op.tiling == Tiling::kRows) {
    TensorType kept = inputs[0];
    for (const int64_t axis : IntsAttribute(attributes, "axes", Shape())) kept.shape[axis] = 1;
    // A row that is reduced to one number also has its vector's lanes combined.
    const bool along_rows = !kept.shape.empty() && kept.shape.back() != inputs[0].shape.back();
    work.vector_ops += (along_rows ? 6 : 1) * kOpsToStartARow * Rows(inputs[0].shape, {kept});
  }
  if (op.work != nullptr) op.work(inputs, outputs, attributes, work);
  return work;
}

}  // namespace partita

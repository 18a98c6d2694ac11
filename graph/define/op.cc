#include "graph/define/op.h"

#include <algorithm>

namespace partita {

const OpDef* FindOp(std::string_view name) {
  const std::span<const OpDef> ops = AllOps();
  const auto found = std::ranges::lower_bound(ops, name, {}, &OpDef::name);
  return found != ops.end() && found->name == name ? &*found : nullptr;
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
      work.vector_ops = std::max(work.vector_ops, op.ops_per_element * elements);
    }
  }
  if (op.work != nullptr) op.work(inputs, outputs, attributes, work);
  return work;
}

}  // namespace partita

#include "engine/evaluate.h"

#include "engine/kernels/kernel.h"

namespace partita {

std::vector<Tensor> EvaluateNode(const Node& node, const std::vector<Tensor>& inputs,
                                 const Types& outputs) {
  KernelSpec spec = {node.op->name, node.attributes};
  std::vector<std::byte*> data;
  const auto add = [&](std::vector<Operand>& operands, const Tensor& tensor) {
    const Shape& shape = tensor.type().shape;
    operands.push_back({tensor.type(), WholeBox(shape), DenseWindow(shape).strides});
    data.push_back(tensor.buffer().get());
  };
  for (const Tensor& input : inputs) add(spec.inputs, input);
  std::vector<Tensor> results;
  for (const TensorType& type : outputs) add(spec.outputs, results.emplace_back(type));
  MakeKernel(spec)(data, {});
  return results;
}

}  // namespace partita

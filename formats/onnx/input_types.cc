#include "formats/onnx/input_types.h"

#include <fmt/format.h>

#include <map>
#include <set>

#include "formats/onnx/tensor_proto.h"
#include "tensor/error.h"

namespace partita {
namespace {

using Declared = onnx::TypeProto::Tensor;
using Dimension = onnx::TensorShapeProto::Dimension;

struct Binding {
  int64_t size;
  std::string origin;
};
using Bindings = std::map<std::string, Binding>;

// Some exporters write -1 for a size that is not fixed.
bool IsFixed(const Dimension& dim) { return dim.has_dim_value() && dim.dim_value() >= 0; }

std::string DeclaredShape(const Declared& declared) {
  std::vector<std::string> sizes;
  for (const Dimension& dim : declared.shape().dim()) {
    const std::string symbol = dim.dim_param().empty() ? "?" : dim.dim_param();
    sizes.push_back(IsFixed(dim) ? std::to_string(dim.dim_value()) : symbol);
  }
  return fmt::format("[{}]", fmt::join(sizes, ","));
}

void Bind(const onnx::ValueInfoProto& input, const TensorType& given, bool converts,
          Bindings& bindings) {
  const Declared& declared = input.type().tensor_type();
  if (const DType dtype = ImportDType(declared.elem_type()); dtype != given.dtype && !converts) {
    throw InputError("the model takes {} but was given {}", Name(dtype), Name(given.dtype));
  }
  if (!declared.has_shape()) return;
  bool fits = declared.shape().dim_size() == std::ssize(given.shape);
  for (int d = 0; fits && d < declared.shape().dim_size(); ++d) {
    const Dimension& dim = declared.shape().dim(d);
    fits = !IsFixed(dim) || dim.dim_value() == given.shape[d];
    if (dim.dim_param().empty()) continue;
    const Binding here = {given.shape[d], fmt::format("input \"{}\"", input.name())};
    const Binding& bound = bindings.try_emplace(dim.dim_param(), here).first->second;
    if (bound.size != here.size) {
      throw InputError("its shape {} makes {} {}, but {} makes it {}", ToString(given.shape),
                       dim.dim_param(), here.size, bound.origin, bound.size);
    }
  }
  if (!fits) {
    throw InputError("the model takes shape {} but was given {}", DeclaredShape(declared),
                     ToString(given.shape));
  }
}

TensorType Resolve(const onnx::ValueInfoProto& input, const Bindings& bindings) {
  const Declared& declared = input.type().tensor_type();
  TensorType type = {ImportDType(declared.elem_type()), {}};
  bool nameless = !declared.has_shape();
  std::string flags;
  for (const Dimension& dim : declared.shape().dim()) {
    if (IsFixed(dim)) {
      type.shape.push_back(dim.dim_value());
    } else if (const auto bound = bindings.find(dim.dim_param()); bound != bindings.end()) {
      type.shape.push_back(bound->second.size);
    } else {
      nameless = nameless || dim.dim_param().empty();
      flags += fmt::format(" --dim {}=N", dim.dim_param());
    }
  }
  if (nameless || !flags.empty()) {
    throw InputError("its shape {} is not fixed; give --input {}=FILE.npy{}",
                     DeclaredShape(declared), input.name(), nameless ? "" : ", or" + flags);
  }
  CheckShape(type.shape);
  return type;
}

void CheckNames(const onnx::GraphProto& graph, const InputShapes& shapes) {
  std::set<std::string> inputs;
  std::set<std::string> dims;
  for (const onnx::ValueInfoProto& input : graph.input()) {
    inputs.insert(input.name());
    for (const Dimension& dim : input.type().tensor_type().shape().dim()) {
      if (!dim.dim_param().empty()) dims.insert(dim.dim_param());
    }
  }
  const auto check = [](const auto& given, const std::set<std::string>& known, const char* what) {
    for (const auto& [name, value] : given) {
      if (known.contains(name)) continue;
      throw InputError("the model has no {} \"{}\"; it has {}", what, name,
                       known.empty() ? "none" : fmt::format("{}", fmt::join(known, ", ")));
    }
  };
  check(shapes.inputs, inputs, "input");
  check(shapes.dims, dims, "symbolic dimension");
}

template <typename Action>
void AboutInput(const onnx::ValueInfoProto& input, Action action) {
  try {
    if (!input.type().has_tensor_type())
      throw InputError(
          "it is not declared as a tensor, and Partita has no sequences, maps or optionals");
    action();
  } catch (const InputError& error) {
    throw InputError("input \"{}\": {}", input.name(), error.what());
  }
}

}  // namespace

void CheckDeclaredInputs(const onnx::GraphProto& graph) {
  for (const onnx::ValueInfoProto& input : graph.input()) {
    AboutInput(input, [&] { ImportDType(input.type().tensor_type().elem_type()); });
  }
}

std::vector<std::pair<std::string, TensorType>> InputTypes(const onnx::GraphProto& graph,
                                                           const InputShapes& shapes) {
  CheckNames(graph, shapes);
  Bindings bindings;
  for (const auto& [name, size] : shapes.dims) bindings.emplace(name, Binding{size, "--dim"});
  for (const onnx::ValueInfoProto& input : graph.input()) {
    const auto given = shapes.inputs.find(input.name());
    if (given != shapes.inputs.end())
      AboutInput(input, [&] { Bind(input, given->second, shapes.converts, bindings); });
  }
  std::set<std::string> initialized;
  for (const onnx::TensorProto& tensor : graph.initializer()) initialized.insert(tensor.name());

  std::vector<std::pair<std::string, TensorType>> types;
  for (const onnx::ValueInfoProto& input : graph.input()) {
    if (const auto given = shapes.inputs.find(input.name()); given != shapes.inputs.end()) {
      types.emplace_back(*given).second.dtype = ImportDType(input.type().tensor_type().elem_type());
    } else if (!initialized.contains(input.name())) {
      AboutInput(input, [&] { types.emplace_back(input.name(), Resolve(input, bindings)); });
    }
  }
  return types;
}

}  // namespace partita

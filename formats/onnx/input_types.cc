#include "formats/onnx/input_types.h"

#include <fmt/format.h>

#include <map>
#include <set>

#include "formats/onnx/dimensions.h"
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

constexpr std::string_view kByFlag = "--dim";

// Exporters give one name to sizes that need not be equal, and ONNX Runtime does not compare them.
// So a clash between two inputs is only noted. The first size other than 0 is the name's.
void BindName(const std::string& name, const Binding& here, const Shape& shape, Bindings& bindings,
              std::string& clash) {
  if (name.empty() || (name == "?" && !bindings.contains(name))) return;
  Binding& bound = bindings.try_emplace(name, here).first->second;
  if (bound.size == here.size) return;
  const std::string text = fmt::format("its shape {} makes {} {}, but {} makes it {}",
                                       ToString(shape), name, here.size, bound.origin, bound.size);
  if (bound.origin == kByFlag) throw InputError("{}", text);
  if (clash.empty()) clash = fmt::format("{}: {}", here.origin, text);
  if (bound.size == 0) bound = here;
}

void Bind(const onnx::ValueInfoProto& input, const TensorType& given, bool converts,
          Bindings& bindings, std::string& clash) {
  const Declared& declared = input.type().tensor_type();
  if (const DType dtype = ImportDType(declared.elem_type()); dtype != given.dtype && !converts) {
    throw InputError("the model takes {} but was given {}", Name(dtype), Name(given.dtype));
  }
  // Some exporters write a shape of no dimensions for one that they do not know.
  if (declared.shape().dim().empty()) return;
  bool fits = declared.shape().dim_size() == std::ssize(given.shape);
  for (int d = 0; fits && d < declared.shape().dim_size(); ++d) {
    const Dimension& dim = declared.shape().dim(d);
    fits = !IsFixed(dim) || dim.dim_value() == given.shape[d];
    const Binding here = {given.shape[d], fmt::format("input \"{}\"", input.name())};
    BindName(dim.dim_param(), here, given.shape, bindings, clash);
  }
  if (!fits) {
    throw InputError("the model takes shape {} but was given {}", DeclaredShape(declared),
                     ToString(given.shape));
  }
}

// The names in a formula, or nothing if the dimension's name is not a formula.
std::set<std::string> NamesIn(const std::string& formula) {
  constexpr int64_t kAnySize = 1 << 10;
  std::set<std::string> names;
  const auto note = [&](const std::string& name) {
    names.insert(name);
    return kAnySize;
  };
  return EvaluateDimension(formula, note) ? names : std::set<std::string>();
}

std::optional<int64_t> SizeOfDimension(const Dimension& dim, const Bindings& bindings) {
  const auto bound = [&](const std::string& name) {
    return bindings.contains(name) ? std::optional(bindings.at(name).size) : std::nullopt;
  };
  if (IsFixed(dim)) return dim.dim_value();
  if (bindings.contains(dim.dim_param())) return bound(dim.dim_param());
  return EvaluateDimension(dim.dim_param(), bound);
}

TensorType Resolve(const onnx::ValueInfoProto& input, const Bindings& bindings) {
  const Declared& declared = input.type().tensor_type();
  TensorType type = {ImportDType(declared.elem_type()), {}};
  bool nameless = !declared.has_shape();
  std::string flags;
  for (const Dimension& dim : declared.shape().dim()) {
    if (const std::optional<int64_t> size = SizeOfDimension(dim, bindings)) {
      type.shape.push_back(*size);
      continue;
    }
    nameless = nameless || dim.dim_param().empty() || dim.dim_param() == "?";
    std::set<std::string> open = NamesIn(dim.dim_param());
    std::erase_if(open, [&](const std::string& name) { return bindings.contains(name); });
    if (open.empty()) open = {dim.dim_param()};
    for (const std::string& name : open) flags += fmt::format(" --dim {}=N", name);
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
      dims.merge(NamesIn(dim.dim_param()));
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
          "it is not declared as a tensor or a sequence of tensors, and Partita does not have "
          "other types");
    action();
  } catch (const InputError& error) {
    throw InputError("input \"{}\": {}", input.name(), error.what());
  }
}

onnx::TypeProto Unwrapped(const onnx::TypeProto& type) {
  return type.has_optional_type() ? type.optional_type().elem_type() : type;
}

// The input, or with another name one tensor of its sequence.
onnx::ValueInfoProto TensorOf(const onnx::ValueInfoProto& input, const std::string& name) {
  const onnx::TypeProto type = Unwrapped(input.type());
  onnx::ValueInfoProto tensor;
  tensor.set_name(name);
  *tensor.mutable_type() = type.has_sequence_type() ? type.sequence_type().elem_type() : type;
  // The tensors of a sequence may differ in shape.
  if (type.has_sequence_type() && tensor.type().has_tensor_type())
    tensor.mutable_type()->mutable_tensor_type()->clear_shape();
  return tensor;
}

// The model's inputs as tensors. Of sequences and optionals, those that are given count.
onnx::GraphProto TensorInputsOf(const onnx::GraphProto& graph, const InputShapes& shapes) {
  onnx::GraphProto flat;
  for (const onnx::ValueInfoProto& input : graph.input()) {
    for (size_t i = 0; IsSequence(input) && shapes.inputs.contains(NameInSequence(input.name(), i));
         ++i)
      *flat.add_input() = TensorOf(input, NameInSequence(input.name(), i));
    if (!IsSequence(input) &&
        (!input.type().has_optional_type() || shapes.inputs.contains(input.name())))
      *flat.add_input() = TensorOf(input, input.name());
  }
  return flat;
}

}  // namespace

bool IsSequence(const onnx::ValueInfoProto& value) {
  return Unwrapped(value.type()).has_sequence_type();
}

void CheckDeclaredInputs(const onnx::GraphProto& graph) {
  const std::set<std::string> initialized = InitializedNames(graph);
  for (const onnx::ValueInfoProto& input : graph.input()) {
    if (initialized.contains(input.name())) continue;
    const onnx::ValueInfoProto tensor = TensorOf(input, input.name());
    AboutInput(tensor, [&] { ImportDType(tensor.type().tensor_type().elem_type()); });
  }
}

std::set<std::string> InitializedNames(const onnx::GraphProto& graph) {
  std::set<std::string> names;
  for (const onnx::TensorProto& tensor : graph.initializer()) names.insert(tensor.name());
  for (const onnx::SparseTensorProto& sparse : graph.sparse_initializer())
    names.insert(sparse.values().name());
  return names;
}

InputTypes InputTypesOf(const onnx::GraphProto& model, const InputShapes& shapes) {
  const onnx::GraphProto graph = TensorInputsOf(model, shapes);
  InputTypes result;
  CheckNames(graph, shapes);
  Bindings bindings;
  for (const auto& [name, size] : shapes.dims)
    bindings.emplace(name, Binding{size, std::string(kByFlag)});
  for (const onnx::ValueInfoProto& input : graph.input()) {
    const auto given = shapes.inputs.find(input.name());
    if (given != shapes.inputs.end())
      AboutInput(input,
                 [&] { Bind(input, given->second, shapes.converts, bindings, result.clash); });
  }
  const std::set<std::string> initialized = InitializedNames(model);
  auto& types = result.types;
  for (const onnx::ValueInfoProto& input : graph.input()) {
    if (const auto given = shapes.inputs.find(input.name()); given != shapes.inputs.end()) {
      types.emplace_back(*given).second.dtype = ImportDType(input.type().tensor_type().elem_type());
    } else if (!initialized.contains(input.name())) {
      AboutInput(input, [&] { types.emplace_back(input.name(), Resolve(input, bindings)); });
    }
  }
  return result;
}

}  // namespace partita

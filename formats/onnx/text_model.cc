// The grammar of ONNX's text syntax, one method for each of its rules.
#include <algorithm>
#include <cctype>
#include <map>
#include <optional>

#include "formats/onnx/functions.h"
#include "formats/onnx/model_file.h"
#include "formats/onnx/text_scanner.h"

namespace partita {
namespace {

using onnx::AttributeProto;
using onnx::TensorProto;

std::string Upper(std::string text) {
  std::ranges::transform(text, text.begin(), [](unsigned char c) { return std::toupper(c); });
  return text;
}

class TextParser {
 public:
  TextParser(const std::string& text, const std::string& path) : in_(text, path) {}

  onnx::ModelProto Model() {
    onnx::ModelProto model;
    Header(*model.mutable_opset_import());
    model.mutable_graph()->set_name(in_.Name());
    Graph(*model.mutable_graph());
    while (in_.At("<")) Function(*model.add_functions());
    if (!in_.AtEnd()) in_.Fail("the end of the model");
    return model;
  }

 private:
  // Returns the fields that are strings.
  std::map<std::string, std::string> Header(
      google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto>& opsets) {
    std::map<std::string, std::string> strings;
    OptionalList([&] {
      const std::string key = in_.Name();
      in_.Expect(":");
      if (key == "opset_import") {
        in_.List("[", "]", [&] {
          opsets.Add()->set_domain(in_.Name());
          in_.Expect(":");
          opsets.rbegin()->set_version(in_.Integer());
        });
      } else if (in_.At("[")) {
        in_.SkipBrackets("[", "]");
      } else if (in_.AtString()) {
        strings[key] = in_.Name();
      } else {
        in_.Number();
      }
    });
    return strings;
  }

  void OptionalList(const std::function<void()>& item) {
    if (in_.At("<")) in_.List("<", ">", item);
  }

  // Parses a graph, from just after its name.
  void Graph(onnx::GraphProto& graph) {
    if (++depth_ > kMaxNesting) in_.Fail("graphs that nest less deeply");
    if (in_.At("(")) in_.List("(", ")", [&] { Declaration(graph, *graph.add_input()); });
    in_.Expect("=");
    in_.Expect(">");
    in_.List("(", ")", [&] { Declaration(graph, *graph.add_output()); });
    OptionalList([&] { Declaration(graph, *graph.add_value_info()); });
    in_.Expect("{");
    while (!in_.Accept("}")) Node(*graph.add_node());
    --depth_;
  }

  // `<header> name <attributes> (inputs) => (outputs) {nodes}`
  void Function(onnx::FunctionProto& function) {
    std::map<std::string, std::string> header = Header(*function.mutable_opset_import());
    function.set_domain(header["domain"]);
    AddField(function, kFunctionOverloadField, header["overload"]);
    function.set_name(in_.Name());
    OptionalList([&] {
      AttributeProto fallback;
      fallback.set_name(in_.Name());
      if (!in_.At(":") && !in_.At("=")) return;
      AttributeValue(fallback);
      AddField(function, kFunctionDefaultsField, fallback.SerializeAsString());
    });
    onnx::GraphProto body;
    Graph(body);
    for (const onnx::ValueInfoProto& input : body.input()) function.add_input(input.name());
    for (const onnx::ValueInfoProto& output : body.output()) function.add_output(output.name());
    function.mutable_node()->Swap(body.mutable_node());
  }

  // `float[N,4] x`, or with `= {...}` an initializer.
  void Declaration(onnx::GraphProto& graph, onnx::ValueInfoProto& info) {
    if (ElementType()) Type(*info.mutable_type()->mutable_tensor_type());
    info.set_name(in_.Name());
    if (in_.AtName()) in_.Fail("',' (is the word before this a type that Partita has?)");
    if (!in_.Accept("=")) return;
    TensorProto& tensor = *graph.add_initializer();
    tensor.set_name(info.name());
    Elements(info.type().tensor_type(), tensor);
  }

  std::optional<int> ElementType() {
    TensorProto::DataType type{};
    if (!TensorProto::DataType_Parse(Upper(in_.Peek()), &type)) return std::nullopt;
    return type;
  }

  // `float` is a scalar, and `float[]` has an unknown shape.
  void Type(onnx::TypeProto::Tensor& type) {
    type.set_elem_type(ElementType().value_or(0));
    in_.Name();
    if (!in_.At("[")) {
      type.mutable_shape();
      return;
    }
    in_.List("[", "]", [&] {
      onnx::TensorShapeProto::Dimension& dim = *type.mutable_shape()->add_dim();
      if (in_.AtName()) {
        dim.set_dim_param(in_.Name());
      } else if (!in_.Accept("?")) {
        dim.set_dim_value(in_.Integer());
      }
    });
  }

  void Elements(const onnx::TypeProto::Tensor& type, TensorProto& tensor) {
    tensor.set_data_type(type.elem_type());
    for (const auto& dim : type.shape().dim()) {
      if (!dim.has_dim_value()) in_.Fail("a tensor whose sizes are all numbers");
      tensor.add_dims(dim.dim_value());
    }
    if (!in_.At("[")) {
      in_.List("{", "}", [&] { Element(tensor); });
      return;
    }
    tensor.set_data_location(TensorProto::EXTERNAL);
    in_.List("[", "]", [&] {
      onnx::StringStringEntryProto& entry = *tensor.add_external_data();
      entry.set_key(in_.Name());
      in_.Expect(":");
      entry.set_value(in_.Name());
    });
  }

  void Element(TensorProto& tensor) {
    const std::string number = in_.Number();
    switch (tensor.data_type()) {
      case TensorProto::FLOAT:
        tensor.add_float_data(static_cast<float>(in_.Convert<double>(number)));
        break;
      case TensorProto::DOUBLE:
        tensor.add_double_data(in_.Convert<double>(number));
        break;
      case TensorProto::INT64:
        tensor.add_int64_data(in_.Convert<int64_t>(number));
        break;
      case TensorProto::UINT32:
      case TensorProto::UINT64:
        tensor.add_uint64_data(in_.Convert<uint64_t>(number));
        break;
      default:
        tensor.add_int32_data(in_.Convert<int32_t>(number));
    }
  }

  // `[name] y, z = domain.Op <attributes> (inputs)`; the attributes may also come last.
  void Node(onnx::NodeProto& node) {
    if (in_.Accept("[")) {
      node.set_name(in_.Name());
      in_.Expect("]");
    }
    node.add_output(in_.Name());
    while (in_.Accept(",")) node.add_output(OptionalName());
    in_.Expect("=");
    node.set_op_type(in_.Name());
    while (in_.Accept(".")) {
      node.set_domain(node.domain() + (node.domain().empty() ? "" : ".") + node.op_type());
      node.set_op_type(in_.Name());
    }
    if (in_.Accept(":")) AddField(node, kNodeOverloadField, in_.Name());
    const auto attribute = [&] {
      node.add_attribute()->set_name(in_.Name());
      AttributeValue(*node.mutable_attribute()->rbegin());
    };
    OptionalList(attribute);
    in_.List("(", ")", [&] { node.add_input(OptionalName()); });
    OptionalList(attribute);
  }

  std::string OptionalName() { return in_.AtName() ? in_.Name() : ""; }

  // `= value` or `: type = value`. In a function, the value may be `@name`.
  void AttributeValue(AttributeProto& attribute) {
    const bool floats = in_.Accept(":") && in_.Name().starts_with("float");
    in_.Expect("=");
    if (in_.Accept("@")) {
      attribute.set_ref_attr_name(in_.Name());
    } else if (ElementType()) {
      attribute.set_type(AttributeProto::TENSOR);
      onnx::TypeProto::Tensor type;
      Type(type);
      OptionalName();
      in_.Accept("=");
      Elements(type, *attribute.mutable_t());
    } else if (in_.At("[")) {
      ListAttribute(attribute, floats);
    } else if (in_.AtName() && !in_.At("inf") && !in_.At("nan")) {
      attribute.set_s(in_.Name());
      attribute.set_type(in_.At("(") ? AttributeProto::GRAPH : AttributeProto::STRING);
      if (in_.At("(")) Graph(*attribute.mutable_g());
    } else if (const std::string number = in_.Number(); floats || IsFractional(number)) {
      attribute.set_type(AttributeProto::FLOAT);
      attribute.set_f(static_cast<float>(in_.Convert<double>(number)));
    } else {
      attribute.set_type(AttributeProto::INT);
      attribute.set_i(in_.Convert<int64_t>(number));
    }
  }

  void ListAttribute(AttributeProto& attribute, bool floats) {
    std::vector<std::string> numbers;
    in_.List("[", "]", [&] {
      if (in_.AtString()) {
        attribute.add_strings(in_.Name());
      } else {
        numbers.push_back(in_.Number());
      }
    });
    floats = floats || std::ranges::any_of(numbers, IsFractional);
    attribute.set_type(floats ? AttributeProto::FLOATS : AttributeProto::INTS);
    if (attribute.strings_size() > 0) attribute.set_type(AttributeProto::STRINGS);
    for (const std::string& number : numbers) {
      if (floats) {
        attribute.add_floats(static_cast<float>(in_.Convert<double>(number)));
      } else {
        attribute.add_ints(in_.Convert<int64_t>(number));
      }
    }
  }

  static bool IsFractional(const std::string& number) {
    return number.find_first_not_of("-0123456789") != std::string::npos;
  }

  TextScanner in_;
  int depth_ = 0;
};

}  // namespace

onnx::ModelProto ParseTextModel(const std::string& text, const std::string& path) {
  return TextParser(text, path).Model();
}

}  // namespace partita

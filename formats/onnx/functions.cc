#include "formats/onnx/functions.h"

#include <google/protobuf/unknown_field_set.h>

#include <array>
#include <map>
#include <utility>
#include <vector>

#include "tensor/error.h"

namespace partita {
namespace {

using onnx::AttributeProto;
using onnx::NodeProto;
using Nodes = google::protobuf::RepeatedPtrField<NodeProto>;
using Identity = std::array<std::string, 3>;  // Domain, name and overload.

// A few functions that call one another can stand for any number of nodes.
constexpr int64_t kMaxInlinedNodes = 1'000'000;

std::vector<std::string> FieldsOf(const google::protobuf::Message& message, int number) {
  google::protobuf::UnknownFieldSet fields;
  fields.ParseFromString(message.SerializeAsString());
  std::vector<std::string> found;
  for (int i = 0; i < fields.field_count(); ++i) {
    const google::protobuf::UnknownField& field = fields.field(i);
    if (field.number() == number &&
        field.type() == google::protobuf::UnknownField::TYPE_LENGTH_DELIMITED) {
      found.emplace_back(field.length_delimited());
    }
  }
  return found;
}

std::string Overload(const google::protobuf::Message& message, int field) {
  const std::vector<std::string> given = FieldsOf(message, field);
  return given.empty() ? "" : given.back();
}

// One call: what the names and the attribute references inside the function stand for.
class Substitution {
 public:
  Substitution(const NodeProto& call, const onnx::FunctionProto& function) {
    const auto output = std::ranges::find_if_not(call.output(), &std::string::empty);
    if (call.output().empty() || call.input_size() > function.input_size() ||
        call.output_size() > function.output_size()) {
      throw InputError("a call of the function {} has {} inputs and {} outputs, which it does not",
                       function.name(), call.input_size(), call.output_size());
    }
    // Node names may repeat, so the values take their prefix from an output.
    scope_ = (output == call.output().end() ? call.name() : *output) + '/';
    prefix_ = call.name().empty() ? scope_ : call.name() + '/';
    for (int i = 0; i < function.input_size(); ++i)
      names_[function.input(i)] = i < call.input_size() ? call.input(i) : "";
    for (int i = 0; i < call.output_size(); ++i) {
      if (!call.output(i).empty()) names_[function.output(i)] = call.output(i);
    }
    for (const std::string& bytes : FieldsOf(function, kFunctionDefaultsField)) {
      AttributeProto fallback;
      if (fallback.ParseFromString(bytes)) attributes_[fallback.name()] = fallback;
    }
    for (const AttributeProto& given : call.attribute()) attributes_[given.name()] = given;
  }

  void Apply(NodeProto& node) const {
    if (!node.name().empty()) node.set_name(prefix_ + node.name());
    for (std::string& name : *node.mutable_input()) Rename(name);
    for (std::string& name : *node.mutable_output()) Rename(name);
    for (AttributeProto& attribute : std::exchange(*node.mutable_attribute(), {})) {
      if (attribute.ref_attr_name().empty()) {
        if (attribute.has_g()) Apply(*attribute.mutable_g());
        *node.add_attribute() = std::move(attribute);
      } else if (const auto given = attributes_.find(attribute.ref_attr_name());
                 given != attributes_.end()) {
        (*node.add_attribute() = given->second).set_name(attribute.name());
      }
    }
  }

 private:
  void Apply(onnx::GraphProto& graph) const {
    for (onnx::TensorProto& tensor : *graph.mutable_initializer()) Rename(*tensor.mutable_name());
    for (NodeProto& node : *graph.mutable_node()) Apply(node);
    for (onnx::ValueInfoProto& output : *graph.mutable_output()) Rename(*output.mutable_name());
  }

  void Rename(std::string& name) const {
    if (name.empty()) return;
    const auto found = names_.find(name);
    name = found == names_.end() ? scope_ + name : found->second;
  }

  std::string prefix_;
  std::string scope_;
  std::map<std::string, std::string> names_;
  std::map<std::string, AttributeProto> attributes_;
};

class Inliner {
 public:
  explicit Inliner(const onnx::ModelProto& model) {
    for (const onnx::FunctionProto& function : model.functions()) {
      functions_[{function.domain(), function.name(), Overload(function, kFunctionOverloadField)}] =
          &function;
    }
  }

  void Inline(onnx::GraphProto& graph, int depth) {
    for (NodeProto& node : std::exchange(*graph.mutable_node(), {}))
      Add(std::move(node), *graph.mutable_node(), depth);
  }

 private:
  void Add(NodeProto node, Nodes& into, int depth) {
    if (depth > kMaxNesting || ++count_ > kMaxInlinedNodes) {
      throw InputError(
          "its functions call themselves, nest more than {} deep or make more than {} nodes, at {}",
          kMaxNesting, kMaxInlinedNodes, node.op_type());
    }
    const auto found =
        functions_.find({node.domain(), node.op_type(), Overload(node, kNodeOverloadField)});
    if (found == functions_.end()) {
      for (AttributeProto& attribute : *node.mutable_attribute()) {
        if (attribute.has_g()) Inline(*attribute.mutable_g(), depth + 1);
      }
      *into.Add() = std::move(node);
      return;
    }
    const Substitution substitution(node, *found->second);
    for (NodeProto part : found->second->node()) {
      substitution.Apply(part);
      Add(std::move(part), into, depth + 1);
    }
  }

  std::map<Identity, const onnx::FunctionProto*> functions_;
  int64_t count_ = 0;
};

}  // namespace

void AddField(google::protobuf::Message& message, int field, const std::string& bytes) {
  google::protobuf::UnknownFieldSet fields;
  fields.AddLengthDelimited(field, bytes);
  std::string encoded;
  fields.SerializeToString(&encoded);
  message.MergeFromString(encoded);
}

void InlineFunctions(onnx::ModelProto& model) {
  if (model.functions().empty()) return;
  Inliner(model).Inline(*model.mutable_graph(), 0);
  // The functions' opsets go after the model's own, and the first entry for a domain is the one
  // that counts.
  for (const onnx::FunctionProto& function : model.functions()) {
    model.mutable_opset_import()->MergeFrom(function.opset_import());
  }
}

}  // namespace partita

#include "formats/onnx/functions.h"

#include <google/protobuf/unknown_field_set.h>

#include <array>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "formats/onnx/input_types.h"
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
  // `taken` has the names of all values so far, and gets those of this call.
  Substitution(const NodeProto& call, const onnx::FunctionProto& function,
               std::set<std::string>& taken)
      : taken_(taken) {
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
      if (call.output(i).empty()) continue;
      const auto [known, added] = names_.try_emplace(function.output(i), call.output(i));
      if (added) continue;
      NodeProto& copy = copies_.emplace_back();
      copy.set_op_type("Identity");
      copy.add_input(known->second);
      copy.add_output(call.output(i));
    }
    for (const std::string& bytes : FieldsOf(function, kFunctionDefaultsField)) {
      AttributeProto fallback;
      if (fallback.ParseFromString(bytes)) attributes_[fallback.name()] = fallback;
    }
    for (const AttributeProto& given : call.attribute()) attributes_[given.name()] = given;
  }

  // The nodes for outputs that are an input, or an earlier output.
  const std::vector<NodeProto>& copies() const { return copies_; }

  void Apply(NodeProto& node) {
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
  void Apply(onnx::GraphProto& graph) {
    for (onnx::ValueInfoProto& input : *graph.mutable_input()) Rename(*input.mutable_name());
    for (onnx::SparseTensorProto& sparse : *graph.mutable_sparse_initializer())
      Rename(*sparse.mutable_values()->mutable_name());
    for (onnx::TensorProto& tensor : *graph.mutable_initializer()) Rename(*tensor.mutable_name());
    for (NodeProto& node : *graph.mutable_node()) Apply(node);
    for (onnx::ValueInfoProto& output : *graph.mutable_output()) Rename(*output.mutable_name());
  }

  void Rename(std::string& name) {
    if (name.empty()) return;
    const auto [known, added] = names_.try_emplace(name, scope_ + name);
    for (int n = 2; added && !taken_.insert(known->second).second; ++n)
      known->second = fmt::format("{}{}_{}", scope_, name, n);
    name = known->second;
  }

  std::set<std::string>& taken_;
  std::vector<NodeProto> copies_;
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
    NoteNames(model.graph());
  }

  void Inline(onnx::GraphProto& graph, int depth) {
    for (NodeProto& node : std::exchange(*graph.mutable_node(), {}))
      Add(std::move(node), *graph.mutable_node(), depth);
  }

 private:
  void NoteNames(const onnx::GraphProto& graph) {
    taken_.merge(InitializedNames(graph));
    for (const onnx::ValueInfoProto& input : graph.input()) taken_.insert(input.name());
    for (const NodeProto& node : graph.node()) {
      taken_.insert(node.output().begin(), node.output().end());
      for (const AttributeProto& attribute : node.attribute()) NoteNames(attribute.g());
    }
  }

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
    Substitution substitution(node, *found->second, taken_);
    for (NodeProto part : found->second->node()) {
      substitution.Apply(part);
      Add(std::move(part), into, depth + 1);
    }
    for (const NodeProto& copy : substitution.copies()) Add(copy, into, depth + 1);
  }

  std::map<Identity, const onnx::FunctionProto*> functions_;
  std::set<std::string> taken_;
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
}

}  // namespace partita

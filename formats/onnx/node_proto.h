// What a NodeProto says by itself: its operator, its attributes, and a Constant's value.
#pragma once

#include <onnx/onnx_pb.h>

#include <filesystem>
#include <string>

#include "graph/define/op.h"
#include "tensor/error.h"
#include "tensor/source.h"

namespace partita {

bool IsStandard(const onnx::NodeProto& node, std::string_view op_type);
// Puts `kind "name"` before the message of any InputError.
template <typename Action>
void About(std::string_view kind, const std::string& name, Action action) {
  try {
    action();
  } catch (const InputError& error) {
    throw InputError("{} \"{}\": {}", kind, name, error.what());
  }
}

// Whether the importer deals with it itself: a Constant, control flow, or an operator on sequences
// or optionals.
bool IsStructural(const onnx::NodeProto& node);

// Some inputs of an ONNX node only configure it, as a Reshape's target does. Returns the name of
// that setting, or nothing if the input is data.
std::string_view SettingAt(const OpDef& op, int input);

// Throws InputError if it has no such attribute.
const onnx::GraphProto& GraphAttribute(const onnx::NodeProto& node, const std::string& name);

// Those of its attributes that are numbers or texts.
Attributes PlainAttributesOf(const onnx::NodeProto& node);

// Null if Partita does not have it.
const OpDef* OperatorOf(const onnx::NodeProto& node);
// The highest version of the standard domain that the model imports, or else that a function does.
int64_t OpsetOf(const onnx::ModelProto& model);

// Throws one InputError for all operators that Partita does not have.
void CheckOperators(const onnx::GraphProto& graph);

// Stores a tensor's elements, and its dtype too if the operator asks for that.
void SetAttribute(const OpDef& op, std::string_view name, const Tensor& value,
                  Attributes& attributes);
Attributes AttributesOf(const onnx::NodeProto& node, const OpDef& op,
                        const std::filesystem::path& folder);

Source ConstantValue(const onnx::NodeProto& node, const std::filesystem::path& folder);

}  // namespace partita

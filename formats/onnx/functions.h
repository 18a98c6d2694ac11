// A model's local functions.
#pragma once

#include <onnx/onnx_pb.h>

#include <string>

namespace partita {

// How deeply calls, and graphs inside nodes, may nest.
inline constexpr int kMaxNesting = 24;

// Fields that are newer than the oldest libonnx that Partita builds with.
inline constexpr int kNodeOverloadField = 8;
inline constexpr int kFunctionDefaultsField = 11;
inline constexpr int kFunctionOverloadField = 13;
void AddField(google::protobuf::Message& message, int field, const std::string& bytes);

// Replaces each call by the function's nodes, whose names start with the call's and a slash.
// Throws InputError.
void InlineFunctions(onnx::ModelProto& model);

}  // namespace partita

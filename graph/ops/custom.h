// Operators whose kernel is the user's: a Julia function, a C function or a callback.
#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string>

#include "graph/define/op.h"

namespace partita {

// A call of the operator Custom. In a model file, these are the node's attributes.
struct CustomCall {
  std::string func;       // "file.jl:Module:function", "library.so:Symbol" or a callback's name.
  std::string func_type;  // "julia", "aot" or "pyfunc".
  // As in "float32[m,n], int64[3]", where a size is a number or a factor of the rule. If empty, the
  // outputs have the shapes that the rule gives them, and the first input's dtype.
  std::string outputs;
  std::string sharding_rule;  // As in "m k, k n -> m n". If empty, nothing can be cut.
  std::string indexing = "buffer";
  bool shard_info = false;
};

Attributes AttributesOf(const CustomCall& call);
CustomCall CustomCallOf(const Attributes& attributes);

// Where the code of a Julia or C operator is.
struct CodeAddress {
  std::string file;
  std::string module;  // Julia's.
  std::string function;
};

// Throws InputError unless `func` has the form that its type asks for.
CodeAddress AddressOf(const CustomCall& call);

// For an operator in a model file: takes its code's path from the model's folder, and throws
// InputError unless that leads, through any links, to a file under one of the `allowed` folders.
void AdmitFromModel(Attributes& attributes, const std::filesystem::path& model_folder,
                    std::span<const std::string> allowed);

}  // namespace partita

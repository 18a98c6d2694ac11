#include "graph/ops/custom.h"

#include <fmt/format.h>

#include <algorithm>
#include <system_error>

#include "graph/ops/custom_rule.h"
#include "graph/ops/families.h"
#include "tensor/error.h"

namespace partita {
namespace {

namespace fs = std::filesystem;

// The input and the dimension of each factor, in pairs: the loops that the kernel is taken to run.
Shape LoopsOf(const ShardingRule& rule) {
  Shape loops;
  std::vector<bool> seen(rule.factors.size());
  for (size_t i = 0; i < rule.inputs.size(); ++i) {
    for (size_t d = 0; d < rule.inputs[i].size(); ++d) {
      if (seen[*rule.inputs[i][d]]) continue;
      seen[*rule.inputs[i][d]] = true;
      loops.insert(loops.end(), {static_cast<int64_t>(i), static_cast<int64_t>(d)});
    }
  }
  return loops;
}

Signature InferCustom(const Types& inputs, Attributes& attributes) {
  const CustomCall call = CustomCallOf(attributes);
  if (call.func_type != "pyfunc") AddressOf(call);
  if (call.indexing != "buffer" && call.indexing != "logical") {
    throw InputError(R"(indexing is "buffer" or "logical", not "{}")", call.indexing);
  }
  Signature signature = CustomSignature(inputs, call.sharding_rule, call.outputs);
  attributes["reduction"] = static_cast<int64_t>(signature.rule.reduction);
  attributes["loops"] = call.sharding_rule.empty() ? Shape() : LoopsOf(signature.rule);
  return signature;
}

// Nothing is known of the kernel but its loops, so each turn of them counts as some scalar work.
constexpr double kOpsPerTurn = 10;

void CustomWork(const Types& inputs, const Types& /*outputs*/, const Attributes& attributes,
                Work& work) {
  const Shape loops = IntsAttribute(attributes, "loops");
  double ops = kOpsPerTurn;
  for (size_t i = 0; i < loops.size(); i += 2) {
    ops *= static_cast<double>(inputs[loops[i]].shape[loops[i + 1]]);
  }
  work.vector_ops = std::max(work.vector_ops, ops);
}

bool IsUnder(const fs::path& file, const std::string& folder) {
  std::error_code error;
  const fs::path root = fs::canonical(folder, error);
  if (error) throw InputError("cannot allow code from {}: {}", folder, error.message());
  return std::ranges::mismatch(root, file).in1 == root.end();
}

}  // namespace

Attributes AttributesOf(const CustomCall& call) {
  return {{"func", call.func},         {"func_type", call.func_type},
          {"outputs", call.outputs},   {"sharding_rule", call.sharding_rule},
          {"indexing", call.indexing}, {"shard_info", call.shard_info ? 1 : 0}};
}

CustomCall CustomCallOf(const Attributes& attributes) {
  return {TextAttribute(attributes, "func"),
          TextAttribute(attributes, "func_type"),
          TextAttribute(attributes, "outputs", ""),
          TextAttribute(attributes, "sharding_rule", ""),
          TextAttribute(attributes, "indexing", CustomCall().indexing),
          IntAttribute(attributes, "shard_info", 0) != 0};
}

// Read from the right, since a path may have colons of its own.
CodeAddress AddressOf(const CustomCall& call) {
  const bool julia = call.func_type == "julia";
  if (!julia && call.func_type != "aot") {
    throw InputError(R"(func_type is "julia", "aot" or "pyfunc", not "{}")", call.func_type);
  }
  CodeAddress address = {.file = call.func};
  const auto take_last = [&] {
    const size_t colon = address.file.rfind(':');
    if (colon == std::string::npos || colon == 0 || colon + 1 == address.file.size() ||
        call.func.find('\0') != std::string::npos) {
      throw InputError(R"(func "{}" must have the form "{}")", call.func,
                       julia ? "file.jl:Module:function" : "library.so:Symbol");
    }
    std::string last = address.file.substr(colon + 1);
    address.file.resize(colon);
    return last;
  };
  address.function = take_last();
  if (julia) address.module = take_last();
  return address;
}

void AdmitFromModel(Attributes& attributes, const fs::path& model_folder,
                    std::span<const std::string> allowed) {
  const CustomCall call = CustomCallOf(attributes);
  if (call.func_type == "pyfunc") {
    throw InputError("a model file can name Julia or C code, but no Python function");
  }
  const std::string written = AddressOf(call).file;
  std::error_code error;
  const fs::path file = fs::weakly_canonical(model_folder / written, error);
  if (error) throw InputError("cannot read {}: {}", written, error.message());
  if (std::ranges::none_of(allowed, [&](const auto& folder) { return IsUnder(file, folder); })) {
    throw InputError(
        "it would run the code in {}; if you trust that, allow its folder with --allow-custom DIR, "
        "or in Python with allow_custom=DIR",
        file.string());
  }
  attributes["func"] = file.string() + call.func.substr(written.size());
}

std::vector<OpDef> CustomOps() {
  const CustomCall example = {.func = "product.jl:Product:product!",
                              .func_type = "julia",
                              .sharding_rule = "m k, k n -> m n"};
  return {
      {.name = "Custom",
       .domain = "partita",
       .max_inputs = kAnyNumber,
       .attributes = {"func", "func_type", "outputs", "sharding_rule", "indexing", "shard_info"},
       .infer = InferCustom,
       .work = CustomWork,
       .ops_per_element = kOpsPerTurn,
       .foreign = true,
       .takes_half = true,
       .example = {{F32({6, 5}), F32({5, 4})}, AttributesOf(example)}}};
}

}  // namespace partita

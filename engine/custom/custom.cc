#include "engine/custom/custom.h"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <filesystem>
#include <memory>
#include <stdexcept>

#include "engine/custom/arguments.h"
#include "engine/custom/julia.h"
#include "graph/ops/custom.h"
#include "tensor/error.h"
#include "tensor/file.h"
#include "tensor/reduction.h"

namespace partita {
namespace {

// The library is never closed: it may have started threads, or left handlers to run at exit.
PartitaCustomKernel* LoadSymbol(const CodeAddress& address) {
  void* library = dlopen(address.file.c_str(), RTLD_NOW | RTLD_LOCAL);
  // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc keeps the message for each thread.
  if (library == nullptr) throw InputError("cannot load {}", dlerror());
  void* symbol = dlsym(library, address.function.c_str());
  // dlsym also searches the library's dependencies, whose code nobody has allowed.
  void* own = nullptr;
  void* owner = nullptr;
  Dl_info info;
  if (symbol == nullptr || dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&own)) != 0 ||
      dladdr1(symbol, &info, &owner, RTLD_DL_LINKMAP) == 0 || owner != own) {
    throw InputError(R"({} has no function "{}"; in C++, declare it extern "C")", address.file,
                     address.function);
  }
  return reinterpret_cast<PartitaCustomKernel*>(symbol);
}

Kernel MakeAotKernel(const KernelSpec& spec, const CustomCall& call, const CodeAddress& address) {
  return [function = LoadSymbol(address), name = address.function,
          arguments = std::make_shared<CArguments>(spec, call.shard_info)](
             Pointers data, const KernelContext& /*context*/) {
    if (const int status = arguments->Call(function, data); status != 0) {
      throw std::runtime_error(fmt::format("{} returned {}", name, status));
    }
  };
}

Kernel MakeCallbackKernel(const KernelSpec& spec, const CustomCall& call) {
  if (spec.callbacks == nullptr || !spec.callbacks->contains(call.func)) {
    throw InputError("there is no callback \"{}\"", call.func);
  }
  return [spec, callback = spec.callbacks->at(call.func)](
             Pointers data, const KernelContext& /*context*/) { callback(spec, data); };
}

Kernel Load(const KernelSpec& spec, const CustomCall& call) {
  if (call.func_type == "pyfunc") return MakeCallbackKernel(spec, call);
  CodeAddress address = AddressOf(call);
  address.file = std::filesystem::absolute(address.file);
  const InputFile readable(address.file);
  return call.func_type == "julia" ? MakeJuliaKernel(spec, call, address)
                                   : MakeAotKernel(spec, call, address);
}

bool CutToNothing(const Operand& operand) {
  return operand.box.empty() && NumElements(operand.whole.shape) > 0;
}

}  // namespace

Kernel MakeCustomKernel(const KernelSpec& spec) {
  if (std::ranges::none_of(spec.inputs, CutToNothing)) {
    return Load(spec, CustomCallOf(spec.attributes));
  }
  // The rank has no part of a reduced factor, and contributes what changes nothing.
  const auto reduction = static_cast<Reduction>(IntAttribute(spec.attributes, "reduction"));
  return [reduction, outputs = spec.outputs](Pointers data, const KernelContext& /*context*/) {
    for (size_t i = 0; i < outputs.size(); ++i) {
      FillNeutral(reduction, outputs[i].whole.dtype, data.last(outputs.size())[i],
                  NumElements(outputs[i].box.shape));
    }
  };
}

}  // namespace partita

#include "launch/checkpoint/single_file.h"

#include <fmt/format.h>

#include <optional>
#include <vector>

#include "collectives/control.h"
#include "formats/npy.h"
#include "formats/output_file.h"
#include "formats/safetensors.h"
#include "launch/runtime/claims.h"

namespace partita {
namespace {

void SaveBehind(const std::string& header, const std::vector<GlobalTensor>& tensors,
                const std::filesystem::path& path, LocalRanks& savers) {
  std::optional<OutputFile> file;
  const auto open = [&] { file.emplace(path).Write(header); };
  const auto write = [&](const GlobalTensor& tensor) {
    ForEachSlab(tensor.type().shape, kSlabBytes / SizeOf(tensor.type().dtype),
                [&](const Box& slab) { file->Write(BytesOf(tensor.Read(slab).view())); });
  };
  const auto commit = [&] {
    file->Sync();
    file->Commit();
  };
  if (!savers.spans_processes()) {
    open();
    for (const GlobalTensor& tensor : tensors) write(tensor);
    commit();
    return;
  }
  savers.Each([&](const Runtime& runtime, size_t /*slot*/) {
    Communicator& comm = runtime.comm();
    OnRoot(comm, open);
    for (const GlobalTensor& tensor : tensors) {
      if (!tensor.spans_processes()) {
        OnRoot(comm, [&] { write(tensor); });
        continue;
      }
      Together(comm, [&] {
        GatherSlabs(comm, tensor.shard(0), [&](const Box& /*slab*/, const Tensor& values) {
          file->Write(BytesOf(values.view()));
        });
      });
    }
    OnRoot(comm, commit);
  });
}

}  // namespace

SharedRanks AgreeToSave(const std::filesystem::path& path, const NamedTensors& tensors,
                        const SharedRanks& ranks) {
  SharedRanks savers = ranks;
  for (const auto& [name, tensor] : tensors) {
    if (tensor.spans_processes()) savers = tensor.ranks();
  }
  if (!savers->spans_processes()) return savers;
  std::vector<Claim> claims;
  for (const auto& [name, tensor] : tensors) {
    claims.push_back({"the processes save different tensors",
                      fmt::format("{} in {}{}{}", ValuesFact(tensor.digest()), name,
                                  name.empty() ? "" : ", ", ToString(tensor.type())),
                      "give each a path of its own, in the mode stand_alone"});
  }
  savers->Agree(fmt::format("saves {} tensors to {}", tensors.size(), path.string()),
                DigestOf(claims), [&] { return claims; });
  return savers;
}

void SaveNpy(const std::filesystem::path& path, const GlobalTensor& tensor,
             const SharedRanks& ranks) {
  SaveBehind(NpyHeader(tensor.type()), {tensor}, path, *AgreeToSave(path, {{"", tensor}}, ranks));
}

void SaveSafetensors(const std::filesystem::path& path, const NamedTensors& tensors,
                     const SharedRanks& ranks) {
  std::map<std::string, TensorType> types;
  for (const auto& [name, tensor] : tensors) types[name] = tensor.type();
  for (const auto& [name, type] : types) {
    if (type.dtype != DType::kComplex128) continue;
    throw InputError("\"{}\" is complex128, which only a checkpoint's folder can hold", name);
  }
  const SafetensorsHeader header = HeaderFor(types);
  std::vector<GlobalTensor> ordered;
  for (const std::string& name : header.order) ordered.push_back(tensors.at(name));
  SaveBehind(header.bytes, ordered, path, *AgreeToSave(path, tensors, ranks));
}

}  // namespace partita

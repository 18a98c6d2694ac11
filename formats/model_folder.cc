#include "formats/model_folder.h"

#include <fmt/format.h>
#include <google/protobuf/struct.pb.h>
#include <google/protobuf/util/json_util.h>

#include <set>

#include "tensor/error.h"
#include "tensor/file.h"
#include "tensor/remote.h"

namespace partita {

std::optional<std::filesystem::path> WeightsIn(const std::filesystem::path& folder) {
  for (const std::string ending : {"model.safetensors", ".safetensors.index.json"}) {
    std::set<std::string> names;
    for (const std::string& name : NamesIn(folder)) {
      if (name.ends_with(ending)) names.insert(name);
    }
    if (names.size() == 1) return folder / *names.begin();
    if (names.empty()) continue;
    throw InputError("{} has several sets of weights; name one of {}", folder.string(),
                     fmt::join(names, ", "));
  }
  if (PathExists(folder / "pytorch_model.bin")) {
    throw InputError("{} has its weights as pytorch_model.bin, a pickle; save them as safetensors",
                     folder.string());
  }
  return std::nullopt;
}

std::map<std::string, Source> ListWeights(const std::filesystem::path& file,
                                          const NameFilter& wanted) {
  if (!HasExtension(file, ".json")) return ListSafetensors(file, wanted);
  google::protobuf::Struct index;
  if (!google::protobuf::util::JsonStringToMessage(ReadText(file), &index).ok() ||
      !index.fields().contains("weight_map")) {
    throw InputError("{} is no index of weights: that is a JSON object with a weight_map",
                     file.string());
  }
  std::map<std::string, std::map<std::string, Source>> parts;
  std::map<std::string, Source> sources;
  for (const auto& entry : index.fields().at("weight_map").struct_value().fields()) {
    const std::string& name = entry.first;
    const std::string& part = entry.second.string_value();
    if (!wanted(name)) continue;
    if (part.empty() || std::filesystem::path(part).has_parent_path()) {
      throw InputError(R"({} puts "{}" in "{}", which is not in its folder)", file.string(), name,
                       part);
    }
    if (!parts.contains(part)) parts[part] = ListSafetensors(file.parent_path() / part, wanted);
    if (!parts[part].contains(name))
      throw InputError(R"({} puts "{}" in {}, which lacks it)", file.string(), name, part);
    sources[name] = parts[part][name];
  }
  return sources;
}

}  // namespace partita

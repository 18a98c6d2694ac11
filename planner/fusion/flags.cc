#include "planner/fusion/flags.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <sstream>

#include "tensor/error.h"

namespace partita {
namespace {

struct ListFlag {
  std::string_view name;
  std::vector<std::string> FusionOptions::* list;
};

constexpr std::array<ListFlag, 3> kListFlags = {{
    {"--enable_cluster_ops", &FusionOptions::enabled},
    {"--disable_cluster_ops", &FusionOptions::disabled},
    {"--enable_cluster_ops_only", &FusionOptions::only},
}};

std::vector<std::string> SplitAtCommas(const std::string& text) {
  std::vector<std::string> names;
  std::istringstream items(text);
  for (std::string name; std::getline(items, name, ',');) {
    if (!name.empty()) names.push_back(name);
  }
  return names;
}

}  // namespace

FusionOptions ParseFusionFlags(const std::string& setting, const std::string& text,
                               std::vector<std::string>& warnings) {
  FusionOptions options;
  std::istringstream words(text);
  for (std::string word; words >> word;) {
    const std::string flag = word.substr(0, word.find('='));
    const std::string value = word.substr(std::min(flag.size() + 1, word.size()));
    const auto* list = std::ranges::find(kListFlags, flag, &ListFlag::name);
    if (list != kListFlags.end()) {
      options.*list->list = SplitAtCommas(value);
    } else if (flag == "--opt_level") {
      if (value.size() != 1 || value[0] < '0' || value[0] > '3')
        throw InputError("{}: {} is 0 to 3, not \"{}\"", setting, flag, value);
      options.level = value[0] - '0';
    } else if (flag == "--dump_as_text") {
      if (!value.empty() && value != "true" && value != "false")
        throw InputError("{}: {} is true or false, not \"{}\"", setting, flag, value);
      options.dump = value != "false";
    } else {
      std::string known;
      for (const ListFlag& each : kListFlags) known += fmt::format("{}, ", each.name);
      warnings.push_back(fmt::format(
          "{}: {} is ignored; the flags are {}--opt_level, --dump_as_text", setting, word, known));
    }
  }
  return options;
}

std::string ToString(const FusionOptions& options) {
  std::string text = fmt::format("--opt_level={}", options.level);
  for (const auto& [name, list] : kListFlags) {
    if (!(options.*list).empty())
      text += fmt::format(" {}={}", name, fmt::join(options.*list, ","));
  }
  return options.dump ? text + " --dump_as_text" : text;
}

}  // namespace partita

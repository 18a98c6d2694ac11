#include "planner/options.h"

#include <fmt/format.h>

#include <algorithm>

#include "formats/numbers.h"
#include "tensor/error.h"

namespace partita {
namespace {

using Text = const std::string&;
template <typename T>
using Choices = std::vector<std::pair<std::string_view, T>>;

const Choices<Mode> kModes = {{"stand_alone", Mode::kStandAlone},
                              {"data_parallel", Mode::kDataParallel},
                              {"semi_auto_parallel", Mode::kSemiAutoParallel},
                              {"auto_parallel", Mode::kAutoParallel}};

template <typename T>
std::string_view NameAmong(const Choices<T>& choices, T value) {
  return std::ranges::find(choices, value, &Choices<T>::value_type::second)->first;
}

template <typename T>
Option ChoiceOption(std::string_view key, std::string_view flag, T PlanOptions::* field,
                    const Choices<T>& choices, std::string_view help) {
  Option option = {key, flag, Option::kChoice, help};
  for (const auto& [word, value] : choices) option.choices.push_back(word);
  option.set = [=, words = option.choices](Text name, Text text, PlanOptions& options) {
    const auto chosen = std::ranges::find(words, text);
    if (chosen == words.end())
      throw InputError("{} is one of {}, not \"{}\"", name, fmt::join(words, ", "), text);
    options.*field = choices[chosen - words.begin()].second;
  };
  option.get = [=](const PlanOptions& of) { return std::string(NameAmong(choices, of.*field)); };
  return option;
}

Option SwitchOption(std::string_view key, std::string_view flag, bool PlanOptions::* field,
                    std::string_view help) {
  Option option = ChoiceOption<bool>(key, flag, field, {{"true", true}, {"false", false}}, help);
  option.kind = Option::kSwitch;
  return option;
}

int ParseCount(Text name, Text text, int most) {
  try {
    return text == "auto" ? kAutomatic : ParseNumber(text, 1, most);
  } catch (const InputError&) {
    throw InputError("{} is auto or a whole number from 1 to {}, not \"{}\"", name, most, text);
  }
}

std::string CountText(int count) { return count == kAutomatic ? "auto" : std::to_string(count); }

}  // namespace

std::string_view Name(Mode mode) { return NameAmong(kModes, mode); }

std::span<const Option> AllOptions() {
  static const std::vector<Option> kOptions = {
      ChoiceOption("parallel_mode", "--mode", &PlanOptions::mode, kModes,
                   "How operators without a strategy are cut (default auto_parallel)"),
      ChoiceOption("search_mode", "--search-mode", &PlanOptions::search_mode,
                   {{"dynamic_programming", SearchMode::kDynamicProgramming},
                    {"recursive_programming", SearchMode::kDynamicProgramming},
                    {"sharding_propagation", SearchMode::kShardingPropagation}},
                   "How auto_parallel chooses"),
      {.key = "memory_limit",
       .flag = "--memory-limit",
       .kind = Option::kSize,
       .help = "Tensor memory for each rank, such as 2GiB",
       .set =
           [](Text name, Text text, PlanOptions& options) {
             options.memory_limit.bytes = ParseBytes(name, text);
             options.memory_limit.origin = name;
           },
       .get = [](const PlanOptions& of) { return std::to_string(of.memory_limit.bytes); }},
      {.key = "machine_file",
       .flag = "--machine",
       .kind = Option::kFile,
       .help = "What `partita calibrate` wrote",
       .set = [](Text /*name*/, Text text, PlanOptions& options) { options.machine_file = text; },
       .get = [](const PlanOptions& of) { return of.machine_file; }},
      SwitchOption("enable_graph_kernel", "--no-fusion", &PlanOptions::fuses,
                   "One kernel for each operator"),
      {.key = "graph_kernel_flags",
       .flag = "--fusion-flags",
       .kind = Option::kText,
       .help = "What to fuse, as in --fusion-flags=--opt_level=1",
       .set =
           [](Text name, Text text, PlanOptions& options) {
             options.fusion = ParseFusionFlags(name, text, options.warnings);
           },
       .get = [](const PlanOptions& of) { return ToString(of.fusion); }},
      SwitchOption("enable_parallel_optimizer", "--parallel-optimizer",
                   &PlanOptions::parallel_optimizer,
                   "In a graph that trains, ranks that repeat a weight share its update"),
      {.key = "pipeline_stages",
       .flag = "--pipeline-stages",
       .kind = Option::kCount,
       .help =
           "Stages of a pipeline, each on ranks of its own (default 1; for a language model auto)",
       .set =
           [](Text name, Text text, PlanOptions& options) {
             options.pipeline_stages = ParseCount(name, text, kMaxRanks);
           },
       .get = [](const PlanOptions& of) { return CountText(of.pipeline_stages.value_or(1)); }},
      {.key = "micro_batches",
       .flag = "--micro-batches",
       .kind = Option::kCount,
       .help = "Parts of the batch that go through the stages in turn (default auto)",
       .set =
           [](Text name, Text text, PlanOptions& options) {
             options.micro_batches = ParseCount(name, text, kMaxMicroBatches);
           },
       .get = [](const PlanOptions& of) { return CountText(of.micro_batches); }},
  };
  return kOptions;
}

PlanOptions ParsePlanOptions(const OptionTexts& texts, std::string_view Option::* naming) {
  const auto find = [](Text key) -> const Option& {
    std::vector<std::string_view> keys;
    for (const Option& option : AllOptions()) {
      if (option.key == key) return option;
      keys.push_back(option.key);
    }
    throw InputError("there is no option \"{}\"; there are {}", key, fmt::join(keys, ", "));
  };
  PlanOptions options;
  options.memory_limit.setting = find("memory_limit").*naming;
  for (const auto& [key, text] : texts) {
    const Option& option = find(key);
    option.set(std::string(option.*naming), text, options);
  }
  return options;
}

}  // namespace partita

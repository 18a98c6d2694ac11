// Everything besides the graph that a plan depends on.
//
// The command, Python and the C++ library all take the options that AllOptions() lists. To add one,
// give PlanOptions a field, give options.cc a row, and read the field where it matters.
#pragma once

#include <algorithm>
#include <array>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "planner/cost/machine.h"
#include "planner/fusion/flags.h"
#include "planner/strategy/strategy.h"
#include "tensor/layout.h"
#include "tensor/view.h"

namespace partita {

// How an operator without a strategy is cut. The first two modes ignore strategies.
enum class Mode : uint8_t { kStandAlone, kDataParallel, kSemiAutoParallel, kAutoParallel };
enum class SearchMode : uint8_t { kDynamicProgramming, kShardingPropagation };

std::string_view Name(Mode mode);

struct MemoryLimit {
  static constexpr int64_t kNone = INT64_MAX;

  int64_t bytes = kNone;                    // For each rank's tensors.
  std::string origin = "the memory limit";  // Where the figure comes from, for messages.
  bool only_warn = false;
  std::string setting = "--memory-limit";  // What the user would change to raise it.
};

class Precedents;

inline constexpr int kAutomatic = 0;

struct PlanOptions {
  int ranks = 1;
  Mode mode = Mode::kAutoParallel;
  std::vector<StrategyEntry> strategies;
  SearchMode search_mode = SearchMode::kDynamicProgramming;
  std::string machine_file;  // ForCluster reads it into `machine`.
  Machine machine;
  MemoryLimit memory_limit;
  bool fuses = true;  // If not, `fusion` has no say.
  FusionOptions fusion;
  bool parallel_optimizer = false;    // Ranks that repeat a weight share its update and its state.
  std::vector<std::string> warnings;  // About the options themselves. The plan repeats them.
  // The number of a pipeline's stages, or kAutomatic. If it is not given, there are as many as the
  // strategies name.
  std::optional<int> pipeline_stages;
  int micro_batches = kAutomatic;
  std::vector<Team> teams;  // While a pipeline is being tried: the ranks of each stage.
  // Reads one element of an input of indices, and returns whether it could. It may be null.
  std::function<bool(const std::string& input, const Box& box, const View& into)> peek;
  std::string decides;                           // As in the plan.
  std::shared_ptr<const Precedents> precedents;  // Null for a plan that stands alone.

  // The ranks over which operators are cut. In stand_alone, each computes everything.
  int cutting_ranks() const {
    if (!teams.empty()) return std::ranges::max(teams, {}, &Team::size).size;
    return mode == Mode::kStandAlone ? 1 : ranks;
  }
};

// One option as users set it: by name, and to a text.
struct Option {
  enum Kind : uint8_t {
    kChoice,
    kSwitch,  // "true" or "false". Its flag takes no value, and sets the opposite of the default.
    kSize,    // Bytes, as in "2GiB".
    kCount,   // A whole number from 1 on, or "auto".
    kFile,
    kText,
  };

  std::string_view key;   // Its name in Python's context and in the C++ library.
  std::string_view flag;  // Its name on the command line.
  Kind kind;
  std::string_view help;
  std::vector<std::string_view> choices;  // In Python, the first is the default.
  // `name` is the key or the flag, whichever the user has written.
  std::function<void(const std::string& name, const std::string& text, PlanOptions&)> set;
  std::function<std::string(const PlanOptions&)> get;
};

std::span<const Option> AllOptions();

using OptionTexts = std::map<std::string, std::string>;  // By key.

// Messages call each option by its `naming`: &Option::key or &Option::flag. Throws InputError.
PlanOptions ParsePlanOptions(const OptionTexts& texts, std::string_view Option::* naming);

}  // namespace partita

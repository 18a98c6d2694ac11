#include "planner/options.h"

#include <gmock/gmock.h>

#include "tests/support/harness.h"

namespace partita {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

TEST(Options, ReadFusionFlags) {
  const PlanOptions options = ParsePlanOptions(
      {{"graph_kernel_flags",
        " --enable_cluster_ops=A,B  --disable_cluster_ops= --opt_level=0 --dump_as_text --new"}},
      &Option::key);
  EXPECT_THAT(options.fusion,
              testing::FieldsAre(0, ElementsAre("A", "B"), ElementsAre(), ElementsAre(), true));
  EXPECT_THAT(options.warnings, ElementsAre(HasSubstr("graph_kernel_flags: --new is ignored")));
}

// Processes compare these texts, so a text must say all that its option has set.
TEST(Options, GiveBackTheTextThatSetsThem) {
  const OptionTexts texts = {
      {"parallel_mode", "data_parallel"},
      {"search_mode", "sharding_propagation"},
      {"memory_limit", "9007199254740993"},
      {"machine_file", "m.json"},
      {"enable_graph_kernel", "false"},
      {"graph_kernel_flags", "--opt_level=1 --enable_cluster_ops_only=A,B --dump_as_text"},
      {"enable_parallel_optimizer", "true"},
      {"pipeline_stages", "auto"},
      {"micro_batches", "12"}};
  const PlanOptions options = ParsePlanOptions(texts, &Option::key);
  for (const Option& option : AllOptions())
    EXPECT_EQ(option.get(options), texts.at(std::string(option.key)));
}

TEST(Options, AreNamedInMessagesAsTheUserWroteThem) {
  const auto error = [](const OptionTexts& texts, std::string_view Option::* naming) {
    return ErrorOf([&] { ParsePlanOptions(texts, naming); });
  };
  EXPECT_THAT(error({{"memory_limit", "lots"}}, &Option::flag), HasSubstr("--memory-limit takes"));
  EXPECT_THAT(error({{"search_mode", "x"}}, &Option::key), HasSubstr("search_mode is one of"));
  EXPECT_THAT(error({{"mode", "x"}}, &Option::key), HasSubstr("there are parallel_mode, "));
}

}  // namespace
}  // namespace partita

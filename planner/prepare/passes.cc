#include "planner/prepare/passes.h"

#include <array>

#include "graph/passes/access.h"
#include "graph/passes/updates.h"
#include "planner/fusion/fusion.h"
#include "planner/prepare/differentiate.h"
#include "planner/prepare/expand.h"
#include "planner/prepare/pin.h"

namespace partita {
namespace {

using Pass = void (*)(Preparation& work);

constexpr auto kPasses = std::to_array<Pass>({
    PinNodes,
    ExpandCompositions,
    AnswerGradientRequests,
    [](Preparation& work) { work.matcher.CheckAllMatched(); },
    [](Preparation& work) { Simplify(work.graph, work.evaluator); },
    [](Preparation& work) { ArrangeUpdates(work.graph, work.options.parallel_optimizer); },
    [](Preparation& work) { MarkFusion(work.graph, work.options.fusion, work.warnings); },
    [](Preparation& work) { MarkViews(work.graph); },
    [](Preparation& work) {
      MarkRereads(work.graph, work.options.cutting_ranks(), work.options.machine.cache_bytes);
    },
    [](Preparation& work) { ShareHalos(work.graph); },
});

}  // namespace

void Prepare(Preparation& work) {
  for (const Pass pass : kPasses) pass(work);
}

}  // namespace partita

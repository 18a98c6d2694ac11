#include "planner/prepare/passes.h"

#include <array>

#include "graph/control/flat.h"
#include "graph/control/gradients.h"
#include "graph/passes/access.h"
#include "graph/passes/narrow.h"
#include "graph/passes/round_trips.h"
#include "graph/passes/updates.h"
#include "planner/fusion/fusion.h"
#include "planner/prepare/differentiate.h"
#include "planner/prepare/expand.h"
#include "planner/prepare/locality.h"
#include "planner/prepare/loops.h"
#include "planner/prepare/pin.h"
#include "planner/prepare/rows.h"
#include "planner/prepare/split.h"

namespace partita {
namespace {

using Pass = void (*)(Preparation& work);

constexpr auto kPasses = std::to_array<Pass>({
    SpellOut,
    [](Preparation& work) { ForgetChangingWeights(work.graph); },
    [](Preparation& work) {
      if (work.options.fusion.level > 0) SkipRoundTrips(work.graph);
    },
    [](Preparation& work) { NarrowProducts(work.graph); },
    [](Preparation& work) { MarkTiedTables(work.graph); },
    [](Preparation& work) { Simplify(work.graph, work.evaluator); },
    [](Preparation& work) { std::ranges::for_each(work.graph.nodes, CheckCanRun); },
    SplitFusedProducts,
    [](Preparation& work) { work.matcher.CheckAllMatched(); },
    [](Preparation& work) { ArrangeUpdates(work.graph, work.options.parallel_optimizer); },
    [](Preparation& work) { MarkFusion(work.graph, work.options.fusion, work.warnings); },
    [](Preparation& work) { MarkViews(work.graph); },
    [](Preparation& work) {
      MarkRereads(work.graph, work.options.cutting_ranks(), work.options.machine.cache_bytes);
    },
    [](Preparation& work) { ShareHalos(work.graph); },
    SampleIndices,
    [](Preparation& work) { MarkTurns(work.graph); },
});

}  // namespace

void SpellOut(Preparation& work) {
  for (const Pass pass :
       {PinNodes, PreferWholeRows, ExpandCompositions, AnswerGradientRequests, FlattenLoops})
    pass(work);
}

void Prepare(Preparation& work) {
  for (const Pass pass : kPasses) pass(work);
}

}  // namespace partita

#include "planner/prepare/differentiate.h"

#include <algorithm>
#include <utility>

#include "planner/prepare/expand.h"

namespace partita {

void AnswerGradientRequests(Preparation& work) {
  if (work.tape.empty()) return;
  Graph& graph = work.graph;
  std::vector<Node> expanded = std::exchange(graph.nodes, {});
  std::vector<TapeEntry> given = std::exchange(work.tape, {});
  // The tape grows by each answer, so that a later request can differentiate an earlier one.
  std::vector<Taped> tape;
  struct Start {
    size_t on_tape;
    size_t in_graph;
  };
  std::vector<Start> starts;  // For each entry of `given`.
  for (size_t e = 0; e < given.size(); ++e) {
    starts.push_back({tape.size(), graph.nodes.size()});
    const Node& request = given[e].taped.node;
    if (!IsGradientRequest(request)) {
      const size_t end = e + 1 < given.size() ? given[e + 1].first_node : expanded.size();
      for (size_t n = given[e].first_node; n < end; ++n)
        graph.nodes.push_back(std::move(expanded[n]));
      tape.push_back(std::move(given[e].taped));
      continue;
    }
    const Start forward = starts[e - SpanOf(request)];
    const size_t backward = graph.nodes.size();
    for (Node& node : Differentiate(graph, request, std::span(tape).subspan(forward.on_tape),
                                    work.recompute_all))
      tape.push_back(AppendGradientNode(work, std::move(node)));
    for (Node& node : std::span(graph.nodes).subspan(forward.in_graph)) node.differentiated = true;
    for (Node& node : std::span(graph.nodes).subspan(backward)) node.backward = true;
  }
}

}  // namespace partita

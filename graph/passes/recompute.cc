#include "graph/passes/recompute.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

namespace partita {

std::vector<int> StretchesOf(const Graph& graph, const std::vector<const Node*>& forward,
                             bool all) {
  std::vector<int> stretches;
  for (const Node* node : forward) stretches.push_back(node->recompute);
  if (!all || forward.empty()) return stretches;

  // For the place before each node: the bytes made so far, and those that are still to be read.
  std::vector<double> made = {0};
  std::vector<double> alive(forward.size() + 1);
  std::map<ValueId, size_t> alive_until;
  for (size_t n = 0; n < forward.size(); ++n) {
    for (const ValueId input : forward[n]->inputs) {
      const auto until = alive_until.find(input);
      if (until == alive_until.end()) continue;
      alive[until->second + 1] += static_cast<double>(graph.type(input).bytes());
      alive[n + 1] -= static_cast<double>(graph.type(input).bytes());
      until->second = n;
    }
    made.push_back(made.back());
    for (const ValueId output : forward[n]->outputs) {
      alive_until[output] = n;
      if (forward[n]->op->view == nullptr)
        made.back() += static_cast<double>(graph.type(output).bytes());
    }
  }
  std::partial_sum(alive.begin(), alive.end(), alive.begin());
  const double typical =
      std::reduce(alive.begin(), alive.end()) / static_cast<double>(alive.size());
  const double length = std::sqrt(made.back() * std::max(typical, 1.0));
  const auto place = [&](double bytes) {
    return std::ranges::upper_bound(made, bytes) - made.begin();
  };
  // The last stretch would be computed again at once, and is left as it is.
  for (ptrdiff_t first = 0; made[first] + (1.25 * length) < made.back();) {
    const ptrdiff_t end =
        std::min_element(alive.begin() + place(made[first] + (0.75 * length)),
                         alive.begin() + place(made[first] + (1.25 * length)) + 1) -
        alive.begin();
    std::fill(stretches.begin() + first, stretches.begin() + end, -static_cast<int>(end));
    first = end;
  }
  return stretches;
}

}  // namespace partita

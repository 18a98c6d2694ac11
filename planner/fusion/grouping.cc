#include "planner/fusion/grouping.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <set>
#include <unordered_map>
#include <utility>

namespace partita {
namespace {

constexpr size_t kMostMembers = 64;
constexpr int64_t kLargestRow = int64_t{1} << 18;  // Elements of a tile that cannot be cut further.
constexpr int64_t kShallowDepth = 256;
constexpr int64_t kLargeMask = int64_t{1} << 20;

struct Growing : FusionGroup {
  bool open = false;     // Nothing outside it has read its results yet.
  int64_t elements = 0;  // Of the largest value that passes through it.
  int products = 0;
  bool deep = false;  // It has a product that needs wide tiles to be fast.
  bool in_rows = false;
};

bool IsDenseView(const Graph& graph, const Node& node) {
  if (node.op->view == nullptr) return false;
  const Shape& from = graph.type(node.inputs[0]).shape;
  const Shape& to = graph.type(node.outputs[0]).shape;
  return NumElements(from) == NumElements(to) &&
         IsDense(node.op->view(DenseWindow(from), to, node.attributes).value());
}

// As the scores of attention are: the second operand is small beside the result, so that it costs
// little to read it again for each tile of rows.
bool IsShallow(const Graph& graph, const Node& node) {
  return !graph.values[node.inputs[1]].constant && node.rule.reaches.empty() &&
         std::ranges::all_of(node.rule.factors, [](const Factor& factor) {
           return factor.kind == Factor::Kind::kParallel ||
                  (factor.kind == Factor::Kind::kReduced && factor.size <= kShallowDepth);
         });
}

class Grouper {
 public:
  Grouper(const Graph& graph, const std::vector<Task>& tasks, bool whole_rows,
          const std::set<size_t>& once)
      : graph_(graph),
        tasks_(tasks),
        whole_rows_(whole_rows),
        once_(once),
        group_of_(tasks.size()) {}

  std::vector<FusionGroup> Run() && {
    for (size_t t = 0; t < tasks_.size(); ++t) Add(t);
    // A group runs where its last kernel stood. The views after that need no part in it.
    std::vector<FusionGroup> placed(tasks_.size());
    for (Growing& group : groups_) {
      while (group.tasks.size() > 1 && IsView(group.tasks.back())) {
        placed[group.tasks.back()].tasks = {group.tasks.back()};
        group.tasks.pop_back();
        for (TileLoop& loop : group.loops) loop.factors.pop_back();
      }
      if (!group.tasks.empty()) placed[group.tasks.back()] = group;
    }
    std::erase_if(placed, [](const FusionGroup& group) { return group.tasks.empty(); });
    return placed;
  }

 private:
  const Node& NodeOf(size_t task) const { return *tasks_[task].node; }
  bool IsView(size_t task) const { return NodeOf(task).op->view != nullptr; }

  void Add(size_t task) {
    for (; tasks_[task].barrier && closed_ < groups_.size(); ++closed_)
      groups_[closed_].open = false;
    Growing group = Alone(task);
    std::vector<size_t> sources;
    for (const size_t input : tasks_[task].inputs) {
      if (makers_.contains(input)) sources.push_back(group_of_[makers_.at(input).first]);
    }
    std::ranges::sort(sources, std::greater(),
                      [&](size_t g) { return std::pair(groups_[g].products, g); });
    for (const size_t g : sources) {
      if (!std::exchange(groups_[g].open, false) || !group.open) continue;
      if (tasks_[task].family != tasks_[groups_[g].tasks[0]].family ||
          groups_[g].tasks.size() + group.tasks.size() > kMostMembers) {
        continue;
      }
      std::optional<Growing> merged = Merged(g, group);
      if (!merged) merged = WithMask(g, group);
      if (!merged) continue;
      group = std::move(*merged);
      groups_[g] = {};
    }
    if (group.open && group.tasks.size() == 1 && IsView(task)) group.open = false;
    for (const size_t member : group.tasks) group_of_[member] = groups_.size();
    for (size_t i = 0; i < tasks_[task].outputs.size(); ++i)
      makers_[tasks_[task].outputs[i]] = {task, i};
    groups_.push_back(std::move(group));
  }

  Growing Alone(size_t task) const {
    Growing group;
    group.tasks = {task};
    if (tasks_[task].node == nullptr) return group;
    const Node& node = NodeOf(task);
    const Tiling tiling = node.op->tiling;
    if (tiling == Tiling::kNone && !IsDenseView(graph_, node)) return group;
    group.open = tasks_[task].family != 0 && tiling != Tiling::kAlone;
    group.products = tiling == Tiling::kProduct ? 1 : 0;
    group.deep = tiling == Tiling::kProduct && !IsShallow(graph_, node);
    group.elements =
        NumElements(graph_.type(tiling == Tiling::kRows ? node.inputs[0] : node.outputs[0]).shape);
    for (size_t f = 0; f < node.rule.factors.size(); ++f) {
      const Factor& factor = node.rule.factors[f];
      const bool sums = factor.kind == Factor::Kind::kReduced && tiling == Tiling::kRows;
      if (factor.size > 1 && (sums || factor.kind == Factor::Kind::kParallel))
        group.loops.push_back({factor.size, {f}});
    }
    return group;
  }

  // The inputs of `task` that group `g` makes.
  std::vector<size_t> InputsFrom(size_t task, size_t g) const {
    std::vector<size_t> inputs;
    for (size_t i = 0; i < tasks_[task].inputs.size(); ++i) {
      const auto maker = makers_.find(tasks_[task].inputs[i]);
      if (maker != makers_.end() && group_of_[maker->second.first] == g) inputs.push_back(i);
    }
    return inputs;
  }

  bool AnyHas(size_t task, const std::vector<size_t>& inputs, size_t factor) const {
    return std::ranges::any_of(inputs, [&](size_t i) {
      return std::ranges::count(NodeOf(task).rule.inputs[i], factor) > 0;
    });
  }

  // The factor of `task` that a loop of group `g` becomes, if the values between them agree on it.
  std::optional<size_t> FactorAt(size_t task, size_t g, const TileLoop& loop) const {
    std::optional<size_t> found;
    std::vector<size_t> uncut;
    for (const size_t i : InputsFrom(task, g)) {
      const auto [producer, output] = makers_.at(tasks_[task].inputs[i]);
      const size_t member =
          std::ranges::find(groups_[g].tasks, producer) - groups_[g].tasks.begin();
      if (loop.factors[member] == kNoFactor) {
        uncut.push_back(i);
        continue;
      }
      const FactorMap& made = NodeOf(producer).rule.outputs[output];
      const size_t dim = std::ranges::find(made, loop.factors[member]) - made.begin();
      if (dim == made.size() || NodeOf(task).rule.Reaches(i, dim)) return std::nullopt;
      const std::optional<size_t> factor = NodeOf(task).rule.inputs[i][dim];
      if (!factor || (found && found != factor)) return std::nullopt;
      found = factor;
    }
    return found && AnyHas(task, uncut, *found) ? std::nullopt : found;
  }

  bool MayRepeat(const Growing& mask) const {
    constexpr double kMostOps = 12;
    double ops = 0;
    for (const size_t task : mask.tasks) {
      if (once_.contains(task)) return false;
      if (NumElements(graph_.type(NodeOf(task).outputs[0]).shape) == mask.elements)
        ops += NodeOf(task).op->ops_per_element;
    }
    return ops <= kMostOps;
  }

  // Group `g` as a part of the scores of attention, whose last task broadcasts it.
  std::optional<Growing> WithMask(size_t g, const Growing& scores) const {
    const Growing& mask = groups_[g];
    const size_t task = scores.tasks.back();
    if (!whole_rows_ || scores.products != 1 || scores.deep || scores.tasks.size() == 1 ||
        mask.products > 0 || mask.elements < kLargeMask || CountRunningSums(mask) > 0 ||
        !MayRepeat(mask)) {
      return std::nullopt;
    }
    Growing merged = scores;
    merged.tasks.insert(merged.tasks.begin(), mask.tasks.begin(), mask.tasks.end());
    merged.loops.clear();
    int64_t row = scores.elements;
    int64_t mask_row = mask.elements;
    for (TileLoop loop : scores.loops) {
      const auto twin =
          std::ranges::find(mask.loops, std::optional(loop.factors.back()),
                            [&](const TileLoop& of) { return FactorAt(task, g, of); });
      if (twin != mask.loops.end()) {
        loop.blocks = std::gcd(loop.blocks, twin->blocks);
        loop.factors.insert(loop.factors.begin(), twin->factors.begin(), twin->factors.end());
        mask_row /= loop.blocks;
      } else if (AnyHas(task, InputsFrom(task, g), loop.factors.back())) {
        break;
      } else {
        loop.factors.insert(loop.factors.begin(), mask.tasks.size(), kNoFactor);
      }
      row /= loop.blocks;
      merged.loops.push_back(std::move(loop));
    }
    merged.in_rows = scores.in_rows || merged.loops.size() < scores.loops.size();
    if (std::max(row, mask_row) > kLargestRow) return std::nullopt;
    return merged;
  }

  // Group `g` followed by `tail`, whose last task reads from it; nothing if that would not pay.
  std::optional<Growing> Merged(size_t g, const Growing& tail) const {
    const Growing& head = groups_[g];
    const size_t task = tail.tasks.back();
    Growing merged = head;
    merged.open = true;
    merged.tasks.insert(merged.tasks.end(), tail.tasks.begin(), tail.tasks.end());
    merged.products += tail.products;
    merged.deep = head.deep || (tail.deep && head.products == 0);
    merged.loops.clear();
    bool loses = false;
    bool keeps_outer = true;
    for (size_t l = 0; l < head.loops.size(); ++l) {
      TileLoop loop = head.loops[l];
      const auto twin = std::ranges::find(tail.loops, FactorAt(task, g, loop),
                                          [](const TileLoop& of) { return of.factors.back(); });
      const int64_t blocks = twin == tail.loops.end() ? 1 : std::gcd(loop.blocks, twin->blocks);
      loses = loses || blocks != loop.blocks;
      if (blocks == 1) continue;
      keeps_outer = keeps_outer && merged.loops.size() == l;
      loop.blocks = blocks;
      loop.factors.insert(loop.factors.end(), twin->factors.begin(), twin->factors.end());
      merged.loops.push_back(std::move(loop));
    }
    merged.in_rows = head.in_rows || tail.in_rows || (loses && !IsView(task));
    // Tiles are whole rows, except that attention may regroup its heads.
    const bool may_lose = whole_rows_ && !head.deep && tail.tasks.size() == 1 &&
                          (IsView(task) ? head.products == 1 : keeps_outer);
    if ((loses && !may_lose) || !Suits(head, tail, merged)) return std::nullopt;
    return merged;
  }

  bool Suits(const Growing& head, const Growing& tail, const Growing& merged) const {
    int64_t row = std::max(head.elements, tail.elements);
    for (const TileLoop& loop : merged.loops) row /= loop.blocks;
    if (row > kLargestRow || CountRunningSums(merged) > 1) return false;
    if (tail.tasks.size() > 1) {
      return head.products == 0 && merged.loops.size() == tail.loops.size() &&
             head.elements == tail.elements;
    }
    if (tail.products == 1) return head.products == 1 && head.in_rows;
    return tail.elements <= head.elements;
  }

  int CountRunningSums(const Growing& group) const {
    int count = 0;
    for (size_t m = 0; m < group.tasks.size(); ++m) {
      const auto reduced = [&](const TileLoop& loop) {
        return loop.factors[m] != kNoFactor &&
               NodeOf(group.tasks[m]).rule.factors[loop.factors[m]].kind == Factor::Kind::kReduced;
      };
      count += std::ranges::any_of(group.loops, reduced) ? 1 : 0;
    }
    return count;
  }

  const Graph& graph_;
  const std::vector<Task>& tasks_;
  bool whole_rows_;
  const std::set<size_t>& once_;  // The tasks that must not be computed again for each tile.
  std::vector<Growing> groups_;
  size_t closed_ = 0;  // The groups before the last barrier.
  std::vector<size_t> group_of_;
  std::unordered_map<size_t, std::pair<size_t, size_t>> makers_;  // The task, and its output.
};

// The tasks that a group repeats, although their results leave it. Threads would race on those.
std::vector<size_t> RepeatedInPublic(const std::vector<FusionGroup>& groups,
                                     const std::vector<Task>& tasks,
                                     const std::vector<size_t>& results) {
  std::unordered_map<size_t, std::pair<const FusionGroup*, size_t>> repeated;  // By value.
  std::vector<size_t> found;
  const auto read = [&](size_t value, const FusionGroup* by) {
    const auto maker = repeated.find(value);
    if (maker != repeated.end() && maker->second.first != by) found.push_back(maker->second.second);
  };
  for (const FusionGroup& group : groups) {
    for (size_t m = 0; m < group.tasks.size(); ++m) {
      const Task& task = tasks[group.tasks[m]];
      for (const size_t input : task.inputs) read(input, &group);
      const auto lacks = [&](const TileLoop& loop) { return loop.factors[m] == kNoFactor; };
      if (std::ranges::any_of(group.loops, lacks))
        repeated[task.outputs[0]] = {&group, group.tasks[m]};
    }
  }
  for (const size_t result : results) read(result, nullptr);
  return found;
}

}  // namespace

std::vector<FusionGroup> GroupTasks(const Graph& graph, const std::vector<Task>& tasks,
                                    const std::vector<size_t>& results, bool whole_rows) {
  for (std::set<size_t> once;;) {
    std::vector<FusionGroup> groups = Grouper(graph, tasks, whole_rows, once).Run();
    const std::vector<size_t> offenders = RepeatedInPublic(groups, tasks, results);
    if (offenders.empty()) return groups;
    once.insert(offenders.begin(), offenders.end());
  }
}

}  // namespace partita

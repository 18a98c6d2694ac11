#include "planner/strategy/resolve.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <optional>
#include <set>
#include <utility>

#include "tensor/error.h"

namespace partita {
namespace {

bool IsCut(const DimStrategy& dim) { return dim.pieces != 1 || !dim.axes.empty(); }

std::string Ways(const DimStrategy& dim) {
  if (!dim.axes.empty()) return fmt::format("along {}", fmt::join(dim.axes, "+"));
  if (dim.pieces == DimStrategy::kRest) return "over the rest of the ranks";
  return fmt::format("{} way{}", dim.pieces, dim.pieces == 1 ? "" : "s");
}

// Takes axes with a product of `count` from the front of `pool`, splitting axes where need be.
std::optional<Axes> Take(int count, Axes& pool) {
  Axes taken;
  for (Axis& axis : pool) {
    const int size = std::gcd(count, axis.size);
    axis.size /= size;
    taken.push_back({size, axis.stride * axis.size});
    count /= size;
  }
  return count == 1 ? std::optional(taken) : std::nullopt;
}

class Resolver {
 public:
  Resolver(const Graph& graph, const Node& node, const Strategy& strategy, int ranks)
      : graph_(graph), node_(node), rule_(node.rule), strategy_(strategy), ranks_(ranks) {}

  Pin Resolve() {
    NameAxes();
    CheckForm("strategy", "input", strategy_.inputs, node_.inputs);
    std::vector<DimStrategy> factors = FactorStrategies();
    if (!strategy_.outputs.empty()) {
      CheckForm("out_strategy", "output", strategy_.outputs, node_.outputs);
      CutFactorsOfOutputs(factors);
    }
    const bool by_owner = MeansByOwner(factors);
    if (by_owner) factors[rule_.owned->picks] = {};
    Pin pin{AssignAxes("strategy", strategy_.inputs, factors)};
    if (by_owner) pin.sharding[rule_.owned->picks] = pin.sharding[rule_.owned->rows];
    ApplyUnits(pin.sharding);
    // One position cannot be gathered any further, so the ranks of such a cut just repeat the work.
    for (size_t f = 0; f < factors.size(); ++f) {
      if (!rule_.factors[f].cuttable() && rule_.factors[f].size == 1) pin.sharding[f] = {};
    }
    if (strategy_.outputs.empty()) return pin;
    for (size_t i = 0; i < node_.outputs.size(); ++i) {
      std::optional<Sharding> cuts = Refine(pin.sharding, i);
      if (!cuts) cuts = AssignAxes("out_strategy", strategy_.outputs, strategy_.outputs[i]);
      pin.outputs.push_back(*cuts);
    }
    return pin;
  }

 private:
  template <typename... Args>
  [[noreturn]] void Fail(fmt::format_string<Args...> format, Args&&... args) const {
    throw StrategyError("{}: {}", Describe(node_),
                        fmt::format(format, std::forward<Args>(args)...));
  }

  // The rows and the indices name the same axes, or have equal counts for which the ranks would
  // otherwise not suffice.
  bool MeansByOwner(const std::vector<DimStrategy>& factors) const {
    if (!rule_.owned) return false;
    const DimStrategy& rows = factors[rule_.owned->rows];
    if (!IsCut(rows) || rows != factors[rule_.owned->picks]) return false;
    double pieces = 1;
    for (const DimStrategy& factor : factors) pieces *= static_cast<double>(factor.pieces);
    return !rows.axes.empty() || rows.pieces == DimStrategy::kRest ||
           (pieces > 0 && std::fmod(ranks_, pieces) != 0);
  }

  void CheckDivides(const std::string& what, const Shape& sizes) const {
    double product = 1;
    for (const int64_t size : sizes) product *= static_cast<double>(size);
    if (product <= ranks_ && ranks_ % static_cast<int>(product) == 0) return;
    Fail(
        "{} makes {} pieces, which does not divide the {} rank{}; use cuts whose product divides "
        "{}, or a multiple of {} ranks",
        what, product, ranks_, ranks_ == 1 ? "" : "s", ranks_, product);
  }

  void NameAxes() {
    const Shape& sizes = strategy_.device_matrix;
    if (sizes.size() != strategy_.alias_name.size()) {
      Fail("device_matrix has {} axes but alias_name has {} names", sizes.size(),
           strategy_.alias_name.size());
    }
    if (std::ranges::any_of(sizes, [](int64_t size) { return size < 1; })) {
      Fail("device_matrix {} has a size below 1", ToString(sizes));
    }
    CheckDivides("device_matrix " + ToString(sizes), sizes);
    const Axes axes = DeviceMatrix(sizes, ranks_);
    for (size_t i = 0; i < axes.size(); ++i) {
      if (!named_.emplace(strategy_.alias_name[i], axes[i]).second) {
        Fail("alias_name has \"{}\" twice", strategy_.alias_name[i]);
      }
    }
  }

  void CheckForm(const char* field, const char* side, const OperandStrategies& operands,
                 const std::vector<ValueId>& values) const {
    std::vector<Shape> uncut;
    for (const ValueId value : values) uncut.emplace_back(graph_.type(value).shape.size(), 1);
    const std::string form = AsTyped(InPieces(uncut), strategy_);
    if (operands.size() != values.size()) {
      Fail("{} {} has {} entries, but the operator has {} data {}{}; give it the form {}", field,
           AsTyped(operands, strategy_), operands.size(), values.size(), side,
           values.size() == 1 ? "" : "s", form);
    }
    for (size_t i = 0; i < values.size(); ++i) {
      if (operands[i].size() == uncut[i].size()) continue;
      Fail("{} {} has {} dimensions for {} {}, which is {}; give it the form {}", field,
           AsTyped(operands, strategy_), operands[i].size(), side, i,
           ToString(graph_.type(values[i])), form);
    }
  }

  // What the inputs say about each factor. They must agree, except that where a factor has size 1
  // an input may leave it whole: at other sizes, that input is broadcast.
  std::vector<DimStrategy> FactorStrategies() const {
    std::vector<DimStrategy> factors(rule_.factors.size());
    std::vector<std::optional<size_t>> said_by(factors.size());
    std::string fault;
    const auto note = [&](std::string found) { fault = fault.empty() ? std::move(found) : fault; };
    for (size_t i = 0; i < rule_.inputs.size(); ++i) {
      for (size_t d = 0; d < rule_.inputs[i].size(); ++d) {
        const DimStrategy& dim = strategy_.inputs[i][d];
        const std::optional<size_t> f = rule_.inputs[i][d];
        const TensorType& type = graph_.type(node_.inputs[i]);
        if (!f || rule_.factors[*f].always_one) {
          if (!IsCut(dim)) continue;
          note(
              fmt::format("dimension {} of input {}, {}, which has size 1 and is broadcast or "
                          "dropped; leave it whole",
                          d, i, ToString(type)));
        } else if (!IsCut(dim) && type.shape[d] == 1 && rule_.factors[*f].size == 1) {
          continue;
        } else if (const std::optional<size_t> first = said_by[*f]; !first) {
          factors[*f] = dim;
          said_by[*f] = i;
        } else if (factors[*f] != dim) {
          note(
              fmt::format("the shared dimension {} in input {} but {} in input {}; make them equal",
                          Ways(factors[*f]), *first, Ways(dim), i));
          if (!IsCut(factors[*f])) factors[*f] = dim;
        }
      }
    }
    if (fault.empty()) return factors;
    std::vector<DimStrategy> mended(factors.size());
    for (size_t f = 0; f < factors.size(); ++f) CutIfThereIsRoom(mended, f, factors[f]);
    Fail("strategy {} cuts {}, as in {}", AsTyped(strategy_.inputs, strategy_), fault,
         AsTyped(StrategiesOf(rule_.inputs, mended), strategy_));
  }

  // Gives a factor this cut, unless the other factors' cuts leave no ranks for that.
  void CutIfThereIsRoom(std::vector<DimStrategy>& factors, size_t f, const DimStrategy& cut) const {
    const DimStrategy before = std::exchange(factors[f], cut);
    try {
      AssignAxes("strategy", {}, factors);
    } catch (const StrategyError&) {
      factors[f] = before;
    }
  }

  // A factor that no input has, as in Range or Expand, is cut as the out_strategy says. If the
  // inputs' cuts take those ranks, a transfer delivers the result so instead.
  void CutFactorsOfOutputs(std::vector<DimStrategy>& factors) const {
    for (size_t i = 0; i < rule_.outputs.size(); ++i) {
      for (size_t d = 0; d < rule_.outputs[i].size(); ++d) {
        const std::optional<size_t> f = rule_.outputs[i][d];
        if (!f || !rule_.factors[*f].cuttable() || rule_.InInputs(*f)) continue;
        const DimStrategy& cut = strategy_.outputs[i][d];
        if (rule_.owned && f == rule_.owned->rows && cut == factors[rule_.owned->picks]) {
          factors[*f] = cut;
        } else {
          CutIfThereIsRoom(factors, *f, cut);
        }
      }
    }
  }

  Shape Counts(const std::string& what, const std::vector<DimStrategy>& dims) const {
    if (std::ranges::count(dims, DimStrategy::kRest, &DimStrategy::pieces) > 1) {
      Fail("{} gives the rest of the ranks, \"*\", to more than one dimension", what);
    }
    Shape counts;
    for (const DimStrategy& dim : dims) counts.push_back(std::max<int64_t>(dim.pieces, 1));
    CheckDivides(what, counts);
    const auto rest = std::ranges::find(dims, DimStrategy::kRest, &DimStrategy::pieces);
    if (rest != dims.end()) counts[rest - dims.begin()] = ranks_ / NumElements(counts);
    return counts;
  }

  // Counts form a device matrix in their order; names choose axes of the given one.
  Sharding AssignAxes(const char* field, const OperandStrategies& written,
                      const std::vector<DimStrategy>& dims) const {
    const std::string what = fmt::format("{} {}", field, ToString(written));
    const Shape counts = Counts(what, dims);
    const Axes by_count = DeviceMatrix(counts, ranks_);
    Sharding cuts(dims.size());
    std::set<std::string> used;
    for (size_t i = 0; i < dims.size(); ++i) {
      if (counts[i] > 1) cuts[i].axes = {by_count[i]};
      for (const std::string& name : dims[i].axes) {
        if (!named_.contains(name))
          Fail("{} names \"{}\", which is not in alias_name; a count has no quotes", what, name);
        if (!used.insert(name).second) Fail("{} cuts two dimensions along \"{}\"", what, name);
        if (named_.at(name).size > 1) cuts[i].axes.push_back(named_.at(name));
      }
    }
    if (NumElements(counts) > 1 && !named_.empty()) {
      Fail("{} has counts, but with a device_matrix each dimension names its axes, or is null",
           what);
    }
    return cuts;
  }

  void ApplyUnits(Sharding& sharding) const {
    const std::vector<Shape>& units = strategy_.units;
    if (units.empty()) return;
    if (!std::ranges::equal(units, strategy_.inputs, {}, std::ranges::size, std::ranges::size)) {
      Fail("units must be shaped like the strategy {}", ToString(strategy_.inputs));
    }
    for (size_t i = 0; i < units.size(); ++i) {
      const Shape shape = rule_.LoopSizes(i, graph_.type(node_.inputs[i]).shape);
      for (size_t d = 0; d < shape.size(); ++d) {
        if (shape[d] % units[i][d] != 0) {
          Fail("unit {} does not divide dimension {} of input {}, {}", units[i][d], d, i,
               ToString(shape));
        }
        if (const std::optional<size_t> f = rule_.inputs[i][d]) {
          int64_t& blocks = sharding[*f].blocks;
          blocks = std::gcd(std::gcd(blocks, rule_.factors[*f].size), shape[d] / units[i][d]);
        }
      }
    }
  }

  // An out_strategy in counts that cuts each shard further, first along the axes of a partial
  // result (a reduce-scatter) and then along the repeats (a slice), if there is such a one.
  std::optional<Sharding> Refine(Sharding sharding, size_t output) const {
    DropWholeCuts(rule_, sharding);
    const Layout computed =
        OutputLayout(rule_, sharding, output, graph_.type(node_.outputs[output]).shape);
    Axes pool = computed.partial;
    for (const Axis& axis : Complement(UsedAxes(sharding), ranks_)) pool.push_back(axis);
    const std::vector<DimStrategy>& dims = strategy_.outputs[output];
    Sharding cuts;
    for (const int64_t pieces : Counts("out_strategy " + ToString(strategy_.outputs), dims)) {
      Axes axes = computed.dims[cuts.size()].axes;
      if (!dims[cuts.size()].axes.empty() || pieces % CountOf(axes) != 0) return {};
      const std::optional<Axes> more = Take(static_cast<int>(pieces) / CountOf(axes), pool);
      if (!more) return {};
      axes.insert(axes.end(), more->begin(), more->end());
      const std::optional<size_t> f = rule_.outputs[output][cuts.size()];
      cuts.push_back({Merged(axes), f ? sharding[*f].blocks : 0});
    }
    return cuts;
  }

  const Graph& graph_;
  const Node& node_;
  const ShardingRule& rule_;
  const Strategy& strategy_;
  int ranks_;
  std::map<std::string, Axis> named_;
};

}  // namespace

Pin Resolve(const Graph& graph, const Node& node, const Strategy& strategy, int ranks) {
  return Resolver(graph, node, strategy, ranks).Resolve();
}

OperandStrategies StrategiesOf(const std::vector<FactorMap>& operands,
                               const std::vector<DimStrategy>& factors) {
  OperandStrategies strategies;
  for (const FactorMap& operand : operands) {
    std::vector<DimStrategy>& dims = strategies.emplace_back();
    for (const std::optional<size_t> f : operand) dims.push_back(f ? factors[*f] : DimStrategy());
  }
  return strategies;
}

std::vector<Shape> InputPieces(const ShardingRule& rule, const Shape& factor_pieces) {
  std::vector<Shape> pieces;
  for (const FactorMap& input : rule.inputs) {
    Shape& dims = pieces.emplace_back();
    for (const std::optional<size_t> f : input) dims.push_back(f ? factor_pieces[*f] : 1);
  }
  return pieces;
}

}  // namespace partita

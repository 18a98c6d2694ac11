#include "planner/pipeline/assemble.h"

#include <algorithm>

#include "graph/passes/access.h"
#include "graph/passes/updates.h"
#include "planner/cost/packing.h"
#include "planner/lower/lower.h"
#include "planner/pipeline/slots.h"
#include "proto/codec.h"

namespace partita {
namespace {

// A part's graph on its way to a plan. The lists go with the graph's nodes, inputs and outputs.
struct PartDraft {
  Subgraph own;
  std::vector<Placement> placements;
  std::vector<std::optional<size_t>> origins;  // The nodes of the whole graph.
  std::vector<int> inputs;                     // The pipeline's tensors.
  std::vector<std::optional<int>> outputs;     // Those that are known before lowering.
};

// Assembles the pipeline for one size of micro-batch. Any size gives the same parts and tensors.
class Assembler {
 public:
  Assembler(const Chain& chain, const std::vector<PartOutline>& parts,
            const std::deque<StageCuts>& cuts, const std::vector<Site>& sites, int micro_batches,
            int64_t rows, const PlanOptions& options)
      : chain_(chain),
        whole_(chain.graph()),
        parts_(parts),
        cuts_(cuts),
        sites_(sites),
        options_(options),
        micro_(MicroGraph(chain, rows, options)),
        slots_(chain, micro_, sites, options, result_.plan),
        written_(whole_.outputs.size()) {
    result_.plan.set_ranks(options.ranks);
    result_.plan.set_micro_batches(micro_batches);
    result_.plan.mutable_pipeline()->set_rows(chain.batched().rows);
    for (const StageCuts& stage : cuts) placed_.push_back(stage.PlacementsIn(micro_));
    const std::vector<bool> fallible = FallibleNodes(whole_);
    for (size_t p = 0; p < parts.size(); ++p) {
      if (std::ranges::any_of(parts[p].nodes, [&](size_t n) { return fallible[n]; }))
        fallible_.push_back(p);
      for (const ValueId input : parts[p].inputs) {
        if (const std::optional<size_t> index = chain.InputOf(input)) readers_[*index].push_back(p);
      }
    }
  }

  Assembly Assemble() && {
    for (size_t p = 0; p < parts_.size(); ++p) AddPart(p);
    for (size_t o = 0; o < whole_.outputs.size(); ++o) {
      slots_.AddOutput(whole_.outputs[o], written_[o]);
      if (whole_.outputs[o].overwrites && !written_[o] && !result_.agreement)
        result_.agreement = result_.plan.pipeline().parts_size();
    }
    const std::vector<int64_t> limits = IndexLimits(whole_);
    std::map<std::string, int64_t> by_name;
    for (const GraphInput& input : whole_.inputs)
      by_name[whole_.values[input.value].name] = limits[input.value];
    for (pb::Port& port : *result_.plan.mutable_inputs())
      port.set_index_limit(by_name[port.name()]);
    return std::move(result_);
  }

 private:
  bool RunsOften(const PartOutline& part) const {
    return part.kind != pb::Part::closing && result_.plan.micro_batches() > 1;
  }

  // As the stage's first reader of each value wants it.
  std::map<ValueId, Layout> WantedBy(int stage) const {
    std::map<ValueId, Layout> wanted;
    for (const auto& [n, placement] : placed_[stage]) {
      for (size_t i = 0; i < placement.fetched.size(); ++i)
        wanted.try_emplace(micro_.nodes[n].inputs[i], WithoutHalo(placement.fetched[i]));
    }
    return wanted;
  }

  void AddPart(size_t index) {
    const PartOutline& part = parts_[index];
    PartDraft draft = {Subgraph(micro_, part.nodes)};
    Graph& graph = draft.own.graph;
    for (const size_t n : part.nodes) {
      draft.placements.push_back(placed_[part.stage].at(n));
      draft.origins.emplace_back(n);
    }
    std::vector<std::pair<size_t, size_t>> overwrites;  // The part's output, and the graph's.
    for (const ValueId value : part.outputs) {
      if (part.reduces && LayoutOfTotal(value, part.stage).partial.empty()) continue;
      graph.outputs.push_back({whole_.values[value].name, draft.own.Inner(value)});
      draft.outputs.emplace_back();
      if (const std::optional<size_t> output = OverwrittenBy(index, value)) {
        graph.outputs.back().overwrites =
            draft.own.InputFor(whole_.inputs[whole_.outputs[*output].overwrites.value()].value);
        // Seen alone, the part may seem to check indices that an earlier one has checked.
        graph.outputs.back().expendable = std::ranges::count(fallible_, index) == 0;
        overwrites.emplace_back(graph.outputs.size() - 1, *output);
      }
    }
    if (graph.nodes.empty() && graph.outputs.empty()) return;
    ObtainInputs(part, draft);
    for (const auto& [own, output] : overwrites) {
      const ValueId value = whole_.outputs[output].value;
      written_[output] = draft.outputs[own] =
          slots_.AddOverwrite(value, draft.inputs[graph.outputs[own].overwrites.value()]);
      if (IsGuardedByAll(index, value) && !result_.agreement)
        result_.agreement = result_.plan.pipeline().parts_size();
    }
    if (RunsOften(part)) AddTotals(part, draft);
    Finish(part, draft);
  }

  Layout LayoutOfTotal(ValueId value, int stage) const {
    const size_t maker = chain_.MakerOf(value).value();
    const std::vector<ValueId>& outputs = whole_.nodes[maker].outputs;
    return placed_[stage].at(maker).delivered[std::ranges::find(outputs, value) - outputs.begin()];
  }

  bool IsStoredInOrder(ValueId value) const {
    const std::optional<size_t> maker = chain_.MakerOf(value);
    return maker && StoresInOrder(whole_.nodes[*maker]);
  }

  // A part that has all nodes that can fail guards its overwrites itself.
  bool IsGuardedByAll(size_t part, ValueId value) const {
    return !IsStoredInOrder(value) && fallible_ != std::vector{part};
  }

  // The graph's output for whose input this part can compute `value` in place, if there is one.
  std::optional<size_t> OverwrittenBy(size_t index, ValueId value) const {
    const PartOutline& part = parts_[index];
    if (part.reduces || whole_.type(value).shape.empty()) return std::nullopt;
    const bool safe =
        fallible_.empty() || fallible_.back() < index || fallible_ == std::vector{index};
    if (!IsStoredInOrder(value) && (RunsOften(part) || !safe)) return std::nullopt;
    for (size_t o = 0; o < whole_.outputs.size(); ++o) {
      const std::optional<size_t> input = whole_.outputs[o].overwrites;
      if (whole_.outputs[o].value != value || !input || whole_.inputs[*input].value == value)
        continue;
      const std::optional<int> home = slots_.HomeOf(*input);
      const auto readers = readers_.find(*input);
      const bool read_later =
          readers != readers_.end() && std::ranges::any_of(readers->second, [&](size_t reader) {
            return reader > index && parts_[reader].stage == part.stage;
          });
      const bool here =
          home ? slots_.IsOn(*home, part.stage)
               : chain_.IsWeight(whole_.inputs[*input].value) || !whole_.inputs[*input].layout;
      if (here && !read_later) return o;
    }
    return std::nullopt;
  }

  void ObtainInputs(const PartOutline& part, PartDraft& draft) {
    std::map<ValueId, Layout> wanted = WantedBy(part.stage);
    for (GraphInput& input : draft.own.graph.inputs) {
      const ValueId outer = draft.own.Outer(input.value);
      wanted.try_emplace(outer, WholeLayout(micro_.type(outer).shape.size()));
      const int slot = slots_.Obtain(outer, part.stage, wanted.at(outer), RunsOften(part));
      draft.inputs.push_back(slot);
      input.layout = slots_.LayoutInStage(slot);
      // It is packed only if nothing else reads it.
      bool& steady = draft.own.graph.values[input.value].steady;
      steady = steady && slots_.tensor(slot).storage() == pb::Tensor::input &&
               readers_[chain_.InputOf(outer).value()].size() == 1;
    }
  }

  // Each term is combined with its total where it is made, in the layout in which it is made. So
  // ranks that hold terms add them up once, and not for each micro-batch.
  void AddTotals(const PartOutline& part, PartDraft& draft) {
    Graph& graph = draft.own.graph;
    int fusions = 0;
    for (const Node& node : graph.nodes) fusions = std::max(fusions, node.fusion);
    for (size_t o = 0; o < graph.outputs.size(); ++o) {
      const ValueId term = graph.outputs[o].value;
      const ValueId outer = draft.own.Outer(term);
      if (!chain_.batched().totals[outer]) continue;
      const auto maker =
          std::ranges::find(draft.origins, chain_.MakerOf(outer)) - draft.origins.begin();
      const Reduction reduction = graph.nodes[maker].rule.reduction;
      const Layout layout = LayoutOfTotal(outer, part.stage);
      const int slot = slots_.AddResult(outer, part.stage, layout, /*each=*/false);
      slots_.tensor(slot).set_accumulates(true);
      slots_.tensor(slot).set_reduction(static_cast<pb::Layout::Reduction>(reduction));
      draft.inputs.push_back(slot);
      draft.outputs[o] = slot;

      const std::string name = graph.values[term].name + "/total";
      const ValueId total = graph.AddInput(name, graph.type(term), layout);
      graph.outputs[o] = {.name = name,
                          .value = graph.AddNode(CombinerOf(reduction), name, {total, term}, {})[0],
                          .overwrites = graph.inputs.size() - 1,
                          .expendable = true};
      Node& combiner = graph.nodes.back();
      Node& making = graph.nodes[maker];
      combiner.source = making.source;
      if (options_.fusion.level > 1 && making.op->tiling == Tiling::kProduct) {
        combiner.fusion = making.fusion = ++fusions;
        graph.values[term].fused = true;
      }
      Sharding sharding =
          Continuing(combiner.rule, combiner.rule.outputs[0], graph.type(term).shape, layout);
      std::rotate(graph.nodes.begin() + maker + 1, graph.nodes.end() - 1, graph.nodes.end());
      draft.origins.emplace(draft.origins.begin() + maker + 1);
      draft.placements.insert(
          draft.placements.begin() + maker + 1,
          {std::move(sharding), {layout, layout}, {layout, layout}, {layout}, {layout}});
    }
  }

  void NoteBatchDims(const PartDraft& draft, pb::Plan& plan) const {
    const Batched& batched = chain_.batched();
    for (int n = 0; n < plan.ops_size(); ++n) {
      const std::optional<size_t> origin = draft.origins[n];
      if (!origin || !batched.factors[*origin] || StoresInOrder(whole_.nodes[*origin])) continue;
      for (const auto* values : {&whole_.nodes[*origin].inputs, &whole_.nodes[*origin].outputs}) {
        for (const ValueId id : *values)
          plan.mutable_ops(n)->add_batch_dims(batched.dims[id] ? static_cast<int>(*batched.dims[id])
                                                               : -1);
      }
    }
  }

  void Finish(const PartOutline& part, PartDraft& draft) {
    Graph& graph = draft.own.graph;
    for (const GraphOutput& output : graph.outputs) graph.values[output.value].fused = false;
    MarkViews(graph);
    pb::Plan plan = Lower(graph, draft.placements, sites_[part.stage].team.size,
                          cuts_[part.stage].machine(), /*overlaps=*/true);
    MarkPacked(graph, plan);
    NoteBatchDims(draft, plan);
    pb::Part& added = *result_.plan.mutable_pipeline()->add_parts();
    added.set_kind(part.kind);
    added.set_stage(part.stage);
    for (int i = 0; i < plan.inputs_size(); ++i) {
      added.add_inputs(draft.inputs[i]);
      const pb::Tensor& taken = plan.tensors(plan.inputs(i).tensor());
      if (taken.packed()) slots_.tensor(draft.inputs[i]).set_packing(taken.packing());
    }
    for (int o = 0; o < plan.outputs_size(); ++o) {
      const std::optional<int> known = draft.outputs[o];
      added.add_outputs(known
                            ? *known
                            : slots_.AddResult(draft.own.Outer(graph.outputs[o].value), part.stage,
                                               LayoutOf(plan.tensors(plan.outputs(o).tensor())),
                                               RunsOften(part)));
    }
    *added.add_plans() = std::move(plan);
  }

  const Chain& chain_;
  const Graph& whole_;
  const std::vector<PartOutline>& parts_;
  const std::deque<StageCuts>& cuts_;
  const std::vector<Site>& sites_;
  const PlanOptions& options_;
  Graph micro_;
  Assembly result_;
  Slots slots_;
  std::vector<std::map<size_t, Placement>> placed_;  // For each stage.
  std::vector<size_t> fallible_;                     // The parts with nodes that can fail.
  std::map<size_t, std::vector<size_t>> readers_;    // The parts that read each input.
  std::vector<std::optional<int>> written_;  // For each output, if a part overwrites its input.
};

}  // namespace

Graph MicroGraph(const Chain& chain, int64_t rows, const PlanOptions& options) {
  Graph graph = Shrunk(chain.batched(), rows);
  for (Node& node : graph.nodes) node.rereads.clear();
  MarkRereads(graph, options.cutting_ranks(), options.machine.cache_bytes);
  return graph;
}

Assembly Assemble(const Chain& chain, const std::vector<PartOutline>& parts,
                  const std::deque<StageCuts>& cuts, const std::vector<Site>& sites,
                  int micro_batches, const PlanOptions& options) {
  const auto with = [&](int64_t rows) {
    return Assembler(chain, parts, cuts, sites, micro_batches, rows, options).Assemble();
  };
  const int64_t rows = chain.batched().rows;
  Assembly assembly = with(DivideUp(rows, micro_batches));
  if (rows % micro_batches == 0) return assembly;
  pb::Plan smaller = with(rows / micro_batches).plan;
  pb::Pipeline& pipeline = *assembly.plan.mutable_pipeline();
  pipeline.mutable_smaller_tensors()->Swap(smaller.mutable_tensors());
  for (int p = 0; p < pipeline.parts_size(); ++p) {
    if (pipeline.parts(p).kind() != pb::Part::closing)
      *pipeline.mutable_parts(p)->add_plans() = smaller.pipeline().parts(p).plans(0);
  }
  return assembly;
}

}  // namespace partita

#include "planner/show/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <functional>
#include <map>

#include "graph/define/composition.h"
#include "planner/strategy/strategy.h"
#include "proto/codec.h"
#include "proto/json.h"
#include "proto/pipeline.h"
#include "tensor/text.h"

namespace partita {
namespace {

using Row = std::vector<std::string>;

std::string FusionMark(const pb::Step& step) {
  return GroupNumberOf(step) > 0 ? fmt::format("F{}", GroupNumberOf(step)) : "";
}

// "net.py:12", without the folders.
std::string ShortSource(const pb::Op& op) { return op.source().substr(op.source().rfind('/') + 1); }

Row OpRow(const pb::Plan& plan, const pb::Step& step) {
  const pb::Op& op = plan.ops(step.index());
  std::vector<std::string> outputs;
  for (const int index : step.outputs()) {
    const Layout layout = LayoutOf(plan.tensors(index));
    const bool whole = layout == WholeLayout(layout.dims.size());
    outputs.push_back(ToString(TypeOf(plan.tensors(index))) +
                      (whole ? " whole" : " cut " + ToString(layout)));
  }
  return {std::to_string(step.index() + 1),
          op.type(),
          op.name(),
          StrategyText(op),
          fmt::format("{}", fmt::join(outputs, ", ")),
          op.repeat() > 1 ? fmt::format("x{}", op.repeat()) : "",
          FusionMark(step),
          ShortSource(op)};
}

Row MarkerRow(const pb::Plan& plan, const pb::Step& step) {
  const pb::Op& op = plan.ops(step.index());
  std::string what;
  if (step.kind() == pb::Step::start) {
    const int64_t turns = IntAttribute(AttributesOf(op), "turns");
    what = turns < 0 ? "until its test fails" : Counted(turns, "turn");
  }
  return {
      std::to_string(step.index() + 1), op.type(), op.name(), "", what, "", "", ShortSource(op)};
}

Row ExchangeRow(const pb::Op& op) {
  const pb::Exchange& exchange = op.exchange();
  return {"",
          WorksByOwner(op) ? "by_owner" : "exchange",
          op.name(),
          "",
          fmt::format("at most {} in groups of {}", FormatBytes(exchange.most_bytes()),
                      CountOf(AxesOf(exchange.group_axes()))),
          "",
          "",
          ShortSource(op)};
}

std::string TeamText(const Team& team) {
  return team.size == 1 ? fmt::format("rank {}", team.first)
                        : fmt::format("ranks {}-{}", team.first, team.first + team.size - 1);
}

std::string StageTable(const pb::Plan& flat) {
  std::vector<Row> rows = {{"stage", "on", "operators", "first", "memory", "work", "idle"}};
  for (int s = 0; s < flat.stages_size(); ++s) {
    const pb::Stage& stage = flat.stages(s);
    rows.push_back(
        {std::to_string(s), TeamText(TeamOfStage(flat, s)), std::to_string(stage.ops_size()),
         stage.ops().empty() ? "" : stage.ops(0), FormatBytes(stage.peak_memory_bytes()),
         FormatSeconds(stage.predicted_seconds()),
         fmt::format("{} ({:.0f}%)", FormatSeconds(stage.idle_seconds()),
                     100 * stage.idle_seconds() / std::max(flat.predicted_seconds(), 1e-12))});
  }
  return FormatTable(rows);
}

Row TransferRow(const pb::Plan& plan, const pb::Step& step) {
  const pb::Transfer& transfer = plan.transfers(step.index());
  const auto pieces = [&](int tensor) {
    return FormatPieces(PiecesOf(LayoutOf(plan.tensors(tensor))));
  };
  const auto team = [&](int tensor) {
    const Team own = LayoutOf(plan.tensors(tensor)).team;
    return Team{own.first, own.SizeAmong(plan.ranks())};
  };
  const int ranks = team(step.outputs(0)).size;
  std::string who = transfer.receivers() == ranks
                        ? fmt::format("between {} ranks", ranks)
                        : fmt::format("to {} of {} ranks", transfer.receivers(), ranks);
  if (transfer.kind() == pb::Transfer::send) {
    who = fmt::format("from {} to {}", TeamText(team(step.inputs(0))),
                      TeamText(team(step.outputs(0))));
  }
  if (step.ends_before() > 0) who += ", in the background";
  return {"",
          pb::Transfer::Kind_Name(transfer.kind()),
          transfer.tensor(),
          pieces(step.inputs(0)) + " -> " + pieces(step.outputs(0)),
          FormatBytes(transfer.bytes()) + " " + who,
          "",
          FusionMark(step),
          transfer.op() < 0 ? "" : ShortSource(plan.ops(transfer.op()))};
}

// A sentence for each of the few lines of the user's program that move most, if that is much.
std::string CausesOfTransfers(const pb::Plan& plan) {
  constexpr int64_t kLarge = 1 << 20;
  constexpr size_t kShown = 5;
  struct Cause {
    int64_t bytes = 0;
    int64_t count = 0;
    const pb::Transfer* largest = nullptr;
  };
  std::map<std::string, Cause> lines;
  for (const pb::Transfer& transfer : plan.transfers()) {
    if (transfer.op() < 0 || plan.ops(transfer.op()).source().empty()) continue;
    Cause& cause = lines[plan.ops(transfer.op()).source()];
    cause.bytes += transfer.bytes();
    if (++cause.count == 1 || transfer.bytes() > cause.largest->bytes()) cause.largest = &transfer;
  }
  std::vector<Cause> causes;
  for (const auto& [line, cause] : lines) {
    if (cause.bytes >= kLarge) causes.push_back(cause);
  }
  std::ranges::stable_sort(causes, std::greater(), &Cause::bytes);
  causes.resize(std::min(causes.size(), kShown));
  std::vector<Row> rows;
  for (const auto& [bytes, count, largest] : causes) {
    const pb::Op& op = plan.ops(largest->op());
    rows.push_back({fmt::format(
        R"({} moves {}{} the {} of "{}" for {} "{}")", op.source(), FormatBytes(bytes),
        count == 1 ? ":" : fmt::format(" in {} transfers, such as", count),
        pb::Transfer::Kind_Name(largest->kind()), largest->tensor(), op.type(), op.name())});
  }
  return FormatTable(rows);
}

Row OperatorRow(const OpDef& op) {
  const Graph graph = SingleNodeGraph(op, op.example);
  const std::string name = fmt::format("{}{}{}", op.domain, op.domain.empty() ? "" : ".", op.name);
  if (graph.nodes.empty()) return {name, "", "a constant"};
  const Node& node = graph.nodes.front();
  std::string how = op.view != nullptr ? "a view" : "a kernel";
  if (op.infer == nullptr) {
    std::vector<std::string_view> parts;
    for (const Node& part : Expand(graph, node).nodes) {
      if (std::ranges::count(parts, part.op->name) == 0) parts.push_back(part.op->name);
    }
    how = fmt::format("{}", fmt::join(parts, ", "));
  }
  return {name, ToString(node.rule), how};
}

}  // namespace

std::string PlanTable(const pb::Plan& given) {
  const std::optional<pb::Plan> flat =
      given.has_pipeline() ? std::optional(Flattened(given)) : std::nullopt;
  const pb::Plan& plan = flat ? *flat : given;
  std::vector<Row> rows = {{"#", "operator", "name", "strategy", "output", "repeat", "fusion"}};
  if (std::ranges::any_of(plan.ops(), [](const pb::Op& op) { return !op.source().empty(); }))
    rows[0].emplace_back("line");
  if (flat) rows[0].insert(rows[0].begin(), "stage");
  const std::vector<int> depths = DepthsOf(plan);
  for (int s = 0; s < plan.steps_size(); ++s) {
    const pb::Step& step = plan.steps(s);
    const auto add = [&](Row row) {
      row[1].insert(0, 2 * static_cast<size_t>(depths[s] - (IsMarker(step) ? 1 : 0)), ' ');
      const int stage =
          IsOperator(step) ? plan.ops(step.index()).stage() : plan.transfers(step.index()).stage();
      if (flat) row.insert(row.begin(), std::to_string(stage));
      rows.push_back(std::move(row));
    };
    if (step.kind() == pb::Step::transfer) add(TransferRow(plan, step));
    if (!IsOperator(step)) continue;
    add(IsMarker(step) ? MarkerRow(plan, step) : OpRow(plan, step));
    if (plan.ops(step.index()).has_exchange()) add(ExchangeRow(plan.ops(step.index())));
  }
  return FormatTable(rows) + "\n" + CausesOfTransfers(plan) + PlanSummary(given);
}

std::string PlanSummary(const pb::Plan& plan, bool with_stages) {
  std::string gap;
  std::string stages;
  int ops = plan.ops_size();
  int transfers = plan.transfers_size();
  const auto exchanges = std::ranges::count_if(plan.ops(), &pb::Op::has_exchange);
  const std::string inside =
      exchanges == 0 ? "" : fmt::format(" besides {} in kernels", Counted(exchanges, "exchange"));
  if (plan.has_pipeline()) {
    const pb::Plan flat = Flattened(plan);
    ops = flat.ops_size();
    transfers = flat.transfers_size();
    if (with_stages) stages = StageTable(flat);
    gap = fmt::format(", in {} and {} micro-batch{}", Counted(plan.stages_size(), "stage"),
                      plan.micro_batches(), plan.micro_batches() == 1 ? "" : "es");
  } else if (plan.follows_precedent()) {
    gap = ", cut as for a similar shape";
  } else if (plan.mode() == "auto_parallel") {
    const bool all = !plan.some_cuts_untried();
    gap = all ? ", proven best" : ", the best";
    if (plan.optimality_gap() != 0) {
      gap =
          fmt::format(", at most {}% above the best", std::ceil(1e4 * plan.optimality_gap()) / 100);
    }
    if (!all) gap += " of the cuts tried";
  }
  const std::string split =
      plan.decides().empty()
          ? ""
          : fmt::format("split: the rest is planned when the value of \"{}\" is known\n",
                        Printable(plan.decides()));
  return fmt::format("{}{} on {} ({}): {} of {}{}, {} on the fullest rank, predicted {}{}\n{}",
                     stages, Counted(ops, "operator"), Counted(plan.ranks(), "rank"), plan.mode(),
                     Counted(transfers, "transfer"), FormatBytes(BytesTransferred(plan)), inside,
                     FormatBytes(plan.peak_memory_bytes()), FormatSeconds(plan.predicted_seconds()),
                     gap, split);
}

std::string PlanJson(const pb::Plan& given) {
  pb::Plan plan = Flattened(given);
  for (pb::Transfer& transfer : *plan.mutable_transfers()) {
    if (transfer.kind() == pb::Transfer::send) continue;
    const Team team = TeamOfStage(plan, transfer.stage());
    for (std::vector<int>& group : AllGroups(AxesOf(transfer.group_axes()), team.size)) {
      for (int& rank : group) rank += team.first;
      AppendList(group, *transfer.mutable_groups());
    }
  }
  return ToJson(plan);
}

std::string OperatorTable() {
  std::vector<Row> rows = {{"operator", "sharding rule of a typical call", "computed as"}};
  std::vector<Row> wide;  // ONNX Runtime's, with their long names, are aligned among themselves.
  for (const OpDef& op : AllOps())
    (op.name.starts_with("com.microsoft.") ? wide : rows).push_back(OperatorRow(op));
  return FormatTable(rows) + FormatTable(wide);
}

std::string FormatSeconds(double seconds) {
  if (seconds >= 100) return fmt::format("{:.0f} s", seconds);
  if (seconds >= 0.9995) return fmt::format("{:.3g} s", seconds);
  if (seconds >= 0.9995e-3) return fmt::format("{:.3g} ms", seconds * 1e3);
  return fmt::format("{:.3g} us", seconds * 1e6);
}

std::string StrategyText(const pb::Op& op) {
  std::vector<Shape> pieces;
  for (const google::protobuf::Value& input : op.in_strategy().values()) {
    Shape& dims = pieces.emplace_back();
    for (const google::protobuf::Value& dim : input.list_value().values()) {
      dims.push_back(static_cast<int64_t>(dim.number_value()));
    }
  }
  return ToString(InPieces(pieces));
}

std::string Counted(int64_t count, const std::string& noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string FormatTable(const std::vector<Row>& rows) {
  std::vector<size_t> widths;
  for (const Row& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t c = 0; c < row.size(); ++c) widths[c] = std::max(widths[c], row[c].size());
  }
  std::string table;
  for (const Row& row : rows) {
    std::string line;
    for (size_t c = 0; c < row.size(); ++c) line += fmt::format("{:{}}", row[c], widths[c] + 2);
    std::ranges::replace_if(line, [](unsigned char c) { return std::iscntrl(c); }, '?');
    table += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  }
  return table;
}

}  // namespace partita

// Einsum, as matrix products of two operands at a time, from left to right.
#include <algorithm>
#include <cctype>
#include <map>
#include <sstream>

#include "graph/ops/families.h"
#include "tensor/error.h"

namespace partita {
namespace {

// A label for each dimension. Those of an ellipsis are 1, 2, 3... counted from its end.
struct Labelled {
  Term term;
  std::string labels;

  int64_t Size(char label) const { return Has(label) ? term.shape()[labels.find(label)] : 1; }
  bool Has(char label) const { return labels.find(label) != std::string::npos; }
};

template <typename Keep>
std::string Only(std::string labels, Keep keep) {
  std::erase_if(labels, [&](char label) { return !keep(label); });
  return labels;
}

bool IsIn(const std::string& labels, char label) { return labels.find(label) != std::string::npos; }

std::string LabelsOf(std::string text, size_t ellipsis_dims) {
  std::string dots;
  for (size_t d = ellipsis_dims; d > 0; --d) dots += static_cast<char>(d);
  const size_t at = text.find("...");
  if (at != std::string::npos) text.erase(at, 3);
  if (!std::ranges::all_of(text, [](unsigned char c) { return c < 128 && std::isalpha(c) != 0; })) {
    throw InputError("its equation takes letters, commas, \"->\" and one \"...\" for an operand");
  }
  return at == std::string::npos ? text : text.insert(at, dots);
}

// The dimensions in the order of `labels`, with size 1 for those that it lacks.
Term Arranged(const Labelled& x, const std::string& labels) {
  Shape perm;
  Shape missing;
  for (size_t d = 0; d < labels.size(); ++d) {
    if (x.Has(labels[d])) {
      perm.push_back(static_cast<int64_t>(x.labels.find(labels[d])));
    } else {
      missing.push_back(static_cast<int64_t>(d));
    }
  }
  return x.term.Transpose(perm).Unsqueeze(missing);
}

// Takes the diagonal of a label that it has twice, and sums over those that nothing later needs.
Labelled Simplified(Labelled x, const std::string& needed) {
  Shape summed;
  std::string kept;
  for (int64_t d = 0; d < x.term.dims(); ++d) {
    const auto first = static_cast<int64_t>(x.labels.find(x.labels[d]));
    if (first < d) {
      if (x.term.Size(first) != x.term.Size(d)) throw InputError("a diagonal needs equal sizes");
      x.term = Where(Equal(x.term.Positions(first), x.term.Positions(d)), x.term, 0.0);
    }
    if (first < d || !IsIn(needed, x.labels[d])) {
      summed.push_back(d);
    } else {
      kept += x.labels[d];
    }
  }
  return {x.term.Reduce("ReduceSum", summed, false), kept};
}

// All labels but the last of each side's own are batch dimensions, so that each can be cut. If it
// `shares_ones`, a label of size 1 on both sides is one loop, so a pin holds for that size too.
Labelled Contracted(Labelled a, Labelled b, const std::string& needed, bool shares_ones) {
  // A label that the other side broadcasts is summed over at once.
  const auto shared = [&](const Labelled& own, const Labelled& other) {
    return needed + Only(other.labels, [&](char label) {
             return other.Size(label) != 1 || (shares_ones && own.Size(label) == 1);
           });
  };
  a = Simplified(a, shared(a, b));
  b = Simplified(b, shared(b, a));
  const std::string depth =
      Only(a.labels, [&](char label) { return !IsIn(needed, label) && b.Has(label); });
  a = Simplified(a, needed + depth);
  const std::string rows = Only(a.labels, [&](char label) { return !b.Has(label); });
  const std::string columns = Only(b.labels, [&](char label) { return !a.Has(label); });
  const std::string batch =
      Only(a.labels, [&](char label) { return b.Has(label) && !IsIn(depth, label); });
  if (depth.empty()) {
    const std::string all = batch + rows + columns;
    return {Arranged(a, all) * Arranged(b, all), all};
  }
  // A side without labels of its own gets a dimension of size 1, under a label that no user has.
  const std::string m = rows.empty() ? "(" : rows;
  const std::string n = columns.empty() ? ")" : columns;
  const std::string outer = batch + n.substr(0, n.size() - 1) + m.substr(0, m.size() - 1);
  const auto matrices = [&](const Labelled& x, const std::string& labels, size_t depth_at) {
    const Term arranged = Arranged(x, outer + labels);
    Shape shape = arranged.shape();
    const auto first = shape.begin() + std::ssize(outer) + static_cast<int64_t>(depth_at);
    *first = NumElements({first, first + std::ssize(depth)});
    shape.erase(first + 1, first + std::ssize(depth));
    return arranged.Reshape(shape);
  };
  for (const char label : depth) {
    if (a.Size(label) != b.Size(label))
      throw InputError("a label has the sizes {} and {}", a.Size(label), b.Size(label));
  }
  Labelled product = {
      Binary("MatMul", matrices(a, m.back() + depth, 1), matrices(b, depth + n.back(), 0)),
      outer + m.back() + n.back()};
  for (const char filler : {'(', ')'}) {
    if (!product.Has(filler)) continue;
    product.term = product.term.Squeeze(static_cast<int64_t>(product.labels.find(filler)));
    std::erase(product.labels, filler);
  }
  return product;
}

std::vector<Labelled> OperandsOf(const Call& call, const std::string& text, size_t& most_dots) {
  std::vector<Labelled> operands;
  std::istringstream list(text + ",");
  if (std::ranges::count(text, ',') + 1 != std::ssize(call.inputs)) {
    throw InputError("its equation does not have {} operands", call.inputs.size());
  }
  for (std::string written; std::getline(list, written, ',');) {
    const Term& x = call[operands.size()];
    const size_t letters = LabelsOf(written, 0).size();
    const size_t dots = x.shape().size() - std::min(letters, x.shape().size());
    most_dots = std::max(most_dots, dots);
    operands.push_back(
        {SizeOf(x.dtype()) < 4 ? x.Cast(DType::kInt32) : x, LabelsOf(written, dots)});
    if (operands.back().labels.size() != x.shape().size()) {
      throw InputError("\"{}\" does not fit the shape {}", written, ToString(x.shape()));
    }
  }
  return operands;
}

template <bool SharesOnes>
Terms ExpandEinsum(const Call& call) {
  std::string equation = TextAttribute(call.attributes, "equation");
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  size_t dots = 0;
  const std::vector<Labelled> operands = OperandsOf(call, equation.substr(0, arrow), dots);
  std::map<char, int> uses;
  for (const Labelled& operand : operands) {
    for (const char label : operand.labels) ++uses[label];
  }
  std::string output =
      LabelsOf(arrow == std::string::npos ? "..." : equation.substr(arrow + 2), dots);
  for (const auto& [label, count] : uses) {
    if (arrow == std::string::npos && count == 1 && label >= 'A') output += label;
  }
  for (const char label : output) {
    if (uses.erase(label) == 0)
      throw InputError("its output has \"{}\" twice, or no input has it", label);
  }
  Labelled result = operands[0];
  for (size_t i = 1; i < operands.size(); ++i) {
    std::string needed = output;
    for (size_t later = i + 1; later < operands.size(); ++later) needed += operands[later].labels;
    result = Contracted(result, operands[i], needed, SharesOnes);
  }
  return {Arranged(Simplified(result, output), output).Cast(call[0].dtype())};
}

}  // namespace

std::vector<OpDef> EinsumOps() {
  OpDef einsum =
      Composed("Einsum", ExpandEinsum<true>,
               {{F32({3, 6, 5}), F32({4, 5})}, {{"equation", "bij,kj->bik"}}}, {"equation"}, 1);
  einsum.max_inputs = kAnyNumber;
  einsum.former = ExpandEinsum<false>;
  return {einsum};
}

}  // namespace partita

#include "formats/onnx/habits.h"

#include <algorithm>
#include <functional>
#include <queue>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "formats/onnx/int4.h"
#include "tensor/dtype.h"
#include "tensor/error.h"

namespace partita {
namespace {

using Names = std::set<std::string>;

void GiveType(onnx::AttributeProto& attribute) {
  using Is = onnx::AttributeProto;
  if (attribute.type() != Is::UNDEFINED) return;
  // An attribute with no value at all is an empty list.
  attribute.set_type(attribute.floats().empty() ? Is::INTS : Is::FLOATS);
  if (attribute.has_i()) attribute.set_type(Is::INT);
  if (attribute.has_f()) attribute.set_type(Is::FLOAT);
  if (attribute.has_s()) attribute.set_type(Is::STRING);
}

// `reads` has the names that each node reads.
void SortNodes(onnx::GraphProto& graph, const std::vector<Names>& reads) {
  std::unordered_map<std::string, int> makers;
  for (int n = 0; n < graph.node_size(); ++n) {
    for (const std::string& output : graph.node(n).output()) makers.try_emplace(output, n);
  }
  makers.erase("");
  std::vector<std::vector<int>> readers(reads.size());
  std::vector<int> awaited(reads.size());
  std::priority_queue<int, std::vector<int>, std::greater<>> ready;
  for (int n = 0; n < graph.node_size(); ++n) {
    for (const std::string& name : reads[n]) {
      const auto maker = makers.find(name);
      if (maker == makers.end() || maker->second == n) continue;
      readers[maker->second].push_back(n);
      ++awaited[n];
    }
    if (awaited[n] == 0) ready.push(n);
  }
  google::protobuf::RepeatedPtrField<onnx::NodeProto> sorted;
  while (!ready.empty()) {
    const int n = ready.top();
    ready.pop();
    *sorted.Add() = std::move(*graph.mutable_node(n));
    for (const int reader : readers[n]) {
      if (--awaited[reader] == 0) ready.push(reader);
    }
  }
  for (int n = 0; n < graph.node_size(); ++n) {
    if (awaited[n] == 0) continue;
    const onnx::NodeProto& node = graph.node(n);
    throw InputError("its nodes form a cycle, on which {} \"{}\" depends", node.op_type(),
                     node.name().empty() && node.output_size() > 0 ? node.output(0) : node.name());
  }
  graph.mutable_node()->Swap(&sorted);
}

void KeepInitializers(onnx::GraphProto& graph, Names wanted) {
  for (const onnx::ValueInfoProto& input : graph.input()) wanted.insert(input.name());
  for (const onnx::TensorProto& tensor : graph.initializer()) {
    if (DTypeFromNumber(tensor.data_type())) wanted.insert(tensor.name());
  }
  auto& tensors = *graph.mutable_initializer();
  google::protobuf::RepeatedPtrField<onnx::TensorProto> kept;
  for (int i = tensors.size(); i-- > 0;) {
    if (wanted.erase(tensors[i].name()) > 0) *kept.Add() = std::move(tensors[i]);
  }
  std::reverse(kept.pointer_begin(), kept.pointer_end());
  tensors.Swap(&kept);
}

// Returns the names that the graph reads from the graphs around it.
Names RegulariseGraph(onnx::GraphProto& graph) {
  KeepInt4AsBytes(graph);
  std::vector<Names> reads;
  Names all;
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    Names& read = reads.emplace_back(node.input().begin(), node.input().end());
    auto& attributes = *node.mutable_attribute();
    const auto own = [](const onnx::AttributeProto& of) { return of.name().starts_with("__"); };
    attributes.erase(std::remove_if(attributes.begin(), attributes.end(), own), attributes.end());
    for (onnx::AttributeProto& attribute : attributes) {
      GiveType(attribute);
      if (attribute.has_g()) read.merge(RegulariseGraph(*attribute.mutable_g()));
    }
    all.insert(read.begin(), read.end());
  }
  for (const onnx::ValueInfoProto& output : graph.output()) all.insert(output.name());
  SortNodes(graph, reads);
  KeepInitializers(graph, all);
  for (const onnx::ValueInfoProto& input : graph.input()) all.erase(input.name());
  for (const onnx::TensorProto& tensor : graph.initializer()) all.erase(tensor.name());
  for (const onnx::NodeProto& node : graph.node()) {
    for (const std::string& output : node.output()) all.erase(output);
  }
  return all;
}

}  // namespace

void Regularise(onnx::GraphProto& graph) { RegulariseGraph(graph); }

}  // namespace partita

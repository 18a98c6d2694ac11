#include "proto/codec.h"

#include <fmt/core.h>

#include <cstring>

#include "proto/pipeline.h"
#include "tensor/text.h"

namespace partita {
namespace {

template <typename T>
std::vector<T> ToVector(const google::protobuf::RepeatedField<T>& field) {
  return {field.begin(), field.end()};
}

struct AttributeEncoder {
  pb::Attribute& message;

  void operator()(int64_t value) const { message.set_integer(value); }
  void operator()(double value) const { message.set_number(value); }
  void operator()(const std::string& value) const { message.set_text(value); }
  void operator()(const Body& /*graph*/) const {
    throw std::logic_error("a plan has no graphs inside its operators");
  }
  void operator()(const std::vector<int64_t>& values) const {
    message.mutable_integers()->mutable_values()->Add(values.begin(), values.end());
  }
  void operator()(const std::vector<double>& values) const {
    message.mutable_numbers()->mutable_values()->Add(values.begin(), values.end());
  }
};

Attribute ValueOf(const pb::Attribute& message) {
  if (message.has_integer()) return message.integer();
  if (message.has_number()) return message.number();
  if (message.has_integers()) return ToVector(message.integers().values());
  if (message.has_numbers()) return ToVector(message.numbers().values());
  return message.text();
}

}  // namespace

void Encode(const Axes& axes, Repeated<pb::Axis>& message) {
  for (const Axis& axis : axes) {
    pb::Axis& added = *message.Add();
    added.set_size(axis.size);
    added.set_stride(axis.stride);
  }
}

void Encode(const Attributes& attributes, pb::Op& op) {
  for (const auto& [name, value] : attributes) {
    pb::Attribute& message = *op.add_attributes();
    message.set_name(name);
    std::visit(AttributeEncoder{message}, value);
  }
}

void Encode(const TensorType& type, const Layout& layout, pb::Tensor& tensor) {
  tensor.set_dtype(std::string(Name(type.dtype)));
  tensor.mutable_shape()->Add(type.shape.begin(), type.shape.end());
  pb::Layout& message = *tensor.mutable_layout();
  for (const Cut& cut : layout.dims) {
    pb::Cut& added = *message.add_dims();
    Encode(cut.axes, *added.mutable_axes());
    added.set_unit(cut.unit);
    if (!cut.halo) continue;
    pb::Reach& halo = *added.mutable_halo();
    halo.set_size(cut.halo->size);
    halo.set_stride(cut.halo->stride);
    halo.set_first(cut.halo->first);
    halo.set_last(cut.halo->last);
    halo.set_copied(cut.halo->copied);
    halo.set_start(cut.halo->within.start);
    if (cut.halo->within.end != INT64_MAX) halo.set_end(cut.halo->within.end);
  }
  Encode(layout.partial, *message.mutable_partial());
  message.set_reduction(static_cast<pb::Layout::Reduction>(layout.reduction));
  if (layout.team.size > 0) Encode(layout.team, message);
}

void Encode(const Team& team, pb::Layout& layout) {
  layout.mutable_team()->set_first(team.first);
  layout.mutable_team()->set_size(team.size);
}

void Encode(const Source& source, pb::Tensor& tensor) {
  pb::Source& message = *tensor.mutable_source();
  if (source.buffer) {
    const Tensor dense = ReadWhole(source);
    message.set_elements(dense.buffer().get(), dense.type().bytes());
    return;
  }
  message.set_path(source.path);
  message.set_position(source.position);
  message.mutable_strides()->Add(source.window.strides.begin(), source.window.strides.end());
  message.set_offset(source.window.offset);
}

Axes AxesOf(const Repeated<pb::Axis>& message) {
  Axes axes;
  for (const pb::Axis& axis : message) axes.push_back({axis.size(), axis.stride()});
  return axes;
}

Axes DeviceMatrixOf(const pb::Op& op) {
  Axes axes;
  for (int i = 0; i < op.device_matrix_size(); ++i) {
    axes.push_back({op.device_matrix(i), op.device_strides(i)});
  }
  return axes;
}

Attributes AttributesOf(const pb::Op& op) {
  Attributes attributes;
  for (const pb::Attribute& message : op.attributes())
    attributes[message.name()] = ValueOf(message);
  return attributes;
}

TensorType TypeOf(const pb::Tensor& tensor) {
  return {DTypeNamed(tensor.dtype()), ToVector(tensor.shape())};
}

Layout LayoutOf(const pb::Tensor& tensor) {
  const pb::Layout& message = tensor.layout();
  Layout layout{{}, AxesOf(message.partial()), static_cast<Reduction>(message.reduction())};
  layout.team = {message.team().first(), message.team().size()};
  for (const pb::Cut& cut : message.dims()) {
    layout.dims.push_back({AxesOf(cut.axes()), cut.unit()});
    const pb::Reach& halo = cut.halo();
    if (!cut.has_halo()) continue;
    const Span within = {halo.start(), halo.has_end() ? halo.end() : INT64_MAX};
    layout.dims.back().halo =
        Reach{halo.size(), halo.stride(), halo.first(), halo.last(), halo.copied(), within};
  }
  return layout;
}

Source SourceOf(const pb::Tensor& tensor) {
  const pb::Source& message = tensor.source();
  const TensorType type = TypeOf(tensor);
  if (message.path().empty()) {
    const Tensor elements(type);
    std::memcpy(elements.buffer().get(), message.elements().data(), type.bytes());
    return InMemory(elements);
  }
  Source source = InFile(type, message.path(), message.position());
  source.window = {type.shape, ToVector(message.strides()), message.offset()};
  return source;
}

int BaseOf(const pb::Plan& plan, int index) {
  const pb::Tensor& tensor = plan.tensors(index);
  return tensor.storage() == pb::Tensor::alias ? tensor.base() : index;
}

bool IsResident(const pb::Tensor& tensor) {
  return tensor.storage() == pb::Tensor::input || tensor.storage() == pb::Tensor::constant ||
         tensor.storage() == pb::Tensor::output;
}

int64_t LargestShardBytes(const pb::Tensor& tensor) {
  return LargestShardBytes(TypeOf(tensor), LayoutOf(tensor));
}

int64_t BytesTransferred(const pb::Plan& plan) {
  double bytes = 0;
  for (const pb::Transfer& transfer : plan.transfers())
    bytes += static_cast<double>(transfer.bytes()) * std::max(transfer.turns(), 1.0);
  for (const pb::Link& link : plan.pipeline().links()) bytes += static_cast<double>(link.bytes());
  for (const pb::Part& part : plan.pipeline().parts()) {
    for (int j = 0; j < CallsOf(plan, part); ++j)
      bytes += static_cast<double>(BytesTransferred(PlanFor(plan, part, j)));
  }
  return static_cast<int64_t>(std::min(bytes, 0x1p62));
}

std::vector<int> DepthsOf(const pb::Plan& plan) {
  std::vector<int> depths;
  int depth = 0;
  for (const pb::Step& step : plan.steps()) {
    depths.push_back(depth += step.kind() == pb::Step::start ? 1 : 0);
    depth -= step.kind() == pb::Step::end ? 1 : 0;
  }
  return depths;
}

int64_t KernelMemoryBytes(const pb::Plan& plan) {
  int64_t bytes = 0;
  int64_t scratch = 0;
  for (const pb::Op& op : plan.ops()) {
    bytes += op.exchange().memory_bytes();
    scratch = std::max(scratch, op.scratch_bytes());
  }
  return bytes + scratch;
}

bool IsFused(const pb::Plan& plan, int tensor) {
  return plan.tensors(BaseOf(plan, tensor)).storage() == pb::Tensor::fused;
}

std::pair<int, int> StepsRunWith(const pb::Plan& plan, int step) {
  const int group = GroupNumberOf(plan.steps(step));
  int first = step;
  int last = step;
  while (group != 0 && first > 0 && GroupNumberOf(plan.steps(first - 1)) == group) --first;
  while (group != 0 && last + 1 < plan.steps_size() && GroupNumberOf(plan.steps(last + 1)) == group)
    ++last;
  return {first, last};
}

std::span<const int32_t> LoopDims(const pb::Step& step, size_t operand) {
  const size_t loops = step.loops_size();
  return {step.loop_dims().data() + (operand * loops), loops};
}

std::string Describe(const pb::Plan& plan, const pb::Step& step) {
  if (IsOperator(step)) {
    const pb::Op& op = plan.ops(step.index());
    return fmt::format("{} \"{}\"", op.type(), Printable(op.name()));
  }
  const std::string& action = step.kind() == pb::Step::transfer
                                  ? pb::Transfer::Kind_Name(plan.transfers(step.index()).kind())
                                  : pb::Step::Kind_Name(step.kind());
  return fmt::format("{} of \"{}\"{}", action, Printable(plan.tensors(step.inputs(0)).name()),
                     step.merge() == 0 ? "" : " and others");
}

}  // namespace partita

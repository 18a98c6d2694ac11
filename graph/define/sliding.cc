#include "graph/define/sliding.h"

#include <algorithm>

#include "tensor/error.h"

namespace partita {
namespace {

// Products of two such numbers and a size stay far from overflow.
constexpr int64_t kLargest = int64_t{1} << 20;

Shape Checked(std::string_view name, Shape values, size_t count, int64_t least) {
  if (values.size() != count ||
      std::ranges::any_of(values, [&](int64_t v) { return v < least || v > kLargest; })) {
    throw InputError("{} must be {} numbers from {} to {}, not {}", name, count, least, kLargest,
                     ToString(values));
  }
  return values;
}

void SharePadding(Sliding& sliding, int64_t total, bool more_after) {
  total = std::max<int64_t>(total, 0);
  sliding.before = more_after ? total / 2 : total - (total / 2);
  sliding.after = total - sliding.before;
}

void Count(Sliding& sliding, int64_t size, const std::string& padding, bool round_up) {
  if (padding.starts_with("SAME")) {
    sliding.count = DivideUp(size, sliding.stride);
    SharePadding(sliding, ((sliding.count - 1) * sliding.stride) + sliding.span() - size,
                 padding == "SAME_UPPER");
    return;
  }
  const int64_t room = size + sliding.before + sliding.after - sliding.span() + sliding.stride;
  sliding.count = room < 0 ? -1 : (room + (round_up ? sliding.stride - 1 : 0)) / sliding.stride;
  // A window that would start in the padding at the end is left out.
  if (round_up && (sliding.count - 1) * sliding.stride >= size + sliding.before) --sliding.count;
}

void CountTransposed(Sliding& sliding, int64_t size, const std::string& padding, int64_t extra,
                     std::optional<int64_t> wanted) {
  const int64_t full = (sliding.stride * (size - 1)) + extra + sliding.span();
  if (!wanted && padding.starts_with("SAME")) wanted = size * sliding.stride;
  if (wanted) SharePadding(sliding, full - *wanted, padding == "SAME_UPPER");
  sliding.count = wanted.value_or(full - sliding.before - sliding.after);
}

}  // namespace

Reach Sliding::reach() const {
  const auto step = static_cast<double>(stride);
  const auto padding = static_cast<double>(before);
  const auto width = static_cast<double>(span());
  if (!transposed) return {count, step, -padding, width - 1 - padding};
  if (stride == 1) return {count, 1, padding - width + 1, padding};
  // A reach rounds these quotients down. Adding 0.5 keeps them away from whole numbers, where a
  // rounding error could change the result by one.
  return {count, 1 / step, (padding - width + step + 0.5) / step, (padding + 0.5) / step};
}

std::optional<int64_t> Sliding::Source(int64_t position, int64_t tap) const {
  if (!transposed) return (position * stride) - before + (tap * dilation);
  const int64_t spread = position + before - (tap * dilation);
  return spread % stride == 0 ? std::optional(spread / stride) : std::nullopt;
}

std::vector<Sliding> SlidingsOf(const Shape& spatial, const Shape& windows,
                                const Attributes& attributes, bool transposed) {
  const size_t dims = spatial.size();
  const auto list = [&](std::string_view name, size_t count, int64_t least) {
    return Checked(name, IntsAttribute(attributes, name, Shape(count, least)), count, least);
  };
  Checked("the kernel's shape", windows, dims, 1);
  const Shape strides = list("strides", dims, 1);
  const Shape dilations = list("dilations", dims, 1);
  const Shape extra = list("output_padding", dims, 0);
  const std::string padding =
      ChoiceAttribute(attributes, "auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
  const Shape pads = padding == "NOTSET" ? list("pads", 2 * dims, 0) : Shape(2 * dims);
  Shape wanted = IntsAttribute(attributes, "output_shape", Shape());
  if (wanted.size() == dims + 2) wanted.erase(wanted.begin(), wanted.begin() + 2);
  if (!wanted.empty()) Checked("output_shape", wanted, dims, 0);

  std::vector<Sliding> slidings;
  for (size_t d = 0; d < dims; ++d) {
    Sliding& sliding = slidings.emplace_back(
        Sliding{windows[d], strides[d], dilations[d], pads[d], pads[dims + d], 0, transposed});
    if (transposed) {
      CountTransposed(sliding, spatial[d], padding, extra[d],
                      wanted.empty() ? std::nullopt : std::optional(wanted[d]));
    } else {
      Count(sliding, spatial[d], padding,
            padding == "NOTSET" && IntAttribute(attributes, "ceil_mode", 0) != 0);
    }
    if (sliding.count < 0)
      throw InputError("a window of {} with dilations {} does not fit {}", ToString(windows),
                       ToString(dilations), ToString(spatial));
  }
  return slidings;
}

bool SuitsWinograd(const TensorType& weights, const Shape& output, const Attributes& attributes) {
  constexpr int64_t kFewestChannels = 32;
  constexpr int64_t kFewestPositions = 40;
  const Shape& w = weights.shape;
  const Shape ones = {1, 1};
  return SizeOf(weights.dtype) <= 4 && IsFloat(weights.dtype) && Spatial(w) == Shape{3, 3} &&
         std::min(w[0], w[1]) >= kFewestChannels &&
         output[0] * output[2] * output[3] >= kFewestPositions && output[2] > 1 && output[3] > 4 &&
         IntAttribute(attributes, "group", 1) == 1 &&
         IntsAttribute(attributes, "strides", ones) == ones &&
         IntsAttribute(attributes, "dilations", ones) == ones;
}

Sliding PoolSliding(const Attributes& attributes) {
  const auto positive = [&](std::string_view name) {
    return Checked(name, {IntAttribute(attributes, name, 1)}, 1, 1)[0];
  };
  const Shape pads = Checked("pads", IntsAttribute(attributes, "pads", Shape(2)), 2, 0);
  return {positive("window"),
          positive("stride"),
          positive("dilation"),
          pads[0],
          pads[1],
          IntAttribute(attributes, "count")};
}

}  // namespace partita

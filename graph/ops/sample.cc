// Operators that read an image at places which are data, or that put values back into one.
#include <algorithm>

#include "graph/define/body.h"
#include "graph/define/sliding.h"
#include "graph/ops/families.h"
#include "tensor/error.h"

namespace partita {
namespace {

struct Sampling {
  std::string mode = "linear";
  std::string padding = "zeros";
  bool aligned = false;
};

// The pixels that a coordinate reads along one dimension, in a last dimension, and their weights.
std::pair<Term, Term> PixelsAround(const Term& coordinate, int64_t size, const Sampling& how) {
  const int64_t taps = how.mode == "nearest" ? 1 : how.mode == "linear" ? 2 : 4;
  const Term x = coordinate.Before(1);
  const Term steps = (Iota(x.body(), taps) - (taps == 4 ? 1.0 : 0.0)).Cast(x.dtype());
  const Term places = x.Map(taps == 1 ? "Round" : "Floor") + steps;
  // Written without an absolute value, whose gradient would be wrong on a pixel.
  const Term distance = (x - places) * Where(Less(0.0, steps), x.Like(-1), 1.0);
  Term weights = taps == 1 ? x.Like(1).Expand(x.shape()) : 1.0 - distance;
  if (taps == 4) {  // Keys's cubic, with a = -0.75.
    weights = Where(Less((steps - 0.5).Map("Abs"), 1.0),
                    (((distance * 1.25) - 2.25) * distance * distance) + 1.0,
                    (((((distance * -0.75) + 3.75) * distance) - 6.0) * distance) + 3.0);
  }
  constexpr double kFarthest = 1 << 30;
  Term pixels = Min(Max(places, -kFarthest), kFarthest).Cast(DType::kInt64);
  const auto last = static_cast<double>(size - 1);
  if (how.padding == "reflection") {
    const double mirror = (2 * last) + (how.aligned ? 0 : 1);
    pixels = Binary("Mod", pixels, std::max(mirror + (how.aligned ? 0 : 1), 1.0));
    pixels = Min(pixels, mirror - pixels);
  }
  const Term inside = Min(Max(pixels, 0.0), last);
  return {inside, how.padding == "zeros" ? Where(Equal(inside, pixels), weights, 0.0) : weights};
}

// The images' values [batch, points, channels] at these coordinates, each [batch, points] in
// pixels.
Term Sampled(const Term& images, const Terms& coordinates, const Sampling& how) {
  const Shape spatial = Spatial(images.shape());
  auto [pixels, weights] = PixelsAround(coordinates[0], spatial[0], how);
  for (size_t d = 1; d < spatial.size(); ++d) {
    const auto [along, shares] = PixelsAround(coordinates[d], spatial[d], how);
    const Shape joined = {pixels.Size(0), pixels.Size(1), pixels.Size(2) * along.Size(2)};
    pixels = ((pixels * static_cast<double>(spatial[d])).Before(1) + along.Unsqueeze({2}))
                 .Reshape(joined);
    weights = (weights.Before(1) * shares.Unsqueeze({2})).Reshape(joined);
  }
  const Term table =
      images.Reshape({images.Size(0), images.Size(1), NumElements(spatial)}).Transposed();
  const Term values = Apply("GatherND", {table, pixels.Before(1)}, {{"batch_dims", 1}});
  return (values * weights.Cast(values.dtype()).Before(1)).Reduce("ReduceSum", {2}, /*keep=*/false);
}

Terms ExpandGridSample(const Call& call) {
  const Term& x = call[0];
  const Term& grid = call[1];
  if (x.dims() < 3 || grid.dims() != x.dims() || grid.Size(-1) != x.dims() - 2 ||
      grid.Size(0) != x.Size(0) || !IsFloat(x.dtype()))
    throw InputError("a grid of {} does not fit images of {}", ToString(grid.shape()),
                     ToString(TensorType{x.dtype(), x.shape()}));
  std::string mode = call.Choice("mode", {"linear", "nearest", "cubic", "bilinear", "bicubic"});
  if (mode.starts_with("bi")) mode.erase(0, 2);  // Their names before opset 20.
  const Sampling how = {mode, call.Choice("padding_mode", {"zeros", "border", "reflection"}),
                        call.Flag("align_corners")};
  Shape shape(grid.shape().begin() + 1, grid.shape().end() - 1);
  Terms coordinates;
  for (int64_t d = 2; d < x.dims(); ++d) {
    const Term unit =
        grid.Slice(-1, x.dims() - 1 - d, x.dims() - d).Reshape({x.Size(0), NumElements(shape)}) +
        1.0;
    const auto size = static_cast<double>(x.Size(d));
    coordinates.push_back(how.aligned ? unit * ((size - 1) / 2) : (unit * (size / 2)) - 0.5);
  }
  shape.insert(shape.begin(), {x.Size(0), x.Size(1)});
  return {Sampled(x, coordinates, how).Transposed().Reshape(shape)};
}

Terms ExpandAffineGrid(const Call& call) {
  const Term& theta = call[0];
  const Shape size = call.Ints("size");
  CheckShape(size);
  const int64_t dims = std::ssize(size) - 2;
  if (dims < 1 || theta.shape() != Shape{size[0], dims, dims + 1})
    throw InputError("matrices {} do not fit the size {}", ToString(theta.shape()), ToString(size));
  const auto column = [&](int64_t c) {
    return theta.Slice(2, c, c + 1).Squeeze(2).Unsqueeze(Shape(AllAxes(dims)));
  };
  Term grid = column(dims);
  for (int64_t d = 0; d < dims; ++d) {
    const auto count = static_cast<double>(size[d + 2]);
    const Term steps = Iota(call.body, size[d + 2]).Cast(theta.dtype()) * 2.0;
    const Term unit = call.Flag("align_corners") ? (steps / std::max(count - 1, 1.0)) - 1.0
                                                 : ((steps + 1.0) / count) - 1.0;
    grid = grid + (unit.Before(dims + 1 - d) * column(dims - 1 - d));
  }
  Shape order = grid.AxesFrom(0);
  std::rotate(order.begin(), order.end() - 2, order.end() - 1);
  return {grid.Transpose(order)};
}

// Along dimension `d`, the padded image's position that each tap reads for each output: [taps,
// outputs].
Term TapPositions(Graph& body, const std::vector<Sliding>& slidings, int64_t d) {
  Shape taps;
  Shape outputs;
  for (const Sliding& sliding : slidings) {
    taps.push_back(sliding.window);
    outputs.push_back(sliding.count);
  }
  const auto along = [&](const Shape& shape, int64_t step) {
    const Term positions = Iota(body, shape[d]) * static_cast<double>(step);
    return positions.Before(std::ssize(shape) - 1 - d).Expand(shape).Reshape({NumElements(shape)});
  };
  return along(taps, slidings[d].dilation).Before(1) + along(outputs, slidings[d].stride);
}

Terms ExpandDeformConv(const Call& call) {
  const Term& x = call[0];
  const Term& w = call[1];
  const int64_t groups = call.Int("group", 1);
  const int64_t fields = call.Int("offset_group", 1);
  if (x.dims() < 3 || w.dims() != x.dims() || groups < 1 || fields < 1 || x.Size(1) % groups != 0 ||
      x.Size(1) % fields != 0)
    throw InputError("weights {} in {} groups do not fit {}", ToString(w.shape()), groups,
                     ToString(x.shape()));
  const std::vector<Sliding> slidings =
      SlidingsOf(Spatial(x.shape()), Spatial(w.shape()), call.attributes);
  const int64_t dims = std::ssize(slidings);
  Shape shape = {x.Size(0), w.Size(0)};
  for (const Sliding& sliding : slidings) shape.push_back(sliding.count);
  const int64_t taps = NumElements(Spatial(w.shape()));
  const int64_t outputs = NumElements(Spatial(shape));
  Shape images = x.shape();
  images[0] *= fields;
  images[1] /= fields;
  const Term offsets = call[2].Reshape({images[0], taps, dims, outputs});
  Terms coordinates;
  for (int64_t d = 0; d < dims; ++d) {
    const Term regular =
        (TapPositions(call.body, slidings, d) - static_cast<double>(slidings[d].before))
            .Cast(x.dtype());
    coordinates.push_back(
        (offsets.Slice(2, d, d + 1).Squeeze(2) + regular).Reshape({images[0], taps * outputs}));
  }
  Term values = Sampled(x.Reshape(images), coordinates, {});
  if (call.Has(4)) values = values * call[4].Reshape({images[0], taps * outputs, 1});
  const int64_t depth = x.Size(1) / groups * taps;
  const Term y = Binary("MatMul", w.Reshape({groups, w.Size(0) / groups, depth}),
                        values.Transposed().Reshape({x.Size(0), groups, depth, outputs}))
                     .Reshape(shape);
  return {call.Has(3) ? y + call[3].Before(dims) : y};
}

Terms ExpandCol2Im(const Call& call) {
  const Term& x = call[0];
  const Shape image = call.Ints("image_shape");
  const Shape block = call.Ints("block_shape");
  CheckShape(image);
  CheckShape(block);
  if (x.dims() != 3 || image.empty() || block.size() != image.size() || NumElements(block) == 0)
    throw InputError("{} is not blocks of {} of an image of {}", ToString(x.shape()),
                     ToString(block), ToString(image));
  const std::vector<Sliding> slidings = SlidingsOf(image, block, call.attributes);
  Shape padded = {x.Size(0), x.Size(1) / NumElements(block)};
  Term pixels = Constant(call.body, DType::kInt64, {}, 0);
  for (int64_t d = 0; d < std::ssize(image); ++d) {
    padded.push_back(slidings[d].before + image[d] + slidings[d].after);
    pixels = (pixels * static_cast<double>(padded.back())) + TapPositions(call.body, slidings, d);
  }
  CheckShape(padded);
  const Term blocks = x.Reshape({padded[0], padded[1], NumElements(block), x.Size(2)});
  Term y = Apply("SumAt", {blocks, pixels}, {{"axis", 2}, {"size", NumElements(Spatial(padded))}})
               .Reshape(padded);
  for (int64_t d = 0; d < std::ssize(image); ++d)
    y = y.Slice(d + 2, slidings[d].before, slidings[d].before + image[d]);
  return {y};
}

Terms ExpandMaxUnpool(const Call& call) {
  const Term& x = call[0];
  if (x.dims() < 3) throw InputError("it takes images, not {}", ToString(x.shape()));
  Shape shape = {x.Size(0), x.Size(1)};
  for (const Sliding& sliding : SlidingsOf(Spatial(x.shape()), call.Ints("kernel_shape"),
                                           call.attributes, /*transposed=*/true))
    shape.push_back(sliding.count);
  shape = call.Ints("output_shape", shape);
  CheckShape(shape);
  const Shape flat = {NumElements(x.shape())};
  return {Apply("ScatterElements",
                {x.Like(0).Expand({NumElements(shape)}), call[1].Reshape(flat), x.Reshape(flat)})
              .Reshape(shape)};
}

// RoiAlign with the images' numbers before the regions, where a plan knows to keep them in range.
Signature InferRoiPool(const Types& inputs, Attributes& attributes) {
  CommonDType({inputs[0], inputs[2]}, IsFloat);
  const Shape& x = inputs[0].shape;
  const int64_t regions = NumElements(inputs[1].shape);
  if (x.size() != 4 || x[2] * x[3] == 0 || inputs[1] != I64({regions}) ||
      inputs[2].shape != Shape{regions, 4})
    throw InputError("regions {} of the images {} do not fit {}", ToString(inputs[2]),
                     ToString(inputs[1]), ToString(x));
  ChoiceAttribute(attributes, "mode", {"avg", "max"});
  ChoiceAttribute(attributes, "coordinate_transformation_mode",
                  {"half_pixel", "output_half_pixel"});
  Signature signature = AlongAxes(inputs[0], {0, 2, 3}, Factor::Kind::kWhole);
  ShardingRule& rule = signature.rule;
  const size_t each = rule.AddFactor(regions);
  rule.inputs.push_back({each});
  rule.inputs.push_back({each, rule.AddFactor(4, Factor::Kind::kWhole)});
  rule.outputs = {{each, rule.inputs[0][1], std::nullopt, std::nullopt}};
  signature.outputs[0].shape = {regions, x[1], IntAttribute(attributes, "output_height", 1),
                                IntAttribute(attributes, "output_width", 1)};
  return signature;
}

Terms ExpandRoiAlign(const Call& call) {
  return {Apply("RoiPool", {call[0], call[2].Cast(DType::kInt64), call[1]}, call.attributes)};
}

// Before opset 16, regions are not shifted by half a pixel.
void UpgradeRoiAlign(int64_t opset, Attributes& attributes) {
  if (opset < 16) attributes.try_emplace("coordinate_transformation_mode", "output_half_pixel");
}

}  // namespace

std::vector<OpDef> SampleOps() {
  const TensorType images = F32({2, 5, 4, 3});
  const std::vector<std::string_view> of_regions = {
      "mode",           "coordinate_transformation_mode",
      "output_height",  "output_width",
      "sampling_ratio", "spatial_scale"};
  OpDef align = Composed("RoiAlign", ExpandRoiAlign, {{images, F32({6, 4}), I64({6})}}, of_regions);
  align.upgrade = UpgradeRoiAlign;
  return {
      align,
      {.name = "RoiPool",
       .domain = "partita",
       .min_inputs = 3,
       .max_inputs = 3,
       .attributes = of_regions,
       .infer = InferRoiPool,
       .ops_per_element = 200,
       .index_limit = [](const Types& inputs,
                         const Attributes& /*attributes*/) { return inputs[0].shape[0]; },
       .example = {{images, I64({6}), F32({6, 4})}}},
      Composed("GridSample", ExpandGridSample, {{images, F32({2, 3, 2, 2})}},
               {"mode", "padding_mode", "align_corners"}),
      WithSettings(Composed("AffineGrid", ExpandAffineGrid,
                            {{F32({5, 2, 3})}, {{"size", Shape{5, 1, 4, 3}}}}, {"align_corners"}),
                   {"size"}),
      WithInputs(
          Composed("DeformConv", ExpandDeformConv, {{images, F32({3, 5, 2, 2}), F32({2, 8, 3, 2})}},
                   {"group", "offset_group", "kernel_shape", "strides", "dilations", "pads"}),
          3, 5),
      WithSettings(Composed("Col2Im", ExpandCol2Im,
                            {{F32({2, 20, 6})},
                             {{"image_shape", Shape{4, 3}}, {"block_shape", Shape{2, 2}}}},
                            {"strides", "dilations", "pads"}),
                   {"image_shape", "block_shape"}),
      WithSettings(
          TakingHalf(Composed("MaxUnpool", ExpandMaxUnpool,
                              {{F32({2, 5, 3}), I64({2, 5, 3})}, {{"kernel_shape", Shape{2}}}},
                              {"kernel_shape", "strides", "pads"})),
          {"", "output_shape"})};
}

}  // namespace partita

#include "tensor/layout.h"
#include "tensor/source.h"
#include "tests/support/harness.h"
#include "tests/support/random_program.h"

namespace partita {
namespace {

TEST(DType, TraitsAreThoseOfItsElements) {
  for (const DType dtype : kAllDTypes) {
    if (IsComplex(dtype)) {
      EXPECT_EQ(SizeOf(dtype), 2 * SizeOf(PartOf(dtype)));
      EXPECT_EQ(ComplexOf(PartOf(dtype)), dtype);
      continue;
    }
    VisitDType(dtype, [&]<typename T>(std::type_identity<T>) {
      SCOPED_TRACE(Name(dtype));
      EXPECT_EQ(SizeOf(dtype), sizeof(T));
      EXPECT_EQ(IsFloat(dtype), kIsFloat<T>);
      EXPECT_EQ(IsHalf(dtype), kIsHalf<T>);
      EXPECT_EQ(IsInteger(dtype), (std::is_integral_v<T> && !std::is_same_v<T, bool>));
      EXPECT_EQ(TraitsOf(dtype).kind == DTypeKind::kSigned,
                IsInteger(dtype) && std::is_signed_v<T>);
      if (!kIsFloat<T>) return;
      const double step = std::ldexp(1.0, 1 - TraitsOf(dtype).precision);
      EXPECT_GT(static_cast<double>(static_cast<T>(1 + step)), 1);
      EXPECT_EQ(static_cast<double>(static_cast<T>(1 + (step / 2))), 1);
    });
  }
}

using testing::ElementsAre;
using testing::HasSubstr;

TEST(Shape, RefusesWhatWouldOverflow) {
  EXPECT_THAT(ErrorOf([] { CheckShape({1LL << 32, 1LL << 32}); }), HasSubstr("past the limit"));
  EXPECT_THAT(ErrorOf([] { CheckShape({0, 1LL << 62, 4}); }), HasSubstr("past the limit"));
  EXPECT_THAT(ErrorOf([] { CheckShape({2, -1}); }), HasSubstr("negative"));
  EXPECT_THAT(ErrorOf([] { CheckShape(Shape(17, 1)); }), HasSubstr("17 dimensions"));
}

TEST(Slabs, CoverAShapeInRowMajorOrder) {
  const Tensor whole = Arange({3, 4, 5});
  for (int64_t limit = 1; limit < 70; ++limit) {
    Floats seen;
    ForEachSlab(whole.type().shape, limit, [&](const Box& slab) {
      EXPECT_LE(NumElements(slab.shape), limit);
      for (const float value : DenseCopy(Crop(whole.view(), slab)).ToVector<float>()) {
        seen.push_back(value);
      }
    });
    EXPECT_EQ(seen, whole.ToVector<float>());
  }
}

TEST(Source, ReadsAnyBoxOfAnyViewOfAFile) {
  const Tensor whole = Arange({40, 90, 150});
  const Scratch scratch;
  const std::string bytes(reinterpret_cast<const char*>(whole.buffer().get()),
                          whole.type().bytes());
  const Source file = InFile(whole.type(), scratch.Write("data", "pad" + bytes), 3);
  Dice dice(1);
  for (int trial = 0; trial < 200; ++trial) {
    Shape order = {0, 1, 2};
    dice.Shuffle(order);
    Source source = file;
    Box box;
    for (size_t d = 0; d < 3; ++d) {
      const int64_t step = dice.Pick<int64_t>({1, 1, 1, 2, -1});
      const int64_t size = source.window.shape[d] = file.window.shape[order[d]] / std::abs(step);
      source.window.strides[d] = file.window.strides[order[d]] * step;
      if (step < 0) source.window.offset -= (size - 1) * source.window.strides[d];
      box.offset.push_back(dice.OneIn(2) ? 0 : dice.Roll(0, size - 1));
      box.shape.push_back(dice.OneIn(4) ? 1 : size - box.offset[d]);
    }
    const Tensor read({DType::kFloat32, box.shape});
    ReadBox(source, box, read.view());
    const View expected = {DType::kFloat32, whole.buffer().get(), Crop(source.window, box)};
    ASSERT_TRUE(read.ToVector<float>() == DenseCopy(expected).ToVector<float>()) << trial;
  }
}

TEST(DeviceMatrix, IsFilledRowMajorWithRepeatsLast) {
  const Axes axes = DeviceMatrix({2, 3}, 12);
  EXPECT_THAT(GroupOf({axes[0]}, 3), ElementsAre(3, 9));
  EXPECT_THAT(GroupOf({axes[1]}, 3), ElementsAre(1, 3, 5));
  EXPECT_THAT(GroupOf(Complement(axes, 12), 3), ElementsAre(2, 3));
  EXPECT_THAT(GroupOf({axes[1], axes[0]}, 0), ElementsAre(0, 6, 2, 8, 4, 10));
}

TEST(Layout, CutsAnySizeIntoAnyNumberOfPieces) {
  const auto sizes = [](int64_t size, int pieces, int64_t unit) {
    Shape result;
    const Layout layout = {{MakeCut(size, {{pieces, 1}}, unit)}};
    for (int rank = 0; rank < pieces; ++rank)
      result.push_back(BoxOf({size}, layout, rank).shape[0]);
    EXPECT_EQ(LargestShard({size}, layout)[0], std::ranges::max(result));
    return result;
  };
  EXPECT_THAT(sizes(5, 4, 1), ElementsAre(1, 1, 1, 2));
  EXPECT_THAT(sizes(3, 4, 1), ElementsAre(0, 1, 1, 1));
  EXPECT_THAT(sizes(768, 8, 64), ElementsAre(64, 128, 64, 128, 64, 128, 64, 128));
}

TEST(Layout, HasOneSpellingForEachCut) {
  EXPECT_EQ(MakeCut(768, DeviceMatrix({2, 1, 2}, 8), 64), MakeCut(768, DeviceMatrix({4}, 8)));
  EXPECT_NE(MakeCut(768, {{8, 1}}, 64), MakeCut(768, {{8, 1}}));
}

}  // namespace
}  // namespace partita

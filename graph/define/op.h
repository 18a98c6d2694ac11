// What an operator is. Operators are data: the planner reads these fields and never a name.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "graph/attributes.h"
#include "graph/define/term.h"
#include "graph/rule.h"
#include "tensor/view.h"

namespace partita {

using Types = std::vector<TensorType>;

// An operator's shape rule and sharding rule, applied to given inputs.
struct Signature {
  Types outputs;
  ShardingRule rule;
};

// What a kernel does on one shard, for the cost model.
struct Work {
  double matrix_flops = 0;         // Arithmetic inside matrix products.
  double vector_ops = 0;           // Other arithmetic, counted as so many additions.
  double packed_bytes = 0;         // Rearranged before a matrix product.
  double lookups = 0;              // Jumps to places that depend on data,
  double table_bytes = 0;          // and the size of what they jump about in.
  std::vector<double> bytes_read;  // Of each input. Outputs are written once.
};

// A typical call. `partita ops` prints its rule, and the tests cut each of its factors.
struct Example {
  Types inputs;
  Attributes attributes;
};

// Whether a kernel can run on tiles of its shard, which lets it be fused and threads share it. Such
// a kernel has one output, and ignores its shard's offsets except along a reach.
enum class Tiling : uint8_t {
  kNone,
  kAlone,  // It is never fused.
  kPointwise,
  kRows,  // It reduces or normalises its one input along some axes.
  kProduct,
};

// An operator's part in loops and branches. Users' graphs have kNested nodes, with their bodies as
// attributes. The planner spells each out between markers: see graph/control/flat.h.
enum class Control : uint8_t { kNone, kNested, kState, kStart, kTest, kNext, kEnd, kResult };

// Bounds for a kernel that communicates within a group of ranks.
struct Traffic {
  int64_t bytes = 0;         // What a member receives in one call, on average over the members.
  int64_t memory_bytes = 0;  // What the kernel keeps on one member.
  int64_t rounds = 1;        // How often the members wait for each other.
};

inline constexpr size_t kAnyNumber = SIZE_MAX;

// Any call may have this attribute: the places of optional inputs that are left out before others.
inline constexpr std::string_view kLeftOut = "left_out";

// An operator is computed in one of three ways: by the kernel of its name, as a `view` of its
// input, or by its expansion into other operators. One with a kernel may also `expand`, for the
// calls and the cuts that the kernel does not serve.
struct OpDef {
  std::string_view name;
  std::string_view domain;  // ONNX's; empty for the standard one.
  size_t min_inputs = 1;
  size_t max_inputs = 1;
  // ONNX inputs after the first data input, if there is one, that only configure the operator. They
  // become attributes. An empty name stands for a data input among them.
  std::vector<std::string_view> settings;
  // The names of its attributes. Three are filled in by the ONNX importer, if they are listed:
  // "num_outputs"; "seed", where the model has none; and "X_dtype", the dtype of a setting or a
  // tensor attribute named X.
  std::vector<std::string_view> attributes;

  // Checks a call, throwing InputError, and rewrites its attributes into the one form that `view`,
  // `expand` and the kernel read. If null, the signature is derived from the expansion.
  Signature (*infer)(const Types& inputs, Attributes& attributes) = nullptr;
  // Adds the operator's parts to the call's body, and returns the outputs.
  Terms (*expand)(const Call& call) = nullptr;
  // Faster parts for some calls, and else none. They serve unless a gradient or a strategy needs
  // those of `expand`.
  Terms (*shortcut)(const Call& call) = nullptr;
  // Its parts in an earlier release. They serve if a strategy, as saved then, names one that
  // `expand` no longer has.
  Terms (*former)(const Call& call) = nullptr;
  // For an operator with both `infer` and `expand`: whether the kernel serves this call.
  bool (*has_kernel)(const Types& inputs, const Attributes& attributes) = nullptr;
  // The output's window on the input's memory, for a whole tensor or a shard. It may decline
  // unless the input is dense.
  std::optional<Window> (*view)(const Window& input, const Shape& output,
                                const Attributes& attributes) = nullptr;
  // Returns the gradients by the inputs. If it is null or returns an empty list, a composition is
  // differentiated through its parts. It is asked only about calls with a float input and a float
  // output, and no empty operand.
  Gradients (*gradient)(const Backward& call) = nullptr;
  // Rewrites the attributes of a node of an older opset so that they mean what they meant there.
  void (*upgrade)(int64_t opset, Attributes& attributes) = nullptr;
  int64_t oldest_opset = 1;

  // Corrects the default estimate, which is that each input is read once, and that each element of
  // the largest operand takes `ops_per_element` in float32.
  void (*work)(const Types& inputs, const Types& outputs, const Attributes& attributes,
               Work& work) = nullptr;
  double ops_per_element = 1;
  // The working memory that its kernel needs for these shards, if that grows with them.
  int64_t (*scratch_bytes)(const Types& inputs, const Types& outputs) = nullptr;
  // Its kernel communicates under some cuts (see ShardingRule::owned and shared). Given a member's
  // shards and the number of members, this bounds what that takes.
  Traffic (*traffic)(const Types& inputs, const Types& outputs, const Attributes& attributes,
                     int64_t members) = nullptr;
  // Its output's size depends on data. The operator of this name, on the same inputs, gives that
  // size, which becomes the attribute "size", and any further results, which become more inputs.
  std::string_view measure;
  Control control = Control::kNone;

  // The output may take the place of an input of its size, position for position.
  bool in_place = false;
  Tiling tiling = Tiling::kNone;
  // The form of packings.h in which its kernel wants this shard of a weight, or none.
  std::string_view (*packing)(size_t input, const Types& shards,
                              const Attributes& attributes) = nullptr;
  // Whether this call only looks up rows of input 0, which it can also find in a packed table.
  bool (*looks_up_rows)(const Attributes& attributes) = nullptr;
  // Its output is input 0 with some elements changed, so it can work in that input's memory. Its
  // kernel can be asked beforehand whether it would fail.
  bool patches = false;
  // Where its parts round to a 16-bit float, that is what it is for.
  bool rounds_on_purpose = false;
  // How many outputs it has decides their values, so one that is left out still counts.
  bool counts_outputs = false;
  // The output is the input.
  bool identity = false;
  // The kernel is the user's code. It takes dense inputs, and never runs while a plan is made.
  bool foreign = false;
  // It deals with 16-bit floats itself, as a view does. Others run in float32, between casts.
  bool takes_half = false;
  // Its expansion can be cut along a factor that its kernel needs whole, such as a Softmax's axis.
  // The attribute "pieces" tells the expansion into how many pieces.
  bool cuts_in_parts = false;
  // Its kernel takes an int64 scalar as one more input, and mixes that into its seed.
  bool draws = false;
  // How many of its first inputs can be weights to train. The others are statistics, as in
  // BatchNormalization.
  size_t trained_inputs = kAnyNumber;
  // How many of its first inputs it reads. Of the others only the types matter, as in CastLike.
  size_t value_inputs = kAnyNumber;
  // How many rows input 1 can choose among, if it holds indices.
  int64_t (*index_limit)(const Types& inputs, const Attributes& attributes) = nullptr;

  Example example;

  // Whether it is among the attributes or the settings.
  bool Knows(std::string_view attribute) const;
};

std::span<const OpDef> AllOps();      // By name.
std::span<const OpDef> ControlOps();  // Those of loops and branches, which AllOps leaves out.
const OpDef* FindOp(std::string_view name);

// Throws InputError unless a user's graph can have an operator of this name.
const OpDef& OpNamed(std::string_view name);

bool IsWidened(const OpDef& op, const Types& inputs);

// Whether this call has neither kernel nor view, and must be replaced by its parts.
bool IsComposition(const OpDef& op, const Types& inputs, const Attributes& attributes);

// The work on shards of these types.
Work WorkOf(const OpDef& op, const Types& inputs, const Types& outputs,
            const Attributes& attributes);

}  // namespace partita

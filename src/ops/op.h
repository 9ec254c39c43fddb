// A primitive operator is a line in ops/table.h and a struct in namespace ops. The struct holds the
// attributes and answers for the operator:
//
//   kind        A member if several operators share the struct, and otherwise a constant.
//   fields()    Names the attributes, if it has any; see ops/fields.h.
//   infer()     The shape rule. It throws if the inputs or the attributes are wrong.
//   evaluate()  The reference: plain, exact and slow. It folds constants, is the oracle of tests
//               and the kernel of last resort, and does not allocate.
//   regions()   The region rule. It follows from the trait kElementwise or kRowwise.
//   macs()      Its multiply-accumulates, if it has any.
//
// Op finds a member named `activation` or `geometry` by itself.
#pragma once

#include <concepts>

#include "base/tensor.h"
#include "ops/table.h"
#include "ops/window.h"

namespace edgewise {

#define EDGEWISE_DECLARE(name, type, traits) struct type;
namespace ops {
EDGEWISE_OPS(EDGEWISE_DECLARE)
}
using ops::Activation;

#define EDGEWISE_KIND(name, type, traits) k##name,
enum class OpKind : uint8_t { kNone, EDGEWISE_OPS(EDGEWISE_KIND) };

/// For each kind, whether its struct is T.
#define EDGEWISE_HAS_STRUCT(name, type, traits) std::same_as<T, ops::type>,
template <typename T>
inline constexpr bool kHasStruct[] = {false, EDGEWISE_OPS(EDGEWISE_HAS_STRUCT)};

/// Whether `table` has an entry for each operator whose struct is T, for a static_assert.
template <typename T, typename Table>
constexpr bool covers(const Table& table) {
  return std::ranges::count(kHasStruct<T>, true) == std::ssize(table);
}

std::string_view name_of(OpKind kind);
/// Throws if there is none.
OpKind kind_named(std::string_view name);

/// What passes ask an operator, in place of its kind.
enum Trait : uint16_t {
  kNoTraits = 0,
  /// Along an axis that input 0 follows, it computes a slice of its output from slices of its
  /// inputs, wherever those lie.
  kSliceable = 1,
  kElementwise = 2 | kSliceable,  ///< All operands have one shape, and each position stands alone.
  kRowwise = 4 | kSliceable,  ///< Input 0 and the output are matrices, and each row stands alone.
  kMoves = 8,                 ///< It moves elements without looking at them.
  kCompares = 16,             ///< It gives a bool for two numbers.
  kSteep = 32,                ///< It jumps, or is infinitely steep, at zero or at whole numbers.
  kQuantized = 64,            ///< It computes on 8-bit integers.
  kTypeBound = 128,           ///< It would mean something else for another type of float.
  kNeverFolded = 256,         ///< It stays a node even if all its inputs are constants.
};

bool has_trait(OpKind kind, Trait trait);

using Types = std::span<const TensorType>;
using TensorTypes = std::vector<TensorType>;

/// What a shape rule sees.
struct Signature {
  Types inputs;

  void expect_inputs(size_t least, size_t most) const;
  void expect_inputs(size_t count) const { expect_inputs(count, count); }
  /// Expects one input, of `rank` dimensions if that is given, and gives its type.
  const TensorType& only_input(std::optional<size_t> rank = {}) const;
  void expect_rank(size_t input, size_t rank) const;
  void expect_type(size_t input, const TensorType& type) const;
  /// Of input 0.
  void expect_axis(size_t axis) const;
};

/// What a reference sees. The operands are dense, and have passed the shape rule.
struct Evaluation {
  std::span<const TensorRef> inputs;
  std::span<const TensorRef> outputs;
  /// For random operators. Each run has another.
  uint64_t seed = 0;
};

/// Where along one axis of an input an element of the output reads.
struct Reach {
  static constexpr int64_t kWhole = -1;

  Reach(int64_t output_axis = kWhole, const Slide& window = {})
      : axis(output_axis), slide(window) {}
  /// Whether position i of the output's axis reads position i and no other.
  bool is_pointwise() const { return axis != kWhole && slide.is_point(); }

  /// The axis of the output that it follows, or kWhole if it may read anywhere.
  int64_t axis;
  Slide slide;
};

/// The part of one input that a part of the first output needs: a Reach for each axis. The axes
/// that are left out at the end are needed whole.
using Region = std::vector<Reach>;
/// One for each input. Those that are left out at the end are needed whole.
using Regions = std::vector<Region>;

/// `region`, then `whole` axes that are needed whole, and then `count` axes that follow those of
/// the output from `first` on.
Region extended(Region region, size_t whole, size_t first, size_t count);
/// Each of `rank` axes follows its own, but for `except`.
Region same_axes(size_t rank, std::optional<size_t> except = {});

/// An operator with its attributes. It is cheap to copy, and never changes.
class Op {
 public:
  // As `using enum OpKind` would, which crashes GCC 12 within templates.
#define EDGEWISE_ALIAS(name, type, traits) static constexpr OpKind k##name = OpKind::k##name;
  EDGEWISE_OPS(EDGEWISE_ALIAS)
  static constexpr OpKind kNone = OpKind::kNone;
  struct Definition;

  Op() = default;
  /// With the default attributes.
  Op(OpKind kind) : Op(kind, nullptr) {}
  template <typename T>
  requires std::same_as<std::decay_t<decltype(T::kind)>, OpKind> Op(const T& attributes)
      : Op(checked<T>(attributes.kind), &attributes) {}
  /// From what name() and attributes() gave. Throws if there is no such operator.
  static Op read(std::string_view name, const Attributes& attributes);

  OpKind kind() const { return kind_; }
  std::string_view name() const { return name_of(kind_); }
  /// The attributes by name, as files store them.
  Attributes attributes() const;
  bool has(Trait trait) const { return has_trait(kind_, trait); }
  template <std::same_as<OpKind>... Kinds>
  bool is(Kinds... kinds) const {
    return ((kind_ == kinds) || ...);
  }
  /// Its struct, or null if that is not T.
  template <typename T>
  const T* as() const {
    return kHasStruct<T>[static_cast<size_t>(kind_)] ? static_cast<const T*>(attributes_) : nullptr;
  }
  /// Its struct, which must be T.
  template <typename T>
  const T& get() const {
    checked<T>(kind_);
    return *static_cast<const T*>(attributes_);
  }

  /// Applies the shape rule, and refuses results that are too large.
  TensorTypes infer(Types inputs) const;
  void evaluate(const Evaluation& operands) const;
  std::vector<Tensor> evaluate(std::span<const Tensor> inputs) const;
  /// One for each input, with a Reach for each of its axes.
  Regions regions(Types inputs) const;
  int64_t macs(Types inputs) const;

  /// The activation that is fused into it. Most operators can have none.
  Activation activation() const;
  Op with(const Activation& activation) const;
  /// The strides, dilations and pads of a convolution or a pool.
  const Geometry& geometry() const;
  Op with(const Window& window) const;
  /// With `change` applied to each attribute that is a Size.
  Op with_sizes(const Fields::SizeChange& change) const;

  bool operator==(OpKind kind) const { return kind_ == kind; }
  /// The same kind and the same attributes.
  bool operator==(const Op& other) const;

 private:
  Op(OpKind kind, const void* attributes);
  template <typename T>
  static OpKind checked(OpKind kind) {
    if (!kHasStruct<T>[static_cast<size_t>(kind)]) refuse_struct(kind);
    return kind;
  }
  [[noreturn]] static void refuse_struct(OpKind kind);

  OpKind kind_ = kNone;
  std::shared_ptr<Definition> definition_;
  const void* attributes_ = nullptr;  ///< Within `definition_`.
};

}  // namespace edgewise

#include "ops/op.h"

#include "all_ops.h"

namespace edgewise {

struct Op::Definition {
  virtual ~Definition() = default;
  virtual void* attributes() = 0;
  virtual void fields(Fields fields) = 0;
  virtual TensorTypes infer(const Signature& s) const = 0;
  virtual void evaluate(const Evaluation& e) const = 0;
  virtual Regions regions(Types inputs) const = 0;
  virtual int64_t macs(Types inputs) const = 0;

  Activation* activation = nullptr;
  Geometry* geometry = nullptr;
};

namespace {

template <typename T>
concept HasRegionRule = requires(const T op, Types inputs) {
  op.regions(inputs);
};

template <typename T>
struct Defined final : Op::Definition {
  static Definition* make(OpKind kind, const void* attributes) {
    auto* made = new Defined;
    if (attributes != nullptr) made->op = *static_cast<const T*>(attributes);
    if constexpr (!std::is_const_v<decltype(T::kind)>) made->op.kind = kind;
    if constexpr (requires { &T::activation; }) made->activation = &made->op.activation;
    if constexpr (requires { &T::geometry; }) made->geometry = &made->op.geometry;
    return made;
  }

  void* attributes() override { return &op; }
  void fields(Fields fields) override {
    constexpr bool kHasAttributes =
        std::is_const_v<decltype(T::kind)> ? !std::is_empty_v<T> : sizeof(T) > sizeof(OpKind);
    if constexpr (kHasAttributes || requires { op.fields(fields); }) op.fields(fields);
  }
  TensorTypes infer(const Signature& s) const override { return op.infer(s); }
  void evaluate(const Evaluation& e) const override { op.evaluate(e); }
  Regions regions(Types inputs) const override {
    if constexpr (HasRegionRule<T>) return op.regions(inputs);
    if (has_trait(op.kind, kRowwise)) return {same_axes(1)};
    return {inputs.size(), same_axes(inputs[0].rank())};
  }
  int64_t macs(Types inputs) const override {
    if constexpr (requires { op.macs(inputs); }) return op.macs(inputs);
    return 0;
  }

  T op{};
};

struct TableLine {
  std::string_view name;
  int traits;
  Op::Definition* (*make)(OpKind kind, const void* attributes);
};

#define EDGEWISE_LINE(name, type, traits) {#name, traits, Defined<ops::type>::make},
constexpr TableLine kTable[] = {{"", kNoTraits, nullptr}, EDGEWISE_OPS(EDGEWISE_LINE)};

constexpr bool includes(int traits, Trait trait) { return (traits & trait) == trait; }

#define EDGEWISE_CHECK(name, type, traits)                                                      \
  static_assert(                                                                                \
      HasRegionRule<ops::type> || includes(traits, kElementwise) || includes(traits, kRowwise), \
      #name " needs regions(), or the trait kElementwise or kRowwise");
EDGEWISE_OPS(EDGEWISE_CHECK)

const TableLine& line_of(OpKind kind) { return kTable[static_cast<size_t>(kind)]; }

}  // namespace

std::string_view name_of(OpKind kind) { return line_of(kind).name; }

bool has_trait(OpKind kind, Trait trait) { return includes(line_of(kind).traits, trait); }

OpKind kind_named(std::string_view name) {
  const TableLine* line = std::ranges::find(kTable, name, &TableLine::name);
  require(!name.empty() && line != std::end(kTable), "unknown primitive '{}'", name);
  return static_cast<OpKind>(line - kTable);
}

void Signature::expect_inputs(size_t least, size_t most) const {
  require(inputs.size() >= least && inputs.size() <= most, "it cannot take {} inputs",
          inputs.size());
}

const TensorType& Signature::only_input(std::optional<size_t> rank) const {
  expect_inputs(1);
  if (rank) expect_rank(0, *rank);
  return inputs[0];
}

void Signature::expect_rank(size_t input, size_t rank) const {
  if (inputs[input].rank() == rank) return;
  fail("input {} is {}, but must have {} dimensions", input, to_string(inputs[input]), rank);
}

void Signature::expect_type(size_t input, const TensorType& type) const {
  if (agree(inputs[input], type)) return;
  fail("input {} is {}, but must be {}", input, to_string(inputs[input]), to_string(type));
}

void Signature::expect_axis(size_t axis) const {
  require(axis < inputs[0].rank(), "axis {} is out of range", axis);
}

Region extended(Region region, size_t whole, size_t first, size_t count) {
  region.resize(region.size() + whole);
  for (size_t axis = first; axis < first + count; ++axis) region.emplace_back(axis);
  return region;
}

Region same_axes(size_t rank, std::optional<size_t> except) {
  Region region = extended({}, 0, 0, rank);
  if (except) region[*except] = {};
  return region;
}

Op::Op(OpKind kind, const void* attributes) : kind_(kind) {
  if (kind == kNone) return;
  definition_.reset(line_of(kind).make(kind, attributes));
  attributes_ = definition_->attributes();
}

void Op::refuse_struct(OpKind kind) {
  fail<SystemError>("internal error: '{}' has other attributes", name_of(kind));
}

Op Op::read(std::string_view name, const Attributes& attributes) {
  const Op op(kind_named(name));
  op.definition_->fields(Fields::reading(attributes));
  return op;
}

Attributes Op::attributes() const {
  Attributes attributes;
  if (definition_) definition_->fields(Fields::writing(attributes));
  return attributes;
}

TensorTypes Op::infer(Types inputs) const {
  TensorTypes outputs = definition_->infer({inputs});
  for (const TensorType& type : outputs) element_count(type.shape);
  return outputs;
}

void Op::evaluate(const Evaluation& operands) const { definition_->evaluate(operands); }

std::vector<Tensor> Op::evaluate(std::span<const Tensor> inputs) const {
  std::vector<Tensor> dense_inputs, outputs;
  TensorTypes types;
  std::vector<TensorRef> input_refs, output_refs;
  for (const Tensor& input : inputs) {
    types.push_back(input.type());
    input_refs.push_back(dense_inputs.emplace_back(input.dense()).ref());
  }
  for (const TensorType& type : infer(types)) {
    output_refs.push_back(outputs.emplace_back(type).ref());
  }
  evaluate({input_refs, output_refs});
  return outputs;
}

Regions Op::regions(Types inputs) const {
  Regions regions = definition_->regions(inputs);
  regions.resize(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) regions[i].resize(inputs[i].rank());
  return regions;
}

int64_t Op::macs(Types inputs) const { return definition_->macs(inputs); }

Activation Op::activation() const {
  return definition_ && definition_->activation != nullptr ? *definition_->activation
                                                           : Activation{};
}

Op Op::with(const Activation& activation) const {
  const Op op(kind_, attributes_);
  if (op.definition_->activation != nullptr) {
    *op.definition_->activation = activation;
  } else if (activation) {
    refuse_struct(kind_);
  }
  return op;
}

const Geometry& Op::geometry() const {
  if (definition_->geometry == nullptr) refuse_struct(kind_);
  return *definition_->geometry;
}

Op Op::with(const Window& window) const {
  const Op op(kind_, attributes_);
  const_cast<Geometry&>(op.geometry()) = Geometry::of(window);
  return op;
}

Op Op::with_sizes(const Fields::SizeChange& change) const {
  const Op op(kind_, attributes_);
  op.definition_->fields(Fields::changing(change));
  return op;
}

bool Op::operator==(const Op& other) const {
  return kind_ == other.kind_ && attributes() == other.attributes();
}

}  // namespace edgewise

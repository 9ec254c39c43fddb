// Arithmetic, activations, copies and Pad, all on cu/elementwise.cu.
#include "backends/cuda/kernel.h"
#include "base/loop_nest.h"

namespace edgewise::cuda {
namespace {

static_assert(kMostLoops >= kMaxModes);

/// Goes through `layout` in the order in which `output` is stored.
std::optional<Walk> walk_of(const Layout& output, const Layout& layout) {
  std::optional<LoopNest> nest = LoopNest::over(std::array{output, layout});
  if (!nest) return std::nullopt;
  Walk walk{narrow(nest->offsets[1])};
  do {
    const Loop loop = nest->take_innermost();
    walk.extents[walk.depth] = narrow(loop.extent);
    walk.strides[walk.depth++] = narrow(loop.strides[1]);
  } while (!nest->loops.empty());
  return walk;
}

/// Builds one launch, input by input.
class Chain {
 public:
  Chain(const Layout& output, const Binding& binding, DType dtype)
      : output_(output), dtype_(dtype), elements_{narrow(output.count())} {
    launch_.bindings.back() = binding;
    add_walk(elements_.y, output);
  }

  void read(size_t input, const Layout& layout, const Binding& binding) {
    launch_.bindings[input] = binding;
    add_walk(elements_.x[input], layout);
  }

  /// `carried` is the input of `step` that has the chain's value.
  void add_link(const Step& step, size_t link, size_t carried) {
    const bool is_binary = step.inputs.size() == 2;
    if (is_binary) {
      read(link + 1, step.inputs[1 - carried].layout, Binding::operand(1 - carried, link));
      links_ +=
          fmt::format(" {}({}, {})", carried == 0 ? "LEFT" : "RIGHT", step.op.name(), link + 1);
    }
    const Activation activation = is_binary ? step.op.activation() : step.op.get<Activation>();
    if (!activation) return;
    links_ += fmt::format(" APPLY({}, {})", name_of(activation.kind), link);
    elements_.alpha[link] = static_cast<float>(activation.alpha);
    elements_.beta[link] = static_cast<float>(activation.beta);
  }

  Launches finish() && {
    if (!suits_) return {};
    const int lanes = dtype_ == DType::kFloat32 && has_vectors_ ? kLanes : 1;
    if (dtype_ == DType::kFloat32) {
      launch_.define("LANES", lanes);
      launch_.define("CHAIN", links_);
    } else {
      const size_t size = size_of(dtype_);
      launch_.define("BITS", size == 1   ? "char"
                             : size == 2 ? "short"
                             : size == 4 ? "int"
                                         : "long long");
      launch_.bindings = {launch_.bindings.front(), launch_.bindings.back()};
    }
    if (lanes == 1) launch_.nanoseconds += orin::scattered(elements_.count);
    launch_.spread(ceil_div(elements_.count, lanes));
    launch_.pass(elements_);
    return {std::move(launch_)};
  }

 private:
  void add_walk(Walk& walk, const Layout& layout) {
    const std::optional<Walk> found = walk_of(output_, layout);
    suits_ = suits_ && found;
    walk = found.value_or(Walk{});
    has_vectors_ = has_vectors_ && (walk.depth == 1 || walk.extents[0] % kLanes == 0);
    if (std::abs(walk.strides[0]) > 1) launch_.nanoseconds += orin::scattered(elements_.count);
  }

  Layout output_;
  DType dtype_;
  Elements elements_;
  Launch launch_{.files = {"elementwise"}, .bindings = std::vector<Binding>(kMostLinks + 2)};
  std::string links_;
  bool suits_ = true;
  bool has_vectors_ = true;
};

Launches launch_copy(const Step& step, size_t input, const Layout& from, const Layout& to) {
  Chain chain(to, Binding::output(step), step.output().type.dtype);
  chain.read(0, from, Binding::operand(input));
  return std::move(chain).finish();
}

/// Fills the output with the value, then copies the input into it.
Launches launch_pad(const Step& step) {
  const std::optional<Layout> inside = place_in_padding(step);
  if (!inside) return {};
  const Launches fill = launch_copy(step, 1, padding_value(step), step.output().layout);
  const Launches copy = launch_copy(step, 0, step.inputs[0].layout, *inside);
  return fill.empty() || copy.empty() ? Launches{} : Launches{fill[0], copy[0]};
}

bool is_arithmetic(const Step& step) {
  return step.op.has(kElementwise) && is_plain_float(step) && has_formula(step.op.kind()) &&
         (step.op.as<Activation>() || has_kernel(step.op.activation()));
}

}  // namespace

std::optional<size_t> carried_input(const Step& before, const Step& step) {
  const Operand& value = before.output();
  const auto is_in_its_buffer = [&](const Operand& input) {
    return input.space == value.space && input.location == value.location;
  };
  if (std::ranges::count_if(step.inputs, is_in_its_buffer) != 1) return std::nullopt;
  const auto input = std::ranges::find_if(step.inputs, is_in_its_buffer);
  if (input->layout != value.layout) return std::nullopt;
  return input - step.inputs.begin();
}

Launches launch_chain(std::span<const Step> steps) {
  const Step& last = steps.back();
  Chain chain(last.output().layout, Binding::output(last, steps.size() - 1), DType::kFloat32);
  chain.read(0, steps[0].inputs[0].layout, Binding::operand(0));
  for (size_t i = 0; i < steps.size(); ++i) {
    chain.add_link(steps[i], i, i == 0 ? 0 : carried_input(steps[i - 1], steps[i]).value());
  }
  return std::move(chain).finish();
}

void add_elementwise(Kernels& kernels) {
  const auto propose = [](const Request& r) { return r.in_offered_layouts(r.step.inputs.size()); };
  kernels.push_back({"copy", moves<Op::kCopy>, propose, [](const Step& step) {
                       return launch_copy(step, 0, step.inputs[0].layout, step.output().layout);
                     }});
  kernels.push_back({"pad", moves<Op::kPad>, propose_pad, launch_pad});
  kernels.push_back({"elementwise", is_arithmetic, propose, [](const Step& step) {
                       return launch_chain({&step, 1});
                     }});
}

}  // namespace edgewise::cuda

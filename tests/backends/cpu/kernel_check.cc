#include "backends/cpu/kernel_check.h"

#include <cmath>
#include <cstring>
#include <numeric>
#include <random>

#include "base/pages.h"
#include "ops/blocks.h"
#include "ops/convolution.h"
#include "ops/quantized.h"
#include "ops/recurrent.h"
#include "support/allocations.h"
#include "support/programs.h"
#include "support/random_layout.h"

namespace edgewise::testing {
namespace {

constexpr std::byte kNan{0xff};
/// Not NaN, because a stray store of a NaN that was read would go unseen.
constexpr std::byte kUntouched{0x7b};
constexpr int64_t kGuardBytes = 256;
/// Of an AppendCache. It starts as zeros.
constexpr size_t kCacheInput = 1;

/// Aligned and exactly as long as asked for, so that the sanitizer sees a read past its end.
class Memory {
 public:
  Memory(int64_t bytes, std::byte fill)
      : data_(static_cast<std::byte*>(operator new(bytes, kBoundary))), bytes_(bytes) {
    std::memset(data(), static_cast<int>(fill), bytes);
  }
  std::byte* data() const { return data_.get(); }
  bool is_untouched() const {
    return data()[0] == kUntouched && std::memcmp(data(), data() + 1, bytes_ - 1) == 0;
  }

 private:
  static constexpr std::align_val_t kBoundary{kAlignment};
  struct Free {
    void operator()(std::byte* data) const { operator delete(data, kBoundary); }
  };

  std::unique_ptr<std::byte, Free> data_;
  int64_t bytes_;
};

void scatter(const Tensor& tensor, const Layout& layout, std::byte* to) {
  const Tensor dense = tensor.dense();
  const size_t size = size_of(tensor.dtype());
  const std::byte* from = dense.storage();
  for (const int64_t position : positions(layout)) {
    std::memcpy(to + position * size, from, size);
    from += size;
  }
}

/// A slice of a larger tensor. Its axes are mostly in the order that `operand` has now.
Layout scattered_layout(Dice& dice, const Operand& operand) {
  Shape shape = operand.shape();
  std::optional<Dims> present = operand.layout.strides(shape);
  if (!present || shape.empty()) return operand.layout.shifted(dice.between(1, 5));
  if (dice.one_in(3)) {
    const size_t axis = dice.index(shape.size());
    const int64_t outer = dice.divisor(shape[axis]);
    shape[axis] /= outer;
    present->insert(axis, (*present)[axis] * shape[axis]);
    shape.insert(axis, outer);
  }
  Dims order = dice.permutation(shape.size());
  if (!dice.one_in(4)) std::ranges::sort(order, {}, [&](int64_t axis) { return (*present)[axis]; });

  Dims strides(shape.size(), 0);
  int64_t stride = dice.one_in(8) ? 2 : 1, offset = dice.between(0, 5);
  for (const int64_t axis : order) {
    const bool reversed = dice.one_in(8);
    strides[axis] = reversed ? -stride : stride;
    if (reversed) offset += (shape[axis] - 1) * stride;
    stride = stride * shape[axis] + (dice.one_in(2) ? dice.between(1, 5) : 0);
  }
  return Layout::strided(shape, strides, offset);
}

/// Changes the layouts of `step`, one operand at a time, as far as its kernel accepts that.
Step with_other_layouts(Step step, const Case& node, const Backend& backend, Dice& dice) {
  for (size_t i = 0; i < step.operand_count(); ++i) {
    Operand& operand = step.operand(i);
    if (operand.packed_shape) continue;
    const Layout own = operand.layout;
    const bool repeats = i < node.inputs.size() && node.inputs[i].layout().repeats();
    for (int attempt = 0; attempt < 4; ++attempt) {
      operand.layout =
          repeats && attempt == 0 ? node.inputs[i].layout() : scattered_layout(dice, operand);
      if (backend.estimate(step)) break;
      operand.layout = own;
    }
  }
  return step;
}

/// One step with its operands in memory. Failures throw.
class Trial {
 public:
  /// The output takes the place of input `overwritten`, if one is given.
  Trial(const Case& node, const Candidate& candidate, std::optional<size_t> overwritten)
      : node_(node),
        step_(candidate.step),
        overwritten_(overwritten),
        places_(positions(step_.output().layout)) {
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const Operand& operand = step_.inputs[i];
      std::byte* data = inputs_.emplace_back(operand.end_bytes(), kNan).data();
      if (operand.packed_shape) {
        WeightRecipe{node.inputs[i], 0, *operand.packed_shape, operand.layout,
                     i == kTransformedInput ? candidate.transform : nullptr}
            .pack(data);
      } else if (node.op == Op::kAppendCache && i == kCacheInput) {
        std::memset(data, 0, operand.end_bytes());
      } else {
        scatter(node.inputs[i], operand.layout, data);
      }
    }
  }

  /// Tasks go in order, or else shuffled, with every fifth on a new thread's spoilt scratch.
  Tensor run(const Job& job, bool in_order = true) const {
    const Operand& y = step_.output();
    const Memory output(y.end_bytes() + 2 * kGuardBytes, kUntouched);
    const Memory scratch(job.scratch_bytes() + 2 * kGuardBytes, kUntouched);
    std::vector<std::byte*> buffers(inputs_.size() + 1, output.data() + kGuardBytes);
    std::ranges::transform(inputs_, buffers.begin(), &Memory::data);
    if (overwritten_) {
      buffers[*overwritten_] = buffers.back();
      scatter(node_.inputs[*overwritten_], y.layout, buffers.back());
    }

    std::byte* const start = scratch.data() + kGuardBytes;
    std::vector<int64_t> tasks(job.tasks());
    std::iota(tasks.begin(), tasks.end(), 0);
    if (!in_order) std::ranges::shuffle(tasks, std::minstd_rand(tasks.size()));
    const int64_t before = allocations();
    Call call{buffers, start};
    for (size_t i = 0; i < tasks.size(); ++i) {
      if (i == 0 || (!in_order && i % 5 == 0)) {
        call = {buffers, start};
        std::memset(start, static_cast<int>(kNan), job.scratch_bytes());
      }
      job.run(call, tasks[i]);
    }
    require(allocations() == before, "it allocates");
    std::memset(start, static_cast<int>(kUntouched), job.scratch_bytes());
    require(scratch.is_untouched(), "it writes outside its scratch");

    Tensor result(y.type);
    const size_t size = size_of(y.type.dtype);
    for (size_t i = 0; i < places_.size(); ++i) {
      std::byte* element = buffers.back() + places_[i] * size;
      std::memcpy(result.data<std::byte>() + i * size, element, size);
      std::memset(element, static_cast<int>(kUntouched), size);
    }
    require(output.is_untouched(), "it writes outside its output");
    if (node_.op == Op::kAppendCache) {
      // The reference has appended to the case's own cache, so that shows what this must hold.
      const Tensor& wanted = node_.inputs[kCacheInput];
      std::byte* cache = inputs_[kCacheInput].data() +
                         step_.inputs[kCacheInput].layout.offset() * size_of(wanted.dtype());
      require(std::memcmp(cache, wanted.storage(), wanted.type().bytes()) == 0,
              "its cache is wrong");
      std::memset(cache, 0, wanted.type().bytes());
    }
    return result;
  }

 private:
  const Case& node_;
  const Step& step_;
  std::optional<size_t> overwritten_;
  std::vector<int64_t> places_;
  std::vector<Memory> inputs_;
};

void compare(const Case& node, const Step& step, const Tensor& actual,
             const std::vector<double>& expected) {
  const double tolerance = step.kernel.starts_with("winograd") ? 2e-4 : node.tolerance;
  const TensorRef result = actual.ref();
  for (int64_t i = 0; i < std::ssize(expected); ++i) {
    const double got = result.get(i), wanted = expected[i];
    const bool matches =
        std::isfinite(wanted)
            ? std::abs(got - wanted) <= tolerance * std::max(node.floor, std::abs(wanted))
            : got == wanted || (std::isnan(got) && std::isnan(wanted));
    if (!matches) fail("element {} is {}, not {}", i, got, wanted);
  }
}

Tensor check(const Case& node, const Backend& backend, const Candidate& candidate,
             const std::vector<double>& expected, std::optional<size_t> overwritten = {}) {
  try {
    const Trial trial(node, candidate, overwritten);
    const Tensor alone = trial.run(*backend.bind(candidate.step, 1));
    compare(node, candidate.step, alone, expected);
    for (const int threads : {2, 3, 7}) {
      const std::unique_ptr<Job> job = backend.bind(candidate.step, threads);
      if (job->tasks() == 1) continue;
      for (const bool in_order : {true, false}) {
        const Tensor shared = trial.run(*job, in_order);
        require(std::memcmp(shared.storage(), alone.storage(), alone.type().bytes()) == 0,
                "its results change with {} threads", threads);
      }
    }
    return alone;
  } catch (const Error& error) {
    fail("{}{}: {}\n{}", backend.target().cpu, overwritten ? ", in place" : "", error.what(),
         listing({.steps = {candidate.step}}));
  }
}

/// Plans share weights whose recipes look alike, so those must give the same bytes.
class Packings {
 public:
  void check(const Case& node, const Candidate& candidate) {
    if (!candidate.transform) return;
    const Operand& w = candidate.step.inputs[weighted::kWeights];
    const WeightRecipe recipe{node.inputs[weighted::kWeights], 0, w.stored_shape(), w.layout,
                              candidate.transform};
    std::vector<std::byte> bytes(recipe.bytes());
    recipe.pack(bytes.data());
    for (const auto& [other, others_bytes] : seen_) {
      require(!recipe.makes_same_as(other) || bytes == others_bytes,
              "{} packs other bytes than a kernel with the same recipe", candidate.step.kernel);
    }
    seen_.emplace_back(recipe, std::move(bytes));
  }

 private:
  std::vector<std::pair<WeightRecipe, std::vector<std::byte>>> seen_;
};

}  // namespace

Request request_for(const Case& node) {
  Request request{{.op = node.op}};
  request.zeros = node.zeros;
  for (const Tensor& input : node.inputs) {
    const size_t i = request.offers.size();
    const Layout plain = Layout::identity(input.count());
    const bool has_weights = node.op.as<ops::Convolution>() || node.op.as<ops::QConvolution>() ||
                             node.op.as<ops::Recurrent>();
    const bool known = node.op.is(Op::kChain, Op::kBlockLinear)
                           ? i > 0 && (node.op == Op::kChain || i <= blocks::kBias)
                           : has_weights && (i == weighted::kWeights || i == weighted::kBias);
    request.step.inputs.push_back(
        {.type = input.type(), .layout = plain, .space = known ? Space::kWeights : Space::kArena});
    std::vector<Layout>& offers = request.offers.emplace_back(1, plain);
    const size_t rank = input.type().rank();
    if (rank == 2) offers.push_back(Layout::ordered(input.shape(), {1, 0}));
    if (rank == 3) offers.push_back(Layout::ordered(input.shape(), {1, 0, 2}));
    if (rank == 4) offers.push_back(Layout::channels_last(input.shape()));
  }
  const TensorType y = node.op.infer(request.step.input_types())[0];
  request.step.outputs = {{y, Layout::identity(y.count())}};
  return request;
}

::testing::AssertionResult kernels_match_reference(const Case& node, uint64_t seed,
                                                   std::span<const cpu::CpuBackend> backends) {
  Dice dice(seed);
  const std::vector<double> expected = node.op.evaluate(node.inputs)[0].floats();
  const Request request = request_for(node);
  std::optional<Tensor> first_result;
  Packings packings;
  try {
    for (const Backend& backend : backends) {
      std::vector<Candidate> candidates = backend.candidates(request);
      require(!candidates.empty(), "no kernel computes {}", node.op.name());
      for (Candidate& candidate : candidates) {
        Step& step = candidate.step;
        if (backend.may_use_halves() && backend.precision(step).empty()) continue;
        packings.check(node, candidate);
        require((backend.transform(step) != nullptr) == (candidate.transform != nullptr),
                "{} forgets its transform", step.kernel);
        const Tensor result = check(node, backend, candidate, expected);
        if (!first_result) first_result = result;
        require(!node.op.has(kQuantized) || result == *first_result, "{} gives other bits in {}",
                step.kernel, backend.target().cpu);
        for (const size_t i : candidate.overwritable) {
          if (step.inputs[i].type != step.output().type) continue;
          check(node, backend, candidate, expected, i);
        }
        step = with_other_layouts(step, node, backend, dice);
        step.hints.blocking = dice.between(-3, 3);
        step.hints.other_split = dice.one_in(2);
        check(node, backend, candidate, expected);
      }
    }
  } catch (const Error& error) {
    return ::testing::AssertionFailure() << error.what();
  }
  return ::testing::AssertionSuccess();
}

}  // namespace edgewise::testing

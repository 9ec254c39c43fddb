#pragma once

#include "program/weight.h"

namespace edgewise {

/// A thread's own memory during one run of one job. A task finds in it what the one before left,
/// and labels tell it what that is.
class Scratch {
 public:
  enum Part : uint8_t {
    kInputs,   ///< Inputs, as the job stages them.
    kDerived,  ///< What is made of those.
    kPadding,  ///< What surrounds them.
    kParts,
  };

  /// `data` is aligned to kAlignment.
  Scratch(std::byte* data) : data_(data) { labels_.fill(kNothing); }

  template <typename T = float>
  T* at(int64_t byte_offset = 0) const {
    return reinterpret_cast<T*>(data_ + byte_offset);
  }

  /// Whether `part` has yet to be filled with what `label` stands for. If so, the caller must fill
  /// it. Labels are not negative, and within a job each always stands for the same contents.
  bool lacks(Part part, int64_t label) const { return !advances(part, label, label); }
  /// Whether `part` holds what `from` stands for. Either way, the caller must leave `to` in it.
  bool advances(Part part, int64_t from, int64_t to) const {
    return std::exchange(labels_[part], to) == from;
  }

 private:
  static constexpr int64_t kNothing = -1;

  std::byte* data_;
  mutable std::array<int64_t, kParts> labels_;
};

/// The memory that one thread works on, during one run of one job.
struct Call {
  /// The start of each operand's buffer: the step's inputs, then its outputs.
  std::span<std::byte* const> buffers;
  Scratch scratch;
  /// See Evaluation::seed.
  uint64_t seed = 0;

  template <typename T = float>
  T* operand(size_t i) const {
    return reinterpret_cast<T*>(buffers[i]);
  }
  template <typename T = float>
  T* output() const {
    return operand<T>(buffers.size() - 1);
  }
};

/// A step that is ready to run, as tasks that any threads may take in any order. Results do not
/// depend on how many tasks there are.
class Job {
 public:
  virtual ~Job() = default;

  virtual int64_t tasks() const = 0;
  virtual int64_t scratch_bytes() const { return 0; }
  /// Does not allocate. It throws only for bad data, such as an index that is out of range.
  virtual void run(const Call& call, int64_t task) const = 0;
};

/// A node in need of a kernel. Operands are row-major, and constants are in Space::kWeights.
struct Request {
  Step step;
  /// For each input, the dense layouts closest to those in which it may arrive.
  std::vector<std::vector<Layout>> offers;
  /// The share of a matmul's inputs that are likely to be zero. It is 0 if a weight is not finite,
  /// since skipping zeros would then lose a NaN. A kernel that counts on it copies it to the
  /// step's hints.
  double zeros = 0;

  /// For the node of a step that is planned already.
  static Request like(const Step& planned) {
    Request request{planned};
    for (size_t i = 0; i < planned.operand_count(); ++i) {
      Operand& operand = request.step.operand(i);
      operand.packed_shape.reset();
      operand.layout = Layout::identity(operand.type.count());
      if (i < planned.inputs.size()) request.offers.push_back({operand.layout});
    }
    return request;
  }

  /// For a step whose first `inputs` inputs have the shape of its output: a step for each layout in
  /// which one of them may arrive, with all of them and the output in that layout.
  std::vector<Step> in_offered_layouts(size_t inputs) const {
    std::vector<Step> steps;
    for (const std::vector<Layout>& layouts : std::span(offers).first(inputs)) {
      for (const Layout& layout : layouts) {
        const auto has_it = [&](const Step& each) { return each.output().layout == layout; };
        if (std::ranges::any_of(steps, has_it)) continue;
        Step& added = steps.emplace_back(step);
        for (Operand& input : std::span(added.inputs).first(inputs)) input.layout = layout;
        added.outputs[0].layout = layout;
      }
    }
    return steps;
  }
};

/// The one input that a kernel may want transformed, which is the weights of a convolution.
inline constexpr size_t kTransformedInput = 1;

/// One way to compute a node. The step's layouts are those that its kernel likes best.
struct Candidate {
  Step step;
  /// Inputs whose memory the output may take over, if their layouts are the same.
  std::vector<size_t> overwritable;
  /// Makes the packed form of kTransformedInput, if padding and moving do not.
  WeightTransform transform;
};

/// A processor and its kernels, as the planner and the executor see them.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual Target target() const = 0;
  /// How much of a thread's data stays close to it. Tiles are sized by this.
  virtual int64_t cache_bytes() const = 0;
  /// For any primitive but View and Concat, which the planner turns into Copy steps. The CPU has at
  /// least one. Outputs after the first are row-major.
  virtual std::vector<Candidate> candidates(const Request& request) const = 0;
  /// A model of the step's time on one thread, in nanoseconds. Empty if its kernel cannot take
  /// the step as it is, which is how the planner learns what other layouts are acceptable.
  virtual std::optional<double> estimate(const Step& step) const = 0;
  /// Throws where estimate() is empty.
  virtual std::unique_ptr<Job> bind(const Step& step, int threads) const = 0;

  /// Whether it has candidates in 16-bit floats, for the requests that have no half hazard.
  virtual bool may_use_halves() const { return false; }
  /// Such as "float16", if the step does not compute in the type of its output.
  virtual std::string_view precision(const Step& /*step*/) const { return {}; }
  /// That of the candidate which the step was. It may be null.
  virtual WeightTransform transform(const Step& /*step*/) const { return {}; }
};

}  // namespace edgewise

#pragma once

#include "program/backend.h"

namespace edgewise {

/// An open program at the sizes of one run. Its steps keep their kernels and their weights, and its
/// buffers keep their order in the arena, so nothing is planned.
class Specialization {
 public:
  /// `open` and `cpu` must outlive it. Throws an UnsupportedError if there is a step that no kernel
  /// of `cpu` can take at these sizes. If `is_profiled`, the keys and the expected times of the
  /// steps are those for these sizes too.
  Specialization(const Program& open, const SizeValues& values, const Backend& cpu,
                 bool is_profiled = false);

  std::shared_ptr<const Program> program() const { return result_; }

  /// Changes the program in place to other sizes, which is far quicker than making another. It
  /// leaves it to the executor to find out whether the kernels take them. False if the steps would
  /// not be the same ones. After that or an exception, the program is of no use.
  bool resize(const SizeValues& values);
  /// The steps that resize() has changed in more than the places of their buffers.
  std::span<const size_t> changed_steps() const { return changed_steps_; }
  /// Whether it has moved any buffer.
  bool has_moved() const { return has_moved_; }

 private:
  /// An operand in the arena, and its buffer.
  struct Use {
    Operand* operand;
    size_t buffer;
    bool is_open;
  };

  struct OpenStep {
    size_t index;
    bool has_open_op;
    /// Its formulas, each with its latest value.
    std::vector<std::pair<Size, int64_t>> sizes;
  };

  bool settle_step(OpenStep& each, const SizeValues& values);
  void settle_ports(const SizeValues& values);
  void add(const Step& open, const SizeValues& values, bool is_profiled);
  void add_refused(Step step);
  void add_copy(const Step& served, const Operand& from, const Operand& to);
  bool find_kernel(Step& step) const;
  void find_uses();
  void place_buffers();

  const Program& open_;
  const Backend& cpu_;
  std::shared_ptr<Program> result_;
  /// Whether each step is the open program's of that index.
  bool is_plain_ = true;
  std::vector<OpenStep> open_steps_;
  std::vector<size_t> changed_steps_;
  bool has_moved_ = false;
  std::vector<Use> uses_;
  /// For each buffer, the bytes that its operands of fixed size need.
  std::vector<int64_t> fixed_bytes_;
  /// For each step, the top of the arena and the bytes in use.
  std::vector<int64_t> tops_, live_;
};

/// `program` at its typical sizes, if it is open.
Program at_typical_sizes(const Program& program, const Backend& cpu);

/// The formulas in an open program. Where they have the same values, it is specialized alike.
Sizes formulas_in(const Program& open);

}  // namespace edgewise

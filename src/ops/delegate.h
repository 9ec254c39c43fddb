#pragma once

#include "ops/op.h"

namespace edgewise::ops {

/// A step that stands for a whole graph, which a device compiles and runs by itself. Only that
/// device knows its shapes and its results.
struct Delegate {
  static constexpr OpKind kind = Op::kDelegate;
  /// The chip that an emulator is to imitate, by its maker's number.
  int64_t soc_model = 0;
  /// What it computes in, such as "float16", or "float16+int8" for a mixture.
  std::string precision;
  int64_t mac_count = 0;

  void fields(Fields f) {
    f("soc_model", soc_model), f("precision", precision), f("macs", mac_count);
  }
  TensorTypes infer(const Signature&) const { fail("only its device can run it"); }
  void evaluate(const Evaluation&) const { fail("only its device can run it"); }
  Regions regions(Types) const { return {}; }
  int64_t macs(Types) const { return mac_count; }
};

}  // namespace edgewise::ops

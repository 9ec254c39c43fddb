// The Gather and Scatter families, as ONNX defines them. An index that is out of range is an error.
#pragma once

#include "ops/op.h"

namespace edgewise::ops {

/// How a scatter combines an update with what is there.
enum class Reduction : uint8_t { kNone, kAdd, kMul, kMax, kMin };

struct Gather {
  static constexpr OpKind kind = Op::kGather;
  size_t axis = 0;

  void fields(Fields f) { f("axis", axis); }
  TensorTypes infer(const Signature& s) const;
  void evaluate(const Evaluation& e) const;
  Regions regions(Types inputs) const;
};

struct GatherElements {
  static constexpr OpKind kind = Op::kGatherElements;
  size_t axis = 0;

  void fields(Fields f) { f("axis", axis); }
  TensorTypes infer(const Signature& s) const;
  void evaluate(const Evaluation& e) const;
  Regions regions(Types inputs) const;
};

struct GatherND {
  static constexpr OpKind kind = Op::kGatherND;
  size_t batch_dims = 0;

  void fields(Fields f) { f("batch_dims", batch_dims); }
  TensorTypes infer(const Signature& s) const;
  void evaluate(const Evaluation& e) const;
  Regions regions(Types inputs) const;
};

struct ScatterElements {
  static constexpr OpKind kind = Op::kScatterElements;
  size_t axis = 0;
  Reduction reduction = Reduction::kNone;

  void fields(Fields f);
  TensorTypes infer(const Signature& s) const;
  void evaluate(const Evaluation& e) const;
  Regions regions(Types inputs) const;
};

/// ScatterND has no reduction, and AccumulateND is the same with one.
struct ScatterND {
  OpKind kind = Op::kScatterND;
  Reduction reduction = Reduction::kNone;

  void fields(Fields f);
  TensorTypes infer(const Signature& s) const;
  void evaluate(const Evaluation& e) const;
  Regions regions(Types inputs) const;
};

}  // namespace edgewise::ops

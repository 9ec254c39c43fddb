// The GEMMs in float16 and bfloat16.
#include <cmath>
#include <cstring>
#include <set>

#include "backends/cpu/kernel_check.h"
#include "ops/convolution.h"
#include "support/half_backends.h"

namespace edgewise::testing {
namespace {

std::span<float> elements_of(const Tensor& tensor) {
  return {tensor.data<float>(), static_cast<size_t>(tensor.count())};
}

/// With inputs and weights so coarse that 16 bits hold every sum of a pass. Then a kernel has to be
/// as close to the reference as one in float32.
Case coarsened(Dice& dice, Case node) {
  for (const size_t i : {weighted::kInput, weighted::kWeights}) {
    node.inputs[i] = Tensor(node.inputs[i].type());
    for (float& x : elements_of(node.inputs[i])) x = static_cast<float>(dice.between(-2, 2)) / 8;
  }
  return node;
}

bool multiplies_halves(const cpu::Kernel& kernel) { return is_half(kernel.variant.precision); }

bool is_small_gemm(const Case& node) {
  constexpr int64_t kMostMacs = 400'000;
  return node.op.is(Op::kLinear, Op::kConv, Op::kChain) &&
         node.inputs[0].dtype() == DType::kFloat32 &&
         node.op.macs(request_for(node).step.input_types()) <= kMostMacs;
}

TEST(HalfKernels, MatchTheReferenceInEveryShape) {
  Dice dice(1);
  std::set<std::string> untested;
  for (const cpu::CpuBackend& backend : half_backends()) {
    for (const cpu::Kernel& kernel : backend.kernels()) {
      if (multiplies_halves(kernel)) untested.insert(kernel.name);
    }
  }
  ASSERT_FALSE(untested.empty());
  for (const Family& family : shape_families()) {
    for (const Case& node : family.make(dice)) {
      if (!is_small_gemm(node) || !dice.one_in(3)) continue;
      ASSERT_TRUE(kernels_match_reference(coarsened(dice, node), 1, half_backends()))
          << family.name;
      for (const Backend& backend : half_backends()) {
        for (const Candidate& candidate : backend.candidates(request_for(node)))
          untested.erase(candidate.step.kernel);
      }
    }
  }
  EXPECT_EQ(untested, std::set<std::string>());
}

TEST(HalfKernels, ReachEveryTail) {
  Dice dice(2);
  for (int64_t i = 1; i <= 66; ++i) {
    Case node = weighted_case(dice, 1 + i % 17, {1, i, 1 + i % 19});
    if (i % 2 == 0) node.inputs.push_back(floats(dice, {1 + i % 17, i}));
    ASSERT_TRUE(kernels_match_reference(coarsened(dice, node), i, half_backends()));
  }
}

// In float16 alone, a sum of ones stops at 2048.
TEST(HalfKernels, KeepLongSumsRight) {
  Dice dice(3);
  Case node = weighted_case(dice, 2, {1, 5, 70'001});
  for (const size_t i : {weighted::kInput, weighted::kWeights})
    std::ranges::fill(elements_of(node.inputs[i]), 1);
  EXPECT_TRUE(kernels_match_reference(node, 1, half_backends()));
}

TEST(HalfKernels, RoundToTheNearestAndTiesToEven) {
  for (const cpu::CpuBackend& backend : half_backends()) {
    const cpu::Variant& variant =
        std::ranges::find_if(backend.kernels(), multiplies_halves)->variant;
    std::vector<float> values = {0, -0.0F, 65504, 65520, -1e30F, 3.4e38F, INFINITY, 1e-7F, 1e-45F};
    for (int i = 0; i < 200; ++i) values.push_back(1 + static_cast<float>(i) * 0x1p-12F);
    std::vector<float> words(variant.words(std::ssize(values)));
    variant.halves()->narrow({values.data(), 0, 1, words.data(), 0, 1, std::ssize(values)});
    const Tensor wanted({variant.precision, {2 * std::ssize(words)}});
    for (int64_t i = 0; i < std::ssize(values); ++i) wanted.ref().set(i, values[i]);
    EXPECT_EQ(std::memcmp(words.data(), wanted.storage(), wanted.type().bytes()), 0);
  }
}

TEST(HalfKernels, PassOnNanAndInfinityToTheirOwnRowAlone) {
  Dice dice(4);
  for (const float value : {NAN, std::bit_cast<float>(0x7fffffff), INFINITY, -INFINITY}) {
    for (const int64_t place : {0, 16, 17, 3 * 17 - 1}) {
      const Case node = coarsened(dice, weighted_case(dice, 3, {1, 9, 17}));
      elements_of(node.inputs[0])[place] = value;
      ASSERT_TRUE(kernels_match_reference(node, 1, half_backends()));
    }
  }
}

TEST(HalfKernels, AreNoCandidatesWhereThereIsAHazard) {
  Dice dice(5);
  Request request = request_for(weighted_case(dice, 64, {1, 64, 64}));
  for (const Backend& backend : half_backends()) {
    const auto in_halves = [&](const Candidate& c) { return !backend.precision(c.step).empty(); };
    for (const HalfHazard hazard : {HalfHazard::kNone, HalfHazard::kTooCoarse}) {
      request.step.hints.half_hazard = hazard;
      EXPECT_EQ(std::ranges::any_of(backend.candidates(request), in_halves),
                hazard == HalfHazard::kNone);
    }
  }
}

}  // namespace
}  // namespace edgewise::testing

#pragma once

#include "backends/cpu/parts/float_gemm.h"

namespace edgewise::cpu {

/// A FloatGemm that skips the zeros among its inputs, of which a ReLU leaves about half. Its
/// panels are wide, and are taken in slices that stay in the first-level cache.
class SparseGemm : public FloatGemm {
 public:
  static bool computes(const Step& step, bool is_linear);
  static std::vector<Candidate> propose(const Variant& variant, const Request& request);
  static std::optional<Results> read(const Variant& variant, const Step& step);
  static double cycles(const Variant& variant, const Step& step);

  SparseGemm(const Variant& variant, const Step& step, const Results& results, const Ints& taps);

  int64_t scratch_bytes() const;
  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): jobs know their product's type.
  void run(const Call& call, const float* const* inputs, const Range& rows,
           const Range& panels) const;

 private:
  int64_t mask_bytes() const;

  const Isa& isa_;
  int64_t width_;
  int64_t most_rows_;
  Epilogue epilogue_;
  std::vector<Segment> slices_;
};

/// Adds a kernel for each width of panel, named like "sparse_linear_1x96".
template <typename JobClass>
void add_sparse_kernels(Kernels& kernels, std::string_view name, const Isa& isa) {
  if (!isa.skips_zeros) return;
  for (const int vectors : {8, 10, kMaxSparseVectors}) {
    const Variant variant{isa, vectors};
    kernels.push_back(
        make_kernel<JobClass>(fmt::format("sparse_{}_1x{}", name, variant.tile_width()), variant));
  }
}

}  // namespace edgewise::cpu

#include "backends/cpu/parts/requantizer.h"

namespace edgewise::cpu {

using namespace qweighted;

Requantizer::Results Requantizer::Results::read(StepReader& in) {
  return {in.output(Rows::of_pixels), in.optional_input(kResidual, Rows::of_pixels),
          in.vector(kOffsets), in.vector(kFactors)};
}

Requantizer::Requantizer(const Isa& isa, const Step& step, const Results& results)
    : micro_(*isa.integers),
      lanes_(isa.lanes),
      results_(results),
      channels_(step.output().shape()[1]),
      epilogue_(*Epilogue::fused_in(step.op)),
      output_(step.op.get<ops::QConvolution>().output),
      has_multipliers_(step.inputs[kFactors].shape()[0] == 3),
      residual_(step.op.get<ops::QConvolution>().residual) {
  if (!results.residual) return;
  addend_ = step.inputs[kResidual].type.dtype == DType::kUint8 ? Addend::kUint8 : Addend::kFloats;
}

double Requantizer::cycles(const Isa& isa, const Step& step) {
  const double operations = 7 + Epilogue::fused_in(step.op)->operations();
  return row_cycles(isa, 1, step.output().type.count(), operations);
}

std::optional<PlainRequantization> Requantizer::plain(const Call& call,
                                                      const Range& channels) const {
  if (output_.to != DType::kUint8 || has_multipliers_ || addend_ != Addend::kNone ||
      epilogue_.has_pass() || channels.count % lanes_ != 0) {
    return std::nullopt;
  }
  const float* factors = results_.factors.in(call) + channels.first;
  return PlainRequantization{offsets(call) + channels.first, factors, factors + channels_,
                             epilogue_.clamp(), output_.zero_point};
}

void Requantizer::find(const Call& call, const Range& range, Pixels& pixels) const {
  pixels.count = range.count;
  results_.output.point_at(call.buffers.back(), size_of(output_.to), range, pixels.outputs.data());
  if (!results_.residual) return;
  results_.residual->point_at(call.buffers[kResidual],
                              addend_ == Addend::kUint8 ? 1 : sizeof(float), range,
                              pixels.residuals.data());
}

void Requantizer::finish(const Call& call, const Pixels& pixels, const Range& rows,
                         const Range& channels, int32_t* sums, int64_t sums_stride) const {
  void* const* outputs = &pixels.outputs[rows.first];
  if (output_.to == DType::kInt32) {
    for (int64_t row = 0; row < rows.count; ++row) {
      std::copy_n(sums + row * sums_stride, channels.count,
                  static_cast<int32_t*>(outputs[row]) + channels.first);
    }
    return;
  }
  const float* factors = results_.factors.in(call) + channels.first;
  const RequantizeArgs args{.rows = rows.count,
                            .columns = channels.count,
                            .sums = sums,
                            .sums_stride = sums_stride,
                            .scales = factors,
                            .biases = factors + channels_,
                            .multipliers = has_multipliers_ ? factors + 2 * channels_ : nullptr,
                            .addend = {.rows = &pixels.residuals[rows.first],
                                       .offset = channels.first,
                                       .scale = residual_.scale,
                                       .zero_point = residual_.zero_point},
                            .clamp = epilogue_.clamp(),
                            .y = outputs,
                            .y_offset = channels.first,
                            .zero_point = output_.zero_point};
  const auto& requantize = micro_.requantize[static_cast<int>(addend_)];
  if (!epilogue_.has_pass()) {
    const Result quantized = has_multipliers_ ? Result::kMultipliedUint8 : Result::kUint8;
    return requantize[static_cast<int>(output_.to == DType::kUint8 ? quantized : Result::kFloats)](
        args);
  }

  // The activation works on floats that take the place of the sums.
  RowTable<void> in_place;
  for (int64_t row = 0; row < rows.count; ++row) in_place[row] = sums + row * sums_stride;
  RequantizeArgs to_floats = args;
  to_floats.y = in_place.data();
  to_floats.y_offset = 0;
  requantize[static_cast<int>(Result::kFloats)](to_floats);
  RowTable<float> floats, results;
  for (int64_t row = 0; row < rows.count; ++row) {
    floats[row] = static_cast<float*>(in_place[row]);
    results[row] = output_.to == DType::kUint8 ? floats[row]
                                               : static_cast<float*>(outputs[row]) + channels.first;
  }
  epilogue_.apply(micro_, floats.data(), results.data(), rows.count, 0, channels.count);
  if (output_.to == DType::kUint8) micro_.round_floats(args);
}

}  // namespace edgewise::cpu

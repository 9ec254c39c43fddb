#include "backends/cpu/parts/panels.h"

#include "base/pages.h"

namespace edgewise::cpu {

PanelGemm::PanelGemm(const Variant& variant, int64_t columns, const std::vector<Segment>& segments,
                     const Epilogue& epilogue)
    : variant_(variant), width_(variant.tile_width()), columns_(columns), epilogue_(epilogue) {
  const int64_t deepest = variant.precision == DType::kFloat16
                              ? kDeepestFloat16Pass
                              : variant.isa.cache_bytes / 4 / (width_ * int64_t{sizeof(float)});
  for (const Segment& segment : segments) {
    for_each_block({segment.offset, segment.depth}, deepest, variant.isa.lanes,
                   [&](const Range& piece) {
                     if (passes_.empty() || passes_.back().depth.count + piece.count > deepest) {
                       passes_.push_back({{std::ssize(segments_), 0}, {depth_, 0}});
                     }
                     Pass& pass = passes_.back();
                     if (pass.segments.count > 0 &&
                         segments_.back().offset + segments_.back().depth == piece.first) {
                       segments_.back().depth += piece.count;
                     } else {
                       segments_.push_back({piece.first, piece.count});
                       ++pass.segments.count;
                     }
                     pass.depth.count += piece.count;
                     depth_ += piece.count;
                   });
  }
}

inline GemmArgs PanelGemm::arguments(GemmArgs block, const Pass& pass, int64_t columns) const {
  block.segments = &segments_[pass.segments.first];
  block.segment_count = pass.segments.count;
  block.prefetch = block.b + pass.depth.end() * width_;
  block.b += pass.depth.first * width_;
  block.b_stride = width_;
  block.columns = columns;
  if (&pass != &passes_.front()) block.bias = nullptr, block.addend = block.c;
  if (&pass == &passes_.back()) block.clamp = epilogue_.clamp();
  return block;
}

void PanelGemm::run(const GemmArgs& block, int64_t panel) const {
  // 32-bit division is the faster, and these numbers are small.
  const auto divide_up = [](uint32_t a, uint32_t b) { return (a + b - 1) / b; };
  const int64_t columns = columns_of(panel).count;
  const Isa& isa = variant_.isa;
  const uint32_t vectors = divide_up(columns, variant_.lanes());
  const uint32_t tiles =
      divide_up(block.rows, tile_rows(isa.registers, static_cast<int>(vectors), isa.access));
  const int64_t prefetch_step =
      std::min<int64_t>(divide_up(width_ * sizeof(float), tiles), kAlignment);
  const HalfMicrokernels* halves = variant_.halves();
  const auto multiply = (halves != nullptr ? halves->gemm : isa.micro->gemm)[vectors - 1];
  for (const Pass& pass : passes_) {
    GemmArgs args = arguments(block, pass, columns);
    args.prefetch_step = prefetch_step;
    multiply(args);
  }
  epilogue_.finish(*isa.micro, block.c, block.rows, block.c_offset, columns);
}

void PanelGemm::run(GemmArgs block, const Range& panels) const {
  const Microkernels& micro = *variant_.isa.micro;
  for (int64_t panel = panels.first; panel < panels.end();) {
    const bool streams = block.rows == 1 && variant_.precision == DType::kFloat32 &&
                         panel + kRowPanels <= std::min(panels.end(), columns_ / width_);
    const int64_t count = streams ? kRowPanels : 1;
    if (streams) {
      for (const Pass& pass : passes_) {
        micro.row_gemm[variant_.vectors - 1]({arguments(block, pass, width_), panel_floats()});
      }
      epilogue_.finish(micro, block.c, 1, block.c_offset, count * width_);
    } else {
      run(block, panel);
    }
    panel += count;
    block.b += count * panel_floats();
    block.c_offset += count * width_;
    if (block.bias != nullptr) block.bias += count * width_;
  }
}

void PanelGemm::pack(float* panel_data, int64_t panel, const float* b,
                     const Matrices& strides) const {
  const Range columns = columns_of(panel);
  move_block(variant_.isa, panel_data, b + columns.first * strides.column_stride,
             {depth_, {width_, strides.row_stride}}, {columns.count, {1, strides.column_stride}});
}

double pack_cycles(const Variant& variant, int64_t depth, int64_t columns,
                   const Matrices& strides) {
  return move_cycles(variant.isa, {depth, {variant.tile_width(), strides.row_stride}},
                     {columns, {1, strides.column_stride}});
}

Operand packed_in_panels(const Variant& variant, Operand weights, const Shape& taps) {
  const Shape& w = weights.shape();
  const int64_t width = variant.tile_width(), panels = ceil_div(w[1], width);
  Shape packed{w[0], panels * width, w[2]};
  packed.append(taps);
  weights.layout = Layout::ordered({w[0] * panels, width, w[2], element_count(taps)}, {0, 3, 2, 1});
  weights.packed_shape = packed;
  return weights;
}

}  // namespace edgewise::cpu

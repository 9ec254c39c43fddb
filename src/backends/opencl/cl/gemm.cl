// Linear, MatMul, Conv and ConvTranspose. A work-item keeps ROWS rows of LANES sums in registers.
//   WINDOW      0 for matrices, 1 for a convolution, -1 for a transposed one
//   FOURS       whether to read x four elements at a time, which is what GPUs like
//   HALF_MATH   whether those four products are float16. Their sum goes on in float32.

#if HALF_MATH && FOURS
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
typedef half4 Factor4;
typedef JOIN(half, LANES) Factors;
#define load_factors(n, p) JOIN(vload, n)(0, p)
#define read_factors read_imageh
#else
typedef float4 Factor4;
typedef Vector Factors;
#define load_factors load_some
#define read_factors read_imagef
#endif

// A Cursor is where a row of x starts.
#if IMAGES
typedef int Cursor;
#define cursor_at(at) (at)
#define PADDING (-1)
#define four_of(cursor, k) \
  (WINDOW && cursor < 0 ? (Factor4)0 : TEXELS_4(read_factors, x, cursor + k))
#define weights_at(at) ((Factors)(JOIN(TEXELS_, LANES)(read_factors, w, at)))
#else
typedef global const Real* Cursor;
#define cursor_at(at) (x + (at))
#define PADDING zeros
#define four_of(cursor, k) load_factors(4, cursor + k)
#define weights_at(at) load_factors(LANES, w + (at))
#endif

#define EACH_ROW _Pragma("unroll") for (int r = 0; r < ROWS; ++r)

/// Adds `depth` products to each sum. The weights start at `at`.
INLINE void accumulate(Vector* sums, Source x, const Cursor* rows, int x_stride, Source w, int at,
                       int w_stride, int depth) {
  int k = 0;
#if FOURS
  for (; x_stride == 1 && k + 4 <= depth; k += 4, at += 4 * w_stride) {
    const Factors w0 = weights_at(at), w1 = weights_at(at + w_stride);
    const Factors w2 = weights_at(at + 2 * w_stride), w3 = weights_at(at + 3 * w_stride);
    EACH_ROW {
      const Factor4 v = four_of(rows[r], k);
#if HALF_MATH
      sums[r] += JOIN(convert_float, LANES)(v.x * w0 + v.y * w1 + v.z * w2 + v.w * w3);
#else
      sums[r] = v.w * w3 + (v.z * w2 + (v.y * w1 + (v.x * w0 + sums[r])));
#endif
    }
  }
#endif
#if !IMAGES
  w += at;
  for (ptrdiff_t from = k * x_stride; k < depth; ++k, from += x_stride, w += w_stride) {
    const Vector weights = load(w);
    EACH_ROW sums[r] += load_one(rows[r] + from) * weights;
  }
#endif
}

/// The input coordinate that `tap` reads for `output`. It may be outside.
INLINE int source_of(const struct Axis axis, int output, int tap) {
#if WINDOW < 0
  const int scaled = output + axis.pad_before - tap * axis.dilation;
  return scaled % axis.stride == 0 ? scaled / axis.stride : -1;
#else
  return output * axis.stride - axis.pad_before + tap * axis.dilation;
#endif
}

kernel void gemm(Source x, Source w, global const Real* bias, global const Real* residual,
                    global const Real* zeros, global Real* y, global int* overflow,
                    const struct Gemm a) {
  const int panel = get_global_id(0), first = get_global_id(1) * ROWS, item = get_global_id(2);
  const int column = panel * LANES;
  if (column >= a.columns || first >= a.rows) return;

  Vector sums[ROWS];
  Cursor rows[ROWS];
  EACH_ROW sums[r] = 0.0f;
  int at = position(a.w_items, item) + panel * a.w_panel_stride;

  // Rows past the end repeat the last one.
#if WINDOW
  int starts[ROWS], down[ROWS], across[ROWS];
  int out_x = first % a.output.width, out_y = first / a.output.width;
  int start =
      pixel(a.input, out_y / a.output.height, 0, 0) + item * a.depth * a.input.channel_stride;
  out_y %= a.output.height;
  EACH_ROW {
    starts[r] = start, down[r] = out_y, across[r] = out_x;
    if (first + r + 1 < a.rows && ++out_x == a.output.width) {
      out_x = 0;
      if (++out_y == a.output.height) out_y = 0, start += a.input.item_stride;
    }
  }
  for (int i = 0; i < a.down.size; ++i) {
    for (int j = 0; j < a.across.size; ++j, at += a.depth * LANES) {
      EACH_ROW {
        const int in_y = source_of(a.down, down[r], i), in_x = source_of(a.across, across[r], j);
        rows[r] =
            is_within(in_y, a.input.height) & is_within(in_x, a.input.width)
                ? cursor_at(starts[r] + in_y * a.input.row_stride + in_x * a.input.column_stride)
                : PADDING;
      }
      accumulate(sums, x, rows, a.input.channel_stride, w, at, LANES, a.depth);
    }
  }
#else
  const int start = position(a.x.items, item);
  EACH_ROW rows[r] = cursor_at(start + position(a.x.rows, min(first + r, a.rows - 1)));
  accumulate(sums, x, rows, a.x.column_stride, w, at, a.w_depth_stride, a.depth);
#endif

  const int count = a.columns - column;
  const Vector offsets = load(bias + a.epilogue.bias + item * a.columns + column);
  residual += position(a.residual.items, item) + column;
  y += position(a.y.items, item) + column;
  EACH_ROW {
    if (first + r < a.rows) {
#if HALF_MATH && FOURS
      if (any(~isfinite(sums[r]) & first_lanes(count))) *overflow = 1;
#endif
      Vector result = sums[r] * a.scale + offsets;
      if (a.epilogue.has_residual) result += load(residual + position(a.residual.rows, first + r));
      store(y + position(a.y.rows, first + r), activate(result, a.epilogue), count, overflow);
    }
  }
}

// Arithmetic, activations and copies, in any layouts. A work-item computes LANES elements or, if
// the host defines BITS as a type, copies one of those. With CONVERTS_0 or CONVERTS_1, that input
// is stored in the precision that the output is not.

INLINE int3 strides_of(const struct Level level) {
  return (int3)(level.strides[0], level.strides[1], level.strides[2]);
}

/// The positions of an element in the output and the two inputs.
INLINE int3 positions(const struct Elements a, uint row, int column) {
  int3 at = (int3)(a.offsets[0], a.offsets[1], a.offsets[2]) + column * strides_of(a.row);
#pragma unroll
  for (int i = 0; i < kMostLoops; ++i) {
    if (i >= a.depth) break;
    at += (int)(row % a.loops[i].extent) * strides_of(a.loops[i]);
    row /= a.loops[i].extent;
  }
  return at;
}

#ifdef BITS
#define Element BITS
#else
#define Element Real

#if HALF_STORAGE
#define Other float
#define other_one(p) (*(p))
#define other_vector(p) JOIN(vload, LANES)(0, p)
#else
#define Other half
#define other_one(p) vload_half(0, p)
#define other_vector(p) JOIN(vload_half, LANES)(0, p)
#endif

/// See load_strided.
INLINE Vector load_other(global const Other* p, int stride, int count) {
  if (stride == 1) return other_vector(p);
#define OTHER_STRIDED(i) other_one(p + min(i, count - 1) * stride)
  return (Vector)(EACH_LANE(OTHER_STRIDED));
}

#ifdef CONVERTS_0
#define load_u(at, stride, count) load_other((global const Other*)u + (at), stride, count)
#else
#define load_u(at, stride, count) load_strided(u + (at), stride, count)
#endif
#ifdef CONVERTS_1
#define load_v(at, stride, count) load_other((global const Other*)v + (at), stride, count)
#else
#define load_v(at, stride, count) load_strided(v + (at), stride, count)
#endif

INLINE Vector operate(int operation, Vector u, Vector v) {
#if POWER
  return pow(u, v);
#else
  switch (operation) {
    case kAdd:
      return u + v;
    case kSub:
      return u - v;
    case kMul:
      return u * v;
    case kDiv:
      return u / v;
    case kMax:
      return larger(u, v);
    case kMin:
      return smaller(u, v);
    default:
      return u < 0.0f ? u * v : u;
  }
#endif
}
#endif

kernel void elementwise(global const Element* u, global const Element* v, global Element* y,
                        global int* overflow, const struct Elements a) {
  const uint item = get_global_id(1) * get_global_size(0) + get_global_id(0);
  if (item >= a.items) return;
  const uint row = item / a.items_in_row, place = item % a.items_in_row;
#ifdef BITS
  const int3 at = positions(a, row, place);
  y[at.x] = u[at.y];
#else
  const int3 at = positions(a, row, place * LANES);
  const int count = a.row.extent - place * LANES;
  Vector result = load_u(at.y, a.row.strides[1], count);
  if (a.operation != kFirst) {
    result = operate(a.operation, result, load_v(at.z, a.row.strides[2], count));
  }
  store(y + at.x, activate(result, a), count, overflow);
#endif
}

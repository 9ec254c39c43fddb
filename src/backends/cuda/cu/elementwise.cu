// Copies, and chains of arithmetic whose value stays in registers. The host defines:
//   X0 to X4  the types of the inputs
//   LANES     how many elements a thread takes; they never cross the end of an innermost loop
//   CHAIN     the links, in terms of the macros below
// It defines BITS instead, as a type of their size, to copy elements that are not floats.

INLINE int position(const Walk& walk, int i) {
  int at = walk.offset;
  ROLLED for (int level = 0; level + 1 < walk.depth; ++level) {
    at += take_digit(i, walk.extents[level]) * walk.strides[level];
  }
  return at + i * walk.strides[walk.depth - 1];
}

#ifdef BITS

KERNEL(kThreads) elementwise(const BITS* x, BITS* y, int*, const Elements a) {
  const int i = global_index();
  if (i < a.count) y[position(a.y, i)] = x[position(a.x[0], i)];
}

#else

#define INPUT(n) load(x##n + position(a.x[n], first), count, a.x[n].strides[0])
/// The value is the left operand, or else the right one, and input n is the other.
#define LEFT(op, n)                               \
  {                                               \
    const Vector other = INPUT(n);                \
    EACH(i, LANES) v[i] = op(v[i], other[i]);     \
  }
#define RIGHT(op, n)                              \
  {                                               \
    const Vector other = INPUT(n);                \
    EACH(i, LANES) v[i] = op(other[i], v[i]);     \
  }
#define APPLY(function, link) EACH(i, LANES) v[i] = function(v[i], a.alpha[link], a.beta[link]);

KERNEL(kThreads)
elementwise(const X0* x0, const X1* x1, const X2* x2, const X3* x3, const X4* x4, Real* y,
            int* overflow, const Elements a) {
  const int first = global_index() * LANES, count = least(a.count - first, LANES);
  if (count <= 0) return;
  Vector v = INPUT(0);
  CHAIN
  store(y + position(a.y, first), v, overflow, count, a.y.strides[0]);
}

#endif

// The elementwise primitives of ops/table.h. The host looks here for those that have a kernel.

#define BINARY(name, formula) \
  INLINE float name(float a, float b) { return formula; }

BINARY(Add, a + b)
BINARY(Sub, a - b)
BINARY(Mul, a * b)
BINARY(Div, a / b)
BINARY(Pow, powf(a, b))
BINARY(PRelu, a < 0 ? a * b : a)
// A NaN on either side gives NaN.
BINARY(Max, a > b || a != a ? a : b)
BINARY(Min, a < b || a != a ? a : b)

INLINE float clipped(float x, float low, float high) {
  x = x < low ? low : x;
  return x > high ? high : x;
}

INLINE float logistic(float x) { return 1 / (1 + expf(-x)); }
INLINE float softplus(float x) { return fmaxf(x, 0) + log1pf(expf(-fabsf(x))); }

#define UNARY(name, formula) \
  INLINE float name(float x, float alpha, float beta) { return formula; }

UNARY(Abs, fabsf(x))
UNARY(Acos, acosf(x))
UNARY(Acosh, acoshf(x))
UNARY(Affine, alpha * x + beta)
UNARY(Asin, asinf(x))
UNARY(Asinh, asinhf(x))
UNARY(Atan, atanf(x))
UNARY(Atanh, atanhf(x))
UNARY(Ceil, ceilf(x))
UNARY(Clip, clipped(x, alpha, beta))
UNARY(Cos, cosf(x))
UNARY(Cosh, coshf(x))
UNARY(Elu, beta * (x < 0 ? alpha * expm1f(x) : x))
UNARY(Erf, erff(x))
UNARY(Exp, expf(x))
UNARY(Floor, floorf(x))
UNARY(Gelu, 0.5F * x * (1 + erff(0.70710678F * x)))
UNARY(GeluTanh, x * logistic(1.59576912F * (x + 0.044715F * x * x * x)))
UNARY(HardSigmoid, clipped(alpha * x + beta, 0, 1))
UNARY(HardSwish, x * clipped(alpha * x + beta, 0, 1))
UNARY(LeakyRelu, x < 0 ? alpha * x : x)
UNARY(Log, logf(x))
UNARY(Mish, x * tanhf(softplus(x)))
UNARY(Reciprocal, 1 / x)
UNARY(Round, rintf(x))
UNARY(ScaledTanh, alpha * tanhf(beta * x))
UNARY(Sigmoid, logistic(x))
UNARY(Sign, x > 0 ? 1 : x < 0 ? -1 : x)
UNARY(Silu, x * logistic(alpha * x))
UNARY(Sin, sinf(x))
UNARY(Sinh, sinhf(x))
UNARY(Softplus, softplus(x))
UNARY(Softsign, x / (1 + fabsf(x)))
UNARY(Sqrt, sqrtf(x))
UNARY(Tan, tanf(x))
UNARY(Tanh, tanhf(x))
UNARY(ThresholdedRelu, x > alpha ? x : 0)

#ifdef ACTIVATION
INLINE void activate(Vector& v, const Epilogue& of) {
  EACH(i, kLanes) v[i] = ACTIVATION(v[i], of.alpha, of.beta);
}
#endif

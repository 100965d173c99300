// One kernel for each elementwise primitive, named map_ and the primitive's name.

#define MAP1(name, result)                                   \
  KERNEL map_##name(int64 n, Operand out, Operand first) {   \
    FOR_ITEMS(i, n) {                                        \
      const T x = first[i];                                  \
      out.Set(i, result);                                    \
    }                                                        \
  }
#define MAP2(name, a, b, result)                                           \
  KERNEL map_##name(int64 n, Operand out, Operand first, Operand second) { \
    FOR_ITEMS(i, n) {                                                      \
      const T a = first[i], b = second[i];                                 \
      out.Set(i, result);                                                  \
    }                                                                      \
  }
#define MAP3(name, a, b, c, result)                                                       \
  KERNEL map_##name(int64 n, Operand out, Operand first, Operand second, Operand third) { \
    FOR_ITEMS(i, n) {                                                                     \
      const T a = first[i], b = second[i], c = third[i];                                  \
      out.Set(i, result);                                                                 \
    }                                                                                     \
  }

#if INTEGRAL

// Integers wrap around, which C++ promises only of unsigned ones.
using Wrapping = uint64;

DEVICE T Fmod(T a, T b) { return b == 0 || b == -1 ? 0 : a % b; }
DEVICE T Quotient(T a, T b, T, T borrow) { return b == 0 ? 0 : b == -1 ? -Wrapping(a) : a / b - borrow; }

DEVICE T Power(T base, T exponent) {
  if (exponent < 0) return base == 1 || base == -1 ? (exponent & 1 ? base : 1) : 0;
  Wrapping result = 1;
  for (Wrapping factor = base; exponent > 0; exponent >>= 1, factor *= factor) {
    if (exponent & 1) result *= factor;
  }
  return result;
}

MAP1(absolute, x < 0 ? -Wrapping(x) : x)
MAP2(power, a, b, Power(a, b))
MAP2(bitwise_and, a, b, a & b)
MAP2(bitwise_or, a, b, a | b)
MAP2(bitwise_xor, a, b, a ^ b)
MAP2(left_shift, a, b, uint64(b) < 64 ? Wrapping(a) << b : 0)
MAP2(right_shift, a, b, a >> (uint64(b) < 64 ? b : 63))

#else

using Wrapping = T;

DEVICE T Fmod(T a, T b) { return fmod(a, b); }
DEVICE T Quotient(T a, T b, T remainder, T borrow) { return b == 0 ? a / b : rint((a - remainder) / b) - borrow; }

DEVICE T Sigmoid(T x) {
  const T e = exp(-fabs(x));
  return (x < 0 ? e : 1) / (1 + e);
}
DEVICE T NormalCdf(T x) { return erfc(x * T(-0.7071067811865476)) / 2; }

// tanh(u) is 2 sigmoid(2u) - 1, so the tanh form of gelu is x sigmoid(x (kLinear + kCubic x^2)).
constexpr T kLinear = 1.5957691216057308, kCubic = 0.07135481627260025;
DEVICE T GeluGate(T x) { return Sigmoid(x * (kLinear + kCubic * x * x)); }
DEVICE T GeluTanhSlope(T x, T gate) { return gate + x * gate * (1 - gate) * (kLinear + 3 * kCubic * x * x); }

MAP1(absolute, fabs(x))
MAP2(power, a, b, pow(a, b))
MAP2(divide, a, b, a / b)
MAP2(copysign, a, b, copysign(a, b))
MAP1(sqrt, sqrt(x))
MAP1(ceil, ceil(x))
MAP1(floor, floor(x))
MAP1(trunc, trunc(x))
MAP1(rint, rint(x))
MAP1(exp, exp(x))
MAP1(exp2, exp2(x))
MAP1(expm1, expm1(x))
MAP1(log, log(x))
MAP1(log2, log2(x))
MAP1(log10, log10(x))
MAP1(log1p, log1p(x))
MAP1(sin, sin(x))
MAP1(cos, cos(x))
MAP1(tan, tan(x))
MAP1(arcsin, asin(x))
MAP1(arccos, acos(x))
MAP1(arctan, atan(x))
MAP2(arctan2, a, b, atan2(a, b))
MAP1(sinh, sinh(x))
MAP1(cosh, cosh(x))
MAP1(tanh, tanh(x))
MAP1(arcsinh, asinh(x))
MAP1(arccosh, acosh(x))
MAP1(arctanh, atanh(x))
MAP1(erf, erf(x))
MAP1(erfc, erfc(x))

MAP2(tanh_grad, gy, y, gy * (1 - y * y))
MAP1(sigmoid, Sigmoid(x))
MAP2(sigmoid_grad, gy, y, gy * y * (1 - y))
MAP2(softplus, x, beta, (fmax(T(0), x * beta) + log1p(exp(-fabs(x * beta)))) / beta)
MAP1(relu, x < 0 ? 0 : x)
MAP2(clipped_relu, x, top, x < 0 ? fmin(T(0), top) : x > top ? top : x)
MAP3(pass_unclipped, gy, x, top, x > 0 && x < top ? gy : 0)
MAP2(pass_positive, gy, x, x > 0 ? gy : 0)
MAP2(pass_nonnegative, gy, x, x >= 0 ? gy : 0)
MAP2(leaky_relu, x, slope, x >= 0 ? x : x * slope)
MAP3(leaky_relu_grad, gy, x, slope, x >= 0 ? gy : gy * slope)
MAP3(leaky_rectify_grad, gy, x, slope, x > 0 ? gy : gy * slope)
MAP1(gelu, x * NormalCdf(x))
MAP2(gelu_grad, gy, x, gy * (NormalCdf(x) + x * exp(x * x / -2) * T(0.3989422804014327)))
MAP1(gelu_tanh, x * GeluGate(x))
MAP2(gelu_tanh_grad, gy, x, gy * GeluTanhSlope(x, GeluGate(x)))

#endif

// The remainder has the divisor's sign, as in Python.
DEVICE bool Borrows(T remainder, T b) { return remainder != 0 && (remainder < 0) != (b < 0); }
DEVICE T Mod(T a, T b) {
  const T remainder = Fmod(a, b);
  return Borrows(remainder, b) ? remainder + b : remainder;
}
DEVICE T FloorDivide(T a, T b) {
  const T remainder = Fmod(a, b);
  return Quotient(a, b, remainder, Borrows(remainder, b));
}

MAP2(add, a, b, Wrapping(a) + b)
MAP2(subtract, a, b, Wrapping(a) - b)
MAP2(multiply, a, b, Wrapping(a) * b)
MAP2(floor_divide, a, b, FloorDivide(a, b))
MAP2(mod, a, b, Mod(a, b))
MAP2(fmod, a, b, Fmod(a, b))
MAP2(maximum, a, b, a != a || a > b ? a : b)
MAP2(minimum, a, b, a != a || a < b ? a : b)
MAP3(where, condition, a, b, condition != 0 ? a : b)
MAP1(negative, -Wrapping(x))
MAP1(sign, x > 0 ? 1 : x < 0 ? -1 : x)
MAP1(square, Wrapping(x) * x)

MAP2(equal, a, b, a == b)
MAP2(not_equal, a, b, a != b)
MAP2(less, a, b, a < b)
MAP2(less_equal, a, b, a <= b)
MAP2(logical_and, a, b, a != 0 && b != 0)
MAP2(logical_or, a, b, a != 0 || b != 0)
MAP2(logical_xor, a, b, (a != 0) != (b != 0))
MAP1(logical_not, x == 0)
MAP1(isnan, x != x)
MAP1(isinf, x == x && x - x != 0)
MAP1(isfinite, x - x == 0)

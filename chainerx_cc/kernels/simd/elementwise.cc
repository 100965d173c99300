#include "kernels/elementwise_loops.h"
#include "kernels/simd/wide_maths.h"

namespace chainerx {
namespace {

template <class T, class F>
constexpr int kArity = std::is_invocable_v<F, T>      ? 1
                       : std::is_invocable_v<F, T, T> ? 2
                                                      : 3;

// A loop over a function of scalars, which the compiler vectorizes if it can.
template <class T, class F>
void ScalarLoop(int64_t n, void* out, const void* const* in) {
  constexpr int kInputs = kArity<T, F>;
  const T *a = static_cast<const T*>(in[0]), *b = static_cast<const T*>(in[kInputs > 1]),
          *c = static_cast<const T*>(in[kInputs - 1]);
  const auto at = [&](int64_t i) {
    if constexpr (kInputs == 1) return F{}(a[i]);
    if constexpr (kInputs == 2) return F{}(a[i], b[i]);
    if constexpr (kInputs == 3) return F{}(a[i], b[i], c[i]);
  };
  using Result = std::conditional_t<std::is_same_v<decltype(at(0)), bool>, uint8_t, T>;
  Result* y = static_cast<Result*>(out);
  CHAINERX_INDEPENDENT
  for (int64_t i = 0; i < n; ++i) y[i] = at(i);
}

// A loop over a function of vectors.
template <class T, class F, bool kUnrolled = false>
void VectorLoop(int64_t n, void* out, const void* const* in) {
  constexpr int kInputs = kArity<Vec<T>, F>;
  const T *a = static_cast<const T*>(in[0]), *b = static_cast<const T*>(in[kInputs > 1]),
          *c = static_cast<const T*>(in[kInputs - 1]);
  T* y = static_cast<T*>(out);
  ForEachVector<T, kUnrolled>(n, [&](auto at) {
    if constexpr (kInputs == 1) at.store(y, F{}(at.load(a)));
    if constexpr (kInputs == 2) at.store(y, F{}(at.load(a), at.load(b)));
    if constexpr (kInputs == 3) at.store(y, F{}(at.load(a), at.load(b), at.load(c)));
  });
}

template <class T, class F, int kRepeated>
void RepeatingLoop(int64_t n, void* out, const void* const* in) {
  const Vec<T> item = Splat(*static_cast<const T*>(in[kRepeated]));
  const T* x = static_cast<const T*>(in[1 - kRepeated]);
  T* y = static_cast<T*>(out);
  ForEachVector<T, true>(n,
                         [&](auto at) { at.store(y, kRepeated == 0 ? F{}(item, at.load(x)) : F{}(at.load(x), item)); });
}

#ifdef __F16C__
// Widens and narrows in registers, where the iterator would go through buffers.
template <class F>
void HalfLoop(int64_t n, void* out, const void* const* in) {
  const uint16_t *a = static_cast<const uint16_t*>(in[0]), *b = static_cast<const uint16_t*>(in[1]);
  uint16_t* y = static_cast<uint16_t*>(out);
  const auto load = [](const uint16_t* from) { return _mm256_cvtph_ps(_mm_loadu_si128((const __m128i*)from)); };
  int64_t i = 0;
  for (; i + 8 <= n; i += 8) _mm_storeu_si128((__m128i*)(y + i), _mm256_cvtps_ph(F{}(load(a + i), load(b + i)), 0));
  for (; i < n; ++i) y[i] = _cvtss_sh(F{}(_cvtsh_ss(a[i]), _cvtsh_ss(b[i])), 0);
}
#endif

struct Table : ElementwiseLoops {
  void Set(Elementwise op, Dtype dtype, Loop loop) { map[static_cast<int>(op)][static_cast<int>(dtype)] = loop; }

  template <class F>
  void Vectors(Elementwise op, F) {
    Set(op, Dtype::kFloat32, VectorLoop<float, F>);
    Set(op, Dtype::kFloat64, VectorLoop<double, F>);
  }
  template <class F>
  void Reals(Elementwise op, F) {
    Set(op, Dtype::kFloat32, ScalarLoop<float, F>);
    Set(op, Dtype::kFloat64, ScalarLoop<double, F>);
  }
  // Vectors of float32, and the C library for float64.
  template <class F, class G>
  void Mixed(Elementwise op, F, G) {
    Set(op, Dtype::kFloat32, VectorLoop<float, F>);
    Set(op, Dtype::kFloat64, ScalarLoop<double, G>);
  }
  template <class F>
  void Integers(Elementwise op, F) {
    Set(op, Dtype::kInt64, ScalarLoop<int64_t, F>);
  }
  template <class F>
  void Numbers(Elementwise op, F f) {
    Vectors(op, f);
    Integers(op, f);
  }
  template <class F>
  void Arithmetic(Elementwise op, F f) {
    if (op != Elementwise::kDivide) Integers(op, f);
    const auto set = [&]<class T>(Dtype dtype, T) {
      Set(op, dtype, VectorLoop<T, F, true>);
      Loop* loops = repeating[static_cast<int>(op)][static_cast<int>(dtype)];
      loops[0] = RepeatingLoop<T, F, 0>;
      loops[1] = RepeatingLoop<T, F, 1>;
    };
    set(Dtype::kFloat32, float{});
    set(Dtype::kFloat64, double{});
#ifdef __F16C__
    Set(op, Dtype::kFloat16, HalfLoop<F>);
#endif
  }
  template <class F>
  void Scalars(Elementwise op, F f) {
    Reals(op, f);
    Integers(op, f);
  }
};

// The C library's function for float or double, whichever the arguments are.
#define CHAINERX_LIBM(name)          \
  []<class T>(T x) {                 \
    if constexpr (sizeof(T) == 4)    \
      return __builtin_##name##f(x); \
    else                             \
      return __builtin_##name(x);    \
  }

template <class T>
T Fmod(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    return b == 0 || b == -1 ? 0 : a % b;  // Either would trap.
  } else {
    return __builtin_fmod(a, b);
  }
}

// The remainder has the divisor's sign, as in Python.
template <class T>
T Mod(T a, T b) {
  const T r = Fmod(a, b);
  return r != 0 && (r < 0) != (b < 0) ? r + b : r;
}

template <class T>
T FloorDivide(T a, T b) {
  const T r = Fmod(a, b), borrow = r != 0 && (r < 0) != (b < 0);
  if constexpr (std::is_integral_v<T>) {
    return b == 0 ? 0 : b == -1 ? -a : a / b - borrow;
  } else {
    return b == 0 ? a / b : __builtin_rint((a - r) / b) - borrow;
  }
}

int64_t IntegerPower(int64_t base, int64_t exponent) {
  if (exponent < 0) return base == 1 || base == -1 ? (exponent & 1 ? base : 1) : 0;
  int64_t result = 1;
  for (; exponent > 0; exponent >>= 1, base *= base) {
    if (exponent & 1) result *= base;
  }
  return result;
}

// tanh(u) is 2 sigmoid(2u) - 1, so the tanh form of gelu is x sigmoid(x (kLinear + kCubic x^2)).
template <class V>
constexpr LaneOf<V> kLinear = 1.5957691216057308;
template <class V>
constexpr LaneOf<V> kCubic = 0.07135481627260025;

void AddArithmetic(Table& table) {
  using enum Elementwise;
  table.Arithmetic(kAdd, [](auto a, auto b) { return a + b; });
  table.Arithmetic(kSubtract, [](auto a, auto b) { return a - b; });
  table.Arithmetic(kMultiply, [](auto a, auto b) { return a * b; });
  table.Arithmetic(kDivide, [](auto a, auto b) { return a / b; });
  table.Scalars(kFloorDivide, [](auto a, auto b) { return FloorDivide(a, b); });
  table.Scalars(kMod, [](auto a, auto b) { return Mod(a, b); });
  table.Scalars(kFmod, [](auto a, auto b) { return Fmod(a, b); });
  table.Integers(kPower, [](int64_t a, int64_t b) { return IntegerPower(a, b); });
  table.Mixed(
      kPower, [](Floats a, Floats b) { return Power(a, b); }, [](double a, double b) { return __builtin_pow(a, b); });
  table.Numbers(kMaximum, [](auto a, auto b) { return a != a ? a : Max(a, b); });
  table.Numbers(kMinimum, [](auto a, auto b) { return a != a ? a : Min(a, b); });
  table.Reals(kCopysign, []<class T>(T a, T b) -> T { return __builtin_copysign(a, b); });
  table.Numbers(kWhere, [](auto condition, auto a, auto b) { return condition != 0 ? a : b; });
  table.Numbers(kNegative, [](auto x) { return -x; });
  table.Vectors(kAbsolute, [](auto x) { return Abs(x); });
  table.Integers(kAbsolute, [](int64_t x) { return x < 0 ? -x : x; });
  table.Numbers(kSign, []<class V>(V x) { return x > 0 ? V{} + 1 : x < 0 ? V{} - 1 : x; });
  table.Numbers(kSquare, [](auto x) { return x * x; });

  table.Integers(kBitwiseAnd, [](int64_t a, int64_t b) { return a & b; });
  table.Integers(kBitwiseOr, [](int64_t a, int64_t b) { return a | b; });
  table.Integers(kBitwiseXor, [](int64_t a, int64_t b) { return a ^ b; });
  table.Integers(kLeftShift, [](int64_t a, uint64_t b) { return b < 64 ? a << b : 0; });
  table.Integers(kRightShift, [](int64_t a, uint64_t b) { return a >> Min<uint64_t>(b, 63); });
}

void AddPredicates(Table& table) {
  using enum Elementwise;
  table.Scalars(kEqual, [](auto a, auto b) { return a == b; });
  table.Scalars(kNotEqual, [](auto a, auto b) { return a != b; });
  table.Scalars(kLess, [](auto a, auto b) { return a < b; });
  table.Scalars(kLessEqual, [](auto a, auto b) { return a <= b; });
  table.Scalars(kLogicalAnd, [](auto a, auto b) -> bool { return (a != 0) & (b != 0); });
  table.Scalars(kLogicalOr, [](auto a, auto b) -> bool { return (a != 0) | (b != 0); });
  table.Scalars(kLogicalXor, [](auto a, auto b) { return (a != 0) != (b != 0); });
  table.Scalars(kLogicalNot, [](auto x) { return x == 0; });
  table.Scalars(kIsNan, [](auto x) { return x != x; });
  table.Scalars(kIsInf, [](auto x) -> bool { return (x == x) & (x - x != 0); });
  table.Scalars(kIsFinite, [](auto x) { return x - x == 0; });
}

void AddMaths(Table& table) {
  using enum Elementwise;
  table.Vectors(kSqrt, [](auto x) { return Sqrt(x); });
  table.Vectors(kExp, [](auto x) { return Exp(x); });
  table.Vectors(kLog, [](auto x) { return Log(x); });
  table.Vectors(kLog1p, [](auto x) { return Log1p(x); });
  table.Vectors(kTanh, [](auto x) { return Tanh(x); });
  table.Vectors(kErf, [](auto x) { return Erf(x); });
  table.Reals(kCeil, CHAINERX_LIBM(ceil));
  table.Reals(kFloor, CHAINERX_LIBM(floor));
  table.Reals(kTrunc, CHAINERX_LIBM(trunc));
  table.Reals(kRint, CHAINERX_LIBM(rint));
  table.Mixed(kExp2, [](Floats x) { return Exp2(x); }, CHAINERX_LIBM(exp2));
  table.Vectors(kExpm1, [](auto x) { return Expm1(x); });
  table.Mixed(kLog2, [](Floats x) { return Log2(x); }, CHAINERX_LIBM(log2));
  table.Mixed(kLog10, [](Floats x) { return Log10(x); }, CHAINERX_LIBM(log10));
  table.Mixed(kSin, [](Floats x) { return Sin(x); }, CHAINERX_LIBM(sin));
  table.Mixed(kCos, [](Floats x) { return Cos(x); }, CHAINERX_LIBM(cos));
  table.Mixed(kTan, [](Floats x) { return Tan(x); }, CHAINERX_LIBM(tan));
  table.Reals(kArcsin, CHAINERX_LIBM(asin));
  table.Reals(kArccos, CHAINERX_LIBM(acos));
  table.Reals(kArctan, CHAINERX_LIBM(atan));
  table.Reals(kArctan2, []<class T>(T a, T b) -> T { return __builtin_atan2(a, b); });
  table.Mixed(kSinh, [](Floats x) { return Sinh(x); }, CHAINERX_LIBM(sinh));
  table.Mixed(kCosh, [](Floats x) { return Cosh(x); }, CHAINERX_LIBM(cosh));
  table.Reals(kArcsinh, CHAINERX_LIBM(asinh));
  table.Reals(kArccosh, CHAINERX_LIBM(acosh));
  table.Reals(kArctanh, CHAINERX_LIBM(atanh));
  table.Reals(kErfc, CHAINERX_LIBM(erfc));
}

void AddActivations(Table& table) {
  using enum Elementwise;
  table.Vectors(kTanhGrad, [](auto gy, auto y) { return gy * (1 - y * y); });
  table.Vectors(kSigmoid, [](auto x) { return Sigmoid(x); });
  table.Vectors(kSigmoidGrad, [](auto gy, auto y) { return gy * y * (1 - y); });
  table.Vectors(kSoftplus,
                []<class V>(V x, V beta) { return (Max(V{}, x * beta) + Log1p(Exp(-Abs(x * beta)))) / beta; });
  table.Vectors(kRelu, []<class V>(V x) { return Max(V{}, x); });
  table.Vectors(kPassPositive, []<class V>(V gy, V x) { return x > 0 ? gy : V{}; });
  table.Vectors(kPassNonnegative, []<class V>(V gy, V x) { return x >= 0 ? gy : V{}; });
  table.Vectors(kLeakyRelu, [](auto x, auto slope) { return x >= 0 ? x : x * slope; });
  table.Vectors(kLeakyReluGrad, [](auto gy, auto x, auto slope) { return x >= 0 ? gy : gy * slope; });
  table.Vectors(kLeakyRectifyGrad, [](auto gy, auto x, auto slope) { return x > 0 ? gy : gy * slope; });
  table.Vectors(kClippedRelu, []<class V>(V x, V top) { return Min(top, Max(V{}, x)); });
  table.Vectors(kPassUnclipped, []<class V>(V gy, V x, V top) { return x > 0 ? (x < top ? gy : V{}) : V{}; });
  table.Vectors(kGelu, [](auto x) { return x * NormalCdf(x); });
  table.Vectors(kGeluGrad, []<class V>(V gy, V x) {
    return gy * (NormalCdf(x) + x * Exp(x * x / -2) * LaneOf<V>(0.3989422804014327));
  });
  table.Vectors(kGeluTanh, []<class V>(V x) { return x * Sigmoid(x * (kLinear<V> + kCubic<V> * x * x)); });
  table.Vectors(kGeluTanhGrad, []<class V>(V gy, V x) {
    const V s = Sigmoid(x * (kLinear<V> + kCubic<V> * x * x));
    return gy * (s + x * s * (1 - s) * (kLinear<V> + 3 * kCubic<V> * x * x));
  });
}

ElementwiseLoops MakeLoops() {
  Table table{};
  AddArithmetic(table);
  AddPredicates(table);
  AddMaths(table);
  AddActivations(table);
  return table;
}

}  // namespace

CHAINERX_DEFINE_LOOPS(ElementwiseLoops, MakeLoops())

}  // namespace chainerx

#include <math.h>

#include "kernels/elementwise_loops.h"
#include "kernels/simd/wide_maths.h"

namespace chainerx {
namespace {

inline Floats Absolute(Floats x) { return Abs(x); }
inline Doubles Absolute(Doubles x) { return Abs(x); }

#define CHAINERX_INTEGER_FORM(id, operands, ...)           \
  inline int64_t id(CHAINERX_DECLARE(int64_t, operands)) { \
    using T [[maybe_unused]] = int64_t;                    \
    __VA_ARGS__                                            \
  }
CHAINERX_INTEGER_FORMS(CHAINERX_INTEGER_FORM)

template <class V>
auto FirstItem(V v) {
  if constexpr (std::is_arithmetic_v<V>) {
    return v;
  } else {
    return v[0];
  }
}

// Each row as a function of items, or of vectors where its formula allows.
#define CHAINERX_FORMULA(id, name, takes, cost, operands, formula, doc)                   \
  template <class V, class T = decltype(FirstItem(V{}))>                                  \
  inline auto id(CHAINERX_DECLARE(V, operands))->std::remove_cvref_t<decltype(formula)> { \
    return formula;                                                                       \
  }
CHAINERX_ELEMENTWISE(CHAINERX_FORMULA)

// f(at(0)), f(at(0), at(1)) or f(at(0), at(1), at(2)).
template <int kArity, class F, class At>
[[gnu::always_inline]] inline auto Call(F f, At at) {
  if constexpr (kArity == 1) return f(at(0));
  if constexpr (kArity == 2) return f(at(0), at(1));
  if constexpr (kArity == 3) return f(at(0), at(1), at(2));
}

template <class F, class V>
constexpr bool kTakes = std::is_invocable_v<F, V> || std::is_invocable_v<F, V, V> || std::is_invocable_v<F, V, V, V>;

// A loop over a function of items, which the compiler vectorizes if it can.
template <class T, class F, int kArity, class Result = T>
void ScalarLoop(int64_t n, void* out, const void* const* in) {
  const void* const x[] = {in[0], in[kArity > 1], in[kArity - 1]};
  Result* y = static_cast<Result*>(out);
  CHAINERX_INDEPENDENT
  for (int64_t i = 0; i < n; ++i) y[i] = Call<kArity>(F{}, [&](int k) { return static_cast<const T*>(x[k])[i]; });
}

template <class T, class F, int kArity, bool kUnrolled = false>
[[gnu::noinline]] void VectorLoop(int64_t n, void* out, const void* const* in) {
  const void* const x[] = {in[0], in[kArity > 1], in[kArity - 1]};
  ForEachVector<T, kUnrolled>(n, [&](auto at) {
    at.store(static_cast<T*>(out), Call<kArity>(F{}, [&](int k) { return at.load(static_cast<const T*>(x[k])); }));
  });
}

// A long formula waits on its own results, unless several vectors go through it side by side.
template <class T, class F, int kArity>
[[gnu::flatten]] void InterleavedLoop(int64_t n, void* out, const void* const* in) {
  constexpr int kCount = 4;
  const T* x[] = {static_cast<const T*>(in[0]), static_cast<const T*>(in[kArity > 1]),
                  static_cast<const T*>(in[kArity - 1])};
  T* y = static_cast<T*>(out);
  for (; n >= kCount * kLanes<T>; n -= kCount * kLanes<T>, y += kCount * kLanes<T>) {
    Vec<T> results[kCount];
#pragma GCC unroll 4
    for (int i = 0; i < kCount; ++i) results[i] = Call<kArity>(F{}, [&](int k) { return Load(x[k] + i * kLanes<T>); });
#pragma GCC unroll 4
    for (int i = 0; i < kCount; ++i) Store(y + i * kLanes<T>, results[i]);
    for (const T*& operand : x) operand += kCount * kLanes<T>;
  }
  const void* const rest[] = {x[0], x[1], x[2]};
  VectorLoop<T, F, kArity>(n, y, rest);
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

template <Elementwise kOp, Dtype kDtype, class T, class F>
void AddLoops(ElementwiseLoops& loops) {
  constexpr int kArity = InfoOf(kOp).arity(), kRow = static_cast<int>(kOp), kColumn = static_cast<int>(kDtype);
  Loop& loop = loops.map[kRow][kColumn];
  if constexpr (InfoOf(kOp).takes == (IsFloat(kDtype) ? ElementwiseInfo::kIntegers : ElementwiseInfo::kFloats)) {
    loop = nullptr;
  } else if constexpr (IsPredicate(kOp)) {
    loop = ScalarLoop<T, F, kArity, uint8_t>;
  } else if constexpr (!IsFloat(kDtype)) {
    loop = ScalarLoop<T, F, kArity>;
  } else if constexpr (kOp >= Elementwise::kAdd && kOp <= Elementwise::kDivide) {
    loop = VectorLoop<T, F, kArity, true>;
    loops.repeating[kRow][kColumn][0] = RepeatingLoop<T, F, 0>;
    loops.repeating[kRow][kColumn][1] = RepeatingLoop<T, F, 1>;
#ifdef __F16C__
    loops.map[kRow][static_cast<int>(Dtype::kFloat16)] = HalfLoop<F>;
#endif
  } else if constexpr (kTakes<F, Vec<T>> && kIsa != Isa::kPortable && InfoOf(kOp).cost >= 4 && InfoOf(kOp).cost <= 8) {
    loop = InterleavedLoop<T, F, kArity>;
  } else if constexpr (kTakes<F, Vec<T>>) {
    loop = VectorLoop<T, F, kArity>;
  } else {
    loop = ScalarLoop<T, F, kArity>;
  }
}

template <Elementwise kOp, class F>
void AddRow(ElementwiseLoops& loops, F) {
  AddLoops<kOp, Dtype::kFloat32, float, F>(loops);
  AddLoops<kOp, Dtype::kFloat64, double, F>(loops);
  AddLoops<kOp, Dtype::kInt64, int64_t, F>(loops);
}

ElementwiseLoops MakeLoops() {
  ElementwiseLoops loops{};
#define CHAINERX_ADD_ROW(id, ...) \
  AddRow<Elementwise::k##id>(loops, [](auto... x) -> decltype(id(x...)) { return id(x...); });
  CHAINERX_ELEMENTWISE(CHAINERX_ADD_ROW)
  return loops;
}

}  // namespace

CHAINERX_DEFINE_LOOPS(ElementwiseLoops, MakeLoops())

}  // namespace chainerx

#include "kernels/elementwise_loops.h"
#include "kernels/simd/transpose.h"

namespace chainerx {
namespace {

// For `to` contiguous along its rows and `from` along its columns.
template <class T>
void MoveTransposed(int64_t rows, int64_t n, Plane to, Plane from) {
  constexpr int kSide = kLanes<T>;
  ForEachVector<T>(rows, [&](auto down) {
    ForEachVector<T>(n, [&](auto across) {
      Vec<T> square[kSide];
#pragma GCC unroll 16
      for (int j = 0; j < kSide; ++j) {
        square[j] = j < across.count ? down.load((const T*)(from.data + (across.index + j) * from.step)) : Vec<T>{};
      }
      TransposeVectors(square);
#pragma GCC unroll 16
      for (int i = 0; i < kSide; ++i) {
        if (i < down.count) across.store((T*)(to.data + (down.index + i) * to.row_step), square[i]);
      }
    });
  });
}

// For a source with a step of two items, as a stride of 2 leaves it. Nothing beyond a row's last item is read.
template <class T>
void MoveEveryOther(int64_t rows, int64_t n, Plane to, Plane from) {
  constexpr int kWidth = kLanes<T>;
  for (int64_t i = 0; i < rows; ++i, to.data += to.row_step, from.data += from.row_step) {
    ForEachVector<T>(n, [&](auto at) {
      const T* source = (const T*)from.data + 2 * at.index;
      const int64_t span = 2 * at.count - 1;
      const Vec<T> low = span >= kWidth ? Load(source) : Load(source, span);
      const Vec<T> high = span > kWidth ? Load(source + kWidth, span - kWidth) : Vec<T>{};
      at.store((T*)to.data, EveryOther<0>(low, high, std::make_integer_sequence<int, kWidth>()));
    });
  }
}

// Returns false, having done nothing, if vectors would not help.
template <class T>
bool MoveVectors(int64_t rows, int64_t n, Plane to, Plane from) {
  constexpr int64_t kSize = sizeof(T), kLongRow = 256;
  const int64_t offsets = (intptr_t)to.data | to.row_step | (intptr_t)from.data | from.row_step | from.step;
  if (offsets % kSize != 0 || to.step != kSize) return false;
  if (from.step == 0 || (from.step == kSize && n < kLongRow)) {
    for (int64_t i = 0; i < rows; ++i, to.data += to.row_step, from.data += from.row_step) {
      const T* source = (const T*)from.data;
      ForEachVector<T>(n, [&](auto at) { at.store((T*)to.data, from.step == 0 ? Splat(*source) : at.load(source)); });
    }
    return true;
  }
  if (kIsa != Isa::kPortable && from.step == 2 * kSize && 2 * n >= kLanes<T>) {
    MoveEveryOther<T>(rows, n, to, from);
    return true;
  }
  if (from.row_step != kSize || from.step == kSize || 2 * Min(rows, n) < kLanes<T>) return false;
  MoveTransposed<T>(rows, n, to, from);
  return true;
}

template <class T>
void Move(int64_t rows, int64_t n, Plane to, Plane from) {
  constexpr int64_t kSize = sizeof(T), kShortRow = 8, kStrip = 256;
  if constexpr (kSize >= 4) {
    if (MoveVectors<T>(rows, n, to, from)) return;
  }
  if (n < kShortRow && rows > n) {
    return Move<T>(n, rows, {to.data, to.step, to.row_step}, {from.data, from.step, from.row_step});
  }
  if (to.step == kSize && (from.step == kSize || from.step == 0)) {
    for (int64_t i = 0; i < rows; ++i, to.data += to.row_step, from.data += from.row_step) {
      if (from.step == kSize) {
        std::memcpy(to.data, from.data, n * kSize);
        continue;
      }
      T value;
      std::memcpy(&value, from.data, kSize);
      for (int64_t j = 0; j < n; ++j) std::memcpy(to.data + j * kSize, &value, kSize);
    }
    return;
  }
  // In strips, so that a cache line that several rows share is fetched once.
  const bool shared = Min(__builtin_llabs(to.row_step), __builtin_llabs(from.row_step)) < 64;
  for (int64_t first = 0, strip = shared ? kStrip : n; first < n; first += strip) {
    for (int64_t i = 0; i < rows; ++i) {
      char* target = to.data + i * to.row_step + first * to.step;
      const char* source = from.data + i * from.row_step + first * from.step;
#pragma GCC unroll 4
      for (int64_t left = Min(strip, n - first); left > 0; --left, target += to.step, source += from.step) {
        std::memcpy(target, source, kSize);
      }
    }
  }
}

}  // namespace

CHAINERX_DEFINE_LOOPS(MoveLoops, {{{}, Move<uint8_t>, Move<uint16_t>, {}, Move<uint32_t>, {}, {}, {}, Move<uint64_t>}})

}  // namespace chainerx

#pragma once

#include <cstdint>

// Routines that Python calls on the host, in place of those of NumPy and SciPy that are slow or keep to one thread.
// Arrays are contiguous, and T is float or double.

namespace chainerx {

template <class T>
void LogGamma(int64_t n, const T* x, T* y);
template <class T>
void Digamma(int64_t n, const T* x, T* y);

// Of each of `count` matrices of n by n, calculated in float64. Invert returns false if one of them is singular.
template <class T>
void Determinants(int64_t count, int64_t n, const T* a, T* y);
template <class T>
bool Invert(int64_t count, int64_t n, const T* a, T* y);

// For each of `count` rows of n, the places of its k largest or smallest items, the most extreme first. Equal items
// keep their order, and NaN counts as largest. T may also be int64_t.
template <class T>
void ArgTopK(int64_t count, int64_t n, int64_t k, bool largest, const T* x, int64_t* places);

// Whether n is a product of 2, 3, 5 and 7.
bool IsSmooth(int64_t n);
// The discrete Fourier transform of each of `count` rows of a smooth length n.
template <class T>
void Fourier(int64_t count, int64_t n, bool inverse, const T* real, const T* imag, T* real_out, T* imag_out);

template <class T>
struct FourierRows {
  int64_t n;
  const T* roots;  // The two parts of exp(-2 pi i j / n), for each j in turn.
  T scale;
  const T* x[2];
  T* y[2];
  // Unless it is 0, a transform is a column of a matrix this wide.
  int64_t x_width = 0, y_width = 0;
  const T* factors[2] = {};  // Like x, which they multiply first. Only columns have them.
};

template <class T>
struct HostLoops {
  void (*log_gamma)(int64_t n, const T* x, T* y);
  void (*digamma)(int64_t n, const T* x, T* y);
  // `work` holds n rows of `stride`, a multiple of 8. A singular matrix has no inverse, and returns false.
  T (*determinant)(int64_t n, const T* a, double* work, int64_t stride);
  bool (*invert)(int64_t n, const T* a, double* work, int64_t stride, int64_t* swaps, T* inverse);
  // `work` holds 4 n vectors.
  void (*fourier)(const FourierRows<T>& rows, int64_t begin, int64_t end, T* work);
};

}  // namespace chainerx

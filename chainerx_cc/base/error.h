#pragma once

#include <sstream>
#include <stdexcept>
#include <string>

namespace chainerx {

template <class... Parts>
[[gnu::cold, gnu::noinline]] std::string Text(const Parts&... parts) {
  std::ostringstream stream;
  (stream << ... << parts);
  return stream.str();
}

// Each kind becomes the Python exception of the same name.
enum class ErrorKind { kChainerx, kBackend, kContext, kDevice, kDimension, kDtype, kGradient, kIndex, kValue };

class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
  ErrorKind kind() const { return kind_; }

 private:
  ErrorKind kind_;
};

template <ErrorKind Kind>
struct ErrorOf : Error {
  template <class... Parts>
  explicit ErrorOf(const Parts&... parts) : Error(Kind, Text(parts...)) {}
};

using ChainerxError = ErrorOf<ErrorKind::kChainerx>;
using BackendError = ErrorOf<ErrorKind::kBackend>;
using ContextError = ErrorOf<ErrorKind::kContext>;
using DeviceError = ErrorOf<ErrorKind::kDevice>;
using DimensionError = ErrorOf<ErrorKind::kDimension>;
using DtypeError = ErrorOf<ErrorKind::kDtype>;
using GradientError = ErrorOf<ErrorKind::kGradient>;
using IndexError = ErrorOf<ErrorKind::kIndex>;
using ValueError = ErrorOf<ErrorKind::kValue>;

}  // namespace chainerx

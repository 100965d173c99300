#pragma once

#include <string>
#include <tuple>
#include <variant>

#include "autograd/node.h"
#include "kernels/iterator.h"
#include "kernels/window.h"
#include "ops/key.h"

// Operations as data. Each has a descriptor, and opens a scope in which a tracer can see it:
//
//   const OpDef kTakeOp = Describe<Take>("take", "a indices axis");
//   Array Take(const Array& a, const Array& indices, int64_t axis) {
//     OpScope op(kTakeOp, a, indices, axis);
//     ...
//     return op.Done(y);
//   }
//
// Scopes nest, so the parts of an operation show. A gradient rule must be written in operations, and not in raw views
// or launches, unless Saved::differentiable() is false.

namespace chainerx {

using Argument = std::variant<std::monostate, Array, Arrays, Scalar, Ints, Dtype, Key, Window, std::string, Device*>;

struct OpDef {
  // What a consumer may assume without knowing the operation.
  enum Tag : unsigned {
    kElementwise = 1,  // Its arrays broadcast, and each item of the result depends on one item of each.
    kLinear = 2,       // In its float arrays together.
    kView = 4,         // It only rearranges items, and may share memory with its input.
    kReduction = 8,    // It combines the items along `axes` or `axis`.
    kProduct = 16,     // A matrix product or a convolution.
    kWrites = 32,      // It changes some of the arrays that it is given.
  };

  const char* name;
  const char* parameters;  // Their names, each followed by ? if it may be absent.
  unsigned tags;
  Arrays (*run)(const OpDef& op, List<Argument> arguments);
};

namespace internal {

[[noreturn]] void RefuseArguments(const OpDef& op);

template <class T>
Argument ToArgument(const T& value) {
  if constexpr (std::is_arithmetic_v<T>) {
    return Scalar(value);
  } else if constexpr (std::is_same_v<T, Operand>) {
    return value.array ? Argument(value.array) : value.scalar;
  } else if constexpr (std::is_same_v<T, Array>) {
    return value ? Argument(value) : Argument();
  } else if constexpr (std::is_same_v<T, List<Array>>) {
    return Arrays(value.begin(), value.end());
  } else if constexpr (std::is_same_v<T, Device>) {
    return const_cast<Device*>(&value);
  } else if constexpr (std::is_same_v<T, const char*>) {
    return std::string(value);
  } else if constexpr (requires { value.has_value(); }) {
    return value ? ToArgument(*value) : Argument();
  } else {
    return value;
  }
}

// What holds a parameter's value: a list needs an owner, and a device is not copied.
template <class T>
using Held = std::conditional_t<std::is_same_v<T, List<Array>>, Arrays,
                                std::conditional_t<std::is_same_v<T, Device>, Device&, T>>;

template <class T>
Held<T> FromArgument(const OpDef& op, const Argument& argument) {
  const bool absent = std::holds_alternative<std::monostate>(argument);
  if constexpr (std::is_arithmetic_v<T>) {
    return FromArgument<Scalar>(op, argument).template as<T>();
  } else if constexpr (std::is_same_v<T, Operand>) {
    const Array* array = std::get_if<Array>(&argument);
    return array != nullptr ? Operand(*array) : Operand(FromArgument<Scalar>(op, argument));
  } else if constexpr (std::is_same_v<T, List<Array>>) {
    return FromArgument<Arrays>(op, argument);
  } else if constexpr (std::is_same_v<T, Device>) {
    return *FromArgument<Device*>(op, argument);
  } else if constexpr (requires(T value) { value.has_value(); }) {
    return absent ? T() : T(FromArgument<typename T::value_type>(op, argument));
  } else {
    if (const T* value = std::get_if<T>(&argument)) return T(*value);
    if constexpr (std::is_same_v<T, Key>) return KeyOf(FromArgument<Ints>(op, argument));
    if (!absent || !std::is_same_v<T, Array>) RefuseArguments(op);
    return T();
  }
}

template <class Result, class... Parameters>
Arrays Run(Result (*function)(Parameters...), const OpDef& op, List<Argument> arguments) {
  if (arguments.size() != sizeof...(Parameters)) RefuseArguments(op);
  return [&]<size_t... I>(std::index_sequence<I...>) -> Arrays {
    if constexpr (std::is_void_v<Result>) {
      function(FromArgument<std::remove_cvref_t<Parameters>>(op, arguments[I])...);
      return {};
    } else {
      return {function(FromArgument<std::remove_cvref_t<Parameters>>(op, arguments[I])...)};
    }
  }(std::index_sequence_for<Parameters...>{});
}

}  // namespace internal

template <auto kFunction>
constexpr OpDef Describe(const char* name, const char* parameters, unsigned tags = 0) {
  return {name, parameters, tags,
          [](const OpDef& op, List<Argument> arguments) { return internal::Run(kFunction, op, arguments); }};
}

// An observer that also sees operations. Each OnEnter is matched by one OnExit, whose results are null if it threw.
class Tracer : public Observer {
 public:
  virtual void OnEnter(const OpDef& op, List<Argument> arguments) = 0;
  virtual void OnExit(const List<Array>* results) = 0;
};

// Makes the array a new value for tracers: see ArrayBody::label.
void Relabel(const Array& array);

class OpScope {
 public:
  template <class... Args>
  explicit OpScope(const OpDef& op, const Args&... args) : op_(op) {
    if (IsTracing()) [[unlikely]]
      Enter({internal::ToArgument(args)...});
  }
  OpScope(const OpDef& op, List<Operand> operands);
  OpScope(const OpScope&) = delete;
  ~OpScope() {
    if (tracer_ != nullptr) [[unlikely]]
      tracer_->OnExit(nullptr);
  }

  Array Done(Array result) {
    if (tracer_ != nullptr) [[unlikely]]
      Exit(List<Array>(&result, 1));
    return result;
  }
  Arrays Done(Arrays results = {}) {
    if (tracer_ != nullptr) [[unlikely]]
      Exit(results);
    return results;
  }

  // Done, for a primitive: it also records the gradient rule, as Recorded does.
  template <class Rule>
  Array Done(List<Array> inputs, Array result, Keep keep, Rule rule) {
    return Done(Recorded(op_.name, inputs, std::move(result), keep, std::move(rule)));
  }

 private:
  void Enter(List<Argument> arguments);
  void Exit(List<Array> results);

  const OpDef& op_;
  Tracer* tracer_ = nullptr;
  uint64_t first_label_ = 0;
  SmallVector<const ArrayBody*, 4> given_;
};

}  // namespace chainerx

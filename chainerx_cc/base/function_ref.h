#pragma once

#include <type_traits>
#include <utility>

namespace chainerx {

template <class Signature>
class FunctionRef;

// A borrowed callable: unlike std::function, it never allocates and must not outlive its target.
template <class Result, class... Args>
class FunctionRef<Result(Args...)> {
 public:
  template <class F>
    requires(!std::is_same_v<F, FunctionRef> && std::is_invocable_v<const F&, Args...>)
  FunctionRef(const F& target)
      : target_(&target), call_([](const void* f, Args... args) -> Result {
          return (*static_cast<const F*>(f))(std::forward<Args>(args)...);
        }) {}

  Result operator()(Args... args) const { return call_(target_, std::forward<Args>(args)...); }

 private:
  const void* target_;
  Result (*call_)(const void*, Args...);
};

}  // namespace chainerx

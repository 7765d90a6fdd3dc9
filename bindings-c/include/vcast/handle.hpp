// Ownership of the C ABI's objects.
#pragma once

#include <memory>
#include <mutex>

#include "error.hpp"

namespace vcast::detail {

/// Owns a C object. Guards such as Claim share it, so that it outlives the memory that they lend.
template <class Raw> class Handle {
public:
  Handle() = default;
  Handle(Handle &&) noexcept = default;
  Handle &operator=(Handle &&) noexcept = default;

  /// Calls a C function whose last parameter is the new object.
  template <class Make, class... Arguments>
  static Handle make(void (*free)(Raw *), Make function, Arguments... arguments) {
    Handle handle = empty(free);
    check(function(arguments..., handle.output()));
    return handle;
  }

  /// A handle to fill through output().
  static Handle empty(void (*free)(Raw *)) { return Handle(std::make_shared<Owner>(free)); }

  Raw **output() { return &owner().raw; }
  Handle share() const { return Handle(owner_); }
  std::shared_ptr<void> keep_alive() const { return owner_; }
  explicit operator bool() const noexcept { return owner_ != nullptr; }

  /// The object, for a function that any threads may call at once.
  Raw *get() const { return owner().raw; }

  /// Calls a function whose first parameter is the object, once no other thread is in such a call.
  template <class Function, class... Arguments> auto call(Function function, Arguments... arguments) const {
    Owner &held = owner();
    const std::lock_guard<std::mutex> turn(held.mutex);
    return function(held.raw, arguments...);
  }

private:
  struct Owner {
    explicit Owner(void (*function)(Raw *)) : free(function) {}
    ~Owner() { free(raw); }

    Raw *raw = nullptr;
    void (*free)(Raw *);
    std::mutex mutex;
  };

  explicit Handle(std::shared_ptr<Owner> shared) : owner_(std::move(shared)) {}

  Owner &owner() const {
    if (!owner_) throw Error(ErrorCode::state, "this object was moved from, or has ended; use a live one");
    return *owner_;
  }

  std::shared_ptr<Owner> owner_;
};

} // namespace vcast::detail

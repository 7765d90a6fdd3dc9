// The exceptions.
#pragma once

#include <stdexcept>
#include <string>
#include <utility>

#include "../vcast.h"
#include "enums.hpp"

namespace vcast {

/// Any failure. what() gives the cause and the remedy.
class Error : public std::runtime_error {
public:
  Error(ErrorCode code, const std::string &text) : std::runtime_error(text), code_(code) {}

  ErrorCode code() const noexcept { return code_; }

private:
  ErrorCode code_;
};

/// The node cannot be in one of its groups. Its other groups go on.
class Refused : public Error {
public:
  Refused(const std::string &text, std::string group, Reason reason)
      : Error(ErrorCode::refused, text), group_(std::move(group)), reason_(reason) {}

  const std::string &group() const noexcept { return group_; }
  Reason reason() const noexcept { return reason_; }

private:
  std::string group_;
  Reason reason_;
};

namespace detail {

inline void check(vcast_result result) {
  if (result != VCAST_OK) throw Error(static_cast<ErrorCode>(result), vcast_last_error());
}

/// Like check(), but returns false for the one error that the caller expects.
inline bool succeeded(vcast_result result, vcast_result expected) {
  if (result == expected) return false;
  check(result);
  return true;
}

} // namespace detail
} // namespace vcast

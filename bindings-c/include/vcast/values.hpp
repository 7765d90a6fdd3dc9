// The plain values that calls take and give.
#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <map>
#include <string_view>
#include <vector>

#include "error.hpp"

namespace vcast {

/// Bytes that belong to someone else.
using Bytes = std::string_view;
/// Names a message that this node sent.
using Ticket = vcast_ticket;
using Counters = std::map<std::string, std::uint64_t>;

/// Any std::chrono duration, or vcast::forever. One that is zero or negative never waits.
class Timeout {
public:
  /// No limit.
  constexpr Timeout() = default;

  template <class Rep, class Period> constexpr Timeout(std::chrono::duration<Rep, Period> limit) {
    // The comparison is in floating point, since a duration such as hours::max() overflows in nanoseconds.
    const double count = std::chrono::duration<double, std::nano>(limit).count();
    if (count < 9e18) nanoseconds_ = count > 0 ? static_cast<std::int64_t>(count) : 0;
  }

  constexpr std::int64_t nanoseconds() const noexcept { return nanoseconds_; }

private:
  std::int64_t nanoseconds_ = VCAST_FOREVER;
};

inline constexpr Timeout forever{};
inline constexpr Timeout no_wait{std::chrono::seconds(0)};

constexpr JoinFlag operator|(JoinFlag left, JoinFlag right) {
  return static_cast<JoinFlag>(static_cast<std::uint32_t>(left) | static_cast<std::uint32_t>(right));
}

/// One life of a named process in a group.
struct Member {
  std::string name;
  /// Tells this life from earlier and later ones under the same name.
  std::array<std::uint8_t, 16> incarnation{};

  friend bool operator==(const Member &left, const Member &right) { return left.incarnation == right.incarnation; }
  friend bool operator!=(const Member &left, const Member &right) { return !(left == right); }
};

namespace detail {

template <class Enum> constexpr std::uint32_t number(Enum value) { return static_cast<std::uint32_t>(value); }

inline const char *c_string(const std::string &text) {
  if (text.find('\0') != std::string::npos) throw Error(ErrorCode::argument, "a string holds a NUL; remove it");
  return text.c_str();
}

inline Bytes bytes(vcast_bytes raw) { return {reinterpret_cast<const char *>(raw.data), raw.len}; }

template <class Raw> Member member(const Raw &raw) {
  Member copy{raw.name};
  std::copy_n(raw.incarnation, copy.incarnation.size(), copy.incarnation.begin());
  return copy;
}

inline std::vector<Member> members(const vcast_member *first, std::size_t count) {
  std::vector<Member> copies;
  for (std::size_t i = 0; i < count; i++) copies.push_back(member(first[i]));
  return copies;
}

/// `read` is one of the C functions that give counters, less its handle.
template <class Read> Counters counters(Read read) {
  std::size_t count = 0;
  check(read(nullptr, 0, &count));
  std::vector<vcast_counter> raw(count);
  check(read(raw.data(), raw.size(), &count));
  Counters named;
  for (const vcast_counter &counter : raw) named[counter.name] = counter.value;
  return named;
}

} // namespace detail
} // namespace vcast

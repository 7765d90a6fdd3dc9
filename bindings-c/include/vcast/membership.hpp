// A group as it is seen from outside.
#pragma once

#include <optional>

#include "values.hpp"

namespace vcast {

/// The condition of one member, as of its latest heartbeat. vcast_member_info describes the fields.
struct MemberInfo {
  Member member;
  std::string address;
  std::optional<std::string> version;
  std::uint64_t unread_bytes;
  std::chrono::nanoseconds stuck_for;
  std::optional<std::uint64_t> lag;
  std::optional<bool> voter;
  bool reachable;
  bool has_state;
  bool syncing;
  bool holds_token;
  bool holds_back;
  bool leader;
};

/// A group's latest view and the condition of its members, oldest first.
struct Membership {
  std::uint64_t lineage;
  std::uint32_t number;
  bool has_quorum;
  std::size_t floor;
  std::vector<MemberInfo> members;
};

namespace detail {

inline MemberInfo member_info(const vcast_member_info &raw) {
  return {member(raw),
          raw.address,
          raw.version ? std::optional<std::string>(raw.version) : std::nullopt,
          raw.unread_bytes,
          std::chrono::nanoseconds(raw.stuck_ns),
          raw.lag < 0 ? std::nullopt : std::optional<std::uint64_t>(raw.lag),
          raw.voter < 0 ? std::nullopt : std::optional<bool>(raw.voter != 0),
          raw.reachable,
          raw.has_state,
          raw.syncing,
          raw.holds_token,
          raw.holds_back,
          raw.leader};
}

inline Membership membership(const vcast_membership *handle) {
  const vcast_membership_info *raw = nullptr;
  check(vcast_membership_get(handle, &raw));
  Membership copy{raw->lineage, raw->number, raw->has_quorum, raw->floor, {}};
  for (std::size_t i = 0; i < raw->member_count; i++) copy.members.push_back(member_info(*raw->members[i]));
  return copy;
}

} // namespace detail
} // namespace vcast

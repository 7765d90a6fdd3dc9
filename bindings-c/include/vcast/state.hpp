// The writing of a group's state.
#pragma once

#include "handle.hpp"
#include "values.hpp"

namespace vcast {

/// Takes the group's state, for a joiner or a journal's snapshot. Unless it is finished, it is discarded.
class StateWriter {
public:
  explicit StateWriter(detail::Handle<vcast_state_writer> writer) : writer_(std::move(writer)) {}

  /// Writes all of `state`. Throws ErrorCode::cancelled if the joiner or this member has departed.
  void write(Bytes state) {
    while (!state.empty()) state.remove_prefix(write_some(state, forever));
  }

  /// Writes the start of `state`, and returns how many bytes that is: 0 if there is no room within the time-out.
  std::size_t write_some(Bytes state, Timeout timeout) {
    std::size_t written = 0;
    const vcast_result result =
        writer_.call(vcast_state_writer_write, state.data(), state.size(), timeout.nanoseconds(), &written);
    return detail::succeeded(result, VCAST_ERROR_FULL) ? written : 0;
  }

  /// Marks the end of the state, and makes a snapshot durable.
  void finish() { detail::check(writer_.call(vcast_state_writer_finish)); }

private:
  detail::Handle<vcast_state_writer> writer_;
};

} // namespace vcast

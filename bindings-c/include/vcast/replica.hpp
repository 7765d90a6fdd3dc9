// Runs a machine: as a replica, or offline.
#pragma once

#include "handle.hpp"
#include "machine.hpp"

namespace vcast {

using ReplicaStatus = vcast_replica_status;

/// One replica of a machine. One thread runs it, and any may call the rest. Destroying it leaves the group.
class Replica {
public:
  /// Runs the machine until the replica is stopped, or its node is closed. The machine must be in its first state.
  /// Throws ErrorCode::halted if it throws or diverges, and ErrorCode::refused if the replica cannot be in its group.
  void run(Machine &machine) {
    const auto running = handle_.share();
    detail::MachineCall call(machine);
    call.finish(vcast_replica_run(running.get(), detail::MachineCall::callback, &call));
  }

  /// Like run(), but waits at most the time-out for work, and does one batch. Returns false once it has stopped.
  bool step(Machine &machine, Timeout timeout) {
    const auto running = handle_.share();
    detail::MachineCall call(machine);
    const vcast_result result =
        vcast_replica_step(running.get(), detail::MachineCall::callback, &call, timeout.nanoseconds());
    if (result == VCAST_ERROR_CLOSED) return false;
    call.finish(result);
    return true;
  }

  /// Has the replica hand over if it leads, and leave its group. run() then returns.
  void stop() { detail::check(vcast_replica_stop(handle_.get())); }

  ReplicaStatus status() const {
    ReplicaStatus latest{};
    detail::check(vcast_replica_get_status(handle_.get(), &latest));
    return latest;
  }

  void request_snapshot() { detail::check(vcast_replica_request_snapshot(handle_.get())); }
  void force() { detail::check(vcast_replica_force(handle_.get())); }

  void add_voter(const std::string &name) {
    detail::check(vcast_replica_add_voter(handle_.get(), detail::c_string(name)));
  }

  void remove_voter(const std::string &name) {
    detail::check(vcast_replica_remove_voter(handle_.get(), detail::c_string(name)));
  }

private:
  friend class Node;
  explicit Replica(detail::Handle<vcast_replica> handle) : handle_(std::move(handle)) {}

  detail::Handle<vcast_replica> handle_;
};

struct Replayed {
  /// The last entry that was applied.
  std::uint64_t index = 0;
  /// An entry by which the machine had not done what a majority of the replicas did, or 0.
  std::uint64_t diverged_at = 0;
};

/// Applies the committed entries in a replica's directory to a machine, offline, up to an index.
inline Replayed replay(const std::string &directory, Machine &machine, std::uint64_t until = UINT64_MAX) {
  Replayed end;
  detail::MachineCall call(machine);
  call.finish(vcast_replay(detail::c_string(directory), until, detail::MachineCall::callback, &call, &end.index,
                           &end.diverged_at));
  return end;
}

} // namespace vcast

// Members that answer requests, and the processes that use a group without being in it.
#pragma once

#include "events.hpp"

namespace vcast {

/// Follows a group's views and messages through one of its members. It cannot hold the group up.
class Listener {
public:
  /// Starts to leave. Left is the group's last event, and the calls still open by then end as in doubt.
  void leave() { detail::check(vcast_service_leave(handle_.get())); }

  Counters counters() const {
    return detail::counters([this](auto... rest) { return vcast_service_counters(handle_.get(), rest...); });
  }

protected:
  friend class Node;
  explicit Listener(detail::Handle<vcast_service> handle) : handle_(std::move(handle)) {}

  detail::Handle<vcast_service> handle_;
};

/// Calls a service through one of its members, and through another if that one fails.
class Client : protected Listener {
public:
  using Listener::counters;
  using Listener::leave;

  /// Multicasts a request, and returns the number that its Answer event will have, within the time-out.
  /// It never waits: it throws ErrorCode::full if too many calls are open, and a Writable event follows.
  std::uint64_t call(Bytes request, Collect collect, Timeout timeout, Order order = Order::safe) {
    std::uint64_t number = 0;
    detail::check(vcast_service_call(handle_.get(), detail::number(order), request.data(), request.size(),
                                     detail::number(collect), timeout.nanoseconds(), &number));
    return number;
  }

protected:
  friend class Node;
  using Listener::Listener;
};

/// A member of a group that answers requests.
class Service : public Client {
public:
  /// Replies once to a request. It never waits, but can throw ErrorCode::full.
  void reply(const Request &request, Bytes reply) {
    detail::check(vcast_service_reply(handle_.get(), &request.token, reply.data(), reply.size()));
  }

  /// Multicasts a plain message. It never waits, but can throw ErrorCode::full.
  Ticket send(Bytes message, Order order = Order::total) {
    Ticket ticket{};
    detail::check(
        vcast_service_send_with_ticket(handle_.get(), detail::number(order), message.data(), message.size(), &ticket));
    return ticket;
  }

  /// See Group::wait_stable().
  bool wait_stable(Ticket ticket, Timeout timeout = forever) const {
    return detail::succeeded(vcast_service_wait_stable(handle_.get(), &ticket, timeout.nanoseconds()),
                             VCAST_ERROR_TIMED_OUT);
  }

  /// See Group::force().
  void force() { detail::check(vcast_service_force(handle_.get())); }

private:
  friend class Node;
  using Client::Client;
};

} // namespace vcast

// A node: one engine, one queue of events, and any number of groups.
#pragma once

#include "config.hpp"
#include "journal.hpp"
#include "membership.hpp"
#include "receive.hpp"
#include "replica.hpp"
#include "senders.hpp"
#include "service.hpp"
#include "session.hpp"

namespace vcast {

/// What a node chose and was granted.
struct NodeInfo {
  std::string name;
  std::string interface;
  std::string address;
  std::string transport;
  std::size_t socket_buffer;
  std::size_t max_datagram;
  bool multicast;
};

/// A process's presence on the network. Its destructor closes it, but only close() tells whether that lost anything.
class Node {
public:
  explicit Node(const Config &config = Config(), Mode mode = Mode::thread) {
    detail::check(config.handle_.call(vcast_node_open, detail::number(mode), node_.output(), events_.output()));
    decoder_->lease->owner = events_.keep_alive();
  }

  Node(Node &&) noexcept = default;

  Node &operator=(Node other) noexcept {
    std::swap(node_, other.node_);
    std::swap(events_, other.events_);
    std::swap(decoder_, other.decoder_);
    return *this;
  }

  ~Node() {
    if (node_) vcast_node_close(node_.get());
  }

  /// Starts to join or found a group, and returns at once. Messages sent before its first view wait for that.
  ///
  /// `founders` is how many processes must meet before they found a group that does not exist yet: give its full
  /// size, or 1 to say "create it".
  Group join(const std::string &name, std::uint32_t founders, JoinFlag flags = {}) {
    return Group(open(vcast_group_free, vcast_node_join, name, founders, detail::number(flags)));
  }

  /// Like join(), for a journaled group. The founders are its first voters.
  Group join(const std::string &name, std::uint32_t founders, const Journal &journal) {
    return Group(open(vcast_group_free, vcast_node_join_journal, name, detail::describe(journal, founders).get()));
  }

  /// Starts a replica of a machine. Call Replica::run() next.
  Replica replicate(const std::string &name, std::uint32_t founders, const Journal &journal) {
    return Replica(open(vcast_replica_free, vcast_node_replicate, name, detail::describe(journal, founders).get()));
  }

  /// Opens a session with the replicas of a group, and returns at once. Commands wait for a leader.
  Session session(const std::string &name) { return Session(open(vcast_session_free, vcast_node_session, name)); }

  /// Like join(), for a group whose members all answer requests.
  Service serve(const std::string &name, std::uint32_t founders, JoinFlag flags = {}) {
    return Service(open(vcast_service_free, vcast_node_serve, name, founders, detail::number(flags)));
  }

  /// Starts to look for a member of a service, and returns at once. Calls wait for one.
  Client connect(const std::string &name) { return Client(open(vcast_service_free, vcast_node_connect, name)); }

  /// Follows a group from outside: a view, optionally the state as of then, and every later message and view.
  Listener listen(const std::string &name, bool with_state = false) {
    return Listener(open(vcast_service_free, vcast_node_listen, name, with_state));
  }

  /// Follows a journaled group from outside, from the entry with this index on.
  Listener listen_from(const std::string &name, std::uint64_t index) {
    return Listener(open(vcast_service_free, vcast_node_listen_from, name, index));
  }

  /// Opens a topic only to publish to it.
  Topic publish(const std::string &name) { return Topic(open(vcast_topic_free, vcast_node_publish, name)); }

  /// Subscribes to a topic. The handle can publish too, and the node is handed its own messages.
  Topic subscribe(const std::string &name, Start start = Start::live) {
    return Topic(open(vcast_topic_free, vcast_node_subscribe, name, detail::number(start)));
  }

  /// Waits for the next event of any group. Throws Refused, or ErrorCode::closed after the last event of a closed node.
  Event receive() { return *receive(forever); }

  /// The next event, if there is one within the time-out.
  std::optional<Event> receive(Timeout timeout) { return events_.call(detail::receive, decoder_.get(), false, timeout); }

  /// Like receive(), but Messages are not copied. Their bytes end with the node's next receive, on any thread: after
  /// that, Messages throws when it is asked for any, and a Bytes that it gave before must not be read.
  std::optional<Event> receive_in_place(Timeout timeout = forever) {
    return events_.call(detail::receive, decoder_.get(), true, timeout);
  }

  /// A descriptor for poll() or epoll, never to be read or closed. When it is readable, call receive(no_wait) until
  /// that gives nothing.
  int fd() {
    int descriptor = -1;
    detail::check(events_.call(vcast_events_fd, &descriptor));
    return descriptor;
  }

  /// Runs one duty cycle of an inline node, pausing for at most the time-out if it is idle.
  void poll(Timeout timeout = no_wait) { detail::check(vcast_node_poll(node_.get(), timeout.nanoseconds())); }

  /// Asks a group for its members and their condition, without joining it. Throws ErrorCode::timed_out if none answers.
  Membership members(const std::string &group, Timeout timeout) {
    return detail::membership(open(vcast_membership_free, vcast_node_members, group, timeout.nanoseconds()).get());
  }

  /// Has a group go on without the named member, which does not join again by itself, and waits for that view.
  void evict(const std::string &group, const std::string &member, Timeout timeout) {
    detail::check(
        vcast_node_evict(node_.get(), detail::c_string(group), detail::c_string(member), timeout.nanoseconds()));
  }

  NodeInfo info() const {
    const vcast_info *raw = nullptr;
    detail::check(vcast_node_info(node_.get(), &raw));
    return {raw->name,          raw->interface,    raw->address,  raw->transport,
            raw->socket_buffer, raw->max_datagram, raw->multicast};
  }

  /// The counters that belong to no group.
  Counters counters() const {
    return detail::counters([this](auto... rest) { return vcast_node_counters(node_.get(), rest...); });
  }

  /// Leaves every group, after the messages sent so far, and stops. Any thread may call it, any number of times.
  ///
  /// It ends the waits of other threads, and the events up to then can still be read. It throws ErrorCode::in_doubt
  /// if a message may not have reached its group.
  void close() { detail::check(vcast_node_close(node_.get())); }

private:
  template <class Raw, class Make, class... Arguments>
  detail::Handle<Raw> open(void (*free)(Raw *), Make make, const std::string &name, Arguments... arguments) {
    return detail::Handle<Raw>::make(free, make, node_.get(), detail::c_string(name), arguments...);
  }

  detail::Handle<vcast_node> node_ = detail::Handle<vcast_node>::empty(vcast_node_free);
  detail::Handle<vcast_events> events_ = detail::Handle<vcast_events>::empty(vcast_events_free);
  std::unique_ptr<detail::Decoder> decoder_ = std::make_unique<detail::Decoder>();
};

} // namespace vcast

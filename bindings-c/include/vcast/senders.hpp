// Groups and topics, and the claims that write their messages in place.
#pragma once

#include <optional>

#include "state.hpp"

namespace vcast {
namespace detail {

template <class Raw> struct SenderCalls;

template <> struct SenderCalls<vcast_group> {
  static constexpr auto send = vcast_group_send;
  static constexpr auto send_batch = vcast_group_send_batch;
  static constexpr auto claim = vcast_group_claim;
  static constexpr auto commit = vcast_group_commit;
  static constexpr auto abandon = vcast_group_abandon;
  static constexpr auto max_message = vcast_group_max_message;
  static constexpr auto counters = vcast_group_counters;
  static constexpr auto leave = vcast_group_leave;
};

template <> struct SenderCalls<vcast_topic> {
  static constexpr auto send = vcast_topic_send;
  static constexpr auto send_batch = vcast_topic_send_batch;
  static constexpr auto claim = vcast_topic_claim;
  static constexpr auto commit = vcast_topic_commit;
  static constexpr auto abandon = vcast_topic_abandon;
  static constexpr auto max_message = vcast_topic_max_message;
  static constexpr auto counters = vcast_topic_counters;
  static constexpr auto leave = vcast_topic_leave;
};

template <class Raw> class Sender;

} // namespace detail

/// Room for one message, which starts with arbitrary bytes. Unless it is committed, nothing is sent.
/// While it is open, any other call on its group or topic throws.
template <class Raw> class [[nodiscard]] Claim {
public:
  Claim(Claim &&) noexcept = default;

  ~Claim() {
    if (sender_) sender_.call(detail::SenderCalls<Raw>::abandon);
  }

  /// The bytes, with no particular alignment. After the commit there are none.
  char *data() noexcept { return sender_ ? data_ : nullptr; }
  std::size_t size() const noexcept { return sender_ ? size_ : 0; }

  Ticket commit() {
    Ticket ticket{};
    const detail::Handle<Raw> sender = std::move(sender_);
    detail::check(sender.call(detail::SenderCalls<Raw>::commit, &ticket));
    return ticket;
  }

private:
  friend class detail::Sender<Raw>;

  Claim(detail::Handle<Raw> sender, char *data, std::size_t size)
      : sender_(std::move(sender)), data_(data), size_(size) {}

  detail::Handle<Raw> sender_;
  char *data_;
  std::size_t size_;
};

namespace detail {

/// What groups and topics share. In its templates, `order` is one number for a group, and nothing for a topic.
template <class Raw> class Sender {
public:
  /// The size of the largest message: half a ring.
  std::size_t max_message() const {
    std::size_t size = 0;
    check(handle_.call(Calls::max_message, &size));
    return size;
  }

  Counters counters() const {
    return detail::counters([this](auto... rest) { return handle_.call(Calls::counters, rest...); });
  }

  /// Starts to leave, after the messages sent so far. Left is the last event under this name.
  void leave() { check(handle_.call(Calls::leave)); }

protected:
  using Calls = SenderCalls<Raw>;

  explicit Sender(Handle<Raw> handle) : handle_(std::move(handle)) {}

  template <class... Number> Ticket send_in(Bytes message, Timeout timeout, Number... order) {
    Ticket ticket{};
    check(handle_.call(Calls::send, order..., message.data(), message.size(), timeout.nanoseconds(), &ticket));
    return ticket;
  }

  template <class... Number> std::optional<Ticket> try_send_in(Bytes message, Number... order) {
    Ticket ticket{};
    const vcast_result result = handle_.call(Calls::send, order..., message.data(), message.size(), 0, &ticket);
    return succeeded(result, VCAST_ERROR_FULL) ? std::optional(ticket) : std::nullopt;
  }

  template <class Range, class... Number>
  std::size_t send_batch_in(const Range &messages, Timeout timeout, Number... order) {
    std::vector<vcast_bytes> spans;
    for (const Bytes message : messages) {
      spans.push_back({reinterpret_cast<const std::uint8_t *>(message.data()), message.size()});
    }
    std::size_t sent = 0;
    check(handle_.call(Calls::send_batch, order..., spans.data(), spans.size(), timeout.nanoseconds(), &sent, nullptr));
    return sent;
  }

  template <class... Number> Claim<Raw> claim_in(std::size_t size, Timeout timeout, Number... order) {
    std::uint8_t *data = nullptr;
    check(handle_.call(Calls::claim, order..., size, timeout.nanoseconds(), &data));
    return Claim<Raw>(handle_.share(), reinterpret_cast<char *>(data), size);
  }

  Handle<Raw> handle_;
};

} // namespace detail

/// Sends to one group. Destroying it does not leave the group.
class Group : public detail::Sender<vcast_group> {
public:
  /// Multicasts a copy of a message, or throws ErrorCode::full if there is no room within the time-out.
  ///
  /// Unread messages take up that room, so it also throws that early while events are pending and no other thread is
  /// receiving: read events, and send again.
  Ticket send(Bytes message, Order order = Order::total, Timeout timeout = forever) {
    return send_in(message, timeout, detail::number(order));
  }

  /// Like send(), but gives nothing if there is no room now. A Writable event then follows.
  std::optional<Ticket> try_send(Bytes message, Order order = Order::total) {
    return try_send_in(message, detail::number(order));
  }

  /// Sends the first few of a container of messages, and returns how many. It waits and throws only for the first.
  template <class Range>
  std::size_t send_batch(const Range &messages, Order order = Order::total, Timeout timeout = forever) {
    return send_batch_in(messages, timeout, detail::number(order));
  }

  /// Reserves room to write a message in place. It waits and throws as send() does.
  Claim<vcast_group> claim(std::size_t size, Order order = Order::total, Timeout timeout = forever) {
    return claim_in(size, timeout, detail::number(order));
  }

  /// Whether every member holds the message within the time-out. Throws ErrorCode::in_doubt if that can never be known.
  bool wait_stable(Ticket ticket, Timeout timeout = forever) const {
    return detail::succeeded(handle_.call(vcast_group_wait_stable, &ticket, timeout.nanoseconds()),
                             VCAST_ERROR_TIMED_OUT);
  }

  /// Makes this side of a lost quorum go on in a new lineage. Use it only if the others are gone for good.
  void force() { detail::check(handle_.call(vcast_group_force)); }

  /// Starts to store the application's state, which includes the entries up to `index`, with this member's journal.
  StateWriter save_snapshot(std::uint64_t index) {
    auto writer = detail::Handle<vcast_state_writer>::empty(vcast_state_writer_free);
    detail::check(handle_.call(vcast_group_save_snapshot, index, writer.output()));
    return StateWriter(std::move(writer));
  }

  /// Says that the application keeps its own state durably up to `index`, so that those entries may be deleted.
  void release(std::uint64_t index) { detail::check(handle_.call(vcast_group_release, index)); }

  /// Asks that a member of a journaled group become a further voter. A view tells when it has.
  void add_voter(const std::string &name) {
    detail::check(handle_.call(vcast_group_add_voter, detail::c_string(name)));
  }

  void remove_voter(const std::string &name) {
    detail::check(handle_.call(vcast_group_remove_voter, detail::c_string(name)));
  }

private:
  friend class Node;
  explicit Group(detail::Handle<vcast_group> handle) : Sender(std::move(handle)) {}
};

/// Publishes to one topic. Its calls are a Group's, with no order. The `topic_rate` setting is what they may wait for.
class Topic : public detail::Sender<vcast_topic> {
public:
  Ticket send(Bytes message, Timeout timeout = forever) { return send_in(message, timeout); }
  std::optional<Ticket> try_send(Bytes message) { return try_send_in(message); }
  Claim<vcast_topic> claim(std::size_t size, Timeout timeout = forever) { return claim_in(size, timeout); }

  template <class Range> std::size_t send_batch(const Range &messages, Timeout timeout = forever) {
    return send_batch_in(messages, timeout);
  }

private:
  friend class Node;
  explicit Topic(detail::Handle<vcast_topic> handle) : Sender(std::move(handle)) {}
};

} // namespace vcast

// A client's session with the replicas of a machine.
#pragma once

#include <deque>
#include <optional>

#include "handle.hpp"
#include "values.hpp"

namespace vcast {

/// Something that a session has received. vcast_output describes the fields.
struct Output {
  OutputKind kind;
  std::uint64_t number;
  std::uint64_t sequence;
  std::string data;
  Fate fate;
  Reason reason;
};

/// A command or query will have no reply. The session goes on unless the code is ErrorCode::session_ended.
class NoReply : public Error {
public:
  explicit NoReply(const Output &output)
      : Error(code_for(output.reason), output.data), fate_(output.fate), reason_(output.reason) {}

  Fate fate() const noexcept { return fate_; }
  Reason reason() const noexcept { return reason_; }

private:
  static ErrorCode code_for(Reason reason) {
    if (reason == Reason::reply_too_large) return ErrorCode::too_large;
    if (reason == Reason::query_failed) return ErrorCode::query_failed;
    return ErrorCode::session_ended;
  }

  Fate fate_;
  Reason reason_;
};

/// Each command is applied exactly once, in the order of sending, through any failover or restart.
/// Threads take turns, waits included. Destroying it closes the session, after the commands that were sent.
class Session {
public:
  /// Sends a command, and waits for its reply for as long as that takes. Throws NoReply, which says whether it was done.
  /// Whatever else arrives meanwhile is kept for receive().
  std::string call(Bytes command) { return ask(vcast_session_send, command, OutputKind::reply, OutputKind::no_reply); }

  /// Like call(), for a question that changes nothing.
  std::string query(Bytes question) {
    return ask(vcast_session_query, question, OutputKind::answer, OutputKind::no_answer);
  }

  /// Sends a command, and gives the number that its Output will have. It gives nothing if the open commands fill a ring.
  std::optional<std::uint64_t> try_send(Bytes command) { return try_request(vcast_session_send, command); }
  std::optional<std::uint64_t> try_query(Bytes question) { return try_request(vcast_session_query, question); }

  /// Subscribes to the machine's feed. Its snapshot and the publications are outputs.
  void subscribe() { detail::check(handle_.call(vcast_session_subscribe, nullptr)); }

  /// The next output, if there is one within the time-out. After the last it throws ErrorCode::closed or session_ended.
  std::optional<Output> receive(Timeout timeout = forever) {
    return handle_.call([&](vcast_session *session) -> std::optional<Output> {
      if (unread_.empty() && !read(session, timeout)) return std::nullopt;
      return take(0);
    });
  }

  /// A descriptor for poll() or epoll. Once receive(no_wait) has given nothing, it is readable when there is more.
  int fd() {
    int descriptor = -1;
    detail::check(handle_.call(vcast_session_fd, &descriptor));
    return descriptor;
  }

  /// Waits until the session is open, and returns the number that the machine knows it by.
  std::uint64_t wait_open(Timeout timeout = forever) {
    std::uint64_t id = 0;
    detail::check(handle_.call(vcast_session_wait_open, timeout.nanoseconds(), &id));
    return id;
  }

  /// Starts to close the session, once the requests so far have been answered. Go on receiving until that throws.
  void leave() { detail::check(handle_.call(vcast_session_leave)); }

private:
  friend class Node;
  using Send = vcast_result (*)(vcast_session *, const void *, std::size_t, std::uint64_t *);
  static constexpr std::size_t most_unread = 64 << 20;

  explicit Session(detail::Handle<vcast_session> handle) : handle_(std::move(handle)) {}

  std::optional<std::uint64_t> try_request(Send send, Bytes bytes) {
    std::uint64_t number = 0;
    const vcast_result result = handle_.call(send, bytes.data(), bytes.size(), &number);
    return detail::succeeded(result, VCAST_ERROR_FULL) ? std::optional(number) : std::nullopt;
  }

  std::string ask(Send send, Bytes bytes, OutputKind success, OutputKind failure) {
    return handle_.call([&](vcast_session *session) {
      if (unread_bytes_ >= most_unread) throw Error(ErrorCode::full, "64 MiB of outputs are unread; receive them first");
      std::uint64_t number = 0;
      while (!detail::succeeded(send(session, bytes.data(), bytes.size(), &number), VCAST_ERROR_FULL)) {
        read(session, forever);
      }
      for (std::size_t i = unread_.size();; i++) {
        if (i == unread_.size()) read(session, forever);
        if (unread_[i].number != number) continue;
        if (unread_[i].kind == success) return take(i).data;
        if (unread_[i].kind == failure) throw NoReply(take(i));
      }
    });
  }

  bool read(vcast_session *session, Timeout timeout) {
    const vcast_output *outputs = nullptr;
    std::size_t count = 0;
    const vcast_result result = vcast_session_recv(session, timeout.nanoseconds(), &outputs, &count);
    if (!detail::succeeded(result, VCAST_ERROR_TIMED_OUT)) return false;
    for (const vcast_output *raw = outputs; raw != outputs + count; raw++) {
      unread_.push_back({static_cast<OutputKind>(raw->kind), raw->number, raw->sequence,
                         std::string(detail::bytes(raw->bytes)), static_cast<Fate>(raw->fate),
                         static_cast<Reason>(raw->reason)});
      unread_bytes_ += sizeof(Output) + raw->bytes.len;
    }
    return true;
  }

  Output take(std::size_t index) {
    Output output = std::move(unread_[index]);
    unread_.erase(unread_.begin() + static_cast<std::ptrdiff_t>(index));
    unread_bytes_ -= sizeof(Output) + output.data.size();
    return output;
  }

  detail::Handle<vcast_session> handle_;
  std::deque<Output> unread_;
  std::size_t unread_bytes_ = 0;
};

} // namespace vcast

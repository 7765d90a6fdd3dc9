// What a user writes in order to run replicas: a deterministic state machine.
#pragma once

#include <cstdio>
#include <exception>
#include <istream>
#include <ostream>

#include "values.hpp"

namespace vcast {

using SessionId = std::uint64_t;
using Time = std::chrono::time_point<std::chrono::system_clock, std::chrono::microseconds>;

/// What a machine may know and do while it applies an input. It lasts only for that call.
class Context {
public:
  Context(vcast_context *raw, const vcast_input &input) : raw_(raw), input_(input) {}
  Context(const Context &) = delete;

  std::uint64_t index() const { return input_.index; }
  /// The time of the current entry. It is the same at every replica, and never goes back.
  Time now() const { return Time(std::chrono::microseconds(input_.time_us)); }
  std::uint32_t version() const { return input_.version; }

  /// Answers the current command or subscription, once.
  void reply(Bytes bytes) { detail::check(vcast_context_reply(raw_, bytes.data(), bytes.size())); }

  /// Sends to a session's client, in order with its replies.
  void push(SessionId session, Bytes bytes) {
    detail::check(vcast_context_push(raw_, session, bytes.data(), bytes.size()));
  }

  /// Adds to the service's feed, and returns the number there.
  std::uint64_t publish(Bytes bytes) {
    std::uint64_t sequence = 0;
    detail::check(vcast_context_publish(raw_, bytes.data(), bytes.size(), &sequence));
    return sequence;
  }

  /// Sets a timer, in place of any that has its id.
  void schedule(std::uint64_t timer, Time at) {
    const auto microseconds = static_cast<std::uint64_t>(std::max(at, Time()).time_since_epoch().count());
    detail::check(vcast_context_schedule(raw_, timer, microseconds));
  }

  /// Cancels a timer, and returns whether it was set.
  bool cancel(std::uint64_t timer) {
    bool was_set = false;
    detail::check(vcast_context_cancel(raw_, timer, &was_set));
    return was_set;
  }

  /// Ends a session after the current input.
  void close(SessionId session) { detail::check(vcast_context_close(raw_, session)); }

private:
  vcast_context *raw_;
  const vcast_input &input_;
};

/// What it does must follow from its inputs alone. An exception stops its replica, and will stop every other at the same
/// entry, so answer a bad command with a reply that says so. One from query() is logged, and fails only that query.
class Machine {
public:
  virtual ~Machine() = default;

  virtual void on_command(Context &context, SessionId session, Bytes command) = 0;
  /// The reply is the snapshot that the subscriber starts from.
  virtual void on_subscribed(Context &, SessionId) {}
  virtual void on_opened(Context &, SessionId) {}
  virtual void on_closed(Context &, SessionId) {}
  virtual void on_timer(Context &, std::uint64_t) {}
  /// Every voter now runs this version of the application, or a later one.
  virtual void on_version(Context &, std::uint32_t) {}
  virtual std::string query(Bytes) const { return {}; }
  /// Writes the whole state. Sessions and timers are saved by the library. To leave the stream failed is like throwing.
  virtual void save(std::ostream &to) const = 0;
  /// Replaces the state with what save() wrote. If reading throws, it must leave the state as it was.
  virtual void load(std::istream &from) = 0;
};

namespace detail {

/// The stream of a save or a load.
class SnapshotBuffer : public std::streambuf {
public:
  explicit SnapshotBuffer(vcast_context *context) : context_(context), buffer_(64 << 10) {
    setp(buffer_.data(), buffer_.data() + buffer_.size());
  }

protected:
  int sync() override {
    check(vcast_context_write(context_, pbase(), static_cast<std::size_t>(pptr() - pbase())));
    setp(pbase(), epptr());
    return 0;
  }

  int_type overflow(int_type next) override {
    sync();
    return next == traits_type::eof() ? 0 : sputc(traits_type::to_char_type(next));
  }

  int_type underflow() override {
    std::size_t length = 0;
    check(vcast_context_read(context_, buffer_.data(), buffer_.size(), &length));
    setg(buffer_.data(), buffer_.data(), buffer_.data() + length);
    return length == 0 ? traits_type::eof() : traits_type::to_int_type(buffer_[0]);
  }

private:
  vcast_context *context_;
  std::vector<char> buffer_;
};

/// Lends a machine to the C ABI, and carries what it throws around that.
class MachineCall {
public:
  explicit MachineCall(Machine &machine) : machine_(machine) {}

  static int callback(void *user, vcast_context *context, const vcast_input *input) noexcept {
    auto &self = *static_cast<MachineCall *>(user);
    try {
      self.dispatch(context, *input);
      self.failure_ = nullptr;
      return 0;
    } catch (...) {
      if (input->kind == VCAST_INPUT_QUERY) {
        log_failed_query(std::current_exception());
      } else {
        self.failure_ = std::current_exception();
      }
      return 1;
    }
  }

  /// Throws an Error that names the entry, with the machine's own exception nested in it.
  void finish(vcast_result result) const {
    if (result != VCAST_ERROR_HALTED || !failure_) return check(result);
    const Error halted(ErrorCode::halted, vcast_last_error());
    try {
      std::rethrow_exception(failure_);
    } catch (...) {
      std::throw_with_nested(halted);
    }
  }

private:
  static void log_failed_query(std::exception_ptr failure) noexcept {
    char line[1024] = "the machine failed a query";
    try {
      std::rethrow_exception(failure);
    } catch (const std::exception &error) {
      std::snprintf(line, sizeof line, "the machine failed a query: %s", error.what());
    } catch (...) {
      // Any other exception has no text.
    }
    vcast_log_warning(line);
  }

  void dispatch(vcast_context *raw, const vcast_input &input) {
    Context context(raw, input);
    switch (input.kind) {
    case VCAST_INPUT_COMMAND: return machine_.on_command(context, input.session, bytes(input.bytes));
    case VCAST_INPUT_SUBSCRIBED: return machine_.on_subscribed(context, input.session);
    case VCAST_INPUT_OPENED: return machine_.on_opened(context, input.session);
    case VCAST_INPUT_CLOSED: return machine_.on_closed(context, input.session);
    case VCAST_INPUT_TIMER: return machine_.on_timer(context, input.timer);
    case VCAST_INPUT_VERSION: return machine_.on_version(context, input.version);
    case VCAST_INPUT_QUERY: return context.reply(machine_.query(bytes(input.bytes)));
    case VCAST_INPUT_SAVE:
    case VCAST_INPUT_LOAD: return transfer(raw, input.kind);
    }
  }

  void transfer(vcast_context *raw, vcast_input_kind kind) {
    SnapshotBuffer buffer(raw);
    std::iostream stream(&buffer);
    stream.exceptions(std::ios::badbit);
    if (kind == VCAST_INPUT_LOAD) return machine_.load(stream);
    machine_.save(stream);
    if (stream.fail()) {
      throw Error(ErrorCode::state, "save() left its stream failed, so later writes were dropped; "
                                    "note that inserting an empty streambuf fails a stream");
    }
    buffer.pubsync();
  }

  Machine &machine_;
  std::exception_ptr failure_;
};

} // namespace detail
} // namespace vcast

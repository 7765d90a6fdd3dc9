// Journaled groups: how to join one, and how to read its files.
#pragma once

#include "receive.hpp"

namespace vcast {

/// How a node takes part in a journaled group. vcast_journal_option describes the fields, and 0 is each one's default.
struct Journal {
  /// The journal is kept in this directory, which is created if need be.
  explicit Journal(std::string path) : directory(std::move(path)) {}

  /// Such a journal lasts while a majority of the voters stay up.
  static Journal in_memory() { return {}; }

  std::optional<std::string> directory;
  std::uint64_t from = 0;
  bool state = false;
  bool send_only = false;
  bool standby = false;
  std::uint32_t version = 0;
  std::uint64_t retain_bytes = 0;
  std::chrono::nanoseconds retain_for{0};
  std::chrono::nanoseconds session_timeout{0};
  std::uint64_t snapshot_bytes = 0;

private:
  Journal() = default;
};

namespace detail {

inline Handle<vcast_journal> describe(const Journal &journal, std::uint32_t founders) {
  const char *directory = journal.directory ? c_string(*journal.directory) : nullptr;
  auto handle = Handle<vcast_journal>::make(vcast_journal_free, vcast_journal_new, directory, founders);
  const auto set = [&](vcast_journal_option option, auto value) {
    check(vcast_journal_set(handle.get(), option, static_cast<std::uint64_t>(value)));
  };
  set(VCAST_JOURNAL_FROM, journal.from);
  set(VCAST_JOURNAL_STATE, journal.state);
  set(VCAST_JOURNAL_SEND_ONLY, journal.send_only);
  set(VCAST_JOURNAL_STANDBY, journal.standby);
  set(VCAST_JOURNAL_VERSION, journal.version);
  set(VCAST_JOURNAL_RETAIN_BYTES, journal.retain_bytes);
  set(VCAST_JOURNAL_RETAIN_NS, journal.retain_for.count());
  set(VCAST_JOURNAL_SESSION_TIMEOUT_NS, journal.session_timeout.count());
  set(VCAST_JOURNAL_SNAPSHOT_BYTES, journal.snapshot_bytes);
  return handle;
}

} // namespace detail

/// Reads a member's directory or a backup, with no node and no network. Use it on one thread at a time.
class JournalReader {
public:
  /// Starts at the entry `from`, or at the oldest if that is 0, or else at the newest snapshot.
  explicit JournalReader(const std::string &directory, std::uint64_t from = 0, bool with_state = false)
      : handle_(Handle::make(vcast_reader_free, vcast_reader_open, detail::c_string(directory), from, with_state)) {}

  /// Gives a View, a StatePiece or Messages, or nothing at the end. Throws ErrorCode::journal at any damage.
  std::optional<Event> next() {
    return handle_.call([this](vcast_reader *reader) -> std::optional<Event> {
      const vcast_event *event = nullptr;
      if (!detail::succeeded(vcast_reader_next(reader, &event), VCAST_ERROR_CLOSED)) return std::nullopt;
      return decoder_->decode(*event, nullptr, false);
    });
  }

private:
  using Handle = detail::Handle<vcast_reader>;

  Handle handle_;
  std::unique_ptr<detail::Decoder> decoder_ = std::make_unique<detail::Decoder>();
};

} // namespace vcast

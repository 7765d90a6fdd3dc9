// Turns the C ABI's events into typed ones.
#pragma once

#include "events.hpp"

namespace vcast::detail {

inline Request request(const vcast_event &event) {
  const vcast_request &raw = *event.request;
  return {event.group,
          std::string(bytes(raw.bytes)),
          member(*event.sender),
          static_cast<Order>(event.order),
          static_cast<Collect>(raw.collect),
          raw.responsible ? std::optional(member(*raw.responsible)) : std::nullopt,
          raw.mine,
          raw.takeover,
          raw.token};
}

inline Answer answer(const vcast_event &event) {
  const vcast_answer &raw = *event.answer;
  Answer copy{event.group, raw.call, static_cast<Outcome>(raw.outcome), {}, members(event.members, event.member_count)};
  for (std::size_t i = 0; i < raw.reply_count; i++) {
    copy.replies.push_back({member(raw.repliers[i]), std::string(bytes(raw.replies[i]))});
  }
  return copy;
}

/// Copies any event but messages. It gives nothing for a kind that is newer than this header.
inline std::optional<Event> copy(const vcast_event &event, vcast_events *events) {
  const Notice notice{event.group, event.text};
  const auto reason = static_cast<Reason>(event.reason);
  switch (event.kind) {
  case VCAST_EVENT_VIEW: return view(event);
  case VCAST_EVENT_STATE_REQUEST:
    return StateRequest(event,
                        Handle<vcast_state_writer>::make(vcast_state_writer_free, vcast_events_take_writer, events));
  case VCAST_EVENT_STATE: return StatePiece{event.group, std::string(bytes(event.state)), event.state_complete};
  case VCAST_EVENT_WRITABLE: return Writable{event.group};
  case VCAST_EVENT_BLOCKED: return Blocked{notice, members(event.members, event.member_count)};
  case VCAST_EVENT_EXCLUDED: return Excluded{{notice, reason, event.last_stable}};
  case VCAST_EVENT_LEFT: return Left{{notice, reason, event.last_stable}};
  case VCAST_EVENT_WARNING: return Warning{notice, reason};
  case VCAST_EVENT_GAP: return Gap{notice, member(*event.sender), event.first_missed, event.missed_count};
  case VCAST_EVENT_REQUEST: return request(event);
  case VCAST_EVENT_ANSWER: return answer(event);
  default: return std::nullopt;
  }
}

[[noreturn]] inline void throw_refusal(vcast_events *events) {
  const std::string text = vcast_last_error();
  const char *group = nullptr;
  vcast_reason reason = VCAST_REASON_NONE;
  check(vcast_events_refusal(events, &group, &reason));
  throw Refused(text, group, static_cast<Reason>(reason));
}

/// Copies an event's messages, which lie in one block of memory.
inline Messages copy_messages(const vcast_event &event, std::shared_ptr<const View> view) {
  struct Copy {
    Lease lease;
    std::vector<std::uint8_t> block;
    std::vector<vcast_bytes> messages;
  };
  const auto owned = std::make_shared<Copy>();
  owned->messages.assign(event.messages, event.messages + event.message_count);
  const vcast_bytes first = owned->messages.front(), last = owned->messages.back();
  owned->block.assign(first.data, last.data + last.len);
  for (vcast_bytes &message : owned->messages) message.data = owned->block.data() + (message.data - first.data);
  return Messages(event, owned->messages.data(), {owned, &owned->lease}, std::move(view));
}

/// What a node or a journal's reader keeps from one event to the next.
class Decoder {
public:
  /// Keeps the C object alive for the Messages that are received in place.
  const std::shared_ptr<Lease> lease = std::make_shared<Lease>();

  /// Gives nothing for a kind that is newer than this header.
  std::optional<Event> decode(const vcast_event &event, vcast_events *events, bool in_place) {
    if (event.kind == VCAST_EVENT_MESSAGES) {
      return in_place ? Messages(event, event.messages, lease, view_of(event)) : copy_messages(event, view_of(event));
    }
    if (event.kind == VCAST_EVENT_VIEW || event.kind == VCAST_EVENT_LEFT) views_.erase(event.group);
    return copy(event, events);
  }

private:
  std::shared_ptr<const View> view_of(const vcast_event &event) {
    auto known = views_.find(std::string_view(event.group));
    if (known == views_.end()) known = views_.emplace(event.group, nullptr).first;
    std::shared_ptr<const View> &latest = known->second;
    if (!latest || latest->lineage != event.view->lineage || latest->number != event.view->number) {
      latest = std::make_shared<const View>(view(event));
    }
    return latest;
  }

  /// The view of each group's latest messages, which those that follow in it share.
  std::map<std::string, std::shared_ptr<const View>, std::less<>> views_;
};

inline std::optional<Event> receive(vcast_events *events, Decoder *decoder, bool in_place, Timeout timeout) {
  for (;;) {
    const vcast_event *event = nullptr;
    decoder->lease->receives++;
    const vcast_result result = vcast_events_recv(events, timeout.nanoseconds(), &event);
    if (result == VCAST_ERROR_REFUSED) throw_refusal(events);
    if (!succeeded(result, VCAST_ERROR_TIMED_OUT)) return std::nullopt;
    if (std::optional<Event> known = decoder->decode(*event, events, in_place)) return known;
  }
}

} // namespace vcast::detail

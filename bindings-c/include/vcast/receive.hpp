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

inline std::optional<Event> receive(vcast_events *events, const std::shared_ptr<Lease> *lease, Timeout timeout) {
  for (;;) {
    const vcast_event *event = nullptr;
    (*lease)->receives++;
    const vcast_result result = vcast_events_recv(events, timeout.nanoseconds(), &event);
    if (result == VCAST_ERROR_REFUSED) throw_refusal(events);
    if (!succeeded(result, VCAST_ERROR_TIMED_OUT)) return std::nullopt;
    if (event->kind == VCAST_EVENT_MESSAGES) return Messages(*event, *lease);
    if (std::optional<Event> known = copy(*event, events)) return known;
  }
}

} // namespace vcast::detail

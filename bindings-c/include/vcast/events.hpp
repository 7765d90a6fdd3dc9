// The events, which own their data. Only the Messages of Node::receive_in_place() do not.
#pragma once

#include <atomic>
#include <iterator>
#include <optional>
#include <variant>

#include "state.hpp"

namespace vcast {

/// What an event that has a line for people starts with.
struct Notice {
  std::string group;
  std::string text;
};

/// A numbered list of members, who have all been handed the same messages before it.
struct View : Notice {
  /// The unbroken sequence of views that this one belongs to.
  std::uint64_t lineage = 0;
  std::uint32_t number = 0;
  /// The members, oldest first.
  std::vector<Member> members;
  std::vector<Member> joined;
  std::vector<Member> left;
  /// This node's index in `members`. A client or listener has none.
  std::optional<std::size_t> rank;
  /// Whether this node has just joined, and the group's state comes next.
  bool state_follows = false;
  /// The fewest members with the group's state that failures may leave.
  std::size_t floor = 0;
  /// Whether this view starts a lineage that may lack safe messages which other members have delivered.
  bool history_may_be_lost = false;
  /// In a journaled group: the entry that this view is, and the last entry in the state that follows. Otherwise 0.
  std::uint64_t index = 0;
  std::uint64_t state_index = 0;
  std::optional<Member> leader;
  /// The names of a journal's voters, whether or not they are among the members just now.
  std::vector<std::string> voters;
};

/// There is no quorum. A view or an exclusion ends this.
struct Blocked : Notice {
  std::vector<Member> unreachable;
};

/// The end of a membership. This member's messages after `last_stable` are in doubt, and are not sent again.
struct Departure : Notice {
  Reason reason;
  Ticket last_stable;
};

/// This member is out of the group, and joins again as a new member unless it was evicted.
struct Excluded : Departure {};

/// This member has left, gracefully if the reason is none. No event of the group follows.
struct Left : Departure {};

/// Something that an operator should know.
struct Warning : Notice {
  Reason reason;
};

/// Messages of a topic were missed for good. A publisher counts its messages from 1.
struct Gap : Notice {
  Member publisher;
  std::uint64_t first;
  std::uint64_t count;
};

/// A send that found no room is worth trying again.
struct Writable {
  std::string group;
};

/// The next piece of the group's state. The last is empty.
struct StatePiece {
  std::string group;
  std::string data;
  bool last;
};

/// A request that was delivered. Pass it to Service::reply(), now or later, if it is `mine`.
struct Request {
  std::string group;
  std::string data;
  Member caller;
  Order order;
  Collect collect;
  /// Under Collect::responsible, the member that is to reply.
  std::optional<Member> responsible;
  bool mine;
  /// Whether a member that has departed may have done part of the work.
  bool takeover;
  vcast_token token;
};

struct Reply {
  Member sender;
  std::string data;
};

/// The end of a call. Each call has exactly one.
struct Answer {
  std::string group;
  /// The number that Client::call() gave.
  std::uint64_t call;
  Outcome outcome;
  std::vector<Reply> replies;
  /// The members that departed before they replied.
  std::vector<Member> failed;
};

/// A joiner needs the state as it is now, before any later event is applied.
///
/// Writing waits for the joiner, so move the request to another thread with a snapshot of a large state.
/// If it is destroyed unfinished, the joiner is excluded and tries again.
class StateRequest : public StateWriter {
public:
  std::string group;
  Member joiner;

  StateRequest(const vcast_event &event, detail::Handle<vcast_state_writer> writer)
      : StateWriter(std::move(writer)), group(event.group), joiner(detail::member(*event.members)) {}
};

namespace detail {

/// Keeps alive the memory that a Messages points into.
struct Lease {
  std::shared_ptr<void> owner;
  /// How many receives have begun, if that memory is the library's. Each ends the life of the event before it.
  std::atomic<std::uint64_t> receives{0};
};

inline View view(const vcast_event &event) {
  const vcast_view &raw = *event.view;
  View copy;
  copy.group = event.group;
  copy.text = event.text;
  copy.lineage = raw.lineage;
  copy.number = raw.number;
  copy.members = members(raw.members, raw.member_count);
  for (std::size_t i = 0; i < raw.member_count; i++) {
    if (raw.members[i].joined) copy.joined.push_back(copy.members[i]);
  }
  copy.left = members(raw.left, raw.left_count);
  if (raw.rank < raw.member_count) copy.rank = raw.rank;
  copy.state_follows = raw.state_follows;
  copy.floor = raw.floor;
  copy.history_may_be_lost = raw.history_may_be_lost;
  copy.index = raw.index;
  copy.state_index = raw.state_index;
  if (raw.leader_rank < raw.member_count) copy.leader = copy.members[raw.leader_rank];
  copy.voters.assign(raw.voters, raw.voters + raw.voter_count);
  return copy;
}

} // namespace detail

/// One or more messages with one sender, order and view. It is a range of Bytes.
///
/// The bytes last as long as this object or a copy of it does, unless it comes from Node::receive_in_place().
class Messages {
public:
  class iterator {
  public:
    using iterator_category = std::input_iterator_tag;
    using value_type = Bytes;
    using difference_type = std::ptrdiff_t;
    using pointer = void;
    using reference = Bytes;

    iterator(const Messages &messages, const vcast_bytes *at) : messages_(&messages), at_(at) {}

    Bytes operator*() const {
      messages_->require_current();
      return detail::bytes(*at_);
    }

    iterator &operator++() {
      ++at_;
      return *this;
    }

    iterator operator++(int) { return {*messages_, at_++}; }
    bool operator==(const iterator &other) const { return at_ == other.at_; }
    bool operator!=(const iterator &other) const { return at_ != other.at_; }

  private:
    const Messages *messages_;
    const vcast_bytes *at_;
  };

  /// `first` stands for the event's messages, and `lease` keeps them alive.
  Messages(const vcast_event &event, const vcast_bytes *first, std::shared_ptr<const detail::Lease> lease,
           std::shared_ptr<const View> view)
      : first_(first), size_(event.message_count), lease_(std::move(lease)), receive_(lease_->receives),
        view_(std::move(view)), index_(event.index), sender_rank_(event.sender_rank), sent_in_(event.sent_in),
        order_(static_cast<Order>(event.order)) {}

  iterator begin() const { return {*this, first_}; }
  iterator end() const { return {*this, first_ + size_}; }
  std::size_t size() const { return size_; }

  Bytes operator[](std::size_t i) const {
    if (i >= size_) throw std::out_of_range("the batch has no such message");
    return *iterator(*this, first_ + i);
  }

  /// In a journaled group, the index of the first. Each of the others has one more.
  std::uint64_t index() const { return index_; }
  std::string_view group() const { return view().group; }
  std::string_view sender_name() const { return sender().name; }
  const Member &sender() const { return view().members[sender_rank_]; }
  /// The sender's index in the view's members.
  std::size_t sender_rank() const { return sender_rank_; }
  Order order() const { return order_; }
  /// The number of the last view that the sender had been handed when it sent them, or 0 for none.
  std::uint32_t sent_in() const { return sent_in_; }

  /// The view that the messages are delivered in.
  const View &view() const {
    if (!view_) throw_stale();
    return *view_;
  }

private:
  [[noreturn, gnu::cold, gnu::noinline]] static void throw_stale() {
    throw Error(ErrorCode::state, "these messages were moved from, or were received in place before the last receive");
  }

  void require_current() const {
    if (!lease_ || lease_->receives.load(std::memory_order_relaxed) != receive_) throw_stale();
  }

  const vcast_bytes *first_;
  std::size_t size_;
  std::shared_ptr<const detail::Lease> lease_;
  std::uint64_t receive_;
  std::shared_ptr<const View> view_;
  std::uint64_t index_;
  std::size_t sender_rank_;
  std::uint32_t sent_in_;
  Order order_;
};

/// Later versions may add alternatives, so give a visitor a catch-all.
using Event = std::variant<Messages, View, StateRequest, StatePiece, Writable, Blocked, Excluded, Left, Warning, Gap,
                           Request, Answer>;

/// Makes a visitor for std::visit out of lambdas.
template <class... Lambdas> struct Overloaded : Lambdas... {
  using Lambdas::operator()...;
};
template <class... Lambdas> Overloaded(Lambdas...) -> Overloaded<Lambdas...>;

} // namespace vcast

// Code generated from vcast.h by bindings-c/generate. DO NOT EDIT.
#pragma once

#include <cstdint>

namespace vcast {

/// How a call ended. The numbers never change; treat one that you do not know as a failure.
enum class ErrorCode : std::uint32_t {
  /// Success.
  ok = 0,
  /// Back-pressure: nothing was sent, and a VCAST_EVENT_WRITABLE follows.
  full = 1,
  /// The time ran out.
  timed_out = 2,
  /// The group was left, or the node was closed.
  closed = 3,
  /// The message is larger than half a ring.
  too_large = 4,
  /// The member departed before the message was known to be stable. From a close: before they all were.
  in_doubt = 5,
  /// The state transfer is off, because the joiner or this member departed.
  cancelled = 6,
  /// The node cannot be in one of its groups; see vcast_events_refusal(). Its other groups go on.
  refused = 7,
  /// A required pointer was NULL.
  null = 8,
  /// An unknown enum value or flag, text that is not UTF-8, or a number out of range.
  argument = 9,
  /// The call does not fit the handle's state, or this thread.
  state = 10,
  /// A bad setting, name or config file.
  config = 11,
  /// A key file is needed, or cannot be used.
  key = 12,
  /// The interface or its sockets cannot be used.
  transport = 13,
  /// The system refused a thread, a descriptor or memory.
  system = 14,
  /// The engine stopped on an error, and the node is out of its groups.
  failed = 15,
  /// The handle was made before a fork, and this is the child.
  forked = 16,
  /// A bug in vcast. Free the handle, and report the message.
  panic = 17,
  /// An error that has no code of its own.
  other = 18,
  /// A journal's directory or a snapshot cannot be used, or is damaged.
  journal = 19,
  /// A replica or a replay has stopped, because of its machine or what the journal holds.
  halted = 20,
  /// The session has ended for another cause than a close, and never reopens. Nothing was sent.
  session_ended = 21,
  /// The machine failed over a query. The session goes on.
  query_failed = 22,
};

/// Why something happened, for programs. The text that comes with it says the same for people, with the remedy.
enum class Reason : std::uint32_t {
  /// There is none: a graceful leave, or an event of another kind.
  none = 0,
  /// One that has no number of its own.
  other = 1,
  /// Departure: the others did not hear from this member in time.
  suspected = 100,
  /// Departure: this member and another could not hear each other.
  bad_link = 101,
  /// Departure: the application held up the group.
  slow = 102,
  /// Departure: the state could not be completed.
  donor_lost = 103,
  /// Departure: nobody could supply messages that this member lacked.
  missed = 104,
  /// Departure: the group had split, and this side's history is discarded.
  lineage_lost = 105,
  /// Departure: no view confirmed the leave.
  unconfirmed = 106,
  /// Departure: a listener fell behind.
  fell_behind = 107,
  /// Departure: a listener lost the member that fed it.
  host_lost = 108,
  /// Departure: every member that had the group's state has restarted.
  state_lost = 120,
  /// Departure: the leave came before the first view, and none followed, so nothing that was sent went out.
  not_joined = 130,
  /// Departure: a claim stayed open through the leave.
  open_claim = 131,
  /// Departure: another member described this one's messages wrongly.
  inconsistent = 132,
  /// Departure: the last member with the group's state left before its joiner had received it.
  state_not_given = 133,
  /// Departure: this member left without reading its state. The group has its messages.
  state_unread = 134,
  /// Departure: another process had this member evicted. It does not join again by itself.
  evicted = 140,
  /// Warning: a member is holding up the group.
  slow_member = 200,
  /// Warning: multicast does not reach a member.
  multicast_lost = 201,
  /// Warning: multicast reaches a member again.
  multicast_back = 202,
  /// Warning: the path to a member drops large datagrams.
  small_path = 203,
  /// Warning: still waiting for founders.
  too_few_founders = 204,
  /// Warning: still waiting to join, as some members do not answer.
  cannot_reach_all = 205,
  /// Warning: still waiting to join, as the group has no quorum.
  group_blocked = 206,
  /// Warning or refusal: a setting on which all must agree differs.
  differs = 207,
  /// Warning: another node has a key that this one lacks.
  wrong_key = 208,
  /// Warning: another node has no key.
  no_key = 209,
  /// Warning: another node speaks another wire version.
  wire_version = 210,
  /// Warning: no member takes this client or listener.
  no_host = 211,
  /// Warning: a path drops bursts, so datagrams are sent singly.
  bursts_lost = 218,
  /// Warning: a topic has more active publishers than a node follows at once.
  too_many_publishers = 220,
  /// Warning: a publisher's messages were dropped, since nothing proved that they are no recording.
  unproved_publisher = 221,
  /// Warning: a donor is writing no state.
  slow_donor = 230,
  /// Warning: a donor gave up on a state transfer.
  donor_gave_up = 231,
  /// Warning: the group keeps state, and this member joined without it.
  joined_without_state = 232,
  /// Warning: listening for a running group will take long.
  listening = 280,
  /// Warning: still waiting to rejoin, as no member answers.
  awaiting_rejoin = 281,
  /// Warning: the group has more members than `founders`.
  outgrown = 282,
  /// Warning: the group went on without a quorum, and may have lost `Safe` messages.
  history_may_be_lost = 283,
  /// Warning: still waiting to join, though the others answer.
  not_admitted = 284,
  /// Warning: this member keeps being excluded, so it waits before it joins again.
  flapping = 285,
  /// Warning: this host refuses to send, as when its firewall forbids that.
  send_failed = 260,
  /// Warning: the interface's address has changed, and the node has followed it.
  address_changed = 261,
  /// Warning: the interface has changed, and the node cannot bind again yet.
  cannot_bind = 262,
  /// Refusal: a running process has this name.
  name_taken = 300,
  /// Refusal: the view is as large as it can be.
  group_full = 301,
  /// Refusal: no member could give this one state.
  no_state = 302,
  /// Refusal or warning: a ring could not be mapped.
  no_memory = 303,
  /// Warning: damage was found in this member's journal, and is being repaired.
  journal_damaged = 290,
  /// Warning: no member with a good copy of a damaged part can be reached.
  no_good_copy = 291,
  /// Warning: a snapshot is needed, and there is none.
  no_snapshot = 292,
  /// Warning: a change of the voters was asked for, and has not been made.
  voters_unchanged = 293,
  /// Warning: a journal was forced, and may have lost entries.
  entries_may_be_lost = 294,
  /// Warning: the index to start from is past the end of the journal.
  not_reached = 295,
  /// Refusal or warning: a journal is no part of the running group's history.
  other_journal = 310,
  /// Refusal: a running process has a copy of this member's directory.
  same_journal = 311,
  /// Refusal: the next entry for the application has been deleted.
  not_retained = 312,
  /// Refusal: the journal's store has stopped, as on a full disk.
  journal_failed = 313,
  /// Refusal: the running group has a journal, and none was asked for.
  has_journal = 314,
  /// Refusal: an index was asked for, in a group that has no journal.
  no_journal = 315,
  /// Session: it or its node was closed.
  session_closed = 400,
  /// Session: the replicas had not heard this client for its time-out.
  session_expired = 401,
  /// Session: too many replies or pushes were left unread.
  session_fell_behind = 402,
  /// Session: the machine closed it.
  session_dismissed = 403,
  /// Session: the replicas closed it while they could not reach this client.
  session_forgotten = 404,
  /// Session: the replicas have started a new history.
  session_refounded = 405,
  /// Session: the replicas have as many sessions as they may.
  too_many_sessions = 406,
  /// Session: no leader answered while it was closing.
  no_leader = 407,
  /// Session: the machine's reply is over the limit.
  reply_too_large = 408,
  /// Session: the machine failed over this query. The session goes on.
  query_failed = 409,
};

/// How a message is ordered against the others. Each keeps the promises of those before it.
enum class Order : std::uint32_t {
  /// After the sender's earlier messages.
  fifo = 0,
  /// Also after everything that the sender had been handed.
  causal = 1,
  /// Also in one order at all members.
  total = 2,
  /// Also not before every member holds it, so that no survivor can miss it.
  safe = 3,
};

/// Whose replies end a call.
enum class Collect : std::uint32_t {
  /// Any one member's.
  first = 0,
  /// Those of more than half of the view that the request is delivered in.
  majority = 1,
  /// Those of every member of that view that has not failed.
  all = 2,
  /// That of the one member that is responsible. If it fails first, the next takes over.
  responsible = 3,
};

/// How a call ended.
enum class Outcome : std::uint32_t {
  /// The replies that it asked for are here.
  answered = 0,
  /// The request was delivered, but so many members departed before they replied that the replies can never be
  /// enough. Any member may have carried it out, including those that departed.
  failed = 1,
  /// Its time ran out. The request may have been delivered, or may yet be.
  timed_out = 2,
  /// The caller departed, or no member can tell what became of a client's request. It was delivered at most once.
  in_doubt = 3,
  /// The request never left the client, because no member was found before its time ran out or the client left. It
  /// was not delivered, and never will be.
  not_sent = 4,
};

/// How much a line of the log matters.
enum class LogLevel : std::uint32_t {
  /// Something failed.
  error = 1,
  /// An operator should act.
  warning = 2,
  /// What was chosen, and what changed.
  info = 3,
  /// Details for vcast's developers.
  debug = 4,
};

/// What a session has received. Ignore kinds that you do not know.
enum class OutputKind : std::uint32_t {
  /// The reply to a command, which is done. Replies come in the order of their commands.
  reply = 1,
  /// The answer to a query. Answers come in the order of their queries.
  answer = 2,
  /// A message that the machine has pushed to this session.
  push = 3,
  /// The reply to a subscription: a snapshot of the feed. Every later publication follows.
  subscribed = 4,
  /// A message that the machine has published.
  published = 5,
  /// Stands for the reply to a command that will have none.
  no_reply = 6,
  /// Stands for the answer to a query that will have none.
  no_answer = 7,
};

/// What became of a command.
enum class Fate : std::uint32_t {
  /// It was applied, once.
  done = 0,
  /// It was not applied, and never will be. It is safe to send it again in another session.
  not_done = 1,
  /// It may have been applied, or may yet be.
  unknown = 2,
};

/// Where a node's engine runs.
enum class Mode : std::uint32_t {
  /// On a thread of its own.
  thread = 0,
  /// On the thread that opens the node, inside its calls that receive, wait or poll. A message leaves at the next
  /// of those, and a thread that makes none for `failure_timeout` is taken for dead.
  inline_ = 1,
};

/// How a node takes part in a group. Combine these with `|`.
enum class JoinFlag : std::uint32_t {
  /// Gets the group's state on joining, and gives it to later joiners.
  state = 1,
  /// Is handed views but no messages, not even its own.
  send_only = 2,
  /// Goes on without a quorum; one side's history is discarded when the two meet. All members must agree on this.
  available = 4,
  /// Stays out of the node's causal domain: its messages neither wait for other groups nor make those wait.
  independent = 8,
};

/// Where a subscriber starts in the messages of publishers that were there before it.
enum class Start : std::uint32_t {
  /// With what they publish from now on.
  live = 0,
  /// With the oldest message that is still retained, at the publisher or at any subscriber.
  history = 1,
};

} // namespace vcast

// vcast: virtually synchronous group multicast.
// SPDX-License-Identifier: MIT OR Apache-2.0
//
// Generated from bindings-c/src by bindings-c/scripts/header. docs/c.md has the conventions in full:
//
// - A call returns VCAST_OK or an error, which vcast_last_error() describes. Outputs are written only on success.
// - A call that fails also sets errno, to a number for vcast_error_text().
// - No pointer may be NULL unless its function says so. The *_free functions accept NULL.
// - Strings are UTF-8 and end in NUL. The library keeps no pointer to a string or buffer that it is given.
// - Any threads may share a vcast_node or a vcast_service. Every other handle is for one thread at a time.
// - Time-outs are in nanoseconds: 0 never waits, and VCAST_FOREVER has no limit. Signals do not end a wait.
// - Structs that the library points to may gain fields at the end, and enums may gain values.
// - Handles do not work in the child of a fork.

#ifndef VCAST_H
#define VCAST_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// The time-out that never runs out. Any negative one means the same.
#define VCAST_FOREVER -1

// How a call ended. The numbers never change; treat one that you do not know as a failure.
typedef enum vcast_result {
  // Success.
  VCAST_OK = 0,
  // Back-pressure: nothing was sent, and a VCAST_EVENT_WRITABLE follows.
  VCAST_ERROR_FULL = 1,
  // The time ran out.
  VCAST_ERROR_TIMED_OUT = 2,
  // The group was left, or the node was closed.
  VCAST_ERROR_CLOSED = 3,
  // The message is larger than half a ring.
  VCAST_ERROR_TOO_LARGE = 4,
  // The member departed before the message was known to be stable. From a close: before they all were.
  VCAST_ERROR_IN_DOUBT = 5,
  // The state transfer is off, because the joiner or this member departed.
  VCAST_ERROR_CANCELLED = 6,
  // The node cannot be in one of its groups; see vcast_events_refusal(). Its other groups go on.
  VCAST_ERROR_REFUSED = 7,
  // A required pointer was NULL.
  VCAST_ERROR_NULL = 8,
  // An unknown enum value or flag, text that is not UTF-8, or a number out of range.
  VCAST_ERROR_ARGUMENT = 9,
  // The call does not fit the handle's state, or this thread.
  VCAST_ERROR_STATE = 10,
  // A bad setting, name or config file.
  VCAST_ERROR_CONFIG = 11,
  // A key file is needed, or cannot be used.
  VCAST_ERROR_KEY = 12,
  // The interface or its sockets cannot be used.
  VCAST_ERROR_TRANSPORT = 13,
  // The system refused a thread, a descriptor or memory.
  VCAST_ERROR_SYSTEM = 14,
  // The engine stopped on an error, and the node is out of its groups.
  VCAST_ERROR_FAILED = 15,
  // The handle was made before a fork, and this is the child.
  VCAST_ERROR_FORKED = 16,
  // A bug in vcast. Free the handle, and report the message.
  VCAST_ERROR_PANIC = 17,
  // An error that has no code of its own.
  VCAST_ERROR_OTHER = 18,
  // A journal's directory or a snapshot cannot be used, or is damaged.
  VCAST_ERROR_JOURNAL = 19,
  // A replica or a replay has stopped, because of its machine or what the journal holds.
  VCAST_ERROR_HALTED = 20,
  // The session has ended for another cause than a close, and never reopens. Nothing was sent.
  VCAST_ERROR_SESSION_ENDED = 21,
  // The machine failed over a query. The session goes on.
  VCAST_ERROR_QUERY_FAILED = 22,
} vcast_result;

// What an event is. Ignore kinds that you do not know.
typedef enum vcast_event_kind {
  // One or more messages were delivered, with one sender, order and view.
  VCAST_EVENT_MESSAGES = 1,
  // The group has a new view. Its members have all been handed the same messages before it.
  VCAST_EVENT_VIEW = 2,
  // A joiner needs the state as it is now, before any later event is applied: call vcast_events_take_writer().
  VCAST_EVENT_STATE_REQUEST = 3,
  // The next piece of the group's state. The pieces follow a joiner's first view, before its first message.
  VCAST_EVENT_STATE = 4,
  // A send or a write of state that gave VCAST_ERROR_FULL is worth trying again.
  VCAST_EVENT_WRITABLE = 5,
  // There is no quorum. A view or an exclusion ends this.
  VCAST_EVENT_BLOCKED = 6,
  // This member is out of the group, and may have seen messages that the others never will. The node now joins
  // again as a new member, unless it was evicted.
  VCAST_EVENT_EXCLUDED = 7,
  // This member has left, as it was asked to, or has been evicted. No event of the group follows.
  VCAST_EVENT_LEFT = 8,
  // Something that an operator should know.
  VCAST_EVENT_WARNING = 9,
  // Messages of a topic were missed for good. The publisher's next message follows them.
  VCAST_EVENT_GAP = 10,
  // A request was delivered to a service.
  VCAST_EVENT_REQUEST = 11,
  // One of this node's calls has ended.
  VCAST_EVENT_ANSWER = 12,
} vcast_event_kind;

// Why something happened, for programs. The text that comes with it says the same for people, with the remedy.
typedef enum vcast_reason {
  // There is none: a graceful leave, or an event of another kind.
  VCAST_REASON_NONE = 0,
  // One that has no number of its own.
  VCAST_REASON_OTHER = 1,
  // Departure: the others did not hear from this member in time.
  VCAST_REASON_SUSPECTED = 100,
  // Departure: this member and another could not hear each other.
  VCAST_REASON_BAD_LINK = 101,
  // Departure: the application held up the group.
  VCAST_REASON_SLOW = 102,
  // Departure: the state could not be completed.
  VCAST_REASON_DONOR_LOST = 103,
  // Departure: nobody could supply messages that this member lacked.
  VCAST_REASON_MISSED = 104,
  // Departure: the group had split, and this side's history is discarded.
  VCAST_REASON_LINEAGE_LOST = 105,
  // Departure: no view confirmed the leave.
  VCAST_REASON_UNCONFIRMED = 106,
  // Departure: a listener fell behind.
  VCAST_REASON_FELL_BEHIND = 107,
  // Departure: a listener lost the member that fed it.
  VCAST_REASON_HOST_LOST = 108,
  // Departure: every member that had the group's state has restarted.
  VCAST_REASON_STATE_LOST = 120,
  // Departure: the leave came before the first view, and none followed, so nothing that was sent went out.
  VCAST_REASON_NOT_JOINED = 130,
  // Departure: a claim stayed open through the leave.
  VCAST_REASON_OPEN_CLAIM = 131,
  // Departure: another member described this one's messages wrongly.
  VCAST_REASON_INCONSISTENT = 132,
  // Departure: the last member with the group's state left before its joiner had received it.
  VCAST_REASON_STATE_NOT_GIVEN = 133,
  // Departure: this member left without reading its state. The group has its messages.
  VCAST_REASON_STATE_UNREAD = 134,
  // Departure: another process had this member evicted. It does not join again by itself.
  VCAST_REASON_EVICTED = 140,
  // Warning: a member is holding up the group.
  VCAST_REASON_SLOW_MEMBER = 200,
  // Warning: multicast does not reach a member.
  VCAST_REASON_MULTICAST_LOST = 201,
  // Warning: multicast reaches a member again.
  VCAST_REASON_MULTICAST_BACK = 202,
  // Warning: the path to a member drops large datagrams.
  VCAST_REASON_SMALL_PATH = 203,
  // Warning: still waiting for founders.
  VCAST_REASON_TOO_FEW_FOUNDERS = 204,
  // Warning: still waiting to join, as some members do not answer.
  VCAST_REASON_CANNOT_REACH_ALL = 205,
  // Warning: still waiting to join, as the group has no quorum.
  VCAST_REASON_GROUP_BLOCKED = 206,
  // Warning or refusal: a setting on which all must agree differs.
  VCAST_REASON_DIFFERS = 207,
  // Warning: another node has a key that this one lacks.
  VCAST_REASON_WRONG_KEY = 208,
  // Warning: another node has no key.
  VCAST_REASON_NO_KEY = 209,
  // Warning: another node speaks another wire version.
  VCAST_REASON_WIRE_VERSION = 210,
  // Warning: no member takes this client or listener.
  VCAST_REASON_NO_HOST = 211,
  // Warning: a path drops bursts, so datagrams are sent singly.
  VCAST_REASON_BURSTS_LOST = 218,
  // Warning: a topic has more active publishers than a node follows at once.
  VCAST_REASON_TOO_MANY_PUBLISHERS = 220,
  // Warning: a publisher's messages were dropped, since nothing proved that they are no recording.
  VCAST_REASON_UNPROVED_PUBLISHER = 221,
  // Warning: a donor is writing no state.
  VCAST_REASON_SLOW_DONOR = 230,
  // Warning: a donor gave up on a state transfer.
  VCAST_REASON_DONOR_GAVE_UP = 231,
  // Warning: the group keeps state, and this member joined without it.
  VCAST_REASON_JOINED_WITHOUT_STATE = 232,
  // Warning: listening for a running group will take long.
  VCAST_REASON_LISTENING = 280,
  // Warning: still waiting to rejoin, as no member answers.
  VCAST_REASON_AWAITING_REJOIN = 281,
  // Warning: the group has more members than `founders`.
  VCAST_REASON_OUTGROWN = 282,
  // Warning: the group went on without a quorum, and may have lost `Safe` messages.
  VCAST_REASON_HISTORY_MAY_BE_LOST = 283,
  // Warning: still waiting to join, though the others answer.
  VCAST_REASON_NOT_ADMITTED = 284,
  // Warning: this member keeps being excluded, so it waits before it joins again.
  VCAST_REASON_FLAPPING = 285,
  // Warning: this host refuses to send, as when its firewall forbids that.
  VCAST_REASON_SEND_FAILED = 260,
  // Warning: the interface's address has changed, and the node has followed it.
  VCAST_REASON_ADDRESS_CHANGED = 261,
  // Warning: the interface has changed, and the node cannot bind again yet.
  VCAST_REASON_CANNOT_BIND = 262,
  // Refusal: a running process has this name.
  VCAST_REASON_NAME_TAKEN = 300,
  // Refusal: the view is as large as it can be.
  VCAST_REASON_GROUP_FULL = 301,
  // Refusal: no member could give this one state.
  VCAST_REASON_NO_STATE = 302,
  // Refusal or warning: a ring could not be mapped.
  VCAST_REASON_NO_MEMORY = 303,
  // Warning: damage was found in this member's journal, and is being repaired.
  VCAST_REASON_JOURNAL_DAMAGED = 290,
  // Warning: no member with a good copy of a damaged part can be reached.
  VCAST_REASON_NO_GOOD_COPY = 291,
  // Warning: a snapshot is needed, and there is none.
  VCAST_REASON_NO_SNAPSHOT = 292,
  // Warning: a change of the voters was asked for, and has not been made.
  VCAST_REASON_VOTERS_UNCHANGED = 293,
  // Warning: a journal was forced, and may have lost entries.
  VCAST_REASON_ENTRIES_MAY_BE_LOST = 294,
  // Warning: the index to start from is past the end of the journal.
  VCAST_REASON_NOT_REACHED = 295,
  // Refusal or warning: a journal is no part of the running group's history.
  VCAST_REASON_OTHER_JOURNAL = 310,
  // Refusal: a running process has a copy of this member's directory.
  VCAST_REASON_SAME_JOURNAL = 311,
  // Refusal: the next entry for the application has been deleted.
  VCAST_REASON_NOT_RETAINED = 312,
  // Refusal: the journal's store has stopped, as on a full disk.
  VCAST_REASON_JOURNAL_FAILED = 313,
  // Refusal: the running group has a journal, and none was asked for.
  VCAST_REASON_HAS_JOURNAL = 314,
  // Refusal: an index was asked for, in a group that has no journal.
  VCAST_REASON_NO_JOURNAL = 315,
  // Session: it or its node was closed.
  VCAST_REASON_SESSION_CLOSED = 400,
  // Session: the replicas had not heard this client for its time-out.
  VCAST_REASON_SESSION_EXPIRED = 401,
  // Session: too many replies or pushes were left unread.
  VCAST_REASON_SESSION_FELL_BEHIND = 402,
  // Session: the machine closed it.
  VCAST_REASON_SESSION_DISMISSED = 403,
  // Session: the replicas closed it while they could not reach this client.
  VCAST_REASON_SESSION_FORGOTTEN = 404,
  // Session: the replicas have started a new history.
  VCAST_REASON_SESSION_REFOUNDED = 405,
  // Session: the replicas have as many sessions as they may.
  VCAST_REASON_TOO_MANY_SESSIONS = 406,
  // Session: no leader answered while it was closing.
  VCAST_REASON_NO_LEADER = 407,
  // Session: the machine's reply is over the limit.
  VCAST_REASON_REPLY_TOO_LARGE = 408,
  // Session: the machine failed over this query. The session goes on.
  VCAST_REASON_QUERY_FAILED = 409,
} vcast_reason;

// How a message is ordered against the others. Each keeps the promises of those before it.
typedef enum vcast_order {
  // After the sender's earlier messages.
  VCAST_ORDER_FIFO = 0,
  // Also after everything that the sender had been handed.
  VCAST_ORDER_CAUSAL = 1,
  // Also in one order at all members.
  VCAST_ORDER_TOTAL = 2,
  // Also not before every member holds it, so that no survivor can miss it.
  VCAST_ORDER_SAFE = 3,
} vcast_order;

// Whose replies end a call.
typedef enum vcast_collect {
  // Any one member's.
  VCAST_COLLECT_FIRST = 0,
  // Those of more than half of the view that the request is delivered in.
  VCAST_COLLECT_MAJORITY = 1,
  // Those of every member of that view that has not failed.
  VCAST_COLLECT_ALL = 2,
  // That of the one member that is responsible. If it fails first, the next takes over.
  VCAST_COLLECT_RESPONSIBLE = 3,
} vcast_collect;

// How a call ended.
typedef enum vcast_outcome {
  // The replies that it asked for are here.
  VCAST_OUTCOME_ANSWERED = 0,
  // The request was delivered, but so many members departed before they replied that the replies can never be
  // enough. Any member may have carried it out, including those that departed.
  VCAST_OUTCOME_FAILED = 1,
  // Its time ran out. The request may have been delivered, or may yet be.
  VCAST_OUTCOME_TIMED_OUT = 2,
  // The caller departed, or no member can tell what became of a client's request. It was delivered at most once.
  VCAST_OUTCOME_IN_DOUBT = 3,
  // The request never left the client, because no member was found before its time ran out or the client left.
  // It was not delivered, and never will be.
  VCAST_OUTCOME_NOT_SENT = 4,
} vcast_outcome;

// How much a line of the log matters.
typedef enum vcast_log_level {
  // Something failed.
  VCAST_LOG_ERROR = 1,
  // An operator should act.
  VCAST_LOG_WARNING = 2,
  // What was chosen, and what changed.
  VCAST_LOG_INFO = 3,
  // Details for vcast's developers.
  VCAST_LOG_DEBUG = 4,
} vcast_log_level;

// What a machine is asked to do. Ignore kinds that you do not know.
typedef enum vcast_input_kind {
  // A client's command. Answer it with vcast_context_reply(), or else its reply is empty.
  VCAST_INPUT_COMMAND = 1,
  // A client subscribes to the feed. The reply is the snapshot that it starts from.
  VCAST_INPUT_SUBSCRIBED = 2,
  // A client has opened a session.
  VCAST_INPUT_OPENED = 3,
  // A session has ended, and never reopens.
  VCAST_INPUT_CLOSED = 4,
  // A timer is due, and is no longer scheduled.
  VCAST_INPUT_TIMER = 5,
  // Every voter now runs this version of the application, or a later one.
  VCAST_INPUT_VERSION = 6,
  // A question, at the leader only. Change nothing, and answer with vcast_context_reply().
  VCAST_INPUT_QUERY = 7,
  // Write the whole state with vcast_context_write(). Sessions and timers are saved by the library.
  VCAST_INPUT_SAVE = 8,
  // Replace the state with what vcast_context_read() gives. If a read fails, keep the old state, and fail too.
  VCAST_INPUT_LOAD = 9,
} vcast_input_kind;

// What a session has received. Ignore kinds that you do not know.
typedef enum vcast_output_kind {
  // The reply to a command, which is done. Replies come in the order of their commands.
  VCAST_OUTPUT_REPLY = 1,
  // The answer to a query. Answers come in the order of their queries.
  VCAST_OUTPUT_ANSWER = 2,
  // A message that the machine has pushed to this session.
  VCAST_OUTPUT_PUSH = 3,
  // The reply to a subscription: a snapshot of the feed. Every later publication follows.
  VCAST_OUTPUT_SUBSCRIBED = 4,
  // A message that the machine has published.
  VCAST_OUTPUT_PUBLISHED = 5,
  // Stands for the reply to a command that will have none.
  VCAST_OUTPUT_NO_REPLY = 6,
  // Stands for the answer to a query that will have none.
  VCAST_OUTPUT_NO_ANSWER = 7,
} vcast_output_kind;

// What became of a command.
typedef enum vcast_fate {
  // It was applied, once.
  VCAST_FATE_DONE = 0,
  // It was not applied, and never will be. It is safe to send it again in another session.
  VCAST_FATE_NOT_DONE = 1,
  // It may have been applied, or may yet be.
  VCAST_FATE_UNKNOWN = 2,
} vcast_fate;

// Where a node's engine runs.
typedef enum vcast_mode {
  // On a thread of its own.
  VCAST_MODE_THREAD = 0,
  // On the thread that opens the node, inside its calls that receive, wait or poll. A message leaves at the next
  // of those, and a thread that makes none for `failure_timeout` is taken for dead.
  VCAST_MODE_INLINE = 1,
} vcast_mode;

// How a node takes part in a group. Combine these with `|`.
typedef enum vcast_join_flag {
  // Gets the group's state on joining, and gives it to later joiners.
  VCAST_JOIN_STATE = 1,
  // Is handed views but no messages, not even its own.
  VCAST_JOIN_SEND_ONLY = 2,
  // Goes on without a quorum; one side's history is discarded when the two meet. All members must agree on this.
  VCAST_JOIN_AVAILABLE = 4,
  // Stays out of the node's causal domain: its messages neither wait for other groups nor make those wait.
  VCAST_JOIN_INDEPENDENT = 8,
} vcast_join_flag;

// Where a subscriber starts in the messages of publishers that were there before it.
typedef enum vcast_start {
  // With what they publish from now on.
  VCAST_START_LIVE = 0,
  // With the oldest message that is still retained, at the publisher or at any subscriber.
  VCAST_START_HISTORY = 1,
} vcast_start;

// An option of a `vcast_journal`. The value 0 changes nothing.
typedef enum vcast_journal_option {
  // The index of the entry to start at, in place of the oldest that is retained.
  VCAST_JOURNAL_FROM = 0,
  // With 1, starts with the newest snapshot, in VCAST_EVENT_STATE.
  VCAST_JOURNAL_STATE = 1,
  // With 1, is handed views but no messages.
  VCAST_JOURNAL_SEND_ONLY = 2,
  // With 1, founds nothing, and takes a vote only when it is added as a voter.
  VCAST_JOURNAL_STANDBY = 3,
  // The version of this member's application.
  VCAST_JOURNAL_VERSION = 4,
  // Deletes this member's oldest entries once the newer ones take this many bytes.
  VCAST_JOURNAL_RETAIN_BYTES = 5,
  // Deletes this member's entries once they are this many nanoseconds old.
  VCAST_JOURNAL_RETAIN_NS = 6,
  // For a replica: the nanoseconds for which a client may be silent before its session is closed.
  VCAST_JOURNAL_SESSION_TIMEOUT_NS = 7,
  // For a replica: by how many bytes the journal grows before a snapshot is due.
  VCAST_JOURNAL_SNAPSHOT_BYTES = 8,
} vcast_journal_option;

// A node's settings, as in docs/configuration.md. With the defaults, no packet leaves the machine.
typedef struct vcast_config vcast_config;

// What a machine may do during one call. It is valid only during that call, on its thread.
typedef struct vcast_context vcast_context;

// The events of all of a node's groups, in one queue. For one thread at a time.
//
// Messages stay in their rings until they are read, so an application that stops reading holds up the senders,
// and in the end is excluded.
typedef struct vcast_events vcast_events;

// Sends to one group. For one thread at a time.
typedef struct vcast_group vcast_group;

// How a node takes part in a journaled group, as in docs/journal.md. For one thread at a time.
typedef struct vcast_journal vcast_journal;

// A group's latest view and the condition of its members.
typedef struct vcast_membership vcast_membership;

// A process's presence on the network: the sockets and the engine. Any threads may share it.
typedef struct vcast_node vcast_node;

// The answer to a call of vcast_service_ask(), which may not have come yet. For one thread at a time.
typedef struct vcast_pending vcast_pending;

// Reads a journal's files, with no node and no network. Its member may be running. For one thread at a time.
typedef struct vcast_reader vcast_reader;

// One replica of a machine. Any threads may share it, and one at a time may run it.
//
// It needs nobody to read the node's events, and logs its warnings.
typedef struct vcast_replica vcast_replica;

// A member of a group that answers requests, a client of one, or a listener to any group. Any threads may share it.
typedef struct vcast_service vcast_service;

// A client's session with the replicas of a machine. For one thread at a time.
//
// Each command is applied exactly once, in the order of sending, through any change of leader and any restart of the
// replicas. The session retries by itself, and needs nobody to read the node's events.
typedef struct vcast_session vcast_session;

// Streams the group's state to a joiner, which pulls it as fast as it can read, or to a journal's snapshot. For one
// thread at a time.
//
// Take a snapshot before applying the next event. Writing waits for the joiner, so hand a large state to another
// thread, or write with a time-out of 0 between events.
typedef struct vcast_state_writer vcast_state_writer;

// Publishes to one topic. For one thread at a time.
//
// A topic has no membership, and nothing waits for a subscriber. Each is handed a publisher's messages in order,
// with a VCAST_EVENT_GAP in the place of any that it missed.
typedef struct vcast_topic vcast_topic;

// A counter. Find one by its name, since later versions may add others anywhere. This struct never grows.
typedef struct vcast_counter {
  // Its name, which ends in NUL.
  char name[56];
  // Its value.
  uint64_t value;
} vcast_counter;

// One life of a named process in a group. This struct never grows.
typedef struct vcast_member {
  // The name of the process. No two members of a view share one.
  const char *name;
  // Tells this life from earlier and later ones under the same name.
  uint8_t incarnation[16];
  // Among a view's `members`, whether this is its first view. Elsewhere false.
  bool joined;
} vcast_member;

// A numbered list of members, on which all of them agree.
typedef struct vcast_view {
  // The unbroken sequence of views that this one belongs to.
  uint64_t lineage;
  // 1 for a founding, and one more for each view after it.
  uint32_t number;
  // Whether this node has just joined, and the group's state comes next. A founder starts from its own.
  bool state_follows;
  // This node's index in `members`, or `member_count` at a client or listener.
  size_t rank;
  // The members, oldest first.
  const struct vcast_member *members;
  // How many there are.
  size_t member_count;
  // The members of the view before that are not in this one.
  const struct vcast_member *left;
  // How many there are.
  size_t left_count;
  // The fewest members with the group's state that failures may leave: below it, the group blocks.
  size_t floor;
  // Whether this view starts a lineage that may lack `Safe` messages which other members have delivered.
  bool history_may_be_lost;
  // In a journaled group, the index of the entry that this view is. Otherwise 0.
  uint64_t index;
  // In a journaled group, the index of the last entry in the state that follows. Otherwise 0.
  uint64_t state_index;
  // The leader's index in `members`, or `member_count` if there is none.
  size_t leader_rank;
  // In a journaled group, the names of the voters, whether or not they are among the members just now.
  const char *const *voters;
  // How many there are.
  size_t voter_count;
} vcast_view;

// Bytes that belong to someone else. This struct never grows.
typedef struct vcast_bytes {
  // The first byte, with no particular alignment.
  const uint8_t *data;
  // How many there are.
  size_t len;
} vcast_bytes;

// Names a message that this node sent. Later messages have greater tickets. This struct never grows.
typedef struct vcast_ticket {
  // Names the membership that sent it, from a join to a departure. Those of all groups in a process share one
  // count, from 0.
  uint32_t life;
  // The message's number in that life, from 1.
  uint64_t sequence;
} vcast_ticket;

// Says which request a reply is to. Copy it to reply later. This struct never grows.
typedef struct vcast_token {
  // The caller's incarnation.
  uint8_t caller[16];
  // The caller's number for the call.
  uint64_t call;
  // For the library.
  uint32_t life;
  // For the library.
  uint32_t kind;
} vcast_token;

// A request that was delivered.
typedef struct vcast_request {
  // What was asked.
  struct vcast_bytes bytes;
  // What vcast_service_reply() needs.
  struct vcast_token token;
  // Under VCAST_COLLECT_RESPONSIBLE, the member that is to reply; all find the same one. Otherwise NULL.
  const struct vcast_member *responsible;
  // Whose replies the caller waits for.
  enum vcast_collect collect;
  // Whether this member should reply: always, unless another is responsible.
  bool mine;
  // Whether it is handed over a second time, because this member has become responsible. The one before it may
  // have done any part of the work.
  bool takeover;
} vcast_request;

// The end of a call. Each call has exactly one.
typedef struct vcast_answer {
  // The number that vcast_service_call() gave.
  uint64_t call;
  // How it ended.
  enum vcast_outcome outcome;
  // How many replies had come by then.
  size_t reply_count;
  // Who they are from.
  const struct vcast_member *repliers;
  // What each said.
  const struct vcast_bytes *replies;
} vcast_answer;

// Something that happened in one of a node's groups. Fields that its kind does not use are zero or NULL.
typedef struct vcast_event {
  // What it is.
  enum vcast_event_kind kind;
  // EXCLUDED, LEFT and WARNING: why.
  enum vcast_reason reason;
  // The group's or topic's name.
  const char *group;
  // VIEW, BLOCKED, EXCLUDED, LEFT, WARNING and GAP: a line for people. For the others "", never NULL.
  const char *text;
  // VIEW: the new view. MESSAGES and REQUEST: the view that they are delivered in, which in a topic has number 0.
  const struct vcast_view *view;
  // MESSAGES: the messages, in order and in place. They lie at rising addresses in one block of memory, so
  // one copy from the start of the first to the end of the last takes them all.
  const struct vcast_bytes *messages;
  // MESSAGES: how many there are.
  size_t message_count;
  // MESSAGES and GAP: who sent them. REQUEST: the caller.
  const struct vcast_member *sender;
  // MESSAGES: the sender's index in the view's members.
  size_t sender_rank;
  // MESSAGES and REQUEST: the order that they were sent with.
  enum vcast_order order;
  // MESSAGES: the number of the last view that the sender had been handed when it sent them, or 0 for none.
  uint32_t sent_in;
  // BLOCKED: those that cannot be reached. STATE_REQUEST: the joiner. ANSWER: those that failed.
  const struct vcast_member *members;
  // How many `members` there are.
  size_t member_count;
  // STATE: the piece. Where one ends and the next starts is arbitrary, and the last is empty.
  struct vcast_bytes state;
  // EXCLUDED and LEFT: this member's last message known to be stable, with sequence 0 if there is none.
  // Later ones are in doubt, and are not sent again.
  struct vcast_ticket last_stable;
  // STATE: whether the state is now complete.
  bool state_complete;
  // GAP: the number of the first message that was missed. A publisher counts from 1.
  uint64_t first_missed;
  // GAP: how many were.
  uint64_t missed_count;
  // REQUEST: the request.
  const struct vcast_request *request;
  // ANSWER: the answer.
  const struct vcast_answer *answer;
  // Stands for `group`, and is cheaper to compare. See vcast_group_id().
  uint64_t group_id;
  // MESSAGES: in a journaled group, the index of the first. Each of the others has one more.
  uint64_t index;
} vcast_event;

// Room for many messages, which vcast_batch_push() fills. Treat its fields as private. This struct never grows.
//
// It is a cursor, and a commit sends the messages before it. So give helpers a pointer to it, not a copy. It is void
// once its claim has been committed or abandoned.
typedef struct vcast_batch {
  // Where the next message's prefix goes.
  uint8_t *next;
  // The end of the room.
  uint8_t *end;
  // The prefix of an empty message.
  uint32_t prefix;
} vcast_batch;

// Takes a line of the log, which is valid only during the call.
//
// It is called on any thread, the engine's included, and on several at once. It must not block, call vcast, throw
// or longjmp.
typedef void (*vcast_log_callback)(void *context, enum vcast_log_level level, const char *line);

// The condition of one member, as of its latest heartbeat.
typedef struct vcast_member_info {
  // The name of the process.
  const char *name;
  // Tells this life from earlier and later ones under the same name.
  uint8_t incarnation[16];
  // Where unicast reaches it, as ADDRESS:PORT.
  const char *address;
  // The release of vcast that it runs, or NULL if its engine did not answer this node.
  const char *version;
  // The bytes of messages that wait for its application.
  uint64_t unread_bytes;
  // For how many nanoseconds its application has read none of them.
  uint64_t stuck_ns;
  // In a journaled group, by how many entries it is behind the leader. Otherwise -1.
  int64_t lag;
  // In a journaled group, 1 if it votes and 0 if it does not. Otherwise -1.
  int32_t voter;
  // Whether it and the member that gave the list hear each other.
  bool reachable;
  // Whether it has the group's state. In a group that keeps none, no member has.
  bool has_state;
  // Whether it is still receiving that state.
  bool syncing;
  // Whether it orders the group's total and safe messages.
  bool holds_token;
  // Whether senders wait for its application.
  bool holds_back;
  // Whether it is the leader of a journal.
  bool leader;
} vcast_member_info;

// What a `vcast_membership` says.
typedef struct vcast_membership_info {
  // The unbroken sequence of views that this one belongs to.
  uint64_t lineage;
  // The view's number.
  uint32_t number;
  // Whether the group has a quorum. If it has none, this is what one of its blocked members knows.
  bool has_quorum;
  // The fewest members with the state that failures and evictions may leave.
  size_t floor;
  // A pointer to each member, oldest first.
  const struct vcast_member_info *const *members;
  // How many there are.
  size_t member_count;
} vcast_membership_info;

// What a node chose and was granted.
typedef struct vcast_info {
  // Its name in views.
  const char *name;
  // The name of its network interface.
  const char *interface;
  // Where other nodes reach it by unicast, as ADDRESS:PORT.
  const char *address;
  // The transport in use, as the `transport` setting names it.
  const char *transport;
  // The receive buffer that the kernel granted, in bytes.
  size_t socket_buffer;
  // The largest datagram that its interface takes.
  size_t max_datagram;
  // Whether it uses multicast.
  bool multicast;
} vcast_info;

// One call of a machine. Fields that its kind does not use are zero, as are the last three in a query, save or load.
typedef struct vcast_input {
  // What it is.
  enum vcast_input_kind kind;
  // COMMAND, SUBSCRIBED, OPENED and CLOSED: the session. No other session ever has its number.
  uint64_t session;
  // COMMAND and QUERY: what was sent.
  struct vcast_bytes bytes;
  // TIMER: its id.
  uint64_t timer;
  // The index of the entry.
  uint64_t index;
  // Its time in microseconds of the Unix epoch, which is the same at every replica and never goes back.
  uint64_t time_us;
  // The latest version that every voter runs, or 0.
  uint32_t version;
} vcast_input;

// A deterministic state machine. Every replica is given the same inputs in the same order, so what it does must follow
// from those alone. It must not throw or longjmp.
//
// It returns 0, or anything else to stop its replica with VCAST_ERROR_HALTED. That will stop every other replica at
// the same entry, so answer a bad command with a reply that says so. For VCAST_INPUT_QUERY, anything but 0 fails only
// that query, with VCAST_REASON_QUERY_FAILED.
typedef int (*vcast_machine)(void *user, struct vcast_context *context, const struct vcast_input *input);

// How far a replica had come at the end of its latest step. This struct never grows.
typedef struct vcast_replica_status {
  // The last entry that has been applied.
  uint64_t index;
  // The last entry that its newest snapshot includes, or 0.
  uint64_t snapshot_index;
  // An entry by which some replicas were found to differ, or 0. The log names them.
  uint64_t diverged_at;
  // Whether it leads, and so serves the clients.
  bool leader;
  // Whether it has applied all that came before it joined. In a rolling restart, wait for that.
  bool caught_up;
} vcast_replica_status;

// One thing that a session has received. This struct never grows.
typedef struct vcast_output {
  // What the machine sent. For NO_REPLY and NO_ANSWER, a line for people with the cause.
  struct vcast_bytes bytes;
  // The number of the command, subscription or query, or 0.
  uint64_t number;
  // PUBLISHED: its number in the feed. SUBSCRIBED: that of the last publication that the snapshot covers.
  uint64_t sequence;
  // What it is.
  enum vcast_output_kind kind;
  // NO_REPLY and NO_ANSWER: what became of the request. A query is never done.
  enum vcast_fate fate;
  // NO_REPLY and NO_ANSWER: why.
  enum vcast_reason reason;
} vcast_output;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// The library's version, such as "0.1.0". The string is static.
const char *vcast_version(void);

// Makes the default settings, overridden by the environment: VCAST_NAME sets `name`, and so on.
enum vcast_result vcast_config_new(struct vcast_config **config);

// Reads settings from TOML text. The environment overrides them.
enum vcast_result vcast_config_from_toml(const char *toml, struct vcast_config **config);

// Reads settings from a TOML file. The environment overrides them.
enum vcast_result vcast_config_load(const char *path, struct vcast_config **config);

// Changes one setting, given as plain text: "4 MiB", "700ms", "true", "a,b:27500".
enum vcast_result vcast_config_set(struct vcast_config *config, const char *key, const char *value);

// Frees the settings. Nodes that were opened with them have their own copy.
void vcast_config_free(struct vcast_config *config);

// Writes a new random cluster key to a new file that only its owner can read. Never overwrites.
enum vcast_result vcast_key_file_create(const char *path);

// Writes up to `capacity` of the group's counters at this node, and sets `*count` to how many exist.
//
// `counters` may be NULL if `capacity` is 0.
enum vcast_result vcast_group_counters(struct vcast_group *group,
                                       struct vcast_counter *counters,
                                       size_t capacity,
                                       size_t *count);

// Like vcast_group_counters(), for the counters that belong to no group.
enum vcast_result vcast_node_counters(const struct vcast_node *node,
                                      struct vcast_counter *counters,
                                      size_t capacity,
                                      size_t *count);

// The cause and remedy of this thread's latest error, or "" if it has had none. Never NULL.
//
// The string is valid until this thread calls this again, or exits.
const char *vcast_last_error(void);

// Like vcast_last_error(), on any thread: `number` is the errno that the failed call left.
//
// It returns the text's length, and writes as much of it as fits in `capacity` bytes with a NUL. `text` may be NULL,
// to ask only for the length. The texts of the process's latest 4,096 errors are kept, and any other is "".
size_t vcast_error_text(int number, char *text, size_t capacity);

// Gives the next event or batch of messages, or VCAST_ERROR_TIMED_OUT if there is none within the time-out.
//
// `*event` and all that it points to are read-only, and valid until the next call of this function, whatever that
// returns, or until `events` is freed. Gives VCAST_ERROR_REFUSED if the node cannot be in one of its groups, and
// VCAST_ERROR_CLOSED after the last event of a closed node.
enum vcast_result vcast_events_recv(struct vcast_events *events, int64_t timeout_ns, const struct vcast_event **event);

// Gives a descriptor for poll() or epoll. It is readable until vcast_events_recv() with a time-out of 0 finds
// nothing, and again when there may be an event.
//
// It belongs to `events`: never read or close it. For an inline node, call this on the node's thread; the
// descriptor then also covers the engine's sockets and timers.
enum vcast_result vcast_events_fd(struct vcast_events *events, int *fd);

// Takes the writer of the VCAST_EVENT_STATE_REQUEST that was just received.
//
// If it is not taken before the next vcast_events_recv(), the joiner is excluded and tries again.
enum vcast_result vcast_events_take_writer(struct vcast_events *events, struct vcast_state_writer **writer);

// After vcast_events_recv() gave VCAST_ERROR_REFUSED, tells of which group and why. `*group` lasts as an event does.
enum vcast_result vcast_events_refusal(struct vcast_events *events, const char **group, enum vcast_reason *reason);

// Frees the handle. If the node runs on, it leaves the groups in which it keeps state, serves or listens. In the
// others its events are discarded, and an exclusion closes the group.
void vcast_events_free(struct vcast_events *events);

// Multicasts a copy of a message in a `vcast_order`. `ticket` may be NULL, and so may `data` if `len` is 0.
//
// Gives VCAST_ERROR_FULL if there is no room within the time-out. Unread messages take up that room, so it also
// gives that early while events are pending and no other thread is receiving: read events, and send again.
enum vcast_result vcast_group_send(struct vcast_group *group,
                                   uint32_t order,
                                   const void *data,
                                   size_t len,
                                   int64_t timeout_ns,
                                   struct vcast_ticket *ticket);

// Sends the first `*sent` of `count` messages in one call, for languages in which calls are dear.
//
// It waits and fails only for the first, as vcast_group_send() does, and stops before any other that cannot go at
// once. `ticket` may be NULL; it gets that of the last message sent, if `count` is not 0.
enum vcast_result vcast_group_send_batch(struct vcast_group *group,
                                         uint32_t order,
                                         const struct vcast_bytes *messages,
                                         size_t count,
                                         int64_t timeout_ns,
                                         size_t *sent,
                                         struct vcast_ticket *ticket);

// Reserves `len` bytes at `*data` to write a message in place. It waits and fails as vcast_group_send() does.
//
// The bytes start out arbitrary and have no particular alignment. They are yours until vcast_group_commit(),
// vcast_group_abandon() or vcast_group_free(); any other call on the group until then gives VCAST_ERROR_STATE.
// For causal order, the message counts as sent now.
enum vcast_result vcast_group_claim(struct vcast_group *group,
                                    uint32_t order,
                                    size_t len,
                                    int64_t timeout_ns,
                                    uint8_t **data);

// Sends the claimed message. `ticket` may be NULL.
enum vcast_result vcast_group_commit(struct vcast_group *group, struct vcast_ticket *ticket);

// Reserves room for many messages, which vcast_batch_push() adds without a call. This is the fastest way to send.
//
// The room holds a first message of `len` bytes for sure, and up to 32 KiB of messages if that much is free. It waits
// and fails as vcast_group_send() does. The room is yours until vcast_group_commit_batch(), vcast_group_abandon() or
// vcast_group_free(); any other call on the group until then gives VCAST_ERROR_STATE. For causal order, the messages
// count as sent now.
enum vcast_result vcast_group_claim_batch(struct vcast_group *group,
                                          uint32_t order,
                                          size_t len,
                                          int64_t timeout_ns,
                                          struct vcast_batch *batch);

// Sends the messages of the claimed batch. `ticket` may be NULL; it gets that of the last message, if there is one.
enum vcast_result vcast_group_commit_batch(struct vcast_group *group,
                                           struct vcast_batch *batch,
                                           struct vcast_ticket *ticket);

// Ends the claim of a message or a batch, and sends nothing.
enum vcast_result vcast_group_abandon(struct vcast_group *group);

// Tells the size of the largest message: half a ring.
enum vcast_result vcast_group_max_message(struct vcast_group *group, size_t *len);

// Gives the `group_id` of the events of the group or topic with this name. It is the same in every process.
enum vcast_result vcast_group_id(const char *name, uint64_t *id);

// Waits until a message is stable: every member holds it, so every member that goes on delivers it.
//
// Gives VCAST_ERROR_TIMED_OUT if it is not yet, and VCAST_ERROR_IN_DOUBT if that can never be known. A ticket of
// another handle gives VCAST_ERROR_ARGUMENT.
enum vcast_result vcast_group_wait_stable(struct vcast_group *group,
                                          const struct vcast_ticket *ticket,
                                          int64_t timeout_ns);

// Starts to leave, after the messages sent so far. VCAST_EVENT_LEFT is the group's last event.
enum vcast_result vcast_group_leave(struct vcast_group *group);

// Makes the members on this side of a lost quorum go on in a new lineage; VCAST_ERROR_STATE if none is lost.
//
// Use it only if the others are gone for good. If they run on with a quorum, all that this side does from now on
// is discarded when the two meet.
enum vcast_result vcast_group_force(struct vcast_group *group);

// Frees the handle, and abandons any claim. The node stays in the group.
void vcast_group_free(struct vcast_group *group);

// Describes a journal whose first voters are `founders` processes. This member's copy will lie in `directory`, which
// is created if need be. If that is NULL it is kept in memory, and lasts while a majority of the voters stay up.
enum vcast_result vcast_journal_new(const char *directory, uint32_t founders, struct vcast_journal **journal);

// Sets a `vcast_journal_option`.
enum vcast_result vcast_journal_set(struct vcast_journal *journal, uint32_t option, uint64_t value);

// Frees the description. Groups and replicas that were started with it have their own copy.
void vcast_journal_free(struct vcast_journal *journal);

// Like vcast_node_join(), for a journaled group. A message is delivered, with its index, once a majority of the voters
// have synced it. It gives VCAST_ERROR_JOURNAL if the directory cannot be used.
enum vcast_result vcast_node_join_journal(const struct vcast_node *node,
                                          const char *name,
                                          const struct vcast_journal *journal,
                                          struct vcast_group **group);

// Starts to store the application's state, which includes the entries up to `index`, with this member's journal.
//
// Writes to this writer wait for the disk, whatever their time-out, and so does the finish, which makes the snapshot
// durable. Two snapshots are kept, and the entries before the older one are deleted.
enum vcast_result vcast_group_save_snapshot(struct vcast_group *group,
                                            uint64_t index,
                                            struct vcast_state_writer **writer);

// Says that the application keeps its own state durably up to `index`, so that this member may delete those entries.
enum vcast_result vcast_group_release(struct vcast_group *group, uint64_t index);

// Asks that the member with `name` become a further voter, once it has caught up. A view tells when it has.
enum vcast_result vcast_group_add_voter(struct vcast_group *group, const char *name);

// Asks that the voter with `name` lose its vote, whether or not it is running.
enum vcast_result vcast_group_remove_voter(struct vcast_group *group, const char *name);

// Sends the lines of all nodes, up to the `vcast_log_level` `max_level`, to `callback`. Without one, vcast is silent.
//
// `callback` and `context` may be NULL. When this returns, the callback before it has finished and is not called again.
enum vcast_result vcast_set_log(vcast_log_callback callback, void *context, uint32_t max_level);

// Like vcast_set_log(), but each line is one write() to `fd`, and starts with "error: ", "warning: ", "info: " or
// "debug: ". It suits runtimes in which a callback may have to wait.
//
// The engine's thread writes too, so make a pipe or socket non-blocking; a line that does not fit is then dropped.
// Keep `fd` open until the log is set again.
enum vcast_result vcast_set_log_fd(int fd, uint32_t max_level);

// Adds a warning to the log, such as why a machine failed a query. The log's callback must not call it.
enum vcast_result vcast_log_warning(const char *line);

// Answers the current command, subscription or query. Reply once.
enum vcast_result vcast_context_reply(struct vcast_context *context, const void *data, size_t len);

// Sends bytes to a session's client, in order with its replies. Nothing happens if the session has ended.
enum vcast_result vcast_context_push(struct vcast_context *context, uint64_t session, const void *data, size_t len);

// Adds bytes to the service's feed. `sequence` may be NULL; it gets their number there, from 1.
enum vcast_result vcast_context_publish(struct vcast_context *context,
                                        const void *data,
                                        size_t len,
                                        uint64_t *sequence);

// Sets the timer `id`, in place of any that has that id. It fires once, at `time_us` or after.
// This gives VCAST_ERROR_STATE if 4,000,000 are set already.
enum vcast_result vcast_context_schedule(struct vcast_context *context, uint64_t id, uint64_t time_us);

// Cancels the timer `id`. `was_set` may be NULL.
enum vcast_result vcast_context_cancel(struct vcast_context *context, uint64_t id, bool *was_set);

// Ends a session after the current input. Its client is told, and none of its later commands is applied.
enum vcast_result vcast_context_close(struct vcast_context *context, uint64_t session);

// Writes all of `len` bytes of the state, during VCAST_INPUT_SAVE.
enum vcast_result vcast_context_write(struct vcast_context *context, const void *data, size_t len);

// Reads the next `*len` bytes of the state, up to `capacity`, during VCAST_INPUT_LOAD. At its end that is 0.
enum vcast_result vcast_context_read(struct vcast_context *context, void *data, size_t capacity, size_t *len);

// Asks a group for its members and their condition, without joining it. The node may be a member too.
//
// It takes a few round trips, or 600 ms if a member does not answer. It gives VCAST_ERROR_TIMED_OUT if none does.
enum vcast_result vcast_node_members(const struct vcast_node *node,
                                     const char *group,
                                     int64_t timeout_ns,
                                     struct vcast_membership **membership);

// Tells what the group answered. That is valid until the membership is freed.
enum vcast_result vcast_membership_get(const struct vcast_membership *membership,
                                       const struct vcast_membership_info **info);

// Frees the handle.
void vcast_membership_free(struct vcast_membership *membership);

// Has a group go on without the member that is called `name`, and waits for that view.
//
// The member is handed VCAST_EVENT_EXCLUDED, and then VCAST_EVENT_LEFT with VCAST_REASON_EVICTED. It does not join
// again by itself. This gives VCAST_ERROR_ARGUMENT if there is no such member, and VCAST_ERROR_STATE if the group
// would be left without a quorum or below its floor. After VCAST_ERROR_TIMED_OUT the eviction may still happen.
// A journal's member is handed only VCAST_EVENT_LEFT, and a replica's run gives VCAST_ERROR_HALTED.
enum vcast_result vcast_node_evict(const struct vcast_node *node,
                                   const char *group,
                                   const char *name,
                                   int64_t timeout_ns);

// Starts a node in a `vcast_mode`, and gives the queue of its events.
//
// It runs until vcast_node_close(), or until it and all handles that came from it have been freed, in any order.
enum vcast_result vcast_node_open(const struct vcast_config *config,
                                  uint32_t mode,
                                  struct vcast_node **node,
                                  struct vcast_events **events);

// Starts to join or found a group, and returns at once. Messages sent before its first view wait for that.
//
// `founders` is how many processes must meet before they found a group that does not exist yet: give its full
// size, or 1 to say "create it". `flags` is 0, or `vcast_join_flag`s.
enum vcast_result vcast_node_join(const struct vcast_node *node,
                                  const char *name,
                                  uint32_t founders,
                                  uint32_t flags,
                                  struct vcast_group **group);

// Runs one duty cycle of an inline node, on its own thread, pausing for at most the time-out if it is idle.
enum vcast_result vcast_node_poll(const struct vcast_node *node, int64_t timeout_ns);

// Lets an event loop wait for room or for stability. It gives an eventfd, and has it written once: when room is next
// made or a message becomes stable, or as soon as the node has stopped.
//
// Call this, try again with a time-out of 0, and then wait until the descriptor is readable. Read it to clear it.
// It is always the same one, and belongs to the node: never close it.
enum vcast_result vcast_node_watch(const struct vcast_node *node, int *fd);

// Tells what the node chose and was granted. That is valid until the node is freed.
enum vcast_result vcast_node_info(const struct vcast_node *node, const struct vcast_info **info);

// Leaves every group, after the messages sent so far, and stops the engine.
//
// It waits for a group's first view if messages wait for that, for a claim that is open, and then for the group to
// confirm the leave, each for up to four times `failure_timeout` without progress. It gives VCAST_ERROR_IN_DOUBT if a
// message or request may not have reached its group, unless an event has said so before. The node is closed either way.
//
// Calls that wait in other threads end. The events up to then can still be read, and all handles must still be freed.
enum vcast_result vcast_node_close(const struct vcast_node *node);

// Frees the handle. Freeing the last of a node's handles closes it, and can only log a failure of that.
void vcast_node_free(struct vcast_node *node);

// Gives the answer as a VCAST_EVENT_ANSWER, which is valid until `pending` is freed. It comes by the call's own
// time-out. If it has not come within `timeout_ns`, this gives VCAST_ERROR_TIMED_OUT, and the call goes on.
//
// A member must meanwhile read its events on another thread, if its own reply is among those that the call needs.
enum vcast_result vcast_pending_wait(struct vcast_pending *pending,
                                     int64_t timeout_ns,
                                     const struct vcast_event **event);

// Frees the handle. A call that is still open goes on, and only its answer is dropped.
void vcast_pending_free(struct vcast_pending *pending);

// Opens a member's directory or a backup. It starts at the entry `from`, or at the oldest if that is 0, or else with
// `with_state` at the newest snapshot. It ends where the files are marked as committed now.
enum vcast_result vcast_reader_open(const char *directory,
                                    uint64_t from,
                                    bool with_state,
                                    struct vcast_reader **reader);

// Gives the next view, piece of state or batch of messages, which is valid until the next call or the free.
// It gives VCAST_ERROR_CLOSED at the end, and VCAST_ERROR_JOURNAL at any damage.
enum vcast_result vcast_reader_next(struct vcast_reader *reader, const struct vcast_event **event);

// Frees the handle.
void vcast_reader_free(struct vcast_reader *reader);

// Starts a replica, and returns at once. Its machine must be in its first state, and is brought up to date from the
// newest snapshot and the journal as the replica runs.
enum vcast_result vcast_node_replicate(const struct vcast_node *node,
                                       const char *name,
                                       const struct vcast_journal *journal,
                                       struct vcast_replica **replica);

// Runs `machine` on this thread until the replica is stopped, or its node is closed. `user` is passed on to it.
//
// It gives VCAST_ERROR_HALTED if the machine fails or diverges, and VCAST_ERROR_REFUSED if the replica cannot be in
// its group, or its disk fails. The replica has then left.
enum vcast_result vcast_replica_run(const struct vcast_replica *replica, vcast_machine machine, void *user);

// Like vcast_replica_run(), but waits at most the time-out for work, and does one batch of it. Call it all the time.
// It gives VCAST_ERROR_CLOSED once the replica has stopped.
enum vcast_result vcast_replica_step(const struct vcast_replica *replica,
                                     vcast_machine machine,
                                     void *user,
                                     int64_t timeout_ns);

// Has the replica hand over if it leads, and leave its group. vcast_replica_run() then returns.
enum vcast_result vcast_replica_stop(const struct vcast_replica *replica);

// Tells how far the replica has come.
enum vcast_result vcast_replica_get_status(const struct vcast_replica *replica, struct vcast_replica_status *status);

// Has the replica save a snapshot at its next turn.
enum vcast_result vcast_replica_request_snapshot(const struct vcast_replica *replica);

// Like vcast_group_add_voter().
enum vcast_result vcast_replica_add_voter(const struct vcast_replica *replica, const char *name);

// Like vcast_group_remove_voter().
enum vcast_result vcast_replica_remove_voter(const struct vcast_replica *replica, const char *name);

// Like vcast_group_force(). The sessions of the old founding end.
enum vcast_result vcast_replica_force(const struct vcast_replica *replica);

// Frees the handle, which must not be running, and leaves the group. The replica keeps its vote.
void vcast_replica_free(struct vcast_replica *replica);

// Applies the committed entries in a replica's directory to `machine`, offline, up to the index `until`.
//
// `index` gets the last entry that was applied. `diverged_at` gets 0, or an entry by which the machine had not done
// what a majority of the replicas did. Both may be NULL.
enum vcast_result vcast_replay(const char *directory,
                               uint64_t until,
                               vcast_machine machine,
                               void *user,
                               uint64_t *index,
                               uint64_t *diverged_at);

// Like vcast_node_join(), for a group whose members all answer requests.
enum vcast_result vcast_node_serve(const struct vcast_node *node,
                                   const char *name,
                                   uint32_t founders,
                                   uint32_t flags,
                                   struct vcast_service **service);

// Starts to look for a member of a service, and returns at once. The handle can only call, and calls wait for one.
enum vcast_result vcast_node_connect(const struct vcast_node *node, const char *name, struct vcast_service **client);

// Starts to follow a group from outside: a view, with `with_state` the state as of then, and every later message
// and view. After a VCAST_EVENT_EXCLUDED, which says that it has missed some, it starts again in the same way.
enum vcast_result vcast_node_listen(const struct vcast_node *node,
                                    const char *name,
                                    bool with_state,
                                    struct vcast_service **listener);

// Like vcast_node_listen(), for the views and messages of a journaled group from the entry with this index on.
enum vcast_result vcast_node_listen_from(const struct vcast_node *node,
                                         const char *name,
                                         uint64_t index,
                                         struct vcast_service **listener);

// Multicasts a request in a `vcast_order`, or gives VCAST_ERROR_FULL. It never waits.
//
// One VCAST_EVENT_ANSWER follows, with the number in `*call`, once the replies that the `vcast_collect` names have
// come or the time-out has passed. `call` may be NULL. Use VCAST_ORDER_SAFE unless the request changes nothing.
enum vcast_result vcast_service_call(const struct vcast_service *service,
                                     uint32_t order,
                                     const void *data,
                                     size_t len,
                                     uint32_t collect,
                                     int64_t timeout_ns,
                                     uint64_t *call);

// Like vcast_service_call(), but the answer is no event: vcast_pending_wait() gives it. A client that only asks need
// not read its node's events.
enum vcast_result vcast_service_ask(const struct vcast_service *service,
                                    uint32_t order,
                                    const void *data,
                                    size_t len,
                                    uint32_t collect,
                                    int64_t timeout_ns,
                                    struct vcast_pending **pending);

// Replies to a request, or gives VCAST_ERROR_FULL. It never waits.
//
// A second reply gives VCAST_ERROR_STATE, and one with another service's token VCAST_ERROR_ARGUMENT.
enum vcast_result vcast_service_reply(const struct vcast_service *service,
                                      const struct vcast_token *token,
                                      const void *data,
                                      size_t len);

// Multicasts a plain message in a `vcast_order`, or gives VCAST_ERROR_FULL. It never waits.
enum vcast_result vcast_service_send(const struct vcast_service *service, uint32_t order, const void *data, size_t len);

// Like vcast_service_send(), and gives the message's ticket unless `ticket` is NULL.
enum vcast_result vcast_service_send_with_ticket(const struct vcast_service *service,
                                                 uint32_t order,
                                                 const void *data,
                                                 size_t len,
                                                 struct vcast_ticket *ticket);

// Like vcast_group_wait_stable().
enum vcast_result vcast_service_wait_stable(const struct vcast_service *service,
                                            const struct vcast_ticket *ticket,
                                            int64_t timeout_ns);

// Like vcast_group_counters().
enum vcast_result vcast_service_counters(const struct vcast_service *service,
                                         struct vcast_counter *counters,
                                         size_t capacity,
                                         size_t *count);

// Starts to leave. VCAST_EVENT_LEFT is the group's last event, and the calls still open by then end as in doubt.
enum vcast_result vcast_service_leave(const struct vcast_service *service);

// Like vcast_group_force().
enum vcast_result vcast_service_force(const struct vcast_service *service);

// Frees the handle. The node stays in the group.
void vcast_service_free(struct vcast_service *service);

// Opens a session with the replicas of a group, and returns at once. Commands wait for a leader.
enum vcast_result vcast_node_session(const struct vcast_node *node, const char *name, struct vcast_session **session);

// Sends a command, and never waits. `number` may be NULL; it gets the command's number, which counts from 1.
//
// It gives VCAST_ERROR_FULL if the commands that have no reply fill a ring: receive, and then try again.
enum vcast_result vcast_session_send(struct vcast_session *session, const void *data, size_t len, uint64_t *number);

// Sends the first `*sent` of `count` commands, and fails only for the first. `number` may be NULL; it gets that of
// the last command sent, if `count` is not 0.
enum vcast_result vcast_session_send_batch(struct vcast_session *session,
                                           const struct vcast_bytes *commands,
                                           size_t count,
                                           size_t *sent,
                                           uint64_t *number);

// Like vcast_session_send(), for a question that changes nothing and is not written to the journal. Its answer
// reflects every command whose reply had been given by now. Queries have numbers of their own.
enum vcast_result vcast_session_query(struct vcast_session *session, const void *data, size_t len, uint64_t *number);

// Subscribes to what the machine publishes. That is a command, whose reply is VCAST_OUTPUT_SUBSCRIBED.
enum vcast_result vcast_session_subscribe(struct vcast_session *session, uint64_t *number);

// Gives one or more outputs, or VCAST_ERROR_TIMED_OUT. They are valid until the next call of this function, or the
// free. Their bytes follow each other in one block.
//
// When the session ends, each open command and query gets its output. After those this gives VCAST_ERROR_CLOSED if
// the session or its node was closed, and otherwise VCAST_ERROR_SESSION_ENDED.
enum vcast_result vcast_session_recv(struct vcast_session *session,
                                     int64_t timeout_ns,
                                     const struct vcast_output **outputs,
                                     size_t *count);

// Gives a descriptor for poll() or epoll. Once vcast_session_recv() has found nothing, it becomes readable when there
// is more. It belongs to the session: never read or close it. For an inline node, wait on vcast_events_fd() too.
enum vcast_result vcast_session_fd(struct vcast_session *session, int *fd);

// Waits until the session is open, and gives the number that the machine knows it by. Commands need not wait for this.
enum vcast_result vcast_session_wait_open(struct vcast_session *session, int64_t timeout_ns, uint64_t *id);

// Starts to close the session, once the commands and queries so far have been answered. It gives up after four times
// `failure_timeout` without progress. Go on receiving until that fails.
enum vcast_result vcast_session_leave(struct vcast_session *session);

// Frees the handle. That closes the session, after the commands that were sent.
void vcast_session_free(struct vcast_session *session);

// Writes the first `*written` of `len` bytes, or gives VCAST_ERROR_FULL if there is no room within the time-out.
enum vcast_result vcast_state_writer_write(struct vcast_state_writer *writer,
                                           const void *data,
                                           size_t len,
                                           int64_t timeout_ns,
                                           size_t *written);

// Marks the end of the state. It waits only for a snapshot's disk, and the writer must still be freed.
enum vcast_result vcast_state_writer_finish(struct vcast_state_writer *writer);

// Frees the handle. If the state was not finished, the joiner is excluded and tries again.
void vcast_state_writer_free(struct vcast_state_writer *writer);

// Opens a topic only to publish to it. The node is handed none of its messages.
enum vcast_result vcast_node_publish(const struct vcast_node *node, const char *name, struct vcast_topic **topic);

// Subscribes to a topic from a `vcast_start`. The handle can publish too, and the node is handed its own messages.
enum vcast_result vcast_node_subscribe(const struct vcast_node *node,
                                       const char *name,
                                       uint32_t start,
                                       struct vcast_topic **topic);

// Publishes a copy of a message, as vcast_group_send() does. The `topic_rate` setting is what it may wait for.
//
// The ticket's sequence is the number by which a gap would name the message.
enum vcast_result vcast_topic_send(struct vcast_topic *topic,
                                   const void *data,
                                   size_t len,
                                   int64_t timeout_ns,
                                   struct vcast_ticket *ticket);

// Like vcast_group_send_batch().
enum vcast_result vcast_topic_send_batch(struct vcast_topic *topic,
                                         const struct vcast_bytes *messages,
                                         size_t count,
                                         int64_t timeout_ns,
                                         size_t *sent,
                                         struct vcast_ticket *ticket);

// Like vcast_group_claim(). The bytes are yours until vcast_topic_commit(), vcast_topic_abandon() or
// vcast_topic_free().
enum vcast_result vcast_topic_claim(struct vcast_topic *topic, size_t len, int64_t timeout_ns, uint8_t **data);

// Publishes the claimed message. `ticket` may be NULL.
enum vcast_result vcast_topic_commit(struct vcast_topic *topic, struct vcast_ticket *ticket);

// Like vcast_group_claim_batch(). The room is yours until vcast_topic_commit_batch(), vcast_topic_abandon() or
// vcast_topic_free().
enum vcast_result vcast_topic_claim_batch(struct vcast_topic *topic,
                                          size_t len,
                                          int64_t timeout_ns,
                                          struct vcast_batch *batch);

// Like vcast_group_commit_batch().
enum vcast_result vcast_topic_commit_batch(struct vcast_topic *topic,
                                           struct vcast_batch *batch,
                                           struct vcast_ticket *ticket);

// Ends the claim of a message or a batch, and publishes nothing.
enum vcast_result vcast_topic_abandon(struct vcast_topic *topic);

// Tells the size of the largest message: half of the `ring_size` setting.
enum vcast_result vcast_topic_max_message(struct vcast_topic *topic, size_t *len);

// Like vcast_group_counters().
enum vcast_result vcast_topic_counters(struct vcast_topic *topic,
                                       struct vcast_counter *counters,
                                       size_t capacity,
                                       size_t *count);

// Starts to leave. The messages sent so far go out, and the node stays a few rounds more to repair them.
// VCAST_EVENT_LEFT is the topic's last event.
enum vcast_result vcast_topic_leave(struct vcast_topic *topic);

// Frees the handle, and abandons any claim. The node stays in the topic.
void vcast_topic_free(struct vcast_topic *topic);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* VCAST_H */


// The inline functions follow the guard of the generated part, so they have one of their own.
#ifndef VCAST_INLINE_H
#define VCAST_INLINE_H

#ifdef __cplusplus
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wold-style-cast"
#pragma GCC diagnostic ignored "-Wzero-as-null-pointer-constant"
#endif

// Adds a message of `len` bytes to a claimed batch, and returns them to be written, or NULL if the room is used up.
//
// The bytes start out arbitrary and have no particular alignment.
static inline uint8_t *vcast_batch_push(struct vcast_batch *batch, size_t len) {
  uint8_t *const frame = batch->next;
  const size_t room = (size_t)((uintptr_t)batch->end - (uintptr_t)frame);
  const uint32_t prefix = (uint32_t)len << 4 | batch->prefix;
  if (room < 4 || len > room - 4) return NULL;
  batch->next = frame + 4 + len;
  frame[0] = (uint8_t)prefix;
  frame[1] = (uint8_t)(prefix >> 8);
  frame[2] = (uint8_t)(prefix >> 16);
  frame[3] = (uint8_t)(prefix >> 24);
  return frame + 4;
}

#ifdef __cplusplus
#pragma GCC diagnostic pop
#endif

#endif  /* VCAST_INLINE_H */

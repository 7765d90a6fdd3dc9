// Code generated from vcast.h by bindings-c/generate. DO NOT EDIT.

package vcast

import "strconv"

// Code: How a call ended. The numbers never change; treat one that you do not know as a failure.
type Code uint32

// The values of Code.
const (
	// Back-pressure: nothing was sent, and a VCAST_EVENT_WRITABLE follows.
	ErrFull Code = 1
	// The time ran out.
	ErrTimedOut Code = 2
	// The group was left, or the node was closed.
	ErrClosed Code = 3
	// The message is larger than half a ring.
	ErrTooLarge Code = 4
	// The member departed before the message was known to be stable. From a close: before they all were.
	ErrInDoubt Code = 5
	// The state transfer is off, because the joiner or this member departed.
	ErrCancelled Code = 6
	// The node cannot be in one of its groups; see vcast_events_refusal(). Its other groups go on.
	ErrRefused Code = 7
	// A required pointer was NULL.
	ErrNull Code = 8
	// An unknown enum value or flag, text that is not UTF-8, or a number out of range.
	ErrArgument Code = 9
	// The call does not fit the handle's state, or this thread.
	ErrState Code = 10
	// A bad setting, name or config file.
	ErrConfig Code = 11
	// A key file is needed, or cannot be used.
	ErrKey Code = 12
	// The interface or its sockets cannot be used.
	ErrTransport Code = 13
	// The system refused a thread, a descriptor or memory.
	ErrSystem Code = 14
	// The engine stopped on an error, and the node is out of its groups.
	ErrFailed Code = 15
	// The handle was made before a fork, and this is the child.
	ErrForked Code = 16
	// A bug in vcast. Free the handle, and report the message.
	ErrPanic Code = 17
	// An error that has no code of its own.
	ErrOther Code = 18
	// A journal's directory or a snapshot cannot be used, or is damaged.
	ErrJournal Code = 19
	// A replica or a replay has stopped, because of its machine or what the journal holds.
	ErrHalted Code = 20
	// The session has ended for another cause than a close, and never reopens. Nothing was sent.
	ErrSessionEnded Code = 21
	// The machine failed over a query. The session goes on.
	ErrQueryFailed Code = 22
)

func (value Code) String() string {
	switch value {
	case ErrFull:
		return "full"
	case ErrTimedOut:
		return "timed out"
	case ErrClosed:
		return "closed"
	case ErrTooLarge:
		return "too large"
	case ErrInDoubt:
		return "in doubt"
	case ErrCancelled:
		return "cancelled"
	case ErrRefused:
		return "refused"
	case ErrNull:
		return "null"
	case ErrArgument:
		return "argument"
	case ErrState:
		return "state"
	case ErrConfig:
		return "config"
	case ErrKey:
		return "key"
	case ErrTransport:
		return "transport"
	case ErrSystem:
		return "system"
	case ErrFailed:
		return "failed"
	case ErrForked:
		return "forked"
	case ErrPanic:
		return "panic"
	case ErrOther:
		return "other"
	case ErrJournal:
		return "journal"
	case ErrHalted:
		return "halted"
	case ErrSessionEnded:
		return "session ended"
	case ErrQueryFailed:
		return "query failed"
	}
	return strconv.FormatUint(uint64(value), 10)
}

// Reason: Why something happened, for programs. The text that comes with it says the same for people, with the
// remedy.
type Reason uint32

// The values of Reason.
const (
	// There is none: a graceful leave, or an event of another kind.
	ReasonNone Reason = 0
	// One that has no number of its own.
	ReasonOther Reason = 1
	// Departure: the others did not hear from this member in time.
	ReasonSuspected Reason = 100
	// Departure: this member and another could not hear each other.
	ReasonBadLink Reason = 101
	// Departure: the application held up the group.
	ReasonSlow Reason = 102
	// Departure: the state could not be completed.
	ReasonDonorLost Reason = 103
	// Departure: nobody could supply messages that this member lacked.
	ReasonMissed Reason = 104
	// Departure: the group had split, and this side's history is discarded.
	ReasonLineageLost Reason = 105
	// Departure: no view confirmed the leave.
	ReasonUnconfirmed Reason = 106
	// Departure: a listener fell behind.
	ReasonFellBehind Reason = 107
	// Departure: a listener lost the member that fed it.
	ReasonHostLost Reason = 108
	// Departure: every member that had the group's state has restarted.
	ReasonStateLost Reason = 120
	// Departure: the leave came before the first view, and none followed, so nothing that was sent went out.
	ReasonNotJoined Reason = 130
	// Departure: a claim stayed open through the leave.
	ReasonOpenClaim Reason = 131
	// Departure: another member described this one's messages wrongly.
	ReasonInconsistent Reason = 132
	// Departure: the last member with the group's state left before its joiner had received it.
	ReasonStateNotGiven Reason = 133
	// Departure: this member left without reading its state. The group has its messages.
	ReasonStateUnread Reason = 134
	// Departure: another process had this member evicted. It does not join again by itself.
	ReasonEvicted Reason = 140
	// Warning: a member is holding up the group.
	ReasonSlowMember Reason = 200
	// Warning: multicast does not reach a member.
	ReasonMulticastLost Reason = 201
	// Warning: multicast reaches a member again.
	ReasonMulticastBack Reason = 202
	// Warning: the path to a member drops large datagrams.
	ReasonSmallPath Reason = 203
	// Warning: still waiting for founders.
	ReasonTooFewFounders Reason = 204
	// Warning: still waiting to join, as some members do not answer.
	ReasonCannotReachAll Reason = 205
	// Warning: still waiting to join, as the group has no quorum.
	ReasonGroupBlocked Reason = 206
	// Warning or refusal: a setting on which all must agree differs.
	ReasonDiffers Reason = 207
	// Warning: another node has a key that this one lacks.
	ReasonWrongKey Reason = 208
	// Warning: another node has no key.
	ReasonNoKey Reason = 209
	// Warning: another node speaks another wire version.
	ReasonWireVersion Reason = 210
	// Warning: no member takes this client or listener.
	ReasonNoHost Reason = 211
	// Warning: a path drops bursts, so datagrams are sent singly.
	ReasonBurstsLost Reason = 218
	// Warning: a topic has more active publishers than a node follows at once.
	ReasonTooManyPublishers Reason = 220
	// Warning: a publisher's messages were dropped, since nothing proved that they are no recording.
	ReasonUnprovedPublisher Reason = 221
	// Warning: a donor is writing no state.
	ReasonSlowDonor Reason = 230
	// Warning: a donor gave up on a state transfer.
	ReasonDonorGaveUp Reason = 231
	// Warning: the group keeps state, and this member joined without it.
	ReasonJoinedWithoutState Reason = 232
	// Warning: listening for a running group will take long.
	ReasonListening Reason = 280
	// Warning: still waiting to rejoin, as no member answers.
	ReasonAwaitingRejoin Reason = 281
	// Warning: the group has more members than `founders`.
	ReasonOutgrown Reason = 282
	// Warning: the group went on without a quorum, and may have lost `Safe` messages.
	ReasonHistoryMayBeLost Reason = 283
	// Warning: still waiting to join, though the others answer.
	ReasonNotAdmitted Reason = 284
	// Warning: this member keeps being excluded, so it waits before it joins again.
	ReasonFlapping Reason = 285
	// Warning: this host refuses to send, as when its firewall forbids that.
	ReasonSendFailed Reason = 260
	// Warning: the interface's address has changed, and the node has followed it.
	ReasonAddressChanged Reason = 261
	// Warning: the interface has changed, and the node cannot bind again yet.
	ReasonCannotBind Reason = 262
	// Refusal: a running process has this name.
	ReasonNameTaken Reason = 300
	// Refusal: the view is as large as it can be.
	ReasonGroupFull Reason = 301
	// Refusal: no member could give this one state.
	ReasonNoState Reason = 302
	// Refusal or warning: a ring could not be mapped.
	ReasonNoMemory Reason = 303
	// Warning: damage was found in this member's journal, and is being repaired.
	ReasonJournalDamaged Reason = 290
	// Warning: no member with a good copy of a damaged part can be reached.
	ReasonNoGoodCopy Reason = 291
	// Warning: a snapshot is needed, and there is none.
	ReasonNoSnapshot Reason = 292
	// Warning: a change of the voters was asked for, and has not been made.
	ReasonVotersUnchanged Reason = 293
	// Warning: a journal was forced, and may have lost entries.
	ReasonEntriesMayBeLost Reason = 294
	// Warning: the index to start from is past the end of the journal.
	ReasonNotReached Reason = 295
	// Refusal or warning: a journal is no part of the running group's history.
	ReasonOtherJournal Reason = 310
	// Refusal: a running process has a copy of this member's directory.
	ReasonSameJournal Reason = 311
	// Refusal: the next entry for the application has been deleted.
	ReasonNotRetained Reason = 312
	// Refusal: the journal's store has stopped, as on a full disk.
	ReasonJournalFailed Reason = 313
	// Refusal: the running group has a journal, and none was asked for.
	ReasonHasJournal Reason = 314
	// Refusal: an index was asked for, in a group that has no journal.
	ReasonNoJournal Reason = 315
	// Session: it or its node was closed.
	ReasonSessionClosed Reason = 400
	// Session: the replicas had not heard this client for its time-out.
	ReasonSessionExpired Reason = 401
	// Session: too many replies or pushes were left unread.
	ReasonSessionFellBehind Reason = 402
	// Session: the machine closed it.
	ReasonSessionDismissed Reason = 403
	// Session: the replicas closed it while they could not reach this client.
	ReasonSessionForgotten Reason = 404
	// Session: the replicas have started a new history.
	ReasonSessionRefounded Reason = 405
	// Session: the replicas have as many sessions as they may.
	ReasonTooManySessions Reason = 406
	// Session: no leader answered while it was closing.
	ReasonNoLeader Reason = 407
	// Session: the machine's reply is over the limit.
	ReasonReplyTooLarge Reason = 408
	// Session: the machine failed over this query. The session goes on.
	ReasonQueryFailed Reason = 409
)

func (value Reason) String() string {
	switch value {
	case ReasonNone:
		return "none"
	case ReasonOther:
		return "other"
	case ReasonSuspected:
		return "suspected"
	case ReasonBadLink:
		return "bad link"
	case ReasonSlow:
		return "slow"
	case ReasonDonorLost:
		return "donor lost"
	case ReasonMissed:
		return "missed"
	case ReasonLineageLost:
		return "lineage lost"
	case ReasonUnconfirmed:
		return "unconfirmed"
	case ReasonFellBehind:
		return "fell behind"
	case ReasonHostLost:
		return "host lost"
	case ReasonStateLost:
		return "state lost"
	case ReasonNotJoined:
		return "not joined"
	case ReasonOpenClaim:
		return "open claim"
	case ReasonInconsistent:
		return "inconsistent"
	case ReasonStateNotGiven:
		return "state not given"
	case ReasonStateUnread:
		return "state unread"
	case ReasonEvicted:
		return "evicted"
	case ReasonSlowMember:
		return "slow member"
	case ReasonMulticastLost:
		return "multicast lost"
	case ReasonMulticastBack:
		return "multicast back"
	case ReasonSmallPath:
		return "small path"
	case ReasonTooFewFounders:
		return "too few founders"
	case ReasonCannotReachAll:
		return "cannot reach all"
	case ReasonGroupBlocked:
		return "group blocked"
	case ReasonDiffers:
		return "differs"
	case ReasonWrongKey:
		return "wrong key"
	case ReasonNoKey:
		return "no key"
	case ReasonWireVersion:
		return "wire version"
	case ReasonNoHost:
		return "no host"
	case ReasonBurstsLost:
		return "bursts lost"
	case ReasonTooManyPublishers:
		return "too many publishers"
	case ReasonUnprovedPublisher:
		return "unproved publisher"
	case ReasonSlowDonor:
		return "slow donor"
	case ReasonDonorGaveUp:
		return "donor gave up"
	case ReasonJoinedWithoutState:
		return "joined without state"
	case ReasonListening:
		return "listening"
	case ReasonAwaitingRejoin:
		return "awaiting rejoin"
	case ReasonOutgrown:
		return "outgrown"
	case ReasonHistoryMayBeLost:
		return "history may be lost"
	case ReasonNotAdmitted:
		return "not admitted"
	case ReasonFlapping:
		return "flapping"
	case ReasonSendFailed:
		return "send failed"
	case ReasonAddressChanged:
		return "address changed"
	case ReasonCannotBind:
		return "cannot bind"
	case ReasonNameTaken:
		return "name taken"
	case ReasonGroupFull:
		return "group full"
	case ReasonNoState:
		return "no state"
	case ReasonNoMemory:
		return "no memory"
	case ReasonJournalDamaged:
		return "journal damaged"
	case ReasonNoGoodCopy:
		return "no good copy"
	case ReasonNoSnapshot:
		return "no snapshot"
	case ReasonVotersUnchanged:
		return "voters unchanged"
	case ReasonEntriesMayBeLost:
		return "entries may be lost"
	case ReasonNotReached:
		return "not reached"
	case ReasonOtherJournal:
		return "other journal"
	case ReasonSameJournal:
		return "same journal"
	case ReasonNotRetained:
		return "not retained"
	case ReasonJournalFailed:
		return "journal failed"
	case ReasonHasJournal:
		return "has journal"
	case ReasonNoJournal:
		return "no journal"
	case ReasonSessionClosed:
		return "session closed"
	case ReasonSessionExpired:
		return "session expired"
	case ReasonSessionFellBehind:
		return "session fell behind"
	case ReasonSessionDismissed:
		return "session dismissed"
	case ReasonSessionForgotten:
		return "session forgotten"
	case ReasonSessionRefounded:
		return "session refounded"
	case ReasonTooManySessions:
		return "too many sessions"
	case ReasonNoLeader:
		return "no leader"
	case ReasonReplyTooLarge:
		return "reply too large"
	case ReasonQueryFailed:
		return "query failed"
	}
	return strconv.FormatUint(uint64(value), 10)
}

// Order: How a message is ordered against the others. Each keeps the promises of those before it.
type Order uint32

// The values of Order.
const (
	// After the sender's earlier messages.
	OrderFifo Order = 0
	// Also after everything that the sender had been handed.
	OrderCausal Order = 1
	// Also in one order at all members.
	OrderTotal Order = 2
	// Also not before every member holds it, so that no survivor can miss it.
	OrderSafe Order = 3
)

func (value Order) String() string {
	switch value {
	case OrderFifo:
		return "fifo"
	case OrderCausal:
		return "causal"
	case OrderTotal:
		return "total"
	case OrderSafe:
		return "safe"
	}
	return strconv.FormatUint(uint64(value), 10)
}

// Collect: Whose replies end a call.
type Collect uint32

// The values of Collect.
const (
	// Any one member's.
	CollectFirst Collect = 0
	// Those of more than half of the view that the request is delivered in.
	CollectMajority Collect = 1
	// Those of every member of that view that has not failed.
	CollectAll Collect = 2
	// That of the one member that is responsible. If it fails first, the next takes over.
	CollectResponsible Collect = 3
)

func (value Collect) String() string {
	switch value {
	case CollectFirst:
		return "first"
	case CollectMajority:
		return "majority"
	case CollectAll:
		return "all"
	case CollectResponsible:
		return "responsible"
	}
	return strconv.FormatUint(uint64(value), 10)
}

// Outcome: How a call ended.
type Outcome uint32

// The values of Outcome.
const (
	// The replies that it asked for are here.
	OutcomeAnswered Outcome = 0
	// The request was delivered, but so many members departed before they replied that the replies can never be
	// enough. Any member may have carried it out, including those that departed.
	OutcomeFailed Outcome = 1
	// Its time ran out. The request may have been delivered, or may yet be.
	OutcomeTimedOut Outcome = 2
	// The caller departed, or no member can tell what became of a client's request. It was delivered at most once.
	OutcomeInDoubt Outcome = 3
	// The request never left the client, because no member was found before its time ran out or the client left. It
	// was not delivered, and never will be.
	OutcomeNotSent Outcome = 4
)

func (value Outcome) String() string {
	switch value {
	case OutcomeAnswered:
		return "answered"
	case OutcomeFailed:
		return "failed"
	case OutcomeTimedOut:
		return "timed out"
	case OutcomeInDoubt:
		return "in doubt"
	case OutcomeNotSent:
		return "not sent"
	}
	return strconv.FormatUint(uint64(value), 10)
}

// InputKind: What a machine is asked to do. Ignore kinds that you do not know.
type InputKind uint32

// The values of InputKind.
const (
	// A client's command. Answer it with vcast_context_reply(), or else its reply is empty.
	InputCommand InputKind = 1
	// A client subscribes to the feed. The reply is the snapshot that it starts from.
	InputSubscribed InputKind = 2
	// A client has opened a session.
	InputOpened InputKind = 3
	// A session has ended, and never reopens.
	InputClosed InputKind = 4
	// A timer is due, and is no longer scheduled.
	InputTimer InputKind = 5
	// Every voter now runs this version of the application, or a later one.
	InputVersion InputKind = 6
	// A question, at the leader only. Change nothing, and answer with vcast_context_reply().
	InputQuery InputKind = 7
	// Write the whole state with vcast_context_write(). Sessions and timers are saved by the library.
	InputSave InputKind = 8
	// Replace the state with what vcast_context_read() gives. If a read fails, keep the old state, and fail too.
	InputLoad InputKind = 9
)

func (value InputKind) String() string {
	switch value {
	case InputCommand:
		return "command"
	case InputSubscribed:
		return "subscribed"
	case InputOpened:
		return "opened"
	case InputClosed:
		return "closed"
	case InputTimer:
		return "timer"
	case InputVersion:
		return "version"
	case InputQuery:
		return "query"
	case InputSave:
		return "save"
	case InputLoad:
		return "load"
	}
	return strconv.FormatUint(uint64(value), 10)
}

// Fate: What became of a command.
type Fate uint32

// The values of Fate.
const (
	// It was applied, once.
	FateDone Fate = 0
	// It was not applied, and never will be. It is safe to send it again in another session.
	FateNotDone Fate = 1
	// It may have been applied, or may yet be.
	FateUnknown Fate = 2
)

func (value Fate) String() string {
	switch value {
	case FateDone:
		return "done"
	case FateNotDone:
		return "not done"
	case FateUnknown:
		return "unknown"
	}
	return strconv.FormatUint(uint64(value), 10)
}

// JoinFlag: How a node takes part in a group. Combine these with `|`.
type JoinFlag uint32

// The values of JoinFlag.
const (
	// Gets the group's state on joining, and gives it to later joiners.
	JoinState JoinFlag = 1
	// Is handed views but no messages, not even its own.
	JoinSendOnly JoinFlag = 2
	// Goes on without a quorum; one side's history is discarded when the two meet. All members must agree on this.
	JoinAvailable JoinFlag = 4
	// Stays out of the node's causal domain: its messages neither wait for other groups nor make those wait.
	JoinIndependent JoinFlag = 8
)

func (value JoinFlag) String() string {
	switch value {
	case JoinState:
		return "state"
	case JoinSendOnly:
		return "send only"
	case JoinAvailable:
		return "available"
	case JoinIndependent:
		return "independent"
	}
	return strconv.FormatUint(uint64(value), 10)
}

// Start: Where a subscriber starts in the messages of publishers that were there before it.
type Start uint32

// The values of Start.
const (
	// With what they publish from now on.
	StartLive Start = 0
	// With the oldest message that is still retained, at the publisher or at any subscriber.
	StartHistory Start = 1
)

func (value Start) String() string {
	switch value {
	case StartLive:
		return "live"
	case StartHistory:
		return "history"
	}
	return strconv.FormatUint(uint64(value), 10)
}

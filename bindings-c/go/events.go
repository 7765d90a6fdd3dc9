package vcast

// Event is something that happened in one of a node's groups. It is a *[Messages], *[View], *[StateRequest], *[State],
// *[Request], *[Gap], *[Blocked], *[Excluded], *[Left] or *[Warning]. Later versions may add others.
type Event interface {
	header() *Header
}

// Header is what every event starts with.
type Header struct {
	// Group is the group's or topic's name.
	Group string
	// Text is a line for people. Messages, requests and states have none.
	Text string
}

func (h *Header) header() *Header { return h }

func (h *Header) String() string { return h.Text }

// Member is one life of a named process in a group.
type Member struct {
	Name string
	// Incarnation tells this life from earlier and later ones under the same name.
	Incarnation [16]byte
}

// Ticket names a message that this node sent.
type Ticket struct {
	// Life names the membership that sent it, from a join to a departure.
	Life uint32
	// Sequence is its number in that life, from 1.
	Sequence uint64
}

// View is a numbered list of members, who have all been handed the same messages before it.
// Events share it, so do not change it.
type View struct {
	Header
	// Lineage names the unbroken sequence of views that this one belongs to.
	Lineage uint64
	Number  uint32
	// Members are the oldest first.
	Members, Joined, Left []Member
	// Rank is this node's index in Members, or -1 at a client or listener.
	Rank int
	// StateFollows says that this node has just joined, and that a State comes next.
	StateFollows bool
	// Floor is the fewest members with the group's state that failures may leave.
	Floor int
	// HistoryMayBeLost says that this view starts a lineage that may lack safe messages which others have delivered.
	HistoryMayBeLost bool
	// In a journaled group, Index is the entry that this view is, and StateIndex the last in the state that follows.
	Index, StateIndex uint64
	// Leader is nil but in a journaled group.
	Leader *Member
	// Voters names a journal's voters, whether or not they are among the members just now.
	Voters []string
}

// Messages are one or more messages with one sender, order and view.
type Messages struct {
	Header
	// Data holds the messages in order. They share one allocation, so copy one that is to be kept for long.
	Data   [][]byte
	Sender Member
	Order  Order
	// View is the view that they are delivered in.
	View *View
	// SentIn is the number of the last view that the sender had been handed when it sent them, or 0 for none.
	SentIn uint32
	// Index is that of the first in a journaled group, and otherwise 0. Each of the others has one more.
	Index uint64
	batch *batch
}

// Recycle lets later messages reuse the memory of Data, which it sets to nil. Keep no part of Data beyond this call.
// It is optional, and spares a busy receiver the garbage collector.
func (messages *Messages) Recycle() {
	if messages.batch != nil {
		recycled.Put(messages.batch)
	}
	messages.Data, messages.batch = nil, nil
}

// Gap says that messages of a topic were missed for good. A publisher counts its messages from 1.
type Gap struct {
	Header
	Publisher    Member
	First, Count uint64
}

// Blocked says that there is no quorum. A view or an exclusion ends this.
type Blocked struct {
	Header
	Unreachable []Member
}

// Excluded says that this member is out of the group, and joins again as a new member unless it was evicted.
type Excluded struct {
	Header
	Reason Reason
	// LastStable is its last message known to be stable. Later ones are in doubt, and are not sent again.
	LastStable Ticket
}

// Left says that this member has left, gracefully if the reason is [ReasonNone]. No event of the group follows.
type Left Excluded

// Warning is something that an operator should know.
type Warning struct {
	Header
	Reason Reason
}

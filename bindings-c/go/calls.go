package vcast

// #include <vcast.h>
import "C"

// Request is a request that was delivered to a service. If it is Mine, pass it to [Service.Reply], now or later.
type Request struct {
	Header
	Data   []byte
	Caller Member
	// Call is the caller's number for the call.
	Call    uint64
	Order   Order
	Collect Collect
	View    *View
	// Responsible is the member that is to reply under [CollectResponsible], and otherwise nil.
	Responsible *Member
	Mine        bool
	// Takeover says that a member which has departed may have done any part of the work.
	Takeover bool
	token    C.vcast_token
}

// Reply is one member's reply.
type Reply struct {
	Sender Member
	Data   []byte
}

// Answer is the end of a call.
type Answer struct {
	Outcome Outcome
	Replies []Reply
	// Failed are the members that departed before they replied.
	Failed []Member
}

type callKey struct {
	group, number C.uint64_t
}

type openCall struct {
	answer   *Answer
	answered signal
}

// calls holds the open calls. Two share a key if a group is joined again before its old answers have been read.
type calls map[callKey][]*openCall

func (open calls) end(key callKey, answer *Answer) {
	waiting := open[key]
	if len(waiting) == 0 {
		return
	}
	waiting[0].answer = answer
	waiting[0].answered.notify()
	if len(waiting) == 1 {
		delete(open, key)
	} else {
		open[key] = waiting[1:]
	}
}

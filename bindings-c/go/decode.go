package vcast

// #include <vcast.h>
import "C"

import (
	"slices"
	"sync"
	"unsafe"
)

const mostCachedViews = 1024

// decoder copies events out of the library's memory.
type decoder struct {
	node  *Node
	views map[viewKey]*View
}

// viewKey tells views apart. In a topic, each publisher has a lineage of its own.
type viewKey struct {
	group, lineage C.uint64_t
	number         C.uint32_t
}

func member(raw *C.vcast_member) Member {
	return Member{C.GoString(raw.name), *(*[16]byte)(unsafe.Pointer(&raw.incarnation))}
}

func members(start *C.vcast_member, count C.size_t) []Member {
	var list []Member
	raw := unsafe.Slice(start, count)
	for i := range raw {
		list = append(list, member(&raw[i]))
	}
	return list
}

func ticket(raw C.vcast_ticket) Ticket { return Ticket{uint32(raw.life), uint64(raw.sequence)} }

func header(event *C.vcast_event) Header {
	return Header{C.GoString(event.group), C.GoString(event.text)}
}

func (d *decoder) view(event *C.vcast_event) *View {
	raw := event.view
	key := viewKey{event.group_id, raw.lineage, raw.number}
	if view := d.views[key]; view != nil && event.kind != C.VCAST_EVENT_VIEW {
		return view
	}
	view := &View{
		Header:           header(event),
		Lineage:          uint64(raw.lineage),
		Number:           uint32(raw.number),
		Members:          members(raw.members, raw.member_count),
		Left:             members(raw.left, raw.left_count),
		Rank:             -1,
		StateFollows:     bool(raw.state_follows),
		Index:            uint64(raw.index),
		StateIndex:       uint64(raw.state_index),
		Floor:            int(raw.floor),
		HistoryMayBeLost: bool(raw.history_may_be_lost),
	}
	for i, each := range unsafe.Slice(raw.members, raw.member_count) {
		if each.joined {
			view.Joined = append(view.Joined, view.Members[i])
		}
	}
	if raw.rank < raw.member_count {
		view.Rank = int(raw.rank)
	}
	if raw.leader_rank < raw.member_count {
		view.Leader = &view.Members[raw.leader_rank]
	}
	for _, name := range unsafe.Slice(raw.voters, raw.voter_count) {
		view.Voters = append(view.Voters, C.GoString(name))
	}
	if len(d.views) == mostCachedViews {
		clear(d.views)
	}
	d.views[key] = view
	return view
}

// batch is the memory of one Messages.
type batch struct {
	block []byte
	data  [][]byte
}

// recycled holds the batches that applications have given back.
var recycled = sync.Pool{New: func() any { return new(batch) }}

// copyBatch copies messages that lie in one block, all at once.
func copyBatch(start *C.vcast_bytes, count C.size_t) *batch {
	spans := unsafe.Slice(start, count)
	base, last := uintptr(unsafe.Pointer(start.data)), spans[len(spans)-1]
	size := uintptr(unsafe.Pointer(last.data)) - base + uintptr(last.len)
	copied := recycled.Get().(*batch)
	block := append(copied.block[:0], unsafe.Slice((*byte)(start.data), size)...)
	data := slices.Grow(copied.data[:0], len(spans))[:len(spans)]
	for i, span := range spans {
		from := uintptr(unsafe.Pointer(span.data)) - base
		to := from + uintptr(span.len)
		data[i] = block[from:to:to]
	}
	copied.block, copied.data = block, data
	return copied
}

func (b *batch) size() int { return cap(b.block) + cap(b.data)*int(unsafe.Sizeof(b.block)) }

func (d *decoder) messages(event *C.vcast_event) item {
	view := d.view(event)
	copied := copyBatch(event.messages, event.message_count)
	return item{size: copied.size(), event: &Messages{
		Header: Header{Group: view.Group},
		Data:   copied.data,
		batch:  copied,
		Sender: view.Members[event.sender_rank],
		Order:  Order(event.order),
		View:   view,
		Index:  uint64(event.index),
		SentIn: uint32(event.sent_in),
	}}
}

func (d *decoder) request(event *C.vcast_event) item {
	raw, view := event.request, d.view(event)
	request := &Request{
		Header:   Header{Group: view.Group},
		Data:     copyBytes(raw.bytes),
		Caller:   member(event.sender),
		Call:     uint64(raw.token.call),
		Order:    Order(event.order),
		Collect:  Collect(raw.collect),
		View:     view,
		Mine:     bool(raw.mine),
		Takeover: bool(raw.takeover),
		token:    raw.token,
	}
	if raw.responsible != nil {
		responsible := member(raw.responsible)
		request.Responsible = &responsible
	}
	return item{size: len(request.Data), event: request}
}

func answer(event *C.vcast_event) *Answer {
	raw := event.answer
	answer := &Answer{Outcome: Outcome(raw.outcome), Failed: members(event.members, event.member_count)}
	replies := unsafe.Slice(raw.replies, raw.reply_count)
	for i, sender := range members(raw.repliers, raw.reply_count) {
		answer.Replies = append(answer.Replies, Reply{sender, copyBytes(replies[i])})
	}
	return answer
}

// decode returns an empty item for a kind that is newer than this package.
func (d *decoder) decode(event *C.vcast_event, events *C.vcast_events) item {
	switch event.kind {
	case C.VCAST_EVENT_MESSAGES:
		return d.messages(event)
	case C.VCAST_EVENT_REQUEST:
		return d.request(event)
	case C.VCAST_EVENT_VIEW:
		return item{event: d.view(event)}
	case C.VCAST_EVENT_STATE_REQUEST:
		return takeStateRequest(d.node, event, events)
	case C.VCAST_EVENT_STATE:
		piece := &statePiece{header(event), copyBytes(event.state), bool(event.state_complete)}
		return item{size: len(piece.data), event: piece}
	case C.VCAST_EVENT_BLOCKED:
		return item{event: &Blocked{header(event), members(event.members, event.member_count)}}
	case C.VCAST_EVENT_EXCLUDED:
		return item{event: &Excluded{header(event), Reason(event.reason), ticket(event.last_stable)}}
	case C.VCAST_EVENT_LEFT:
		return item{event: &Left{header(event), Reason(event.reason), ticket(event.last_stable)}}
	case C.VCAST_EVENT_WARNING:
		return item{event: &Warning{header(event), Reason(event.reason)}}
	case C.VCAST_EVENT_GAP:
		return item{event: &Gap{header(event), member(event.sender), uint64(event.first_missed), uint64(event.missed_count)}}
	}
	return item{}
}

func refusal(events *C.vcast_events, cause error) item {
	var group *C.char
	var reason C.vcast_reason
	C.vcast_events_refusal(events, &group, (*uint32)(&reason))
	return item{err: &RefusedError{C.GoString(group), Reason(reason), cause}}
}

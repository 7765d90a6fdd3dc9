package vcast

// #include "bytes.h"
import "C"

import (
	"context"
	"fmt"
	"math"
)

// Group sends to one group.
type Group struct {
	name       string
	maxMessage C.size_t
	handle     handle[*C.vcast_group]
}

// joinArguments checks the founders, and combines the flags.
func joinArguments(founders int, flags []JoinFlag) (C.uint32_t, C.uint32_t, error) {
	if founders < 0 || uint64(founders) > math.MaxUint32 {
		return 0, 0, &Error{ErrArgument, fmt.Sprintf("%d founders cannot be; give the group's full size", founders)}
	}
	var all JoinFlag
	for _, flag := range flags {
		all |= flag
	}
	return C.uint32_t(founders), C.uint32_t(all), nil
}

// Join starts to join or found a group, and returns at once. Messages sent before its first view wait for that.
//
// founders is how many processes must meet before they found a group that does not exist yet: give its full size,
// or 1 to say "create it".
func (node *Node) Join(name string, founders int, flags ...JoinFlag) (*Group, error) {
	count, all, err := joinArguments(founders, flags)
	if err != nil {
		return nil, err
	}
	return node.openGroup(name, func(raw *C.vcast_node, name *C.char, made **C.vcast_group) (uint32, error) {
		result, errno := C.vcast_node_join(raw, name, count, all, made)
		return result, errno
	})
}

func (node *Node) openGroup(name string, call func(*C.vcast_node, *C.char, **C.vcast_group) (uint32, error)) (*Group, error) {
	group := &Group{name: name}
	err := node.queue.beginLife(name, false, func() error {
		return open(node, name, &group.handle, func(raw *C.vcast_group) { C.vcast_group_free(raw) }, call)
	})
	if err != nil {
		return nil, err
	}
	var size C.size_t
	group.handle.use(func(raw *C.vcast_group) (uint32, error) { return C.vcast_group_max_message(raw, &size), nil })
	group.maxMessage = size
	return group, nil
}

// Name returns the group's name.
func (group *Group) Name() string { return group.name }

// MaxMessage returns the size of the largest message: half a ring.
func (group *Group) MaxMessage() int { return int(group.maxMessage) }

// Send multicasts a copy of a message, once there is room. If the context ends first, nothing was sent.
func (group *Group) Send(ctx context.Context, order Order, message []byte) (Ticket, error) {
	return send(ctx, &group.handle, func(raw *C.vcast_group) (C.sent, error) {
		outcome, errno := C.group_send(raw, C.uint32_t(order), first(message), C.size_t(len(message)))
		return outcome, errno
	})
}

func send[T any](ctx context.Context, h *handle[T], call func(T) (C.sent, error)) (Ticket, error) {
	var outcome C.sent
	err := h.node.retry(ctx, ErrFull, func() error {
		return h.use(func(raw T) (result uint32, errno error) {
			outcome, errno = call(raw)
			return outcome.result, errno
		})
	})
	return ticket(outcome.ticket), err
}

// WaitStable waits until every member holds the message, so that every member that goes on delivers it.
// It fails with [ErrInDoubt] if that can never be known.
func (group *Group) WaitStable(ctx context.Context, ticket Ticket) error {
	return waitStable(ctx, &group.handle, ticket, func(raw *C.vcast_group, ticket *C.vcast_ticket) (uint32, error) {
		result, errno := C.vcast_group_wait_stable(raw, ticket, 0)
		return result, errno
	})
}

func waitStable[T any](ctx context.Context, h *handle[T], ticket Ticket, call func(T, *C.vcast_ticket) (uint32, error)) error {
	if ticket == (Ticket{}) {
		return &Error{ErrArgument, "the ticket is zero; pass one from a Send that succeeded"}
	}
	wanted := C.vcast_ticket{life: C.uint32_t(ticket.Life), sequence: C.uint64_t(ticket.Sequence)}
	return h.node.retry(ctx, ErrTimedOut, func() error {
		return h.use(func(raw T) (uint32, error) { return call(raw, &wanted) })
	})
}

// Force makes this side of a lost quorum go on in a new lineage. Use it only if the others are gone for good.
func (group *Group) Force() error {
	return group.handle.use(func(raw *C.vcast_group) (uint32, error) {
		result, errno := C.vcast_group_force(raw)
		return result, errno
	})
}

// Counters returns the group's counters at this node.
func (group *Group) Counters() (map[string]uint64, error) {
	return counters(group.handle.use, func(raw *C.vcast_group, list *C.vcast_counter, room C.size_t, count *C.size_t) (uint32, error) {
		result, errno := C.vcast_group_counters(raw, list, room, count)
		return result, errno
	})
}

// Close starts to leave, after the messages sent so far. [Left] is the group's last event.
func (group *Group) Close() error {
	return group.handle.leave(func(raw *C.vcast_group) (uint32, error) {
		result, errno := C.vcast_group_leave(raw)
		return result, errno
	})
}

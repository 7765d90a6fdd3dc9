package vcast

// #include <vcast.h>
import "C"

import (
	"context"
	"time"
	"unsafe"
)

// defaultPatience limits a question to a group if its context has no deadline.
const defaultPatience = 10 * time.Second

// Membership is a group's latest view and the condition of its members.
type Membership struct {
	Lineage   uint64
	Number    uint32
	HasQuorum bool
	Floor     int
	// Members are the oldest first.
	Members []MemberInfo
}

// MemberInfo is the condition of one member, as of its latest heartbeat.
type MemberInfo struct {
	Member
	Address string
	// Version is empty if its engine did not answer this node.
	Version string
	// UnreadBytes wait for its application, which has read none of them for StuckFor.
	UnreadBytes uint64
	StuckFor    time.Duration
	// Lag is by how many entries it is behind a journal's leader, or -1 in any other group.
	Lag int64

	Reachable, HasState, Syncing, HoldsToken, HoldsBack, Voter, Leader bool
}

// ask runs a C function that waits for a group's answer. It holds a thread until then, or until the time-out.
func (node *Node) ask(ctx context.Context, call func(*C.vcast_node, C.int64_t) (uint32, error)) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	timeout := timeLeft(ctx)
	if timeout < 0 {
		timeout = C.int64_t(defaultPatience)
	}
	done := make(chan error, 1)
	go func() { done <- node.use(func(raw *C.vcast_node) (uint32, error) { return call(raw, timeout) }) }()
	select {
	case err := <-done:
		if err == ErrTimedOut {
			return context.DeadlineExceeded
		}
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Members asks a group for its members and their condition, without joining it. With no deadline, it waits 10 seconds.
func (node *Node) Members(ctx context.Context, group string) (*Membership, error) {
	name, err := cString(group)
	if err != nil {
		return nil, err
	}
	var copied *Membership
	err = node.ask(ctx, func(raw *C.vcast_node, timeout C.int64_t) (uint32, error) {
		var answer *C.vcast_membership
		result, errno := C.vcast_node_members(raw, name, timeout, &answer)
		if result == C.VCAST_OK {
			copied = membership(answer)
			C.vcast_membership_free(answer)
		}
		return result, errno
	})
	if err != nil {
		return nil, err
	}
	return copied, nil
}

func membership(answer *C.vcast_membership) *Membership {
	var raw *C.vcast_membership_info
	C.vcast_membership_get(answer, &raw)
	copied := &Membership{uint64(raw.lineage), uint32(raw.number), bool(raw.has_quorum), int(raw.floor), nil}
	for _, each := range unsafe.Slice(raw.members, raw.member_count) {
		copied.Members = append(copied.Members, MemberInfo{
			Member:      member(&C.vcast_member{name: each.name, incarnation: each.incarnation}),
			Address:     C.GoString(each.address),
			Version:     C.GoString(each.version),
			UnreadBytes: uint64(each.unread_bytes),
			StuckFor:    time.Duration(each.stuck_ns),
			Lag:         int64(each.lag),
			Reachable:   bool(each.reachable),
			HasState:    bool(each.has_state),
			Syncing:     bool(each.syncing),
			HoldsToken:  bool(each.holds_token),
			HoldsBack:   bool(each.holds_back),
			Voter:       each.voter > 0,
			Leader:      bool(each.leader),
		})
	}
	return copied
}

// Evict has a group go on without the named member, which does not join again by itself, and waits for that view.
//
// It fails with [ErrArgument] if there is no such member, and with [ErrState] if the group would be left without a
// quorum or below its floor. With no deadline, it waits 10 seconds. If the wait ends first, the eviction may still happen.
func (node *Node) Evict(ctx context.Context, group, member string) error {
	cGroup, err := cString(group)
	if err != nil {
		return err
	}
	cMember, err := cString(member)
	if err != nil {
		return err
	}
	return node.ask(ctx, func(raw *C.vcast_node, timeout C.int64_t) (uint32, error) {
		result, errno := C.vcast_node_evict(raw, cGroup, cMember, timeout)
		return result, errno
	})
}

package vcast

// #include "bytes.h"
import "C"

import (
	"context"
	"io"
)

// StateRequest says that a joiner needs the state as it is now, before any later event is applied.
// It is a [StateWriter]. If it is closed unfinished, the joiner is excluded and tries again.
//
// Writing waits for the joiner, so hand the request to another goroutine with a snapshot of a large state.
type StateRequest struct {
	Header
	Joiner Member
	StateWriter
}

// StateWriter takes the group's state, for a joiner or a journal's snapshot. It is an [io.WriteCloser]: write the
// state, call Finish, and close it.
type StateWriter struct {
	handle handle[*C.vcast_state_writer]
}

func (writer *StateWriter) adopt(node *Node, raw *C.vcast_state_writer) {
	writer.handle.adopt(node, raw, func(raw *C.vcast_state_writer) { C.vcast_state_writer_free(raw) })
}

func takeStateRequest(node *Node, event *C.vcast_event, events *C.vcast_events) item {
	var raw *C.vcast_state_writer
	result, errno := C.vcast_events_take_writer(events, &raw)
	if err := check(result, errno); err != nil {
		return item{err: err}
	}
	request := &StateRequest{Header: header(event), Joiner: member(event.members)}
	request.adopt(node, raw)
	return item{event: request}
}

// Write writes all of data. It fails with [ErrCancelled] if the joiner or this member has departed.
func (writer *StateWriter) Write(data []byte) (int, error) {
	return writer.WriteContext(context.Background(), data)
}

// WriteContext is Write with a context.
func (writer *StateWriter) WriteContext(ctx context.Context, data []byte) (int, error) {
	done := 0
	var written C.size_t
	writeSome := func(raw *C.vcast_state_writer) (uint32, error) {
		rest := data[done:]
		result, errno := C.state_write(raw, first(rest), C.size_t(len(rest)), &written)
		return result, errno
	}
	for ; done < len(data); done += int(written) {
		if err := writer.handle.node.retry(ctx, ErrFull, func() error { return writer.handle.use(writeSome) }); err != nil {
			return done, err
		}
	}
	return done, nil
}

// Finish marks the end of the state, makes a snapshot durable, and closes the writer.
func (writer *StateWriter) Finish() error {
	defer writer.Close()
	return writer.handle.use(func(raw *C.vcast_state_writer) (uint32, error) {
		result, errno := C.vcast_state_writer_finish(raw)
		return result, errno
	})
}

// Close gives up, unless the state was finished.
func (writer *StateWriter) Close() error {
	writer.handle.release()
	return nil
}

// State is the group's state, at a joiner. It is an [io.Reader]. It follows the first view, before the first message.
//
// Read it before the next [Node.Recv], which skips what is left of it.
type State struct {
	Header
	node *Node
	// file takes the place of all the rest in a journal that is read offline.
	file io.Reader
	// The queue's mutex guards the rest.
	unread []byte
	// end is what a read returns once nothing is unread.
	end error
}

type statePiece struct {
	Header
	data []byte
	last bool
}

// Read reads the state. It fails with [ErrCancelled] if the transfer broke off: discard what was read, and receive the
// [Excluded] or [Left] that says why.
func (state *State) Read(into []byte) (int, error) {
	return state.ReadContext(context.Background(), into)
}

// ReadContext is Read with a context.
func (state *State) ReadContext(ctx context.Context, into []byte) (count int, err error) {
	if state.file != nil {
		return state.file.Read(into)
	}
	q := state.node.queue
	failure := q.await(ctx, &q.added, func() bool {
		for len(state.unread) == 0 && state.end == nil {
			if !state.takePiece() {
				if q.isFull() {
					err = &Error{ErrFull, "64 MiB of other groups' events came during the state; give its group a node of its own"}
				}
				return err != nil
			}
		}
		count = copy(into, state.unread)
		if len(state.unread) == 0 {
			err = state.end
		}
		state.unread = state.unread[count:]
		return true
	})
	if failure != nil {
		return 0, failure
	}
	return count, err
}

// takePiece returns whether the backlog had news of the state.
func (state *State) takePiece() bool {
	q := state.node.queue
	for index, next := range q.backlog {
		if next.event == nil || next.event.header().Group != state.Group {
			continue
		}
		switch event := next.event.(type) {
		case *statePiece:
			q.remove(index)
			state.accept(event)
			return true
		case *Excluded, *Left:
			state.end = &Error{ErrCancelled, "the state broke off: " + event.header().Text}
			return true
		}
	}
	return false
}

func (state *State) accept(piece *statePiece) {
	state.unread = piece.data
	if piece.last {
		state.end = io.EOF
		delete(state.node.openStates, state.Group)
	}
}

// skipState ends the State that Recv returned last. It needs the queue's mutex.
func (node *Node) skipState() {
	if state := node.state; state != nil && (state.end == nil || len(state.unread) > 0) {
		state.unread = nil
		state.end = &Error{ErrState, "a Recv has skipped the rest of this state; read a state before receiving again"}
	}
	node.state = nil
}

// trackState turns the first piece of a state into a State. It returns false for a later piece, which is being skipped.
// It needs the queue's mutex.
func (node *Node) trackState(next *item) bool {
	switch event := next.event.(type) {
	case *statePiece:
		isFirst := !node.openStates[event.Group]
		node.openStates[event.Group] = true
		state := &State{Header: event.Header, node: node}
		state.accept(event)
		if isFirst {
			node.state, next.event = state, state
		}
		return isFirst
	case *Excluded, *Left:
		delete(node.openStates, event.header().Group)
	}
	return true
}

package vcast

// #include "bytes.h"
import "C"

import (
	"context"
	"errors"
	"sync"
	"unsafe"
)

// Session is a client's session with the replicas of a machine.
//
// Each command is applied exactly once, in the order of sending, through any change of leader and any restart of the
// replicas. The session retries by itself, and needs nobody to call [Node.Recv].
type Session struct {
	// The handle's mutex keeps a reply from being read before its request is listed.
	handle            handle[*C.vcast_session]
	commands, queries []*Pending
	// progress follows each batch of outputs, which may have made room.
	progress signal
	// ended is closed after the last output. From then on, end says why.
	ended chan struct{}
	end   error

	pushMutex sync.Mutex
	pushes    []Push
	pushBytes int
	overflow  error
}

// Push is something that a machine has sent unasked.
type Push struct {
	Data []byte
	// Sequence is its number in the feed, or 0 if it was pushed to this session alone.
	Sequence uint64
}

// NoReplyError says that a command or query will have no reply, and whether it was done. The session goes on
// only if the reason is [ReasonReplyTooLarge] or [ReasonQueryFailed].
type NoReplyError struct {
	Fate   Fate
	Reason Reason
	text   string
}

func (err *NoReplyError) Error() string { return "vcast: " + err.text }

// Unwrap returns [ErrTooLarge], [ErrQueryFailed] or [ErrSessionEnded].
func (err *NoReplyError) Unwrap() error {
	switch err.Reason {
	case ReasonReplyTooLarge:
		return ErrTooLarge
	case ReasonQueryFailed:
		return ErrQueryFailed
	}
	return ErrSessionEnded
}

// Pending is a request that has been sent.
type Pending struct {
	done  chan struct{}
	reply Push
	err   error
}

// Wait waits for the reply, or fails with a [NoReplyError]. If the context ends first, the request goes on, and can be
// waited for again.
func (pending *Pending) Wait(ctx context.Context) ([]byte, error) {
	select {
	case <-pending.done:
		return pending.reply.Data, pending.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Session opens a session with the replicas of a group, and returns at once. Commands wait for a leader.
func (node *Node) Session(name string) (*Session, error) {
	session := &Session{ended: make(chan struct{})}
	err := open(node, name, &session.handle, func(raw *C.vcast_session) { C.vcast_session_free(raw) },
		func(raw *C.vcast_node, name *C.char, made **C.vcast_session) (uint32, error) {
			result, errno := C.vcast_node_session(raw, name, made)
			return result, errno
		})
	if err != nil {
		return nil, err
	}
	// The session's goroutine frees it, once it has read the fate of every request.
	node.handles.Delete(&session.handle)
	var fd C.int
	err = session.handle.use(func(raw *C.vcast_session) (uint32, error) {
		result, errno := C.vcast_session_fd(raw, &fd)
		return result, errno
	})
	var file descriptor
	if err == nil {
		file, err = pollable(fd)
	}
	if err != nil {
		session.handle.release()
		return nil, err
	}
	go session.receiveAll(file)
	return session, nil
}

func (session *Session) receiveAll(file descriptor) {
	for session.end == nil {
		session.end = file.await(context.Background(), func() error { return session.handle.use(session.receive) })
		session.progress.notify()
	}
	file.Close()
	session.handle.release()
	for _, pending := range append(session.commands, session.queries...) {
		pending.err = &NoReplyError{FateUnknown, ReasonOther, session.end.Error()}
		close(pending.done)
	}
	close(session.ended)
}

func (session *Session) receive(raw *C.vcast_session) (uint32, error) {
	var outputs *C.vcast_output
	var count C.size_t
	result, errno := C.vcast_session_recv(raw, 0, &outputs, &count)
	for _, output := range unsafe.Slice(outputs, count) {
		received := Push{copyBytes(output.bytes), uint64(output.sequence)}
		switch output.kind {
		case C.VCAST_OUTPUT_PUSH, C.VCAST_OUTPUT_PUBLISHED:
			session.keep(raw, received)
		case C.VCAST_OUTPUT_REPLY, C.VCAST_OUTPUT_SUBSCRIBED, C.VCAST_OUTPUT_NO_REPLY:
			complete(&session.commands, output, received)
		case C.VCAST_OUTPUT_ANSWER, C.VCAST_OUTPUT_NO_ANSWER:
			complete(&session.queries, output, received)
		}
	}
	return result, errno
}

// complete ends the oldest request of a kind, since their replies come in order.
func complete(open *[]*Pending, output C.vcast_output, reply Push) {
	pending := (*open)[0]
	(*open)[0], *open = nil, (*open)[1:]
	if output.reason == C.VCAST_REASON_NONE {
		pending.reply = reply
	} else {
		pending.err = &NoReplyError{Fate(output.fate), Reason(output.reason), string(reply.Data)}
	}
	close(pending.done)
}

func (push Push) size() int { return len(push.Data) + int(unsafe.Sizeof(push)) }

func (session *Session) keep(raw *C.vcast_session, push Push) {
	session.pushMutex.Lock()
	defer session.pushMutex.Unlock()
	if session.overflow == nil && session.pushBytes >= backlogLimit {
		session.overflow = &Error{ErrSessionEnded, "the session was closed, because 64 MiB of pushes were left unread"}
		C.vcast_session_leave(raw)
	}
	if session.overflow == nil {
		session.pushes = append(session.pushes, push)
		session.pushBytes += push.size()
	}
}

func (session *Session) request(ctx context.Context, open *[]*Pending, call func(*C.vcast_session) (uint32, error)) (*Pending, error) {
	pending := &Pending{done: make(chan struct{})}
	attempt := func(raw *C.vcast_session) (uint32, error) {
		result, errno := call(raw)
		if result == C.VCAST_OK {
			*open = append(*open, pending)
		}
		return result, errno
	}
	var progress <-chan struct{}
	for ctx.Err() == nil {
		switch err := session.handle.use(attempt); {
		case err == nil:
			return pending, nil
		case err == errClosed:
			<-session.ended
			return nil, session.end
		case err != ErrFull:
			return nil, err
		case progress != nil:
			select {
			case <-progress:
			case <-ctx.Done():
			}
		}
		progress = session.progress.next()
	}
	return nil, ctx.Err()
}

// Send sends a command once there is room, and does not wait for its reply. If it fails, nothing was sent.
func (session *Session) Send(ctx context.Context, command []byte) (*Pending, error) {
	return session.request(ctx, &session.commands, func(raw *C.vcast_session) (uint32, error) {
		result, errno := C.session_send(raw, first(command), C.size_t(len(command)), nil)
		return result, errno
	})
}

// Call sends a command, and waits for its reply. If the context ends first, the command may yet be applied.
func (session *Session) Call(ctx context.Context, command []byte) ([]byte, error) {
	pending, err := session.Send(ctx, command)
	if err != nil {
		return nil, err
	}
	return pending.Wait(ctx)
}

// Query asks a question that changes nothing. The answer reflects every command whose reply had been given by now.
func (session *Session) Query(ctx context.Context, question []byte) ([]byte, error) {
	pending, err := session.request(ctx, &session.queries, func(raw *C.vcast_session) (uint32, error) {
		result, errno := C.session_query(raw, first(question), C.size_t(len(question)), nil)
		return result, errno
	})
	if err != nil {
		return nil, err
	}
	return pending.Wait(ctx)
}

// Subscribe subscribes to the machine's feed. It returns the snapshot, with the number of the last publication that
// this covers. Every later one comes from [Session.NextPush].
func (session *Session) Subscribe(ctx context.Context) (Push, error) {
	pending, err := session.request(ctx, &session.commands, func(raw *C.vcast_session) (uint32, error) {
		result, errno := C.vcast_session_subscribe(raw, nil)
		return result, errno
	})
	if err == nil {
		_, err = pending.Wait(ctx)
	}
	if err != nil {
		return Push{}, err
	}
	return pending.reply, nil
}

// NextPush takes the next push or publication. After the last it fails with [ErrClosed] or [ErrSessionEnded].
// A session that leaves 64 MiB of them unread is closed.
func (session *Session) NextPush(ctx context.Context) (Push, error) {
	for hasEnded := false; ; {
		progress := session.progress.next()
		if push, found, err := session.takePush(); found || err != nil {
			return push, err
		} else if hasEnded {
			return Push{}, session.end
		}
		select {
		case <-progress:
		case <-session.ended:
			hasEnded = true
		case <-ctx.Done():
			return Push{}, ctx.Err()
		}
	}
}

func (session *Session) takePush() (push Push, found bool, err error) {
	session.pushMutex.Lock()
	defer session.pushMutex.Unlock()
	if len(session.pushes) == 0 {
		return Push{}, false, session.overflow
	}
	push, session.pushes[0] = session.pushes[0], Push{}
	session.pushes = session.pushes[1:]
	session.pushBytes -= push.size()
	return push, true, nil
}

// Close closes the session, once the commands and queries so far have been answered. It gives up after four times
// failure_timeout without progress. It fails with [ErrSessionEnded] if it did, or if the session had ended otherwise.
func (session *Session) Close() error {
	session.handle.use(func(raw *C.vcast_session) (uint32, error) { return C.vcast_session_leave(raw), nil })
	<-session.ended
	if errors.Is(session.end, ErrClosed) {
		return nil
	}
	return session.end
}

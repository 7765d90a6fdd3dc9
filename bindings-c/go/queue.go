package vcast

// #include <vcast.h>
import "C"

import (
	"context"
	"errors"
	"sync"
	"time"
)

const (
	// backlogLimit is the most memory that events which were read ahead may take.
	backlogLimit = 64 << 20
	// itemOverhead is what an event is taken to need besides its data.
	itemOverhead = 512
	// mostClientNotices is the length of the backlog from which a client's views and warnings are dropped.
	mostClientNotices = 1024
	// receiverPatience is how long a wait counts on another goroutine to receive from a full backlog.
	receiverPatience = 10 * time.Second
)

var errStalled = &Error{ErrState, "this wait is behind 64 MiB of events that nothing has received for 10 s; call Recv, " +
	"in another goroutine if need be. A request that was waiting for its answer may still be carried out"}

// item is an event, or a refusal in its place.
type item struct {
	event Event
	err   error
	size  int
}

// queue shares the node's one stream of events among Recv, calls and readers of state. It has no goroutine: whoever
// waits takes a turn at reading, and leaves what is for others in the backlog.
type queue struct {
	// turn holds a token while nobody reads. The fields up to the mutex belong to the token's holder.
	turn    chan struct{}
	raw     *C.vcast_events
	file    descriptor
	decoder decoder

	mutex   sync.Mutex
	backlog []item
	size    int
	// fullSince is when the backlog last became full, or was received from and stayed full.
	fullSince time.Time
	// closing lifts the limit, so that a close can read the last events.
	closing bool
	// end is the error that follows the last event.
	end   error
	lives lives
	calls calls
	// added and removed follow changes to the backlog.
	added, removed signal
}

func newQueue(node *Node, raw *C.vcast_events) (*queue, error) {
	var fd C.int
	result, errno := C.vcast_events_fd(raw, &fd)
	if err := check(result, errno); err != nil {
		return nil, err
	}
	file, err := pollable(fd)
	if err != nil {
		return nil, err
	}
	q := &queue{turn: make(chan struct{}, 1), raw: raw, file: file, lives: lives{}, calls: calls{}}
	q.decoder = decoder{node, map[viewKey]*View{}}
	q.turn <- struct{}{}
	return q, nil
}

// await returns once ready, which runs under the mutex, returns true. Meanwhile it reads events, or lets another
// waiter do so. changed is notified whenever ready should look again. It fails if the backlog is full and nothing
// receives from it.
func (q *queue) await(ctx context.Context, changed *signal, ready func() bool) error {
	hasTurn := false
	// began stays zero if the wait is over at once.
	var began time.Time
	defer func() {
		if hasTurn {
			q.turn <- struct{}{}
		}
	}()
	for {
		if !hasTurn {
			select {
			case <-q.turn:
				hasTurn = true
			default:
			}
		}
		q.mutex.Lock()
		isReady, end := ready(), q.end
		var wake <-chan struct{}
		patience := time.Duration(0)
		if !isReady && began.IsZero() {
			began = time.Now()
		}
		switch {
		case isReady || end != nil:
		case !hasTurn:
			wake = changed.next()
		case q.isFull():
			wake = q.removed.next()
			if patience = receiverPatience - min(time.Since(q.fullSince), time.Since(began)); patience <= 0 {
				end = errStalled
			}
		}
		q.mutex.Unlock()

		switch {
		case isReady:
			return nil
		case end != nil:
			return end
		case ctx.Err() != nil:
			return ctx.Err()
		case wake == nil:
			q.readOne(ctx)
		case hasTurn:
			stalled := time.NewTimer(patience)
			select {
			case <-wake:
			case <-stalled.C:
			case <-ctx.Done():
			}
			stalled.Stop()
		default:
			select {
			case <-wake:
			case <-q.turn:
				hasTurn = true
			case <-ctx.Done():
			}
		}
	}
}

// readAhead reads events into the backlog until the context or the node ends, and returns why it has stopped.
func (q *queue) readAhead(ctx context.Context) error {
	return q.await(ctx, new(signal), func() bool { return false })
}

// drain reads the last events of a closed node, which frees the C object.
func (q *queue) drain() {
	q.mutex.Lock()
	q.closing = true
	q.mutex.Unlock()
	q.removed.notify()
	q.readAhead(context.Background())
}

// isFull needs the mutex.
func (q *queue) isFull() bool { return q.size >= backlogLimit && !q.closing }

// resize needs the mutex.
func (q *queue) resize(by int) {
	if q.size += by; q.isFull() {
		q.fullSince = time.Now()
	}
}

// readOne needs the turn.
func (q *queue) readOne(ctx context.Context) {
	latest := new(*C.vcast_event)
	err := q.file.await(ctx, func() error {
		result, errno := C.vcast_events_recv(q.raw, 0, latest)
		return check(result, errno)
	})
	switch event := *latest; {
	case err == nil && event.kind == C.VCAST_EVENT_WRITABLE:
		q.decoder.node.progress.notify()
	case err == nil && event.kind == C.VCAST_EVENT_ANSWER:
		q.mutex.Lock()
		q.calls.end(callKey{event.group_id, event.answer.call}, answer(event))
		q.mutex.Unlock()
	case err == nil:
		q.add(q.decoder.decode(event, q.raw))
	case errors.Is(err, ErrRefused):
		q.add(refusal(q.raw, err))
	case err != ctx.Err():
		q.file.Close()
		C.vcast_events_free(q.raw)
		q.mutex.Lock()
		q.end = err
		q.mutex.Unlock()
	}
}

func (q *queue) add(next item) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	switch next.event.(type) {
	case nil:
		if next.err == nil {
			return
		}
		if refused, is := next.err.(*RefusedError); is {
			q.lives.endOldest(refused.Group)
		}
	case *View, *Warning, *Blocked:
		// A program that only calls need never receive, and must not fill the backlog by that.
		if len(q.backlog) >= mostClientNotices && q.lives.isClient(next.event.header().Group) {
			return
		}
	case *Left:
		q.lives.endOldest(next.event.header().Group)
	}
	q.backlog = append(q.backlog, next)
	q.resize(next.size + itemOverhead)
	q.added.notify()
}

// remove needs the mutex.
func (q *queue) remove(index int) item {
	taken := q.backlog[index]
	copy(q.backlog[1:], q.backlog[:index])
	q.backlog[0] = item{}
	if len(q.backlog) == 1 {
		q.backlog = q.backlog[:0]
	} else {
		q.backlog = q.backlog[1:]
	}
	q.resize(-taken.size - itemOverhead)
	q.removed.notify()
	return taken
}

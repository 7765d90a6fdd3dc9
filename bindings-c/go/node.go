package vcast

// #include <vcast.h>
import "C"

import (
	"context"
	"sync"
)

// Node is a process's presence on the network: one engine, one queue of events, and any number of groups.
// It runs until it is closed.
type Node struct {
	info  Info
	queue *queue
	// state is the event that Recv returned last, if that was a State. openStates names the groups of whose state more
	// pieces are to come. The queue's mutex guards both.
	state      *State
	openStates map[string]bool

	// mutex is held for reading around every use of raw, and for writing to free it.
	mutex sync.RWMutex
	raw   *C.vcast_node
	// handles has a key for each C object that came from the node and has not been freed.
	handles   sync.Map
	closeOnce sync.Once

	progress     signal
	progressFile descriptor
}

// Info is what a node chose and was granted.
type Info struct {
	Name, Interface, Address, Transport string
	SocketBuffer, MaxDatagram           int
	Multicast                           bool
}

// Version returns the version of libvcast.
func Version() string { return C.GoString(C.vcast_version()) }

// Open starts a node.
func Open(config Config) (*Node, error) {
	settings, err := config.build()
	if err != nil {
		return nil, err
	}
	defer C.vcast_config_free(settings)
	var raw *C.vcast_node
	var events *C.vcast_events
	result, errno := C.vcast_node_open(settings, C.VCAST_MODE_THREAD, &raw, &events)
	if err := check(result, errno); err != nil {
		return nil, err
	}
	node := &Node{raw: raw, info: info(raw), openStates: map[string]bool{}}
	if err := node.start(events); err != nil {
		C.vcast_events_free(events)
		C.vcast_node_free(raw)
		return nil, err
	}
	return node, nil
}

func (node *Node) start(events *C.vcast_events) error {
	fd, err := node.watch()
	if err != nil {
		return err
	}
	if node.progressFile, err = pollable(fd); err != nil {
		return err
	}
	if node.queue, err = newQueue(node, events); err != nil {
		node.progressFile.Close()
		return err
	}
	go node.announceProgress()
	return nil
}

func info(node *C.vcast_node) Info {
	var raw *C.vcast_info
	C.vcast_node_info(node, &raw)
	return Info{
		Name:         C.GoString(raw.name),
		Interface:    C.GoString(raw._interface),
		Address:      C.GoString(raw.address),
		Transport:    C.GoString(raw.transport),
		SocketBuffer: int(raw.socket_buffer),
		MaxDatagram:  int(raw.max_datagram),
		Multicast:    bool(raw.multicast),
	}
}

func (node *Node) use(call func(*C.vcast_node) (uint32, error)) error {
	node.mutex.RLock()
	defer node.mutex.RUnlock()
	if node.raw == nil {
		return errClosed
	}
	return check(call(node.raw))
}

// open fills a handle from a C function that takes a name. The node cannot close in between.
func open[T any](node *Node, name string, into *handle[T], free func(T),
	call func(*C.vcast_node, *C.char, *T) (uint32, error),
) error {
	cName, err := cString(name)
	if err != nil {
		return err
	}
	return node.use(func(raw *C.vcast_node) (uint32, error) {
		var made T
		result, errno := call(raw, cName, &made)
		if result == C.VCAST_OK {
			into.adopt(node, made, free)
		}
		return result, errno
	})
}

// Info tells what the node chose and was granted.
func (node *Node) Info() Info { return node.info }

// Counters returns the counters that belong to no group.
func (node *Node) Counters() (map[string]uint64, error) {
	return counters(node.use, func(raw *C.vcast_node, list *C.vcast_counter, room C.size_t, count *C.size_t) (uint32, error) {
		result, errno := C.vcast_node_counters(raw, list, room, count)
		return result, errno
	})
}

// Recv returns the next event of any of the node's groups. A context that ends loses no event.
//
// It fails with a [RefusedError] if the node cannot be in one of its groups, and with [ErrClosed] after the last event
// of a closed node. An application that stops receiving holds up the senders, and in the end is excluded.
func (node *Node) Recv(ctx context.Context) (Event, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	q := node.queue
	var next item
	err := q.await(ctx, &q.added, func() bool {
		node.skipState()
		for len(q.backlog) > 0 {
			next = q.remove(0)
			if node.trackState(&next) {
				return true
			}
		}
		return false
	})
	if err != nil {
		return nil, err
	}
	return next.event, next.err
}

// Close leaves every group, after the messages sent so far, and stops the node. It fails with [ErrInDoubt] if a message
// may not have reached its group. It ends the waits of other goroutines, and the events up to then can still be received.
//
// It waits for a group's first view if messages wait for that, and then for the group to confirm the leave, each for
// up to four times failure_timeout without progress. A second close waits for the first, and returns nil.
func (node *Node) Close() (err error) {
	node.closeOnce.Do(func() {
		result, errno := C.vcast_node_close(node.raw)
		err = check(result, errno)
		node.queue.drain()

		node.mutex.Lock()
		defer node.mutex.Unlock()
		node.handles.Range(func(key, _ any) bool {
			key.(interface{ release() }).release()
			return true
		})
		C.vcast_node_free(node.raw)
		node.raw = nil
		node.progressFile.Close()
	})
	return err
}

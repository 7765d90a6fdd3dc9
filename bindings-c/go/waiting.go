package vcast

// #include <vcast.h>
import "C"

import (
	"context"
	"os"
	"sync"
	"syscall"
	"time"
)

// readAheadDelay is how long a wait goes on before it reads events ahead, in case unread ones are what it waits for.
const readAheadDelay = 10 * time.Millisecond

// signal wakes any number of goroutines. It costs no allocation while none waits.
type signal struct {
	mutex   sync.Mutex
	channel chan struct{}
}

// next returns a channel that the next notify closes.
func (s *signal) next() <-chan struct{} {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.channel == nil {
		s.channel = make(chan struct{})
	}
	return s.channel
}

func (s *signal) notify() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.channel != nil {
		close(s.channel)
		s.channel = nil
	}
}

// descriptor is a copy of one of the library's descriptors, in the runtime's poller.
type descriptor struct {
	*os.File
	connection syscall.RawConn
}

func pollable(fd C.int) (descriptor, error) {
	duplicate, _, errno := syscall.Syscall(syscall.SYS_FCNTL, uintptr(fd), syscall.F_DUPFD_CLOEXEC, 0)
	if errno != 0 {
		return descriptor{}, os.NewSyscallError("fcntl", errno)
	}
	// Only a descriptor that does not block is put in the poller.
	if err := syscall.SetNonblock(int(duplicate), true); err != nil {
		syscall.Close(int(duplicate))
		return descriptor{}, os.NewSyscallError("fcntl", err)
	}
	file := os.NewFile(duplicate, "vcast")
	connection, err := file.SyscallConn()
	return descriptor{file, connection}, err
}

// await calls attempt now and whenever the descriptor becomes readable, until that returns anything but ErrTimedOut.
// It is for one goroutine at a time.
func (d descriptor) await(ctx context.Context, attempt func() error) error {
	err := attempt()
	for err == ErrTimedOut {
		// The context of an earlier wait may have left a deadline, or may yet set one.
		if failure := d.SetReadDeadline(time.Time{}); failure != nil {
			return errClosed
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		stop := context.AfterFunc(ctx, func() { d.SetReadDeadline(time.Unix(1, 0)) })
		failure := d.connection.Read(func(uintptr) bool {
			err = attempt()
			return err != ErrTimedOut
		})
		stop()
		if failure != nil && !os.IsTimeout(failure) {
			return errClosed
		}
	}
	return err
}

// watch asks the library to write the node's progress descriptor once, and returns that.
func (node *Node) watch() (C.int, error) {
	var fd C.int
	err := node.use(func(raw *C.vcast_node) (uint32, error) {
		result, errno := C.vcast_node_watch(raw, &fd)
		return result, errno
	})
	return fd, err
}

// announceProgress runs until the node is closed.
func (node *Node) announceProgress() {
	var count [8]byte
	for {
		_, err := node.progressFile.Read(count[:])
		node.progress.notify()
		if err != nil {
			return
		}
	}
}

// retry repeats attempt while it returns busy, each time that room is made or a message becomes stable.
func (node *Node) retry(ctx context.Context, busy Code, attempt func() error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := attempt(); err != busy {
		return err
	}

	// The waiting goroutine may be the very one that should be receiving.
	waiting, cancel := context.WithCancel(ctx)
	defer cancel()
	stalled := make(chan struct{})
	defer time.AfterFunc(readAheadDelay, func() {
		if node.queue.readAhead(waiting) == errStalled {
			close(stalled)
		}
	}).Stop()
	for {
		progress := node.progress.next()
		if _, err := node.watch(); err != nil {
			return err
		}
		if err := attempt(); err != busy {
			return err
		}
		select {
		case <-progress:
		case <-stalled:
			return errStalled
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

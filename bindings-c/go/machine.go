package vcast

// #include "bytes.h"
import "C"

import (
	"bufio"
	"fmt"
	"io"
	"log/slog"
	"runtime/cgo"
	"runtime/debug"
	"sync"
	"time"
	"unsafe"
)

// Machine is a deterministic state machine. What it does must follow from its inputs alone: it must not read a clock,
// a file or random numbers, or depend on the order of a map.
type Machine interface {
	// Apply applies one input. A panic stops the replica, and will stop every other at the same entry, so answer a bad
	// command with a reply that says so.
	Apply(cx *Context, input Input)
	// Query answers a question, and changes nothing. Only the leader is asked. A panic fails only that query, and
	// goes to slog's default logger.
	Query(question []byte) []byte
	// Save writes the whole state. Sessions and timers are saved by the library.
	Save(to io.Writer) error
	// Load replaces the state with what Save wrote. If reading fails, it must leave the state as it was.
	Load(from io.Reader) error
}

// SessionID names a client's session. No other session ever has it.
type SessionID uint64

// Input is something that has happened to a machine. Ignore kinds that you do not know.
type Input struct {
	Kind    InputKind
	Session SessionID
	// Data is a copy of the command.
	Data  []byte
	Timer uint64
	Index uint64
	// Time is the same at every replica, and never goes back.
	Time time.Time
	// Version is the latest version of the application that every voter runs.
	Version uint32
}

// Context is what a machine may do while it applies an input. Outside Apply, its methods panic.
type Context struct {
	mutex sync.Mutex
	raw   *C.vcast_context
	// owesReply says that the current input takes a reply, and has had none.
	owesReply bool
}

func (cx *Context) set(raw *C.vcast_context, owesReply bool) {
	cx.mutex.Lock()
	defer cx.mutex.Unlock()
	cx.raw, cx.owesReply = raw, owesReply
}

func (cx *Context) use(call func(*C.vcast_context) (uint32, error)) error {
	cx.mutex.Lock()
	defer cx.mutex.Unlock()
	if cx.raw == nil {
		return &Error{ErrState, "a machine's context or stream is used after its call has returned"}
	}
	return check(call(cx.raw))
}

func (cx *Context) must(call func(*C.vcast_context) (uint32, error)) {
	if err := cx.use(call); err != nil {
		panic(err)
	}
}

// Reply answers the current command or subscription. A second reply, or one to any other input, is dropped and logged,
// and fails with [ErrState].
func (cx *Context) Reply(data []byte) error {
	var wasOwed bool
	cx.must(func(raw *C.vcast_context) (uint32, error) {
		wasOwed, cx.owesReply = cx.owesReply, false
		result, errno := C.context_reply(raw, first(data), C.size_t(len(data)))
		return result, errno
	})
	if !wasOwed {
		return &Error{ErrState, "no reply is owed; reply once, to a command or a subscription"}
	}
	return nil
}

// Push sends data to a session's client, in order with its replies. Nothing happens if the session has ended.
func (cx *Context) Push(session SessionID, data []byte) {
	cx.must(func(raw *C.vcast_context) (uint32, error) {
		result, errno := C.context_push(raw, C.uint64_t(session), first(data), C.size_t(len(data)))
		return result, errno
	})
}

// Publish adds data to the service's feed, and returns its number there.
func (cx *Context) Publish(data []byte) uint64 {
	var sequence C.uint64_t
	cx.must(func(raw *C.vcast_context) (uint32, error) {
		result, errno := C.context_publish(raw, first(data), C.size_t(len(data)), &sequence)
		return result, errno
	})
	return uint64(sequence)
}

// Schedule sets a timer, in place of any that has its id. It fails if 4,000,000 are set already.
func (cx *Context) Schedule(timer uint64, at time.Time) error {
	return cx.use(func(raw *C.vcast_context) (uint32, error) {
		result, errno := C.vcast_context_schedule(raw, C.uint64_t(timer), C.uint64_t(max(at.UnixMicro(), 0)))
		return result, errno
	})
}

// Cancel cancels a timer, and returns whether it was set.
func (cx *Context) Cancel(timer uint64) bool {
	var wasSet C.bool
	cx.must(func(raw *C.vcast_context) (uint32, error) {
		result, errno := C.vcast_context_cancel(raw, C.uint64_t(timer), &wasSet)
		return result, errno
	})
	return bool(wasSet)
}

// CloseSession ends a session after the current input.
func (cx *Context) CloseSession(session SessionID) {
	cx.must(func(raw *C.vcast_context) (uint32, error) {
		result, errno := C.vcast_context_close(raw, C.uint64_t(session))
		return result, errno
	})
}

// snapshot is the stream of a save or a load.
type snapshot struct{ cx *Context }

func (stream snapshot) Write(data []byte) (int, error) {
	err := stream.cx.use(func(raw *C.vcast_context) (uint32, error) {
		result, errno := C.context_write(raw, first(data), C.size_t(len(data)))
		return result, errno
	})
	if err != nil {
		return 0, err
	}
	return len(data), nil
}

func (stream snapshot) Read(into []byte) (int, error) {
	var length C.size_t
	err := stream.cx.use(func(raw *C.vcast_context) (uint32, error) {
		result, errno := C.context_read(raw, first(into), C.size_t(len(into)), &length)
		return result, errno
	})
	if err == nil && length == 0 && len(into) > 0 {
		err = io.EOF
	}
	return int(length), err
}

// machineCall lends a machine to the C ABI, and carries its failure around that.
type machineCall struct {
	machine Machine
	cx      Context
	failure error
}

func withMachine(machine Machine, run func(handle C.uintptr_t) (uint32, error)) error {
	call := &machineCall{machine: machine}
	handle := cgo.NewHandle(call)
	defer handle.Delete()
	result, errno := run(C.uintptr_t(handle))
	if result == C.VCAST_ERROR_HALTED && call.failure != nil {
		return fmt.Errorf("%w: %w", check(result, errno), call.failure)
	}
	return check(result, errno)
}

//export vcastGoMachine
func vcastGoMachine(handle C.uintptr_t, context *C.vcast_context, input unsafe.Pointer) (status C.int) {
	call := cgo.Handle(handle).Value().(*machineCall)
	kind := InputKind((*C.vcast_input)(input).kind)
	call.cx.set(context, kind == InputCommand || kind == InputSubscribed || kind == InputQuery)
	defer func() {
		call.cx.set(nil, false)
		cause := recover()
		if cause == nil {
			return
		}
		status = 1
		if kind == InputQuery {
			slog.Warn("the machine failed a query", "panic", cause, "stack", string(debug.Stack()))
		} else {
			call.failure = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	if call.failure = call.dispatch((*C.vcast_input)(input)); call.failure != nil {
		return 1
	}
	return 0
}

func (call *machineCall) dispatch(input *C.vcast_input) error {
	switch kind := InputKind(input.kind); kind {
	case InputQuery:
		return call.cx.Reply(call.machine.Query(copyBytes(input.bytes)))
	case InputSave:
		buffered := bufio.NewWriterSize(snapshot{&call.cx}, 64<<10)
		if err := call.machine.Save(buffered); err != nil {
			return err
		}
		return buffered.Flush()
	case InputLoad:
		return call.machine.Load(bufio.NewReaderSize(snapshot{&call.cx}, 64<<10))
	default:
		call.machine.Apply(&call.cx, Input{
			Kind:    kind,
			Session: SessionID(input.session),
			Data:    copyBytes(input.bytes),
			Timer:   uint64(input.timer),
			Index:   uint64(input.index),
			Time:    time.UnixMicro(int64(input.time_us)).UTC(),
			Version: uint32(input.version),
		})
	}
	return nil
}

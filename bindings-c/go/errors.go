package vcast

// #include <vcast.h>
import "C"

import (
	"errors"
	"syscall"
	"unsafe"
)

// Error is a failure with its cause and remedy. Test for its kind with errors.Is, as in errors.Is(err, ErrClosed).
type Error struct {
	Code Code
	Text string
}

func (err *Error) Error() string { return "vcast: " + err.Text }

// Unwrap returns the code.
func (err *Error) Unwrap() error { return err.Code }

func (value Code) Error() string { return "vcast: " + value.String() }

// Error lets a call that was not answered fail with its outcome.
func (value Outcome) Error() string { return "vcast: the call's outcome is: " + value.String() }

// RefusedError says that the node cannot be in one of its groups. Its other groups go on.
type RefusedError struct {
	Group  string
	Reason Reason
	cause  error
}

func (err *RefusedError) Error() string { return err.cause.Error() }

// Unwrap returns an [Error] whose code is [ErrRefused].
func (err *RefusedError) Unwrap() error { return err.cause }

var errClosed = &Error{ErrClosed, "this handle or its node was closed"}

// check takes the two results of a cgo call. The error's text is found by errno, so it belongs to no thread.
// ErrFull and ErrTimedOut only mean "wait", and are returned bare.
func check(result uint32, errno error) error {
	switch code := Code(result); code {
	case C.VCAST_OK:
		return nil
	case ErrFull, ErrTimedOut:
		return code
	default:
		var number syscall.Errno
		errors.As(errno, &number)
		text := make([]byte, C.vcast_error_text(C.int(number), nil, 0)+1)
		length := C.vcast_error_text(C.int(number), (*C.char)(unsafe.Pointer(&text[0])), C.size_t(len(text)))
		return &Error{code, string(text[:length])}
	}
}

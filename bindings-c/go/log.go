package vcast

// #include <vcast.h>
import "C"

import (
	"context"
	"log/slog"
	"os"
	"strings"
	"sync"
	"syscall"
)

var logLevels = map[string]slog.Level{
	"error": slog.LevelError, "warning": slog.LevelWarn, "info": slog.LevelInfo, "debug": slog.LevelDebug,
}

// ForwardLog sends the library's log to slog's default logger from now on. Without this, the library is silent.
func ForwardLog() error { return forwardLog() }

var forwardLog = sync.OnceValue(func() error {
	// A callback would make the engine's thread wait for the logger, and the group would take it for dead.
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_SEQPACKET|syscall.SOCK_CLOEXEC|syscall.SOCK_NONBLOCK, 0)
	if err != nil {
		return os.NewSyscallError("socketpair", err)
	}
	go emit(os.NewFile(uintptr(ends[0]), "vcast log"))
	result, errno := C.vcast_set_log_fd(C.int(ends[1]), C.VCAST_LOG_DEBUG)
	return check(result, errno)
})

func emit(lines *os.File) {
	line := make([]byte, 1<<16)
	for {
		length, err := lines.Read(line)
		if err != nil {
			return
		}
		level, text, _ := strings.Cut(strings.TrimSpace(string(line[:length])), ": ")
		slog.Log(context.Background(), logLevels[level], text)
	}
}

package vcast

// #include <vcast.h>
import "C"

import (
	"fmt"
	"strings"
	"sync"
	"unsafe"
)

// handle guards a C object, to which T points. No call on one waits for the network.
type handle[T any] struct {
	node  *Node
	mutex sync.Mutex
	raw   T
	// free is nil once the object has been freed.
	free func(T)
}

// adopt takes over a new C object, which the node frees at its close unless that has been done before.
func (h *handle[T]) adopt(node *Node, raw T, free func(T)) {
	h.node, h.raw, h.free = node, raw, free
	node.handles.Store(h, nil)
}

// use runs call, unless the object has been freed.
func (h *handle[T]) use(call func(T) (uint32, error)) error {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if h.free == nil {
		return errClosed
	}
	return check(call(h.raw))
}

// useWith is like use, for a call that takes a string.
func (h *handle[T]) useWith(text string, call func(T, *C.char) (uint32, error)) error {
	cText, err := cString(text)
	if err != nil {
		return err
	}
	return h.use(func(raw T) (uint32, error) { return call(raw, cText) })
}

func (h *handle[T]) release() {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if h.free != nil {
		h.free(h.raw)
		h.free = nil
		h.node.handles.Delete(h)
		h.node.progress.notify()
	}
}

// leave calls the C function that starts to leave, and frees the object. It does nothing a second time.
func (h *handle[T]) leave(call func(T) (uint32, error)) error {
	defer h.release()
	if err := h.use(call); err != errClosed {
		return err
	}
	return nil
}

// counters reads counters with a C function that takes the object, an array, its capacity and the count.
func counters[T any](
	use func(func(T) (uint32, error)) error,
	read func(T, *C.vcast_counter, C.size_t, *C.size_t) (uint32, error),
) (map[string]uint64, error) {
	var list []C.vcast_counter
	var count C.size_t
	fill := func(raw T) (uint32, error) { return read(raw, unsafe.SliceData(list), C.size_t(len(list)), &count) }
	if err := use(fill); err != nil {
		return nil, err
	}
	list = make([]C.vcast_counter, count)
	if err := use(fill); err != nil {
		return nil, err
	}
	named := make(map[string]uint64, len(list))
	for i := range list {
		named[C.GoString(&list[i].name[0])] = uint64(list[i].value)
	}
	return named, nil
}

// cString makes a C string in Go's memory, which the library never keeps.
func cString(text string) (*C.char, error) {
	if strings.ContainsRune(text, 0) {
		return nil, &Error{ErrArgument, fmt.Sprintf("%q holds a NUL; remove it", text)}
	}
	return (*C.char)(unsafe.Pointer(&append([]byte(text), 0)[0])), nil
}

func copyBytes(raw C.vcast_bytes) []byte {
	return append([]byte{}, unsafe.Slice((*byte)(raw.data), raw.len)...)
}

func first(data []byte) *C.uint8_t { return (*C.uint8_t)(unsafe.SliceData(data)) }

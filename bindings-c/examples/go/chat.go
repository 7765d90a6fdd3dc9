// Chat is a chat room. Every member prints the same lines in the same order, and a joiner gets the history.
//
//	go run . lobby 1 'name = "ann"'
package main

// #cgo pkg-config: vcast
// #include <stdlib.h>
// #include <vcast.h>
import "C"

import (
	"bufio"
	"fmt"
	"log"
	"os"
	"runtime"
	"strconv"
	"unsafe"
)

// check needs a goroutine that is locked to its thread, because the message belongs to the thread.
func check(result uint32) {
	if result != C.VCAST_OK {
		log.Fatal(C.GoString(C.vcast_last_error()))
	}
}

// borrow copies nothing, so its result is valid only until the next receive.
func borrow(bytes C.vcast_bytes) []byte {
	return unsafe.Slice((*byte)(bytes.data), bytes.len)
}

func span(data []byte) (unsafe.Pointer, C.size_t) {
	return unsafe.Pointer(unsafe.SliceData(data)), C.size_t(len(data))
}

func sendInput(group *C.vcast_group) {
	runtime.LockOSThread()
	defer C.vcast_group_free(group)
	lines := bufio.NewScanner(os.Stdin)
	for lines.Scan() {
		data, size := span(lines.Bytes())
		result := uint32(C.VCAST_ERROR_FULL)
		for result == C.VCAST_ERROR_FULL {
			result = C.vcast_group_send(group, C.VCAST_ORDER_TOTAL, data, size, C.VCAST_FOREVER, nil)
		}
		check(result)
	}
	if err := lines.Err(); err != nil {
		log.Fatal(err)
	}
	check(C.vcast_group_leave(group))
}

func give(events *C.vcast_events, state []byte) {
	var writer *C.vcast_state_writer
	check(C.vcast_events_take_writer(events, &writer))
	defer C.vcast_state_writer_free(writer)
	for written := C.size_t(0); len(state) > 0; state = state[written:] {
		data, size := span(state)
		if C.vcast_state_writer_write(writer, data, size, C.VCAST_FOREVER, &written) != C.VCAST_OK {
			return // The joiner has gone.
		}
	}
	check(C.vcast_state_writer_finish(writer))
}

func receive(events *C.vcast_events) {
	var history []byte
	var event *C.vcast_event
	for event == nil || event.kind != C.VCAST_EVENT_LEFT {
		check(C.vcast_events_recv(events, C.VCAST_FOREVER, &event))
		shown := len(history)
		switch event.kind {
		case C.VCAST_EVENT_MESSAGES:
			sender := C.GoString(event.sender.name)
			for _, message := range unsafe.Slice(event.messages, event.message_count) {
				history = fmt.Appendf(history, "%s: %s\n", sender, borrow(message))
			}
		case C.VCAST_EVENT_STATE:
			history = append(history, borrow(event.state)...)
		case C.VCAST_EVENT_STATE_REQUEST:
			give(events, history)
		case C.VCAST_EVENT_EXCLUDED:
			history, shown = nil, 0
		}
		fmt.Printf("%s", history[shown:])
		if *event.text != 0 {
			log.Print(C.GoString(event.text))
		}
	}
	// A close does not report again what the last event has told.
	if event.reason != C.VCAST_REASON_NONE {
		os.Exit(1)
	}
}

func main() {
	runtime.LockOSThread()
	log.SetFlags(0)
	if len(os.Args) < 3 {
		log.Fatal("usage: chat GROUP FOUNDERS [TOML]")
	}
	founders, err := strconv.ParseUint(os.Args[2], 10, 32)
	if err != nil {
		log.Fatal(err)
	}
	name, toml := C.CString(os.Args[1]), C.CString(append(os.Args, "")[3])
	defer C.free(unsafe.Pointer(name))
	defer C.free(unsafe.Pointer(toml))

	var config *C.vcast_config
	var node *C.vcast_node
	var events *C.vcast_events
	var group *C.vcast_group
	check(C.vcast_config_from_toml(toml, &config))
	defer C.vcast_config_free(config)
	check(C.vcast_node_open(config, C.VCAST_MODE_THREAD, &node, &events))
	defer C.vcast_node_free(node)
	defer C.vcast_events_free(events)
	check(C.vcast_node_join(node, name, C.uint32_t(founders), C.VCAST_JOIN_STATE, &group))
	go sendInput(group)
	receive(events)
	check(C.vcast_node_close(node))
}

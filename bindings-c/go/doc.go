// Package vcast is virtually synchronous group multicast.
//
// Processes join a named group, multicast messages to it in FIFO, causal or total order, and are handed the same views
// of its membership at the same points among those messages. Start with [Open].
//
// Any goroutines may share any handle, and close it any number of times. Events are copies, which stay valid for as
// long as they are kept. Every wait but that of [Node.Close] takes a context, and holds no thread.
//
// The package links to libvcast, which it finds with pkg-config.
package vcast

// #cgo pkg-config: vcast
import "C"

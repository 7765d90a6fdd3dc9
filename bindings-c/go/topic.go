package vcast

// #include "bytes.h"
import "C"

import "context"

// Topic publishes to one topic. A topic has no membership, and nothing waits for a subscriber. Each is handed a
// publisher's messages in order, with a [Gap] in the place of any that it missed.
type Topic struct {
	name       string
	maxMessage C.size_t
	handle     handle[*C.vcast_topic]
}

// Publish opens a topic only to publish to it. The node is handed none of its messages.
func (node *Node) Publish(name string) (*Topic, error) {
	return node.openTopic(name, func(raw *C.vcast_node, name *C.char, made **C.vcast_topic) (uint32, error) {
		result, errno := C.vcast_node_publish(raw, name, made)
		return result, errno
	})
}

// Subscribe subscribes to a topic. The handle can publish too, and the node is handed its own messages.
func (node *Node) Subscribe(name string, start Start) (*Topic, error) {
	return node.openTopic(name, func(raw *C.vcast_node, name *C.char, made **C.vcast_topic) (uint32, error) {
		result, errno := C.vcast_node_subscribe(raw, name, C.uint32_t(start), made)
		return result, errno
	})
}

func (node *Node) openTopic(name string, call func(*C.vcast_node, *C.char, **C.vcast_topic) (uint32, error)) (*Topic, error) {
	topic := &Topic{name: name}
	if err := open(node, name, &topic.handle, func(raw *C.vcast_topic) { C.vcast_topic_free(raw) }, call); err != nil {
		return nil, err
	}
	var size C.size_t
	topic.handle.use(func(raw *C.vcast_topic) (uint32, error) { return C.vcast_topic_max_message(raw, &size), nil })
	topic.maxMessage = size
	return topic, nil
}

// Name returns the topic's name.
func (topic *Topic) Name() string { return topic.name }

// MaxMessage returns the size of the largest message: half of the ring_size setting.
func (topic *Topic) MaxMessage() int { return int(topic.maxMessage) }

// Send publishes a copy of a message, once the topic_rate setting allows it.
// The ticket's sequence is the number by which a gap would name the message.
func (topic *Topic) Send(ctx context.Context, message []byte) (Ticket, error) {
	return send(ctx, &topic.handle, func(raw *C.vcast_topic) (C.sent, error) {
		outcome, errno := C.topic_send(raw, first(message), C.size_t(len(message)))
		return outcome, errno
	})
}

// Counters returns the topic's counters at this node.
func (topic *Topic) Counters() (map[string]uint64, error) {
	return counters(topic.handle.use, func(raw *C.vcast_topic, list *C.vcast_counter, room C.size_t, count *C.size_t) (uint32, error) {
		result, errno := C.vcast_topic_counters(raw, list, room, count)
		return result, errno
	})
}

// Close starts to leave, after the messages sent so far. [Left] is the topic's last event.
func (topic *Topic) Close() error {
	return topic.handle.leave(func(raw *C.vcast_topic) (uint32, error) {
		result, errno := C.vcast_topic_leave(raw)
		return result, errno
	})
}

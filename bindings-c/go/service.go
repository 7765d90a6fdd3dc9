package vcast

// #include "bytes.h"
import "C"

import (
	"context"
	"time"
)

// part is what services, clients and listeners share.
type part struct {
	name   string
	id     C.uint64_t
	handle handle[*C.vcast_service]
}

// Listener follows a group's views and messages through one of its members. It cannot hold the group up.
type Listener struct{ part }

// Client calls a service through one of its members, and through another if that one fails.
type Client struct{ part }

// Service is a member of a group that answers requests. It can call them too.
type Service struct{ Client }

func (p *part) open(node *Node, name string, isClient bool,
	call func(*C.vcast_node, *C.char, **C.vcast_service) (uint32, error),
) error {
	p.name = name
	return node.queue.beginLife(name, isClient, func() error {
		return open(node, name, &p.handle, func(raw *C.vcast_service) { C.vcast_service_free(raw) },
			func(raw *C.vcast_node, name *C.char, made **C.vcast_service) (uint32, error) {
				var id C.uint64_t
				C.vcast_group_id(name, &id)
				p.id = id
				return call(raw, name, made)
			})
	})
}

// Serve is like [Node.Join], for a group whose members all answer requests.
func (node *Node) Serve(name string, founders int, flags ...JoinFlag) (*Service, error) {
	count, all, err := joinArguments(founders, flags)
	if err != nil {
		return nil, err
	}
	service := new(Service)
	err = service.open(node, name, false, func(raw *C.vcast_node, name *C.char, made **C.vcast_service) (uint32, error) {
		result, errno := C.vcast_node_serve(raw, name, count, all, made)
		return result, errno
	})
	if err != nil {
		return nil, err
	}
	return service, nil
}

// Connect starts to look for a member of a service, and returns at once. Calls wait for one.
func (node *Node) Connect(name string) (*Client, error) {
	client := new(Client)
	err := client.open(node, name, true, func(raw *C.vcast_node, name *C.char, made **C.vcast_service) (uint32, error) {
		result, errno := C.vcast_node_connect(raw, name, made)
		return result, errno
	})
	if err != nil {
		return nil, err
	}
	return client, nil
}

// Listen follows a group from outside: a view, optionally the state as of then, and every later message and view.
// After an [Excluded], which says that it has missed some, it starts again in the same way.
func (node *Node) Listen(name string, withState bool) (*Listener, error) {
	return node.listen(name, func(raw *C.vcast_node, name *C.char, made **C.vcast_service) (uint32, error) {
		result, errno := C.vcast_node_listen(raw, name, C.bool(withState), made)
		return result, errno
	})
}

func (node *Node) listen(name string, call func(*C.vcast_node, *C.char, **C.vcast_service) (uint32, error)) (*Listener, error) {
	listener := new(Listener)
	if err := listener.open(node, name, false, call); err != nil {
		return nil, err
	}
	return listener, nil
}

// Name returns the group's name.
func (p *part) Name() string { return p.name }

// Counters returns the group's counters at this node.
func (p *part) Counters() (map[string]uint64, error) {
	return counters(p.handle.use, func(raw *C.vcast_service, list *C.vcast_counter, room C.size_t, count *C.size_t) (uint32, error) {
		result, errno := C.vcast_service_counters(raw, list, room, count)
		return result, errno
	})
}

// Close starts to leave. [Left] is the group's last event, and the calls still open by then end as in doubt.
func (p *part) Close() error {
	return p.handle.leave(func(raw *C.vcast_service) (uint32, error) {
		result, errno := C.vcast_service_leave(raw)
		return result, errno
	})
}

// Call multicasts a request, and waits for the replies that collect names. Use [OrderSafe] unless the request changes
// nothing. No goroutine needs to be in [Node.Recv] for the answer to come.
//
// If the call ends without those replies, it returns the answer so far with its [Outcome] as the error, or else the
// context's error. Whatever the error, members may have carried the request out.
func (client *Client) Call(ctx context.Context, order Order, request []byte, collect Collect) (*Answer, error) {
	node := client.handle.node
	q, call := node.queue, new(openCall)
	err := node.retry(ctx, ErrFull, func() error {
		// The mutex keeps the answer from being read before the call is listed.
		q.mutex.Lock()
		defer q.mutex.Unlock()
		var number C.uint64_t
		err := client.handle.use(func(raw *C.vcast_service) (uint32, error) {
			result, errno := C.service_call(raw, C.uint32_t(order), first(request), C.size_t(len(request)),
				C.uint32_t(collect), timeLeft(ctx), &number)
			return result, errno
		})
		if err == nil {
			key := callKey{client.id, number}
			q.calls[key] = append(q.calls[key], call)
		}
		return err
	})
	if err == nil {
		err = q.await(ctx, &call.answered, func() bool { return call.answer != nil })
	}
	switch {
	case err != nil:
		return nil, err
	case call.answer.Outcome == OutcomeAnswered:
		return call.answer, nil
	case call.answer.Outcome == OutcomeTimedOut:
		return call.answer, context.DeadlineExceeded
	default:
		return call.answer, call.answer.Outcome
	}
}

func timeLeft(ctx context.Context) C.int64_t {
	if deadline, has := ctx.Deadline(); has {
		return C.int64_t(max(time.Until(deadline), 0))
	}
	return C.VCAST_FOREVER
}

// Reply replies to a request. A second reply fails with [ErrState].
func (service *Service) Reply(ctx context.Context, request *Request, reply []byte) error {
	if request == nil {
		return &Error{ErrArgument, "the request is nil; pass one that Recv gave"}
	}
	return service.handle.node.retry(ctx, ErrFull, func() error {
		return service.handle.use(func(raw *C.vcast_service) (uint32, error) {
			result, errno := C.service_reply(raw, request.token, first(reply), C.size_t(len(reply)))
			return result, errno
		})
	})
}

// Send multicasts a plain message, as [Group.Send] does.
func (service *Service) Send(ctx context.Context, order Order, message []byte) (Ticket, error) {
	return send(ctx, &service.handle, func(raw *C.vcast_service) (C.sent, error) {
		outcome, errno := C.service_send(raw, C.uint32_t(order), first(message), C.size_t(len(message)))
		return outcome, errno
	})
}

// WaitStable is like [Group.WaitStable].
func (service *Service) WaitStable(ctx context.Context, ticket Ticket) error {
	return waitStable(ctx, &service.handle, ticket, func(raw *C.vcast_service, ticket *C.vcast_ticket) (uint32, error) {
		result, errno := C.vcast_service_wait_stable(raw, ticket, 0)
		return result, errno
	})
}

// Force is like [Group.Force].
func (service *Service) Force() error {
	return service.handle.use(func(raw *C.vcast_service) (uint32, error) {
		result, errno := C.vcast_service_force(raw)
		return result, errno
	})
}

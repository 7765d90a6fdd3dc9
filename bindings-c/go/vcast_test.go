package vcast_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand"
	"os"
	"runtime/pprof"
	"strings"
	"sync"
	"testing"
	"time"

	"vcast.example/vcast"
)

// scene holds a test's group name and its patience.
type scene struct {
	*testing.T
	ctx   context.Context
	group string
}

func newScene(t *testing.T) scene {
	t.Parallel()
	return newSceneAlone(t)
}

func newSceneAlone(t *testing.T) scene {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	t.Cleanup(cancel)
	return scene{t, ctx, fmt.Sprintf("go-%d-%x", os.Getpid(), rand.Uint64())}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (s scene) open(name string) *vcast.Node {
	node := must(vcast.Open(vcast.Config{
		TOML:     "ring_size = '64 KiB'\nfailure_timeout = '2s'\nslow_timeout = '1min'",
		Settings: map[string]string{"name": name},
	}))
	s.Cleanup(func() { node.Close() })
	return node
}

func (s scene) expect(err, wanted error) {
	s.Helper()
	if !errors.Is(err, wanted) {
		s.Errorf("got %v, wanted %v", err, wanted)
	}
}

func (s scene) equal(got, wanted any) {
	s.Helper()
	if got != wanted {
		s.Errorf("got %v, wanted %v", got, wanted)
	}
}

// next skips to the next event of one kind.
func next[T vcast.Event](s scene, node *vcast.Node) T {
	for {
		if event, is := must(node.Recv(s.ctx)).(T); is {
			return event
		}
	}
}

func inParallel(count int, work func(int)) {
	var all sync.WaitGroup
	for i := 0; i < count; i++ {
		all.Add(1)
		go func(i int) {
			defer all.Done()
			work(i)
		}(i)
	}
	all.Wait()
}

func TestEachGoroutineGetsItsOwnErrorText(t *testing.T) {
	s := newScene(t)
	inParallel(16, func(i int) {
		key := fmt.Sprintf("unknown%dkey", i)
		for n := 0; n < 100; n++ {
			_, err := vcast.Open(vcast.Config{Settings: map[string]string{key: "1"}})
			s.expect(err, vcast.ErrConfig)
			s.equal(strings.Contains(err.Error(), key), true)
		}
	})
	_, err := s.open("a").Join("a\x00b", 1)
	s.expect(err, vcast.ErrArgument)
}

func TestOneGoroutineSendsManyRingsAndThenReceivesThem(t *testing.T) {
	s := newScene(t)
	node := s.open("a")
	group := must(node.Join(s.group, 1))
	// Bytes that lie beside a pointer are the ones that cgo is apt to refuse.
	message := &struct {
		pointer *int
		bytes   [4000]byte
	}{pointer: new(int)}
	var ticket vcast.Ticket
	for n := 0; n < 100; n++ {
		message.bytes[0] = byte(n)
		ticket = must(group.Send(s.ctx, vcast.OrderTotal, message.bytes[:]))
	}
	s.expect(group.WaitStable(s.ctx, ticket), nil)
	_, err := group.Send(s.ctx, vcast.OrderFifo, make([]byte, group.MaxMessage()+1))
	s.expect(err, vcast.ErrTooLarge)
	s.equal(len(must(group.Counters())) > 0, true)
	s.expect(node.Close(), nil)

	view := next[*vcast.View](s, node)
	s.equal(view.Members[view.Rank].Name, node.Info().Name)
	for n := 0; n < 100; {
		messages := next[*vcast.Messages](s, node)
		s.equal(messages.View, view)
		for _, data := range messages.Data {
			message.bytes[0] = byte(n)
			s.equal(bytes.Equal(data, message.bytes[:]), true)
			n++
		}
		messages.Recycle()
		messages.Recycle()
	}
	s.equal(next[*vcast.Left](s, node).Reason, vcast.ReasonNone)
	_, err = node.Recv(s.ctx)
	s.expect(err, vcast.ErrClosed)
}

func TestWaitsBehindAFullBacklogFailAndLoseNothing(t *testing.T) {
	s := newScene(t)
	node := must(vcast.Open(vcast.Config{TOML: "ring_size = '1 MiB'\nslow_timeout = '1h'"}))
	defer node.Close()
	service := must(node.Serve(s.group, 1))
	message, sent := make([]byte, 100_000), 0
	_, err := service.Send(s.ctx, vcast.OrderTotal, message)
	for ; err == nil; sent++ {
		_, err = service.Send(s.ctx, vcast.OrderTotal, message)
	}
	s.expect(err, vcast.ErrState)
	s.equal(sent*len(message) >= 60<<20, true)
	_, err = service.Call(s.ctx, vcast.OrderSafe, []byte("x"), vcast.CollectAll)
	s.expect(err, vcast.ErrState)

	// A wait that begins now gives a late receiver its time.
	resumed := make(chan error)
	go func() {
		_, err := service.Send(s.ctx, vcast.OrderTotal, message)
		resumed <- err
	}()
	time.Sleep(100 * time.Millisecond)
	for received := 0; received < sent; {
		received += len(next[*vcast.Messages](s, node).Data)
	}
	s.expect(<-resumed, nil)
}

func TestWaitsEndWithTheirContextAndHoldNoThread(t *testing.T) {
	s := newSceneAlone(t)
	node := s.open("a")
	group := must(node.Join(s.group, 2))
	ticket := must(group.Send(s.ctx, vcast.OrderTotal, []byte("early")))
	threads := pprof.Lookup("threadcreate").Count()
	brief, cancel := context.WithTimeout(s.ctx, 200*time.Millisecond)
	defer cancel()
	inParallel(300, func(i int) {
		var err error
		switch i % 3 {
		case 0:
			err = group.WaitStable(brief, ticket)
		case 1:
			for err == nil {
				_, err = node.Recv(brief)
			}
		case 2:
			for err == nil {
				_, err = group.Send(brief, vcast.OrderTotal, make([]byte, 8000))
			}
		}
		s.expect(err, context.DeadlineExceeded)
	})
	s.equal(pprof.Lookup("threadcreate").Count()-threads < 50, true)

	must(s.open("b").Join(s.group, 2))
	s.expect(group.WaitStable(s.ctx, ticket), nil)
	s.equal(string(next[*vcast.Messages](s, node).Data[0]), "early")
}

// startTransfer returns a donor's request, the donor's group, and the joiner.
func startTransfer(s scene) (*vcast.StateRequest, *vcast.Group, *vcast.Node) {
	donor, joiner := s.open("a"), s.open("b")
	group := must(donor.Join(s.group, 1, vcast.JoinState))
	next[*vcast.View](s, donor)
	must(joiner.Join(s.group, 2, vcast.JoinState))
	return next[*vcast.StateRequest](s, donor), group, joiner
}

func give(s scene, request *vcast.StateRequest, state []byte) {
	must(io.Copy(request, bytes.NewReader(state)))
	s.expect(request.Finish(), nil)
}

func TestStateIsAStreamThatOtherGroupsDoNotDisturb(t *testing.T) {
	s := newScene(t)
	request, _, joiner := startTransfer(s)
	state := make([]byte, 1<<20)
	rand.New(rand.NewSource(1)).Read(state)
	go give(s, request, state)
	reader := next[*vcast.State](s, joiner)
	must(must(joiner.Join(s.group+"-other", 1)).Send(s.ctx, vcast.OrderFifo, []byte("meanwhile")))
	s.equal(bytes.Equal(must(io.ReadAll(reader)), state), true)
	s.equal(string(next[*vcast.Messages](s, joiner).Data[0]), "meanwhile")
}

func TestAStateThatBreaksOffIsNoEOF(t *testing.T) {
	s := newScene(t)
	request, _, joiner := startTransfer(s)
	must(request.Write([]byte("half")))
	reader := next[*vcast.State](s, joiner)
	request.Close()
	_, err := io.ReadAll(reader)
	s.expect(err, vcast.ErrCancelled)
	s.equal(next[*vcast.Excluded](s, joiner).Reason, vcast.ReasonDonorLost)
}

func TestRecvSkipsAnUnreadState(t *testing.T) {
	s := newScene(t)
	request, group, joiner := startTransfer(s)
	must(group.Send(s.ctx, vcast.OrderTotal, []byte("after")))
	go give(s, request, make([]byte, 1<<20))
	reader := next[*vcast.State](s, joiner)
	s.equal(string(next[*vcast.Messages](s, joiner).Data[0]), "after")
	_, err := io.ReadAll(reader)
	s.expect(err, vcast.ErrState)
}

func TestCallsNeedNoReceiverAndGetTheirOwnAnswers(t *testing.T) {
	s := newScene(t)
	server := s.open("a")
	service := must(server.Serve(s.group, 1))
	go func() {
		for {
			event, err := server.Recv(s.ctx)
			if err != nil {
				return
			}
			if request, is := event.(*vcast.Request); is && len(request.Data) > 0 {
				service.Reply(s.ctx, request, bytes.ToUpper(request.Data))
			}
		}
	}()
	client := must(s.open("b").Connect(s.group))
	// That is more calls than may be open at once.
	inParallel(5000, func(i int) {
		answer := must(client.Call(s.ctx, vcast.OrderSafe, []byte(fmt.Sprint("call ", i)), vcast.CollectAll))
		s.equal(string(answer.Replies[0].Data), fmt.Sprint("CALL ", i))
	})
	s.equal(must(service.Call(s.ctx, vcast.OrderSafe, []byte("x"), vcast.CollectFirst)).Replies[0].Sender.Name, "a")

	brief, cancel := context.WithTimeout(s.ctx, 20*time.Millisecond)
	defer cancel()
	_, err := client.Call(brief, vcast.OrderSafe, nil, vcast.CollectAll)
	s.expect(err, context.DeadlineExceeded)

	follower := s.open("c")
	must(follower.Listen(s.group, false))
	s.equal(next[*vcast.View](s, follower).Rank, -1)
	s.expect(service.WaitStable(s.ctx, must(service.Send(s.ctx, vcast.OrderTotal, []byte("news")))), nil)
	for string(next[*vcast.Messages](s, follower).Data[0]) != "news" {
	}
}

func TestACallEndsInDoubtWhenItsCallerLeaves(t *testing.T) {
	s := newScene(t)
	server := s.open("a")
	must(server.Serve(s.group, 1))
	client := must(s.open("b").Connect(s.group))
	go func() {
		next[*vcast.Request](s, server)
		client.Close()
	}()
	_, err := client.Call(s.ctx, vcast.OrderSafe, nil, vcast.CollectAll)
	s.expect(err, vcast.OutcomeInDoubt)
}

func TestOnlyTheViewsOfTheLifeAsAClientAreDroppedFromALongBacklog(t *testing.T) {
	s := newScene(t)
	node, server := s.open("a"), s.open("b")
	// Each change of order starts a new event.
	busy := must(node.Join(s.group+"-busy", 1))
	var ticket vcast.Ticket
	for n := 0; n < 600; n++ {
		must(busy.Send(s.ctx, vcast.OrderFifo, nil))
		ticket = must(busy.Send(s.ctx, vcast.OrderTotal, nil))
	}
	s.expect(busy.WaitStable(s.ctx, ticket), nil)

	member := must(node.Serve(s.group, 1))
	// A wait for stability would read the view ahead.
	for must(member.Counters())["views"] == 0 && s.ctx.Err() == nil {
		time.Sleep(time.Millisecond)
	}
	s.expect(member.Close(), nil)
	client := must(node.Connect(s.group))
	service := must(server.Serve(s.group, 1))
	go func() { service.Reply(s.ctx, next[*vcast.Request](s, server), nil) }()
	must(client.Call(s.ctx, vcast.OrderSafe, nil, vcast.CollectAll))
	s.expect(node.Close(), nil)

	var ranks []int
	for event, err := node.Recv(s.ctx); err == nil; event, err = node.Recv(s.ctx) {
		if view, is := event.(*vcast.View); is && view.Group == s.group {
			ranks = append(ranks, view.Rank)
		}
	}
	s.equal(fmt.Sprint(ranks), "[0]")
}

func TestAMemberIsListedAndEvicted(t *testing.T) {
	s := newScene(t)
	first, second := s.open("a"), s.open("b")
	must(first.Join(s.group, 2))
	must(second.Join(s.group, 2))
	view := next[*vcast.View](s, second)
	listed := must(first.Members(s.ctx, s.group))
	s.equal(listed.Members[1].Member, view.Members[1])
	s.equal(listed.Members[0].Address, first.Info().Address)
	s.expect(first.Evict(s.ctx, s.group, "b"), nil)
	s.equal(next[*vcast.Left](s, second).Reason, vcast.ReasonEvicted)
}

func TestATopicReplaysItsHistory(t *testing.T) {
	s := newScene(t)
	topic := must(s.open("a").Publish(s.group))
	s.equal(must(topic.Send(s.ctx, []byte("tick"))).Sequence, uint64(1))
	subscriber := s.open("b")
	must(subscriber.Subscribe(s.group, vcast.StartHistory))
	messages := next[*vcast.Messages](s, subscriber)
	s.equal(messages.Sender.Name+" "+string(messages.Data[0]), "a tick")
}

func TestARefusalNamesItsGroup(t *testing.T) {
	s := newScene(t)
	first, second := s.open("a"), s.open("b")
	must(first.Join(s.group, 1))
	next[*vcast.View](s, first)
	must(second.Join(s.group, 2, vcast.JoinAvailable))
	var err error
	for err == nil {
		_, err = second.Recv(s.ctx)
	}
	s.expect(err, vcast.ErrRefused)
	var refusal *vcast.RefusedError
	s.equal(errors.As(err, &refusal) && refusal.Group == s.group && refusal.Reason == vcast.ReasonDiffers, true)
}

func TestGoroutinesCloseHandlesThatOthersUse(t *testing.T) {
	s := newScene(t)
	inParallel(6, func(round int) {
		node := s.open("a")
		group := must(node.Join(fmt.Sprint(s.group, round), 1))
		next[*vcast.View](s, node)
		inParallel(8, func(i int) {
			var err error
			for err == nil {
				switch i {
				case 0, 1:
					_, err = node.Recv(s.ctx)
				case 2, 3:
					_, err = group.Send(s.ctx, vcast.OrderTotal, make([]byte, 1000))
				case 4:
					_, err = node.Counters()
				default:
					time.Sleep(time.Duration(round) * time.Millisecond)
					s.expect(errors.Join(group.Close(), node.Close(), group.Close()), nil)
					return
				}
			}
			s.expect(err, vcast.ErrClosed)
		})
	})
}

type lineWriter chan string

func (lines lineWriter) Write(line []byte) (int, error) {
	select {
	case lines <- string(line):
	default:
	}
	return len(line), nil
}

func TestTheLogReachesSlog(t *testing.T) {
	s := newSceneAlone(t)
	lines := make(lineWriter, 100)
	slog.SetDefault(slog.New(slog.NewTextHandler(lines, nil)))
	s.expect(vcast.ForwardLog(), nil)
	s.open("logged")
	for !strings.Contains(<-lines, "logged") {
	}
}

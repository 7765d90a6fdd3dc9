package vcast_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math"
	"strings"
	"testing"
	"time"

	"vcast.example/vcast"
)

func TestAJournalNumbersItsMessagesAndKeepsASnapshot(t *testing.T) {
	s, directory := newScene(t), t.TempDir()
	node := s.open("a")
	group := must(node.JoinJournal(s.group, 1, vcast.Journal{Directory: directory}))
	view := next[*vcast.View](s, node)
	s.equal(view.Leader.Name+view.Voters[0], "aa")
	must(group.Send(s.ctx, vcast.OrderTotal, []byte("one")))
	s.equal(next[*vcast.Messages](s, node).Index, uint64(2))
	snapshot := must(group.SaveSnapshot(2))
	must(snapshot.Write([]byte("state,")))
	s.expect(snapshot.Finish(), nil)
	s.expect(group.WaitStable(s.ctx, must(group.Send(s.ctx, vcast.OrderTotal, []byte("two")))), nil)
	follower := s.open("b")
	must(follower.ListenFrom(s.group, 3))
	s.equal(string(next[*vcast.Messages](s, follower).Data[0]), "two")
	s.expect(node.Close(), nil)

	var read bytes.Buffer
	s.expect(vcast.ReadJournal(directory, 0, true, func(event vcast.Event) (err error) {
		switch event := event.(type) {
		case *vcast.State:
			_, err = read.ReadFrom(event)
		case *vcast.Messages:
			read.Write(event.Data[0])
		}
		return err
	}), nil)
	s.equal(read.String(), "state,two")
}

type notes struct{ text []byte }

func (n *notes) Apply(cx *vcast.Context, input vcast.Input) {
	switch {
	case input.Kind == vcast.InputTimer:
		cx.Push(vcast.SessionID(input.Timer), []byte("later"))
	case input.Kind != vcast.InputCommand:
	case string(input.Data) == "fail":
		panic("as asked")
	case string(input.Data) == "dismiss":
		cx.CloseSession(input.Session)
	case string(input.Data) == "remind":
		cx.Publish(input.Data)
		cx.Schedule(uint64(input.Session), input.Time.Add(time.Millisecond))
	default:
		n.text = append(n.text, input.Data...)
		cx.Reply(input.Data[:1])
	}
}

func (n *notes) Query(question []byte) []byte {
	if len(question) > 0 {
		panic("bad question")
	}
	return n.text
}

func (n *notes) Save(to io.Writer) error {
	_, err := to.Write(n.text)
	return err
}

func (n *notes) Load(from io.Reader) (err error) {
	n.text, err = io.ReadAll(from)
	return err
}

func TestAReplicaServesASessionAndIsRestored(t *testing.T) {
	s, journal := newScene(t), vcast.Journal{Directory: t.TempDir()}
	session, node := must(s.open("b").Session(s.group)), s.open("a")
	replica, ended := must(node.Replicate(s.group, 1, journal, new(notes))), make(chan error)
	running, stop := context.WithCancel(s.ctx)
	go func() { ended <- replica.Run(running) }()

	_, err := session.Query(s.ctx, []byte("fail"))
	s.expect(err, vcast.ErrQueryFailed)
	must(session.Subscribe(s.ctx))
	must(session.Call(s.ctx, []byte("remind")))
	s.equal(must(session.NextPush(s.ctx)).Sequence, uint64(1))
	s.equal(string(must(session.NextPush(s.ctx)).Data), "later")
	// That is more than a ring holds.
	inParallel(200, func(i int) {
		s.equal(must(session.Call(s.ctx, bytes.Repeat([]byte{byte(i)}, 1000)))[0], byte(i))
	})
	s.expect(replica.RequestSnapshot(), nil)
	for must(replica.Status()).SnapshotIndex == 0 {
		time.Sleep(10 * time.Millisecond)
	}
	stop()
	s.expect(errors.Join(<-ended, node.Close()), nil)
	replayed := new(notes)
	must(vcast.Replay(journal.Directory, replayed, math.MaxUint64))
	s.equal(len(replayed.text), 200_000)

	node = s.open("a")
	replica = must(node.Replicate(s.group, 1, journal, new(notes)))
	go func() { ended <- replica.Run(s.ctx) }()
	s.equal(bytes.Equal(must(session.Query(s.ctx, nil)), replayed.text), true)
	must(session.Call(s.ctx, []byte("dismiss")))
	_, err = session.NextPush(s.ctx)
	s.expect(err, vcast.ErrSessionEnded)
	s.expect(session.Close(), vcast.ErrSessionEnded)

	failing := must(must(node.Session(s.group)).Send(s.ctx, []byte("fail")))
	err = <-ended
	s.expect(err, vcast.ErrHalted)
	s.equal(strings.Contains(err.Error(), "as asked"), true)
	node.Close()
	_, err = failing.Wait(s.ctx)
	var noReply *vcast.NoReplyError
	s.equal(errors.As(err, &noReply) && noReply.Fate == vcast.FateUnknown, true)
}

// repeater replies twice, and pushes what became of the second reply.
type repeater struct{ notes }

func (*repeater) Apply(cx *vcast.Context, input vcast.Input) {
	if input.Kind == vcast.InputCommand && cx.Reply([]byte("first")) == nil {
		if err := cx.Reply([]byte("second")); errors.Is(err, vcast.ErrState) {
			cx.Push(input.Session, []byte(err.Error()))
		}
	}
}

func TestANilMachineAZeroTicketAndASecondReplyAreRefused(t *testing.T) {
	s := newScene(t)
	node := s.open("a")
	_, err := node.Replicate(s.group, 1, vcast.Journal{InMemory: true}, nil)
	s.expect(err, vcast.ErrArgument)
	_, err = vcast.Replay(t.TempDir(), nil, 1)
	s.expect(err, vcast.ErrArgument)

	service := must(node.Serve(s.group+"-plain", 1))
	s.expect(service.WaitStable(s.ctx, vcast.Ticket{}), vcast.ErrArgument)
	s.expect(service.Reply(s.ctx, nil, nil), vcast.ErrArgument)

	go must(node.Replicate(s.group, 1, vcast.Journal{InMemory: true}, new(repeater))).Run(s.ctx)
	session := must(node.Session(s.group))
	s.equal(string(must(session.Call(s.ctx, nil))), "first")
	s.equal(strings.Contains(string(must(session.NextPush(s.ctx)).Data), "reply once"), true)
}

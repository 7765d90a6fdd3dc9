package vcast

// #include <vcast.h>
import "C"

import (
	"errors"
	"io"
	"time"
)

// Journal says how a node takes part in a journaled group. Give a Directory or InMemory; the rest may be zero.
type Journal struct {
	// Directory holds this member's copy, and is created if need be.
	Directory string
	// InMemory keeps no files. Such a journal lasts while a majority of the voters stay up.
	InMemory bool
	// From is the index of the entry to start at, in place of the oldest that is retained.
	From uint64
	// State starts with the newest snapshot, as a [State].
	State bool
	// SendOnly hands over views but no messages.
	SendOnly bool
	// Standby founds nothing, and takes a vote only through AddVoter.
	Standby bool
	// Version is that of this member's application.
	Version uint32
	// RetainBytes and RetainFor delete this member's entries beyond a size or an age.
	RetainBytes uint64
	RetainFor   time.Duration
	// SessionTimeout is how long a replica lets a client be silent.
	SessionTimeout time.Duration
	// SnapshotBytes is by how much a replica's journal grows before a snapshot is due.
	SnapshotBytes uint64
}

func oneIf(condition bool) uint64 {
	if condition {
		return 1
	}
	return 0
}

// describe returns a C object, which the caller must free.
func (journal Journal) describe(founders int) (*C.vcast_journal, error) {
	if journal.InMemory == (journal.Directory != "") {
		return nil, &Error{ErrArgument, "a journal needs either a Directory or InMemory; give one"}
	}
	count, _, err := joinArguments(founders, nil)
	var directory *C.char
	if err == nil && !journal.InMemory {
		directory, err = cString(journal.Directory)
	}
	if err != nil {
		return nil, err
	}
	var raw *C.vcast_journal
	result, errno := C.vcast_journal_new(directory, count, &raw)
	if err := check(result, errno); err != nil {
		return nil, err
	}
	for option, value := range map[C.uint32_t]uint64{
		C.VCAST_JOURNAL_FROM:               journal.From,
		C.VCAST_JOURNAL_STATE:              oneIf(journal.State),
		C.VCAST_JOURNAL_SEND_ONLY:          oneIf(journal.SendOnly),
		C.VCAST_JOURNAL_STANDBY:            oneIf(journal.Standby),
		C.VCAST_JOURNAL_VERSION:            uint64(journal.Version),
		C.VCAST_JOURNAL_RETAIN_BYTES:       journal.RetainBytes,
		C.VCAST_JOURNAL_RETAIN_NS:          uint64(journal.RetainFor),
		C.VCAST_JOURNAL_SESSION_TIMEOUT_NS: uint64(journal.SessionTimeout),
		C.VCAST_JOURNAL_SNAPSHOT_BYTES:     journal.SnapshotBytes,
	} {
		// Every value of these types is valid.
		C.vcast_journal_set(raw, option, C.uint64_t(value))
	}
	return raw, nil
}

// JoinJournal is like [Node.Join], for a journaled group. A message is delivered, with its index, once a majority of
// the voters have synced it. The founders are the first voters.
func (node *Node) JoinJournal(name string, founders int, journal Journal) (*Group, error) {
	described, err := journal.describe(founders)
	if err != nil {
		return nil, err
	}
	defer C.vcast_journal_free(described)
	return node.openGroup(name, func(raw *C.vcast_node, name *C.char, made **C.vcast_group) (uint32, error) {
		result, errno := C.vcast_node_join_journal(raw, name, described, made)
		return result, errno
	})
}

// ListenFrom is like [Node.Listen], for the views and messages of a journaled group from an index on.
func (node *Node) ListenFrom(name string, index uint64) (*Listener, error) {
	return node.listen(name, func(raw *C.vcast_node, name *C.char, made **C.vcast_service) (uint32, error) {
		result, errno := C.vcast_node_listen_from(raw, name, C.uint64_t(index), made)
		return result, errno
	})
}

// SaveSnapshot starts to store the application's state, which includes the entries up to index, with this member's
// journal. The writer's Finish makes it durable. Two snapshots are kept, and the entries before the older are deleted.
func (group *Group) SaveSnapshot(index uint64) (*StateWriter, error) {
	writer := new(StateWriter)
	err := group.handle.use(func(raw *C.vcast_group) (uint32, error) {
		var made *C.vcast_state_writer
		result, errno := C.vcast_group_save_snapshot(raw, C.uint64_t(index), &made)
		if result == C.VCAST_OK {
			writer.adopt(group.handle.node, made)
		}
		return result, errno
	})
	if err != nil {
		return nil, err
	}
	return writer, nil
}

// Release says that the application keeps its own state durably up to index, so that those entries may be deleted.
func (group *Group) Release(index uint64) error {
	return group.handle.use(func(raw *C.vcast_group) (uint32, error) {
		result, errno := C.vcast_group_release(raw, C.uint64_t(index))
		return result, errno
	})
}

// AddVoter asks that the named member become a further voter, once it has caught up. A view tells when it has.
func (group *Group) AddVoter(name string) error {
	return group.handle.useWith(name, func(raw *C.vcast_group, name *C.char) (uint32, error) {
		result, errno := C.vcast_group_add_voter(raw, name)
		return result, errno
	})
}

// RemoveVoter asks that the named voter lose its vote, whether or not it is running.
func (group *Group) RemoveVoter(name string) error {
	return group.handle.useWith(name, func(raw *C.vcast_group, name *C.char) (uint32, error) {
		result, errno := C.vcast_group_remove_voter(raw, name)
		return result, errno
	})
}

// ReadJournal hands the events in a member's directory or a backup to visit, with no node and no network, until they
// end or visit fails. They are *[View], *[Messages] and *[State], which must be read before visit returns.
//
// It starts at the entry from, or at the oldest if that is 0, or else with withState at the newest snapshot.
func ReadJournal(directory string, from uint64, withState bool, visit func(Event) error) error {
	path, err := cString(directory)
	if err != nil {
		return err
	}
	var raw *C.vcast_reader
	result, errno := C.vcast_reader_open(path, C.uint64_t(from), C.bool(withState), &raw)
	if err := check(result, errno); err != nil {
		return err
	}
	reader := &fileReader{raw: raw, decoder: decoder{views: map[viewKey]*View{}}}
	defer C.vcast_reader_free(raw)
	for err == nil {
		var event Event
		if event, err = reader.next(); errors.Is(err, ErrClosed) {
			return nil
		} else if piece, is := event.(*statePiece); is {
			err = reader.stream(piece, visit)
		} else if event != nil {
			err = visit(event)
		}
	}
	return err
}

type fileReader struct {
	raw     *C.vcast_reader
	decoder decoder
}

func (reader *fileReader) next() (Event, error) {
	var event *C.vcast_event
	result, errno := C.vcast_reader_next(reader.raw, &event)
	if err := check(result, errno); err != nil {
		return nil, err
	}
	return reader.decoder.decode(event, nil).event, nil
}

// stream shows a snapshot to visit through a pipe, so that a State which is kept cannot reach the C object.
func (reader *fileReader) stream(piece *statePiece, visit func(Event) error) (err error) {
	from, to := io.Pipe()
	state, ended := &State{Header: piece.Header, file: from}, make(chan error, 1)
	go func() {
		var err error
		for err == nil && !piece.last {
			// Once the pipe is closed, the rest is skipped.
			to.Write(piece.data)
			var event Event
			if event, err = reader.next(); err == nil {
				piece = event.(*statePiece)
			}
		}
		to.CloseWithError(err)
		ended <- err
	}()
	defer func() {
		from.Close()
		err = errors.Join(err, <-ended)
	}()
	return visit(state)
}

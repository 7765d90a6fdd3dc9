package vcast

/*
#include <vcast.h>

extern int vcastGoMachine(uintptr_t handle, vcast_context *context, void *input);

static int call_go(void *user, vcast_context *context, const vcast_input *input) {
  return vcastGoMachine((uintptr_t)user, context, (void *)input);
}

static enum vcast_result run_go(vcast_replica *replica, uintptr_t handle) {
  return vcast_replica_run(replica, call_go, (void *)handle);
}

static enum vcast_result replay_go(char *path, uint64_t until, uintptr_t handle, uint64_t *index, uint64_t *diverged) {
  return vcast_replay(path, until, call_go, (void *)handle, index, diverged);
}
*/
import "C"

import (
	"context"
	"sync/atomic"
)

var errNilMachine = &Error{ErrArgument, "the machine is nil; pass one that is in its first state"}

// Replica is one replica of a machine. It needs nobody to call [Node.Recv], and logs its warnings.
type Replica struct {
	handle  handle[*C.vcast_replica]
	machine Machine
	// owners counts the handle and each Run. The last frees the C object.
	owners atomic.Int32
}

// ReplicaStatus is how far a replica has come.
type ReplicaStatus struct {
	// Index is the last entry that has been applied, and SnapshotIndex the last in its newest snapshot, or 0.
	Index, SnapshotIndex uint64
	// DivergedAt is an entry by which some replicas were found to differ, or 0.
	DivergedAt uint64
	// CaughtUp says that it has applied all that came before it joined. In a rolling restart, wait for that.
	Leader, CaughtUp bool
}

// Replicate starts a replica of a machine that is in its first state. Call [Replica.Run] next.
func (node *Node) Replicate(name string, founders int, journal Journal, machine Machine) (*Replica, error) {
	if machine == nil {
		return nil, errNilMachine
	}
	described, err := journal.describe(founders)
	if err != nil {
		return nil, err
	}
	defer C.vcast_journal_free(described)
	replica := &Replica{machine: machine}
	replica.owners.Store(1)
	err = open(node, name, &replica.handle, replica.disown,
		func(raw *C.vcast_node, name *C.char, made **C.vcast_replica) (uint32, error) {
			result, errno := C.vcast_node_replicate(raw, name, described, made)
			return result, errno
		})
	if err != nil {
		return nil, err
	}
	return replica, nil
}

func (replica *Replica) disown(raw *C.vcast_replica) {
	if replica.owners.Add(-1) == 0 {
		C.vcast_replica_free(raw)
	}
}

// Run runs the machine on this goroutine, which holds a thread, until the context ends or the replica or its node is
// closed. It then hands over if it leads, leaves the group, and returns nil.
//
// It fails with [ErrHalted] if the machine panics, diverges or cannot be saved or loaded, and with [ErrRefused] if the
// replica cannot be in its group, or its disk fails.
func (replica *Replica) Run(ctx context.Context) error {
	var running *C.vcast_replica
	err := replica.handle.use(func(raw *C.vcast_replica) (uint32, error) {
		running = raw
		replica.owners.Add(1)
		return C.VCAST_OK, nil
	})
	if err != nil {
		return err
	}
	defer replica.disown(running)
	defer context.AfterFunc(ctx, func() { replica.Close() })()
	return withMachine(replica.machine, func(handle C.uintptr_t) (uint32, error) {
		result, errno := C.run_go(running, handle)
		return result, errno
	})
}

// Status tells how far the replica has come.
func (replica *Replica) Status() (ReplicaStatus, error) {
	var status C.vcast_replica_status
	err := replica.handle.use(func(raw *C.vcast_replica) (uint32, error) {
		result, errno := C.vcast_replica_get_status(raw, &status)
		return result, errno
	})
	return ReplicaStatus{
		Index:         uint64(status.index),
		SnapshotIndex: uint64(status.snapshot_index),
		DivergedAt:    uint64(status.diverged_at),
		Leader:        bool(status.leader),
		CaughtUp:      bool(status.caught_up),
	}, err
}

// RequestSnapshot has the replica save a snapshot at its next turn.
func (replica *Replica) RequestSnapshot() error {
	return replica.handle.use(func(raw *C.vcast_replica) (uint32, error) {
		result, errno := C.vcast_replica_request_snapshot(raw)
		return result, errno
	})
}

// AddVoter is like [Group.AddVoter].
func (replica *Replica) AddVoter(name string) error {
	return replica.handle.useWith(name, func(raw *C.vcast_replica, name *C.char) (uint32, error) {
		result, errno := C.vcast_replica_add_voter(raw, name)
		return result, errno
	})
}

// RemoveVoter is like [Group.RemoveVoter].
func (replica *Replica) RemoveVoter(name string) error {
	return replica.handle.useWith(name, func(raw *C.vcast_replica, name *C.char) (uint32, error) {
		result, errno := C.vcast_replica_remove_voter(raw, name)
		return result, errno
	})
}

// Force is like [Group.Force]. The sessions of the old founding end.
func (replica *Replica) Force() error {
	return replica.handle.use(func(raw *C.vcast_replica) (uint32, error) {
		result, errno := C.vcast_replica_force(raw)
		return result, errno
	})
}

// Close starts to leave the group, after which [Replica.Run] returns. The replica keeps its vote.
func (replica *Replica) Close() error {
	return replica.handle.leave(func(raw *C.vcast_replica) (uint32, error) {
		result, errno := C.vcast_replica_stop(raw)
		return result, errno
	})
}

// Replayed is what a replay has come to.
type Replayed struct {
	// Index is the last entry that was applied.
	Index uint64
	// DivergedAt is an entry by which the machine had not done what a majority of the replicas did, or 0.
	DivergedAt uint64
}

// Replay applies the committed entries in a replica's directory to a machine, offline, up to the index until.
// With math.MaxUint64, that is all of them.
func Replay(directory string, machine Machine, until uint64) (Replayed, error) {
	if machine == nil {
		return Replayed{}, errNilMachine
	}
	path, err := cString(directory)
	if err != nil {
		return Replayed{}, err
	}
	var index, divergedAt C.uint64_t
	err = withMachine(machine, func(handle C.uintptr_t) (uint32, error) {
		result, errno := C.replay_go(path, C.uint64_t(until), handle, &index, &divergedAt)
		return result, errno
	})
	return Replayed{uint64(index), uint64(divergedAt)}, err
}

package vcast;

import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.locks.ReentrantLock;

/** The futures of a node's open calls. */
final class Calls {
  /** A caller holds this from its C call until it has added its future, so that the answer cannot come in between. */
  final ReentrantLock lock = new ReentrantLock();

  /** Two calls share a key if a group is joined again before its old answers have been read. */
  private final Map<Key, Queue<CompletableFuture<Answer>>> open = new HashMap<>();

  private record Key(long group, long call) {}

  /** Needs the lock. */
  void add(long group, long call, CompletableFuture<Answer> future) {
    open.computeIfAbsent(new Key(group, call), key -> new ArrayDeque<>(1)).add(future);
  }

  void end(long group, long call, Answer answer) {
    CompletableFuture<Answer> future = take(new Key(group, call));
    if (answer.outcome() == Outcome.ANSWERED) {
      future.complete(answer);
    } else {
      future.completeExceptionally(new CallException(answer));
    }
  }

  private CompletableFuture<Answer> take(Key key) {
    lock.lock();
    try {
      Queue<CompletableFuture<Answer>> waiting = open.get(key);
      if (waiting == null) {
        // A close on another thread has ended the call.
        return new CompletableFuture<>();
      }
      if (waiting.size() == 1) {
        open.remove(key);
      }
      return waiting.remove();
    } finally {
      lock.unlock();
    }
  }

  /** Ends the calls whose answers will never be read. */
  void endInDoubt() {
    List<CompletableFuture<Answer>> unanswered = new ArrayList<>();
    lock.lock();
    try {
      open.values().forEach(unanswered::addAll);
      open.clear();
    } finally {
      lock.unlock();
    }
    Answer unknown = new Answer(Outcome.IN_DOUBT, List.of(), List.of());
    unanswered.forEach(future -> future.completeExceptionally(new CallException(unknown)));
  }
}

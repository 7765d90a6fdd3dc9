package vcast;

import java.util.concurrent.CancellationException;
import java.util.concurrent.locks.Condition;
import java.util.concurrent.locks.ReentrantLock;
import java.util.function.LongUnaryOperator;

/**
 * Parks the threads that wait for room or stability, so that they hold no lock and pin no carrier thread.
 * One platform thread waits on the node's descriptor for all of them. It starts with the first wait.
 */
final class Progress {
  static final long FOREVER = Long.MAX_VALUE;
  /** A native wait for room must outlast the 250 ms that the library takes to see that nobody is receiving. */
  private static final long SLICE = 300_000_000;

  private final Handle node;
  private final ReentrantLock lock = new ReentrantLock();
  private final Condition changed = lock.newCondition();
  private volatile long changes;
  private volatile boolean isStopped;
  private Thread thread;
  /** The thread that receives, or that did last. */
  private volatile Thread receiving;

  Progress(Handle node) {
    this.node = node;
  }

  void setReceiver(Thread receiver) {
    if (receiving != receiver) {
      receiving = receiver;
    }
  }

  /**
   * Repeats an attempt, which takes a native time-out, while its result is `busy`. Returns the last result.
   * The receiving thread waits in the library, which knows when that cannot help. Any other thread parks.
   */
  long retry(ErrorCode busy, long timeout, LongUnaryOperator attempt) {
    long start = System.nanoTime();
    long result = attempt.applyAsLong(0);
    long left = timeout;
    while (VcastException.is(result, busy) && left > 0) {
      if (Thread.currentThread().isInterrupted()) {
        throw interrupted();
      }
      if (receiving == Thread.currentThread()) {
        long slice = Math.min(left, SLICE);
        long began = System.nanoTime();
        result = attempt.applyAsLong(slice);
        if (System.nanoTime() - began < slice) {
          break;
        }
      } else {
        long seen = watch();
        result = attempt.applyAsLong(0);
        if (VcastException.is(result, busy)) {
          await(seen, left);
        }
      }
      left = timeout - (System.nanoTime() - start);
    }
    return result;
  }

  /** Call this, then try again, and then pass its result to {@link #await}. */
  private long watch() {
    long seen = changes;
    long object = node.enter();
    try {
      if (isStopped) {
        throw VcastException.closed();
      }
      VcastException.check(Native.nodeWatch(object, node.output.address()));
      if (thread == null) {
        int fd = node.output.getInt(0);
        Thread watcher = new Thread(() -> run(fd), "vcast-progress");
        watcher.setDaemon(true);
        watcher.start();
        thread = watcher;
      }
    } finally {
      node.exit();
    }
    return seen;
  }

  private void run(int fd) {
    try (Scratch count = new Scratch()) {
      while (!isStopped) {
        Posix.awaitAndRead(fd, count.address(), Long.BYTES);
        announce();
      }
    }
  }

  void announce() {
    lock.lock();
    try {
      changes++;
      changed.signalAll();
    } finally {
      lock.unlock();
    }
  }

  private void await(long seen, long nanoseconds) {
    lock.lock();
    try {
      if (changes == seen) {
        changed.awaitNanos(nanoseconds);
      }
    } catch (InterruptedException interruption) {
      Thread.currentThread().interrupt();
      throw interrupted();
    } finally {
      lock.unlock();
    }
  }

  static CancellationException interrupted() {
    return new CancellationException("the thread was interrupted while it waited for vcast");
  }

  static void awaitEnd(Thread other) {
    boolean wasInterrupted = false;
    while (other.isAlive()) {
      try {
        other.join();
      } catch (InterruptedException interruption) {
        wasInterrupted = true;
      }
    }
    if (wasInterrupted) {
      Thread.currentThread().interrupt();
    }
  }

  /** Ends the thread. The engine must have stopped, so that a watch fires at once. */
  void stop() {
    long object = node.enter();
    try {
      isStopped = true;
      if (thread != null) {
        Native.nodeWatch(object, node.output.address());
        awaitEnd(thread);
      }
    } finally {
      node.exit();
    }
    announce();
  }
}

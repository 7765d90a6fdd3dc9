package vcast;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Semaphore;
import java.util.function.Consumer;

/**
 * A client's session with the replicas of a machine. Each command is applied exactly once, in the order of sending,
 * through any change of leader and any restart of the replicas. The session retries by itself, so a future ends only
 * with its reply, or with a {@link NoReplyException}, which says whether the command was done.
 *
 * <p>The session's thread completes the futures and hands over the pushes, in the machine's order, so a wait for a
 * future fails there with {@link ErrorCode#STATE}. A request waits for room if the open ones fill a ring; on that
 * thread it fails with {@link ErrorCode#FULL}.
 */
public final class Session implements AutoCloseable {
  private final Handle handle;
  private final Consumer<Push> onPush;
  private final Thread thread;
  /** The open requests, whose replies come in order. These belong to the thread that has entered the handle. */
  private final Queue<Open> commands = new ArrayDeque<>();
  private final Queue<Open> queries = new ArrayDeque<>();
  /** The senders that found no room each wait for a permit, which the next batch of outputs gives. */
  private final Semaphore room = new Semaphore(0);
  private int waitingForRoom;
  private final CompletableFuture<Void> ended = new CompletableFuture<>();
  /** What ended the session, unless a close did. */
  private volatile Throwable failure;

  private record Open(CompletableFuture<?> future, Consumer<Push> complete) {}

  private interface RequestFunction {
    long send(long session, long data, long length, long number);
  }

  Session(long address, Consumer<Push> onPush) {
    this.onPush = onPush;
    handle = new Handle(address, Native::sessionFree);
    long result = Native.sessionFd(address, handle.output.address());
    if (result != 0) {
      handle.close();
      VcastException.check(result);
    }
    int fd = handle.output.getInt(0);
    thread = new Thread(() -> receiveAll(fd), "vcast-session");
    thread.setDaemon(true);
    thread.start();
  }

  /** Sends a command. Cancelling the future drops only the reply. */
  public CompletableFuture<byte[]> call(byte[] command) {
    return ask(Native::sessionSend, command, commands);
  }

  /** Asks a question that changes nothing. The answer reflects every command whose reply had been given by now. */
  public CompletableFuture<byte[]> query(byte[] question) {
    return ask(Native::sessionQuery, question, queries);
  }

  /** Subscribes to the machine's feed, and gives its snapshot. Every later publication follows as a push. */
  public CompletableFuture<Push> subscribe() {
    CompletableFuture<Push> snapshot = new GuardedFuture<>(thread);
    send((session, data, length, number) -> Native.sessionSubscribe(session, number), new byte[0], commands,
        new Open(snapshot, snapshot::complete));
    return snapshot;
  }

  /** Returns a future that completes once the session has ended. It fails unless a close was the cause. */
  public CompletableFuture<Void> ended() {
    return ended.copy();
  }

  /**
   * Closes the session, once the requests so far have been answered. It gives up after four times
   * {@code failure_timeout} without progress, and then fails with {@link ErrorCode#SESSION_ENDED}, as it does if the
   * session had ended otherwise. On the session's own thread it does not wait.
   */
  @Override
  public void close() {
    handle.callIfOpen(Native::sessionLeave);
    if (Thread.currentThread() != thread) {
      Progress.awaitEnd(thread);
      if (failure != null) {
        throw new VcastException(ErrorCode.SESSION_ENDED, failure.getMessage());
      }
    }
  }

  private CompletableFuture<byte[]> ask(RequestFunction function, byte[] bytes, Queue<Open> open) {
    CompletableFuture<byte[]> future = new GuardedFuture<>(thread);
    send(function, bytes, open, new Open(future, reply -> future.complete(reply.data())));
    return future;
  }

  private void send(RequestFunction function, byte[] bytes, Queue<Open> open, Open request) {
    while (!trySend(function, bytes, open, request)) {
      try {
        room.acquire();
      } catch (InterruptedException interruption) {
        Thread.currentThread().interrupt();
        throw Progress.interrupted();
      }
    }
  }

  private boolean trySend(RequestFunction function, byte[] bytes, Queue<Open> open, Open request) {
    if (failure != null) {
      throw new VcastException(ErrorCode.SESSION_ENDED, failure.getMessage());
    }
    long session = handle.enter();
    try {
      int length = handle.input.put(bytes);
      long result = function.send(session, handle.input.address(), length, 0);
      if (VcastException.is(result, ErrorCode.FULL) && Thread.currentThread() != thread) {
        waitingForRoom++;
        return false;
      }
      VcastException.check(result);
      return open.add(request);
    } finally {
      handle.exit();
    }
  }

  private void receiveAll(int fd) {
    List<Runnable> handOvers = new ArrayList<>();
    try {
      while (true) {
        if (!VcastException.succeeded(handle.call(session -> receive(session, handOvers)), ErrorCode.TIMED_OUT)) {
          Posix.await(fd);
        }
        handOvers.forEach(Runnable::run);
        handOvers.clear();
      }
    } catch (VcastException end) {
      if (end.code() != ErrorCode.CLOSED && failure == null) {
        failure = end;
      }
    } catch (Throwable error) {
      failure = error;
    } finally {
      // A failure may have come in the middle of a batch.
      handOvers.forEach(Runnable::run);
      finish();
    }
  }

  private long receive(long session, List<Runnable> handOvers) {
    long result = Native.sessionRecv(session, 0, handle.output.address(), handle.output.address() + Long.BYTES);
    if (result == 0) {
      long size = Native.sizeOfOutput();
      for (long i = 0; i < handle.output.getLong(Long.BYTES); i++) {
        handOvers.add(copy(handle.output.getLong(0) + i * size));
      }
      room.release(waitingForRoom);
      waitingForRoom = 0;
    }
    return result;
  }

  private Runnable copy(long output) {
    Push received = new Push(Batch.copyOf(Native.getOutputBytes(output)), Native.getOutputSequence(output));
    int kind = (int) Native.getOutputKind(output);
    if (kind == Native.OUTPUT_PUSH || kind == Native.OUTPUT_PUBLISHED) {
      return () -> handOver(received);
    }
    Open request = (kind == Native.OUTPUT_ANSWER || kind == Native.OUTPUT_NO_ANSWER ? queries : commands).remove();
    if (kind != Native.OUTPUT_NO_REPLY && kind != Native.OUTPUT_NO_ANSWER) {
      return () -> request.complete().accept(received);
    }
    var noReply = new NoReplyException(new String(received.data(), UTF_8), Fate.of(Native.getOutputFate(output)),
        Reason.of(Native.getOutputReason(output)));
    return () -> request.future().completeExceptionally(noReply);
  }

  /** A consumer that has failed is handed no more, and the session closes, so that no push is missed in silence. */
  private void handOver(Push push) {
    if (failure == null) {
      try {
        onPush.accept(push);
      } catch (Throwable error) {
        failure = error;
        close();
      }
    }
  }

  private void finish() {
    handle.close(session -> room.release(waitingForRoom));
    commands.addAll(queries);
    for (Open request : commands) {
      request.future().completeExceptionally(new NoReplyException("the session failed", Fate.UNKNOWN, Reason.OTHER));
    }
    if (failure == null) {
      ended.complete(null);
    } else {
      ended.completeExceptionally(failure);
    }
  }
}

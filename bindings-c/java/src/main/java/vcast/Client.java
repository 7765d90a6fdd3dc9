package vcast;

import java.time.Duration;
import java.util.concurrent.CompletableFuture;

/** Calls a service through one of its members, and through another if that one fails. */
public sealed class Client extends Part permits Service {
  private final long groupId;

  Client(Node node, Handle handle, String name) {
    super(node, handle, name, Native::serviceCounters);
    groupId = handle.get(service -> Native.groupId(handle.input.put(name), handle.output.address()));
  }

  /** Calls in {@link Order#SAFE}, which is right for any request. */
  public final CompletableFuture<Answer> call(byte[] request, Collect collect, Duration timeout) {
    return call(Order.SAFE, request, collect, timeout);
  }

  /**
   * Multicasts a request. The receiving thread completes the future, with the replies that {@code collect} names or
   * with a {@link CallException}. If too many calls are open, this first waits for room as {@link Group#send} does,
   * within the same time-out.
   */
  public final CompletableFuture<Answer> call(Order order, byte[] request, Collect collect, Duration timeout) {
    CompletableFuture<Answer> future = new GuardedFuture<>(node.thread);
    long limit = Sender.nanoseconds(timeout);
    long start = System.nanoTime();
    VcastException.check(node.progress.retry(ErrorCode.FULL, limit, slice -> handle.call(service -> {
      int length = handle.input.put(request);
      long left = Math.max(limit - (System.nanoTime() - start), 0);
      node.calls.lock.lock();
      try {
        long result = Native.serviceCall(
            service, order.number, handle.input.address(), length, collect.number, left, handle.output.address());
        if (result == 0) {
          node.calls.add(groupId, handle.output.getLong(0), future);
        }
        return result;
      } finally {
        node.calls.lock.unlock();
      }
    })));
    return future;
  }

  @Override
  final long leave(long object) {
    return Native.serviceLeave(object);
  }
}

package vcast;

import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;

/** A future that one thread completes, and which refuses a wait on that thread. So do the stages that depend on it. */
final class GuardedFuture<T> extends CompletableFuture<T> {
  /** The thread that completes it, or null if any may. */
  private final Thread completer;

  GuardedFuture(Thread completer) {
    this.completer = completer;
  }

  @Override
  public <U> CompletableFuture<U> newIncompleteFuture() {
    return new GuardedFuture<>(completer);
  }

  @Override
  public T join() {
    refuseDeadlock();
    return super.join();
  }

  @Override
  public T get() throws InterruptedException, ExecutionException {
    refuseDeadlock();
    return super.get();
  }

  @Override
  public T get(long timeout, TimeUnit unit) throws InterruptedException, ExecutionException, TimeoutException {
    refuseDeadlock();
    return super.get(timeout, unit);
  }

  private void refuseDeadlock() {
    if (Thread.currentThread() == completer && !isDone()) {
      throw new VcastException(ErrorCode.STATE,
          "this thread completes the future, so it cannot wait for it; use thenCompose, or another thread");
    }
  }
}

package vcast;

import java.time.Duration;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.function.LongConsumer;
import java.util.function.LongFunction;

/**
 * A process's presence on the network: one engine, one stream of events, and any number of groups.
 * Close it before the program ends, or the last messages may not go out.
 */
public final class Node implements AutoCloseable {
  final Calls calls = new Calls();
  final Progress progress;
  private final Handle handle;
  private final Receiver receiver;
  private final NodeInfo info;
  private final boolean isInline;
  /** The C objects that came from the node, and have not been freed. */
  private final Set<Handle> handles = ConcurrentHashMap.newKeySet();
  private final Map<String, Service> services = new ConcurrentHashMap<>();
  private final AtomicBoolean isClosing = new AtomicBoolean();
  /** Completes once the engine has stopped, and no more handles can be made. */
  private final CompletableFuture<Void> stopped = new CompletableFuture<>();
  private final CompletableFuture<Void> closed = new CompletableFuture<>();
  /** The node's own thread, or null if it is polled. */
  final Thread thread;
  /** What ended the node's own thread, if a close did not. */
  private volatile Throwable failure;

  /** One of the C functions that give a handle for a name. */
  private interface Opener {
    long open(long node, long name, long output);
  }

  private Node(Config config, int mode, Handler handler) {
    Handle settings = config.build();
    try (Scratch output = new Scratch()) {
      long first = output.address();
      VcastException.check(settings.call(raw -> Native.nodeOpen(raw, mode, first, first + Long.BYTES)));
      handle = new Handle(output.getLong(0), Native::nodeFree);
      receiver = new Receiver(this, new Handle(output.getLong(Long.BYTES), Native::eventsFree));
    } finally {
      settings.close();
    }
    isInline = mode == Native.MODE_INLINE;
    progress = new Progress(handle);
    info = NodeInfo.at(handle.get(node -> Native.nodeInfo(node, handle.output.address())));
    thread = handler == null ? null : new Thread(() -> receiveAll(handler), "vcast-events");
    progress.setReceiver(thread == null ? Thread.currentThread() : thread);
  }

  /** Opens a node that only sends and calls. It ignores all events, but closes if a group refuses it. */
  public static Node open(Config config) {
    return open(config, message -> { });
  }

  /** Opens a node with a thread that hands its events to a handler. The thread keeps the JVM running until a close. */
  public static Node open(Config config, Handler handler) {
    Node node = new Node(config, Native.MODE_THREAD, Objects.requireNonNull(handler));
    node.thread.setDaemon(false);
    node.thread.start();
    return node;
  }

  /** Opens a node whose events you take with {@link #poll}. The futures of calls complete there too. */
  public static Node openPolled(Config config) {
    return new Node(config, Native.MODE_THREAD, null);
  }

  /**
   * Like {@link #openPolled}, but the engine has no thread either. It runs while the opening thread, which must be a
   * platform thread, polls or waits. If that pauses for {@code failure_timeout}, the member is taken for dead.
   * Such a node cannot open a {@link Session}.
   */
  public static Node openInline(Config config) {
    return new Node(config, Native.MODE_INLINE, null);
  }

  /** Returns the version of the native library. */
  public static String version() {
    return Posix.string(Native.version());
  }

  /**
   * Starts to join or found a group, and returns at once. Messages sent before its first view wait for that.
   *
   * @param founders how many processes must meet before they found a group that does not exist yet: its full size, or
   *     1 to say "create it"
   */
  public Group join(String name, int founders, JoinFlag... flags) {
    return open(name, Native::groupFree, group -> new Group(this, group, name),
        (node, text, output) -> Native.nodeJoin(node, text, founders, combine(flags), output));
  }

  /** Joins a journaled group, whose founders are its first voters. */
  public Group join(String name, int founders, Journal journal) {
    return open(name, Native::groupFree, group -> new Group(this, group, name),
        (node, text, output) -> journal.lend(founders, how -> Native.nodeJoinJournal(node, text, how, output)));
  }

  /** Starts a replica of a machine that is in its first state. Call {@link Replica#run} next. */
  public Replica replicate(String name, int founders, Journal journal, Machine machine) {
    MachineCall call = new MachineCall(machine);
    return open(name, replica -> new Replica(this, replica, call),
        (node, text, output) -> journal.lend(founders, how -> Native.nodeReplicate(node, text, how, output)));
  }

  /** Opens a session with the replicas of a group, and returns at once. It ignores the machine's pushes. */
  public Session session(String name) {
    return session(name, push -> { });
  }

  /** Opens a session that hands the machine's pushes and publications to a consumer. If that throws, it closes. */
  public Session session(String name, Consumer<Push> onPush) {
    Objects.requireNonNull(onPush);
    if (isInline) {
      throw new VcastException(ErrorCode.STATE,
          "an inline node's engine would stand still while a session is waited for; use Node.open or Node.openPolled");
    }
    return open(name, session -> new Session(session, onPush), Native::nodeSession);
  }

  /** Like {@link #join}, for a group whose members all answer requests. */
  public Service serve(String name, int founders, JoinFlag... flags) {
    Function<Handle, Service> register = made -> {
      Service service = new Service(this, made, name);
      services.put(name, service);
      return service;
    };
    return open(name, Native::serviceFree, register,
        (node, text, output) -> Native.nodeServe(node, text, founders, combine(flags), output));
  }

  /** Starts to look for a member of a service, and returns at once. Calls wait for one. */
  public Client connect(String name) {
    return open(name, Native::serviceFree, client -> new Client(this, client, name), Native::nodeConnect);
  }

  /**
   * Follows a group from outside: a view, optionally the state as of then, and every later message and view. After an
   * exclusion, which says that it has missed some, it starts again in the same way.
   */
  public Listener listen(String name, boolean withState) {
    return open(name, Native::serviceFree, listener -> new Listener(this, listener, name),
        (node, text, output) -> Native.nodeListen(node, text, withState ? 1 : 0, output));
  }

  /** Follows a journaled group from outside, from the entry with this index on. */
  public Listener listenFrom(String name, long index) {
    return open(name, Native::serviceFree, listener -> new Listener(this, listener, name),
        (node, text, output) -> Native.nodeListenFrom(node, text, index, output));
  }

  /** Opens a topic only to publish to it. The node is handed none of its messages. */
  public Topic publish(String name) {
    return open(name, Native::topicFree, topic -> new Topic(this, topic, name), Native::nodePublish);
  }

  /** Subscribes to a topic. The handle can publish too, and the node is handed its own messages. */
  public Topic subscribe(String name, Start start) {
    return open(name, Native::topicFree, topic -> new Topic(this, topic, name),
        (node, text, output) -> Native.nodeSubscribe(node, text, start.number, output));
  }

  /**
   * Hands one event or one batch of messages to a handler, and returns how many that were: 0 if there was none within
   * the time-out, which may be zero.
   */
  public int poll(Handler handler, Duration timeout) {
    if (thread != null) {
      throw new VcastException(ErrorCode.STATE, "this node has a thread for its events; open it with openPolled");
    }
    progress.setReceiver(Thread.currentThread());
    return receiver.poll(Objects.requireNonNull(handler), Sender.nanoseconds(timeout));
  }

  /** Asks a group for its members and their condition, without joining it. An interrupt does not end the wait. */
  public Membership members(String group, Duration timeout) {
    long limit = Sender.nanoseconds(timeout);
    try (Scratch name = new Scratch(); Scratch output = new Scratch()) {
      long result = handle.callShared(node -> Native.nodeMembers(node, name.put(group), limit, output.address()));
      VcastException.check(result);
      return Membership.take(output.getLong(0));
    }
  }

  /**
   * Has a group go on without the named member, which does not join again by itself, and waits for that view.
   * An interrupt does not end the wait. After {@link ErrorCode#TIMED_OUT} the eviction may still happen.
   */
  public void evict(String group, String member, Duration timeout) {
    long limit = Sender.nanoseconds(timeout);
    try (Scratch name = new Scratch(); Scratch other = new Scratch()) {
      long result = handle.callShared(node -> Native.nodeEvict(node, name.put(group), other.put(member), limit));
      VcastException.check(result);
    }
  }

  public NodeInfo info() {
    return info;
  }

  /** Returns the counters that belong to no group. */
  public Map<String, Long> counters() {
    return handle.counters(Native::nodeCounters);
  }

  /** Returns a future that completes once the node is closed. It fails if a handler or the engine caused that. */
  public CompletableFuture<Void> closed() {
    return closed.copy();
  }

  /**
   * Leaves every group, after the messages sent so far, and frees the node with all its handles. It ends the waits of
   * other threads, and fails with {@link ErrorCode#IN_DOUBT} if a message may not have reached its group.
   *
   * <p>It waits for a group's first view if messages wait for that, and then for the group to confirm the leave, each
   * for up to four times {@code failure_timeout} without progress. It also waits until the node's own thread has handed
   * over the last events, unless that thread is the caller. The unread events of a polled node are discarded.
   * A second close waits for the first.
   */
  @Override
  public void close() {
    boolean isOwnThread = Thread.currentThread() == thread;
    if (isClosing.getAndSet(true)) {
      if (thread == null) {
        stopped.join();
      } else if (!isOwnThread) {
        Progress.awaitEnd(thread);
      }
      return;
    }
    // The leave may depend on a handler that is using the node.
    long result = handle.callShared(Native::nodeClose);
    progress.stop();
    handle.close();
    stopped.complete(null);
    if (thread == null) {
      finishClose();
    } else if (!isOwnThread) {
      Progress.awaitEnd(thread);
    }
    VcastException.check(result);
  }

  private void receiveAll(Handler handler) {
    try {
      while (true) {
        receiver.poll(handler, Progress.FOREVER);
      }
    } catch (Throwable error) {
      if (!(isClosing.get() && error instanceof VcastException known && known.code() == ErrorCode.CLOSED)) {
        failure = error;
        throw error;
      }
    } finally {
      // A leave does not wait for events that nobody will read.
      receiver.close();
      try {
        close();
      } finally {
        stopped.join();
        finishClose();
      }
    }
  }

  private void finishClose() {
    receiver.close();
    handles.forEach(each -> release(each, object -> { }));
    calls.endInDoubt();
    if (failure == null) {
      closed.complete(null);
    } else {
      closed.completeExceptionally(failure);
    }
  }

  private static int combine(JoinFlag... flags) {
    int all = 0;
    for (JoinFlag flag : flags) {
      all |= flag.number;
    }
    return all;
  }

  private <T> T open(String name, LongConsumer free, Function<Handle, T> wrap, Opener opener) {
    return open(name, object -> wrap.apply(adopt(object, free)), opener);
  }

  /** The node's lock is held throughout, so that neither a close nor a request can come in between. */
  private <T> T open(String name, LongFunction<T> wrap, Opener opener) {
    long node = handle.enter();
    try {
      VcastException.check(opener.open(node, handle.input.put(name), handle.output.address()));
      return wrap.apply(handle.output.getLong(0));
    } finally {
      handle.exit();
    }
  }

  /** Takes over a new C object, which the node frees at its close unless that has been done before. */
  Handle adopt(long object, LongConsumer free) {
    Handle adopted = new Handle(object, free);
    handles.add(adopted);
    return adopted;
  }

  void release(Handle child, LongConsumer last) {
    handles.remove(child);
    try {
      child.close(last);
    } finally {
      progress.announce();
    }
  }

  Service service(String name) {
    Service service = services.get(name);
    if (service == null) {
      // A request can come before `serve` has returned, which holds the lock.
      handle.callIfOpen(node -> { });
      service = services.get(name);
    }
    return service;
  }

  void onLeft(String group) {
    // A service that is still open has been joined again since.
    services.computeIfPresent(group, (name, service) -> handles.contains(service.handle) ? service : null);
  }

  void onWritable(String group) {
    progress.announce();
    Service service = services.get(group);
    if (service != null) {
      service.sendKept();
    }
  }

  @Override
  public String toString() {
    return "Node " + info.name() + " at " + info.address();
  }
}

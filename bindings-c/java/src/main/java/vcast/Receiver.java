package vcast;

import java.nio.ByteBuffer;
import java.util.List;
import java.util.concurrent.locks.ReentrantLock;
import java.util.function.Consumer;

/** Copies events out of the native library, and then hands them to a handler, which so never sees native memory. */
final class Receiver {
  /** The longest that a native wait goes on without a look at the thread's interrupt. */
  private static final long SLICE = 100_000_000;
  private static final Consumer<Handler> MESSAGES = handler -> { };

  private final Node node;
  private final Handle events;
  /** A thread holds this throughout a poll. It guards the fields below. */
  private final ReentrantLock turn = new ReentrantLock();
  private final ViewCache views = new ViewCache();
  private final Message message = new Message();

  Receiver(Node node, Handle events) {
    this.node = node;
    this.events = events;
  }

  void close() {
    events.close();
  }

  /** Hands over one event or one batch of messages, and returns how many that were. */
  int poll(Handler handler, long timeout) {
    if (turn.isHeldByCurrentThread()) {
      throw new VcastException(ErrorCode.STATE, "a handler cannot poll its own node; return from it first");
    }
    turn.lock();
    try {
      // A handler that threw has left the rest of its batch.
      Consumer<Handler> event = message.batch.remaining() > 0 ? MESSAGES : await(timeout);
      if (event == null) {
        return 0;
      }
      int count = event == MESSAGES ? message.batch.remaining() : 1;
      handOver(event, handler);
      return count;
    } finally {
      turn.unlock();
    }
  }

  void handOver(Consumer<Handler> event, Handler handler) {
    try {
      event.accept(handler);
    } catch (RuntimeException error) {
      handler.onError(error);
    }
    while (message.batch.remaining() > 0) {
      message.batch.advance();
      try {
        handler.onMessage(message);
      } catch (RuntimeException error) {
        handler.onError(error);
      }
    }
  }

  private Consumer<Handler> await(long timeout) {
    Consumer<Handler> event = receive(0);
    if (event != null || timeout == 0) {
      return event;
    }
    long start = System.nanoTime();
    for (long left = timeout; event == null && left > 0; left = timeout - (System.nanoTime() - start)) {
      if (Thread.currentThread().isInterrupted()) {
        throw Progress.interrupted();
      }
      event = receive(Math.min(left, SLICE));
    }
    return event;
  }

  private Consumer<Handler> receive(long timeout) {
    long object = events.enter();
    try {
      long result = Native.eventsRecv(object, timeout, events.output.address());
      if (VcastException.is(result, ErrorCode.REFUSED)) {
        return refusal(object, VcastException.textOf(result));
      }
      if (!VcastException.succeeded(result, ErrorCode.TIMED_OUT)) {
        return null;
      }
      return copy(object, events.output.getLong(0));
    } finally {
      events.exit();
    }
  }

  private Consumer<Handler> refusal(long object, String text) {
    Scratch output = events.output;
    VcastException.check(Native.eventsRefusal(object, output.address(), output.address() + Long.BYTES));
    var refusal = new RefusedException(text, Posix.string(output.getLong(0)), Reason.of(output.getInt(Long.BYTES)));
    return handler -> {
      throw refusal;
    };
  }

  /** Views, messages and states, which are all that a journal's files have, need neither the node nor the events. */
  Consumer<Handler> copy(long object, long event) {
    if (Native.getEventKind(event) == Native.EVENT_MESSAGES) {
      message.fill(event, views.find(event));
      return MESSAGES;
    }
    String group = Posix.string(Native.getEventGroup(event));
    String text = Posix.string(Native.getEventText(event));
    Reason reason = Reason.of(Native.getEventReason(event));
    int kind = (int) Native.getEventKind(event);
    switch (kind) {
      case Native.EVENT_VIEW -> {
        View view = views.find(event);
        return handler -> handler.onView(view);
      }
      case Native.EVENT_REQUEST -> {
        Request request = new Request(event, views.find(event), node.service(group));
        return handler -> handler.onRequest(request);
      }
      case Native.EVENT_ANSWER -> {
        long groupId = Native.getEventGroupId(event);
        long call = Native.getAnswerCall(Native.getEventAnswer(event));
        Answer answer = Answer.of(event);
        return handler -> node.calls.end(groupId, call, answer);
      }
      case Native.EVENT_STATE_REQUEST -> {
        VcastException.check(Native.eventsTakeWriter(object, events.output.address()));
        Handle handle = node.adopt(events.output.getLong(0), Native::stateWriterFree);
        StateWriter writer = new StateWriter(node, handle, group, Member.namedBy(event).get(0));
        return handler -> handler.onStateRequest(writer);
      }
      case Native.EVENT_STATE -> {
        ByteBuffer piece = ByteBuffer.wrap(Batch.copyOf(Native.getEventState(event)));
        boolean isLast = Native.getEventStateComplete(event) != 0;
        return handler -> handler.onState(group, piece, isLast);
      }
      case Native.EVENT_WRITABLE -> {
        return handler -> {
          node.onWritable(group);
          handler.onWritable(group);
        };
      }
      case Native.EVENT_BLOCKED -> {
        List<Member> unreachable = Member.namedBy(event);
        return handler -> handler.onBlocked(group, unreachable, text);
      }
      case Native.EVENT_EXCLUDED, Native.EVENT_LEFT -> {
        Departure departure = new Departure(group, text, reason, Ticket.at(Native.getEventLastStable(event)));
        if (kind == Native.EVENT_EXCLUDED) {
          return handler -> handler.onExcluded(departure);
        }
        return handler -> {
          node.onLeft(group);
          handler.onLeft(departure);
        };
      }
      case Native.EVENT_WARNING -> {
        return handler -> handler.onWarning(group, reason, text);
      }
      case Native.EVENT_GAP -> {
        Member publisher = Member.at(Native.getEventSender(event));
        Gap gap = new Gap(group, publisher, Native.getEventFirstMissed(event), Native.getEventMissedCount(event));
        return handler -> handler.onGap(gap);
      }
      default -> {
        return handler -> { };
      }
    }
  }
}

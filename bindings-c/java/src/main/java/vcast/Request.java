package vcast;

import java.util.Optional;

/** A request that was delivered to a service. If it {@link #isMine}, reply to it, now or later, on any thread. */
public final class Request {
  private final Service service;
  private final byte[] token;
  private final byte[] data;
  private final View view;
  private final Member caller;
  private final long call;
  private final Order order;
  private final Collect collect;
  private final Member responsible;
  private final boolean isMine;
  private final boolean isTakeover;

  Request(long event, View view, Service service) {
    long raw = Native.getEventRequest(event);
    this.service = service;
    this.view = view;
    token = Posix.bytes(Native.getRequestToken(raw), Native.sizeOfToken());
    data = Batch.copyOf(Native.getRequestBytes(raw));
    caller = Member.at(Native.getEventSender(event));
    call = Native.getTokenCall(Native.getRequestToken(raw));
    order = Order.of(Native.getEventOrder(event));
    collect = Collect.of(Native.getRequestCollect(raw));
    responsible = Native.getRequestResponsible(raw) == 0 ? null : Member.at(Native.getRequestResponsible(raw));
    isMine = Native.getRequestMine(raw) != 0;
    isTakeover = Native.getRequestTakeover(raw) != 0;
  }

  /**
   * Replies, once there is room. On the receiving thread, which cannot wait, a reply that finds no room is kept and
   * sent later. If this member has left by then, the reply is dropped, and the caller counts the member as failed.
   */
  public void reply(byte[] reply) {
    service.reply(token, reply);
  }

  public byte[] data() {
    return data;
  }

  public String group() {
    return view.group();
  }

  public View view() {
    return view;
  }

  public Member caller() {
    return caller;
  }

  /** Returns the caller's number for the call. */
  public long call() {
    return call;
  }

  public Order order() {
    return order;
  }

  public Collect collect() {
    return collect;
  }

  /** Returns the member that is to reply under {@link Collect#RESPONSIBLE}. */
  public Optional<Member> responsible() {
    return Optional.ofNullable(responsible);
  }

  /** Tells whether this member should reply: always, unless another is responsible. */
  public boolean isMine() {
    return isMine;
  }

  /** Tells whether a member that has departed may have done any part of the work. */
  public boolean isTakeover() {
    return isTakeover;
  }
}

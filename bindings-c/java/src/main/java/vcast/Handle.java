package vcast;

import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.locks.ReadWriteLock;
import java.util.concurrent.locks.ReentrantLock;
import java.util.concurrent.locks.ReentrantReadWriteLock;
import java.util.function.LongBinaryOperator;
import java.util.function.LongConsumer;
import java.util.function.LongUnaryOperator;

/** Guards a C object, so that one thread at a time uses it, and none after it has been freed. */
final class Handle {
  /** These two belong to the thread that has entered: one for a call's bytes, and one for its outputs. */
  final Scratch input = new Scratch();
  final Scratch output = new Scratch();

  private final ReentrantLock lock = new ReentrantLock();
  private final LongConsumer free;
  /** Calls that any threads may make at once hold this for reading, and the freeing holds it for writing. */
  private final ReadWriteLock sharing = new ReentrantReadWriteLock();
  private long address;

  /** One of the C functions that give counters. */
  interface CounterReader {
    long read(long object, long counters, long capacity, long count);
  }

  Handle(long address, LongConsumer free) {
    this.address = address;
    this.free = free;
  }

  /** Returns the object's address, which is valid until {@link #exit}. */
  long enter() {
    lock.lock();
    if (address == 0) {
      lock.unlock();
      throw VcastException.closed();
    }
    return address;
  }

  void exit() {
    lock.unlock();
  }

  long call(LongUnaryOperator function) {
    long object = enter();
    try {
      return function.applyAsLong(object);
    } finally {
      exit();
    }
  }

  /** Calls a C function that waits and that any threads may call at once. It must bring its own scratch. */
  long callShared(LongUnaryOperator function) {
    sharing.readLock().lock();
    try {
      if (address == 0) {
        throw VcastException.closed();
      }
      return function.applyAsLong(address);
    } finally {
      sharing.readLock().unlock();
    }
  }

  /** Calls a C function that writes one word to {@link #output}, and returns the word. */
  long get(LongUnaryOperator function) {
    return call(object -> {
      VcastException.check(function.applyAsLong(object));
      return output.getLong(0);
    });
  }

  /** Calls a C function that takes the object and a string. */
  void callWith(String text, LongBinaryOperator function) {
    VcastException.check(call(object -> function.applyAsLong(object, input.put(text))));
  }

  void callIfOpen(LongConsumer action) {
    lock.lock();
    try {
      if (address != 0) {
        action.accept(address);
      }
    } finally {
      lock.unlock();
    }
  }

  /** Runs a last action and frees the object, unless that has been done. */
  void close(LongConsumer last) {
    callIfOpen(object -> {
      try {
        last.accept(object);
      } finally {
        sharing.writeLock().lock();
        address = 0;
        sharing.writeLock().unlock();
        free.accept(object);
      }
    });
  }

  void close() {
    close(object -> { });
  }

  Map<String, Long> counters(CounterReader reader) {
    Map<String, Long> named = new HashMap<>();
    long object = enter();
    try {
      VcastException.check(reader.read(object, 0, 0, output.address()));
      long count = output.getLong(0);
      long size = Native.sizeOfCounter();
      VcastException.check(reader.read(object, input.reserve(count * size), count, output.address()));
      for (long i = 0; i < count; i++) {
        long counter = input.address() + i * size;
        named.put(Posix.string(Native.getCounterName(counter)), Native.getCounterValue(counter));
      }
    } finally {
      exit();
    }
    return named;
  }
}

/**
 * Virtually synchronous group multicast. Processes join a named group, multicast messages to it in FIFO, causal or
 * total order, and are handed the same views of its membership at the same points among those messages. Start with
 * {@link vcast.Node}.
 *
 * <p>Any threads may share any handle, and close it any number of times. No buffer refers to the native library's
 * memory. A failure is a {@link vcast.VcastException}. A thread that is interrupted while it waits gets a
 * {@link java.util.concurrent.CancellationException}, and stays interrupted.
 */
package vcast;

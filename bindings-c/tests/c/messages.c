// Sending and receiving.
#define _POSIX_C_SOURCE 200809L
#include "harness.h"

#include <poll.h>
#include <pthread.h>
#include <unistd.h>

static uint64_t counter(const vcast_counter *counters, size_t count, const char *name) {
  size_t i = 0;
  while (i < count && strcmp(counters[i].name, name) != 0) i++;
  CHECK(i < count);
  return counters[i].value;
}

static void check_counters(member *self) {
  vcast_counter counters[128];
  size_t count, again;
  OK(vcast_group_counters(self->group, NULL, 0, &count));
  CHECK(count <= 128);
  OK(vcast_group_counters(self->group, counters, count, &again));
  CHECK(again == count && counter(counters, count, "views") == 1);
  OK(vcast_node_counters(self->node, counters, 128, &count));
  CHECK(counter(counters, count, "cycles") > 0);
}

void test_claim_and_batch(void) {
  enum { COUNT = 1000 };
  member self = start("a", VCAST_MODE_INLINE, 1, 0);
  vcast_ticket ticket;
  uint8_t *data;
  size_t batches = 0;
  next(&self, VCAST_EVENT_VIEW);
  OK(vcast_group_claim(self.group, VCAST_ORDER_SAFE, 100, 0, &data));
  OK(vcast_group_abandon(self.group));
  for (uint32_t number = 0; number < COUNT; number++) {
    OK(vcast_group_claim(self.group, VCAST_ORDER_SAFE, sizeof number, 0, &data));
    memcpy(data, &number, sizeof number);
    OK(vcast_group_commit(self.group, &ticket));
  }
  CHECK(ticket.sequence == COUNT);
  OK(vcast_group_wait_stable(self.group, &ticket, PATIENCE));

  for (uint32_t number = 0; number < COUNT; batches++) {
    const vcast_event *event = next(&self, VCAST_EVENT_MESSAGES);
    CHECK(event->order == VCAST_ORDER_SAFE && event->sent_in == 1 && event->view->number == 1);
    CHECK(event->sender == &event->view->members[event->sender_rank] && !strcmp(event->sender->name, "a"));
    for (size_t i = 0; i < event->message_count; i++, number++) {
      CHECK(event->messages[i].len == sizeof number && !memcmp(event->messages[i].data, &number, sizeof number));
      CHECK(i == 0 || event->messages[i].data > event->messages[i - 1].data);
    }
  }
  CHECK(batches < COUNT / 10);
  check_counters(&self);
  stop(&self);
}

// None of these batches is sent.
static void spoil_batches(vcast_group *group) {
  vcast_ticket ticket = {0, 77};
  vcast_batch batch;
  OK(vcast_group_claim_batch(group, VCAST_ORDER_TOTAL, 4, 0, &batch));
  CHECK(!vcast_batch_push(&batch, SIZE_MAX) && !vcast_batch_push(&batch, 32769));
  EXPECT(VCAST_ERROR_STATE, vcast_group_send(group, VCAST_ORDER_FIFO, "a", 1, 0, NULL));
  EXPECT(VCAST_ERROR_STATE, vcast_group_commit(group, NULL));
  OK(vcast_group_commit_batch(group, &batch, &ticket));
  CHECK(ticket.sequence == 77 && !vcast_batch_push(&batch, 0));
  EXPECT(VCAST_ERROR_STATE, vcast_group_commit_batch(group, &batch, NULL));

  OK(vcast_group_claim_batch(group, VCAST_ORDER_TOTAL, 4, 0, &batch));
  CHECK(vcast_batch_push(&batch, 4));
  EXPECT(VCAST_ERROR_STATE, vcast_group_commit(group, NULL));
  CHECK(strstr(vcast_last_error(), "vcast_group_commit_batch"));
  OK(vcast_group_abandon(group));

  OK(vcast_group_claim_batch(group, VCAST_ORDER_TOTAL, 4, 0, &batch));
  uint8_t *first = vcast_batch_push(&batch, 4);
  CHECK(first && vcast_batch_push(&batch, 4));
  memset(first, 0xff, 8);
  EXPECT(VCAST_ERROR_ARGUMENT, vcast_group_commit_batch(group, &batch, NULL));
}

void test_claimed_batches(void) {
  enum { COUNT = 300 };
  member self = start("a", VCAST_MODE_INLINE, 1, 0);
  vcast_ticket ticket;
  size_t pushed = 0, received = 0;
  next(&self, VCAST_EVENT_VIEW);
  spoil_batches(self.group);
  while (pushed < COUNT) {
    vcast_batch batch;
    uint8_t *data;
    OK(vcast_group_claim_batch(self.group, VCAST_ORDER_TOTAL, pushed, PATIENCE, &batch));
    for (; pushed < COUNT && (data = vcast_batch_push(&batch, pushed)); pushed++) memset(data, (int)pushed, pushed);
    OK(vcast_group_commit_batch(self.group, &batch, &ticket));
    CHECK(ticket.sequence == pushed);
  }
  while (received < COUNT) {
    const vcast_event *event = next(&self, VCAST_EVENT_MESSAGES);
    CHECK(event->order == VCAST_ORDER_TOTAL);
    for (size_t i = 0; i < event->message_count; i++, received++) {
      CHECK(event->messages[i].len == received);
      for (size_t at = 0; at < received; at++) CHECK(event->messages[i].data[at] == (uint8_t)received);
    }
  }
  stop(&self);
}

void test_back_pressure(void) {
  static const uint8_t payload[8000];
  member self = start("a", VCAST_MODE_INLINE, 1, 0);
  const vcast_event *event;
  vcast_bytes messages[20];
  vcast_ticket ticket;
  size_t sent, received = 0;
  bool writable = false;
  for (size_t i = 0; i < 20; i++) messages[i] = (vcast_bytes){payload, sizeof payload};
  next(&self, VCAST_EVENT_VIEW);
  OK(vcast_group_send_batch(self.group, VCAST_ORDER_FIFO, messages, 20, 0, &sent, &ticket));
  CHECK(sent > 0 && sent < 20 && ticket.sequence == sent);
  EXPECT(VCAST_ERROR_FULL, vcast_group_send_batch(self.group, VCAST_ORDER_FIFO, messages, 20, 0, &sent, NULL));
  while (!writable || received < sent) {
    OK(vcast_events_recv(self.events, PATIENCE, &event));
    writable |= event->kind == VCAST_EVENT_WRITABLE;
    received += event->message_count;
  }
  CHECK(received == sent);
  OK(vcast_group_send(self.group, VCAST_ORDER_FIFO, payload, sizeof payload, PATIENCE, NULL));
  stop(&self);
}

static void await_progress(int fd) {
  struct pollfd watched = {.fd = fd, .events = POLLIN};
  uint64_t count;
  CHECK(poll(&watched, 1, 60000) == 1 && read(fd, &count, sizeof count) == sizeof count);
}

void test_watch(void) {
  member first = start("a", VCAST_MODE_THREAD, 2, 0);
  vcast_ticket ticket;
  int fd;
  OK(vcast_group_send(first.group, VCAST_ORDER_FIFO, "early", 5, 0, &ticket));
  OK(vcast_node_watch(first.node, &fd));
  EXPECT(VCAST_ERROR_TIMED_OUT, vcast_group_wait_stable(first.group, &ticket, 0));
  member second = start("b", VCAST_MODE_THREAD, 2, 0);
  do {
    await_progress(fd);
    OK(vcast_node_watch(first.node, &fd));
  } while (vcast_group_wait_stable(first.group, &ticket, 0) == VCAST_ERROR_TIMED_OUT);
  OK(vcast_group_wait_stable(first.group, &ticket, 0));

  OK(vcast_node_close(first.node));
  await_progress(fd);
  OK(vcast_node_watch(first.node, &fd));
  await_progress(fd);
  stop(&first);
  stop(&second);
}

static const vcast_event *poll_for(member *self, vcast_event_kind kind) {
  struct pollfd watched = {.events = POLLIN};
  const vcast_event *event;
  vcast_result result;
  OK(vcast_events_fd(self->events, &watched.fd));
  do {
    CHECK(poll(&watched, 1, 60000) == 1);
    result = vcast_events_recv(self->events, 0, &event);
    CHECK(result == VCAST_OK || result == VCAST_ERROR_TIMED_OUT);
  } while (result != VCAST_OK || event->kind != kind);
  return event;
}

void test_descriptor(void) {
  for (vcast_mode mode = VCAST_MODE_THREAD; mode <= VCAST_MODE_INLINE; mode++) {
    member self = start("a", mode, 1, 0);
    const vcast_event *event;
    poll_for(&self, VCAST_EVENT_VIEW);
    EXPECT(VCAST_ERROR_TIMED_OUT, vcast_events_recv(self.events, 0, &event));
    OK(vcast_group_send(self.group, VCAST_ORDER_TOTAL, "polled", 6, 0, NULL));
    CHECK(holds(poll_for(&self, VCAST_EVENT_MESSAGES)->messages[0], "polled"));
    stop(&self);
  }
}

static void *close_node(void *node) {
  OK(vcast_node_close(node));
  return NULL;
}

void test_close_ends_a_wait(void) {
  member self = start("a", VCAST_MODE_THREAD, 1, 0);
  const vcast_event *event;
  pthread_t closer;
  next(&self, VCAST_EVENT_VIEW);
  CHECK(pthread_create(&closer, NULL, close_node, self.node) == 0);
  CHECK(next(&self, VCAST_EVENT_LEFT)->reason == VCAST_REASON_NONE);
  EXPECT(VCAST_ERROR_CLOSED, vcast_events_recv(self.events, VCAST_FOREVER, &event));
  CHECK(pthread_join(closer, NULL) == 0);
  EXPECT(VCAST_ERROR_CLOSED, vcast_group_send(self.group, VCAST_ORDER_FIFO, "a", 1, 0, NULL));
  stop(&self);
}

void test_close_delivers_or_fails(void) {
  member early = start("early", VCAST_MODE_THREAD, 2, 0), resident, once;
  vcast_ticket ticket;
  OK(vcast_group_send(early.group, VCAST_ORDER_TOTAL, "unheard", 7, 0, &ticket));
  EXPECT(VCAST_ERROR_IN_DOUBT, vcast_node_close(early.node));
  stop(&early);

  resident = start("resident", VCAST_MODE_THREAD, 1, 0);
  next(&resident, VCAST_EVENT_VIEW);
  EXPECT(VCAST_ERROR_ARGUMENT, vcast_group_wait_stable(resident.group, &ticket, 0));
  once = start("once", VCAST_MODE_THREAD, 2, 0);
  OK(vcast_group_send(once.group, VCAST_ORDER_TOTAL, "heard", 5, 0, NULL));
  stop(&once);
  next(&resident, VCAST_EVENT_VIEW);
  CHECK(holds(next(&resident, VCAST_EVENT_MESSAGES)->messages[0], "heard"));
  stop(&resident);
}

// The application of vcast.rs and source.rs, in C. It reaches vcast only through vcast.h.
#define _DEFAULT_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <vcast.h>

#include "../load/payload.h"

// These three are declared again in payload.rs and caller.rs.
typedef struct sizes {
  size_t most;
  uint64_t mask;
} sizes;

// `Sending` in options.rs has the same order.
enum { BATCHES, CLAIMS, COPIES };

typedef struct caller {
  vcast_node *node;
  vcast_events *events;
  vcast_group *group;
  // NULL for a plain group.
  vcast_journal *journal;
  // Where a message is written before a plain send.
  uint8_t *scratch;
  size_t own;
  sizes sizes;
  uint32_t order;
  size_t batches;
  size_t turn;
  uint32_t sending;
} caller;

typedef struct tally {
  uint64_t *delivered;
  uint64_t corrupt;
  uint64_t order_hash;
  void (*time_delivery)(void *context, size_t sender, uint64_t number);
  void *context;
} tally;

static size_t size_of(sizes sizes, uint64_t value) { return sizes.most >> (value >> 60 & sizes.mask); }

// A plain group's ranks are its members' indices. A journaled group's need not be, so there the name tells.
static size_t sender_of(const vcast_event *batch) {
  return batch->index == 0 ? batch->sender_rank : strtoul(batch->sender->name + strlen("member-"), NULL, 10);
}

static void take(const vcast_event *batch, sizes sizes, tally *tally) {
  const size_t sender = sender_of(batch), count = batch->message_count;
  const vcast_bytes *messages = batch->messages;
  const uint64_t first = tally->delivered[sender];
  uint64_t hash = tally->order_hash, corrupt = 0;
  for (size_t i = 0; i < count; i++) {
    const uint64_t value = seed(sender, first + i);
    const size_t size = size_of(sizes, value);
    if (messages[i].len != size || !payload_matches(messages[i].data, size, value)) corrupt++;
    hash = hash_order(hash, value);
  }
  tally->delivered[sender] += count;
  tally->corrupt += corrupt;
  tally->order_hash = hash;
  for (size_t i = 0; tally->time_delivery && i < count; i++) tally->time_delivery(tally->context, sender, first + i);
}

// Nobody fails in a run, so a change of membership spoils it. In a journaled group a new leader brings a view, and
// costs only time.
static const char *notice(const vcast_event *event) {
  if (event->kind == VCAST_EVENT_VIEW && event->view->index != 0) return NULL;
  if (event->kind == VCAST_EVENT_WARNING) fprintf(stderr, "warning: %s\n", event->text);
  return event->kind == VCAST_EVENT_WARNING || event->kind == VCAST_EVENT_WRITABLE ? NULL : event->text;
}

// Each of these three sends messages from number `*next` on, until that reaches `end` or a call fails.

static vcast_result send_batches(const caller own, uint64_t *next, uint64_t end) {
  vcast_result result = VCAST_OK;
  uint64_t number = *next;
  while (number < end && result == VCAST_OK) {
    vcast_batch claimed;
    result = vcast_group_claim_batch(own.group, own.order, size_of(own.sizes, seed(own.own, number)), 0, &claimed);
    if (result != VCAST_OK) break;
    // The library never sees this copy's address, so it can stay in registers.
    vcast_batch batch = claimed;
    for (; number < end; number++) {
      const uint64_t value = seed(own.own, number);
      const size_t size = size_of(own.sizes, value);
      uint8_t *bytes = vcast_batch_push(&batch, size);
      if (!bytes) break;
      write_payload(bytes, size, value);
    }
    claimed = batch;
    result = vcast_group_commit_batch(own.group, &claimed, NULL);
  }
  *next = number;
  return result;
}

static vcast_result send_claims(const caller own, uint64_t *next, uint64_t end) {
  vcast_result result = VCAST_OK;
  uint64_t number;
  for (number = *next; number < end; number++) {
    const uint64_t value = seed(own.own, number);
    const size_t size = size_of(own.sizes, value);
    uint8_t *bytes;
    if ((result = vcast_group_claim(own.group, own.order, size, 0, &bytes))) break;
    write_payload(bytes, size, value);
    if ((result = vcast_group_commit(own.group, NULL))) break;
  }
  *next = number;
  return result;
}

static vcast_result send_copies(const caller own, uint64_t *next, uint64_t end) {
  vcast_result result = VCAST_OK;
  uint64_t number;
  for (number = *next; number < end; number++) {
    const uint64_t value = seed(own.own, number);
    const size_t size = size_of(own.sizes, value);
    write_payload(own.scratch, size, value);
    if ((result = vcast_group_send(own.group, own.order, own.scratch, size, 0, NULL))) break;
  }
  *next = number;
  return result;
}

// Each of the following returns NULL, or what went wrong.

const char *caller_journal(caller *self, const char *directory, uint32_t members, uint64_t retained) {
  if (vcast_journal_new(directory, members, &self->journal) ||
      (directory && vcast_journal_set(self->journal, VCAST_JOURNAL_RETAIN_BYTES, retained))) {
    return vcast_last_error();
  }
  return NULL;
}

const char *caller_open(caller *self, const vcast_config *config, bool is_inline, uint32_t members, int64_t seconds) {
  const time_t deadline = time(NULL) + seconds;
  const vcast_event *event;
  if (!(self->scratch = malloc(self->sizes.most + 1))) return "out of memory";
  if (vcast_node_open(config, is_inline ? VCAST_MODE_INLINE : VCAST_MODE_THREAD, &self->node, &self->events) ||
      (self->journal ? vcast_node_join_journal(self->node, "bench", self->journal, &self->group)
                     : vcast_node_join(self->node, "bench", members, 0, &self->group))) {
    return vcast_last_error();
  }
  while (time(NULL) < deadline && vcast_events_recv(self->events, INT64_C(1000000000) * seconds, &event) == VCAST_OK) {
    if (event->kind == VCAST_EVENT_VIEW && event->view->member_count == members) return NULL;
    if (notice(event)) return event->text;
  }
  return "the group did not form";
}

const char *caller_send(const caller *self, uint64_t first, uint64_t count, uint64_t *sent) {
  uint64_t next = first;
  const vcast_result result = self->sending == BATCHES  ? send_batches(*self, &next, first + count)
                              : self->sending == CLAIMS ? send_claims(*self, &next, first + count)
                                                        : send_copies(*self, &next, first + count);
  *sent = next - first;
  return result == VCAST_OK || result == VCAST_ERROR_FULL ? NULL : vcast_last_error();
}

const char *caller_receive(const caller *self, int64_t timeout_ns, tally *tally) {
  for (size_t batches = self->batches; batches > 0; batches--, timeout_ns = 0) {
    const vcast_event *event;
    const vcast_result result = vcast_events_recv(self->events, timeout_ns, &event);
    if (result != VCAST_OK) return result == VCAST_ERROR_TIMED_OUT ? NULL : vcast_last_error();
    if (event->kind == VCAST_EVENT_MESSAGES) {
      take(event, self->sizes, tally);
    } else if (notice(event)) {
      return event->text;
    }
  }
  return NULL;
}

uint64_t caller_counter(const caller *self, const char *name) {
  vcast_counter counters[128];
  size_t count = 0;
  vcast_group_counters(self->group, counters, 128, &count);
  for (size_t i = 0; i < count && i < 128; i++) {
    if (strcmp(counters[i].name, name) == 0) return counters[i].value;
  }
  return 0;
}

void caller_close(caller *self) {
  vcast_group_free(self->group);
  vcast_journal_free(self->journal);
  vcast_events_free(self->events);
  vcast_node_free(self->node);
  free(self->scratch);
}

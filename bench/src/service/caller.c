// The clients and replicas of `service` in C, which reach vcast only through vcast.h. Each exported function that can
// fail returns NULL, or what went wrong. caller.rs declares them, and the structures that it shares.
#define _GNU_SOURCE
#include <poll.h>
#include <stdlib.h>

#include <vcast.h>

#include "../load/payload.h"

#define GROUP "bench"
#define REPLICAS 3
#define CALL_TIMEOUT_NS INT64_C(30000000000)
#define EVENTS_PER_TURN 4096
// A server reads no more requests while this many wait for room to be answered.
#define MAX_UNANSWERED 65536

// As in machine.rs.
typedef struct state {
  uint64_t applied;
  uint64_t corrupt;
  uint64_t seed_sum;
  uint64_t order_hash;
} state;

// The start of `ClientReport` in lines.rs.
typedef struct ledger {
  uint64_t sent;
  uint64_t answered;
  uint64_t wrong;
} ledger;

typedef struct unanswered {
  vcast_token token;
  uint64_t seed;
} unanswered;

// A process's node, and what it does with it.
typedef struct process {
  vcast_node *node;
  vcast_events *events;
  size_t size;
  // Room for one request or reply.
  uint8_t *buffer;
  vcast_service *service;
  // A ring, with entries from `first` up to `end`.
  unanswered *unanswered;
  uint64_t first, end;
  vcast_replica *replica;
  // The machine's state, during a step.
  state *state;
  // The sessions, and their descriptors if there are several.
  vcast_session **sessions;
  struct pollfd *descriptors;
  size_t session_count;
} process;

static const char *unless(vcast_result result, vcast_result harmless) {
  return result == VCAST_OK || result == harmless ? NULL : vcast_last_error();
}

// Gives a request's seed, unless the request is corrupt.
static bool read_request(vcast_bytes request, size_t size, uint64_t *value) {
  if (request.len != size) return false;
  memcpy(value, request.data, sizeof *value);
  *value = le64toh(*value);
  return payload_matches(request.data, size, *value);
}

// Returns the seed of the reply.
static uint64_t apply(state *state, vcast_bytes command, size_t size) {
  uint64_t value = 0;
  if (!read_request(command, size, &value)) state->corrupt++;
  state->applied++;
  state->seed_sum += value;
  state->order_hash = hash_order(state->order_hash, value);
  return ~value;
}

static void check(ledger *ledger, vcast_bytes reply, size_t size, size_t client, uint64_t number) {
  if (reply.len != size || !payload_matches(reply.data, size, ~seed(client, number))) ledger->wrong++;
  ledger->answered++;
}

const char *service_open(process **opened, const vcast_config *config, bool is_inline, size_t size) {
  process *const self = *opened = calloc(1, sizeof *self);
  if (!self || !(self->buffer = malloc(size))) return "out of memory";
  self->size = size;
  const uint32_t mode = is_inline ? VCAST_MODE_INLINE : VCAST_MODE_THREAD;
  return unless(vcast_node_open(config, mode, &self->node, &self->events), VCAST_OK);
}

void service_close(process *self) {
  if (!self) return;
  for (size_t i = 0; i < self->session_count; i++) vcast_session_free(self->sessions[i]);
  vcast_replica_free(self->replica);
  vcast_service_free(self->service);
  vcast_events_free(self->events);
  vcast_node_free(self->node);
  free(self->descriptors);
  free(self->sessions);
  free(self->unanswered);
  free(self->buffer);
  free(self);
}

const char *service_serve(process *self) {
  if (!(self->unanswered = calloc(MAX_UNANSWERED, sizeof *self->unanswered))) return "out of memory";
  return unless(vcast_node_serve(self->node, GROUP, REPLICAS, 0, &self->service), VCAST_OK);
}

static const char *reply_to_calls(process *self) {
  for (; self->first < self->end; self->first++) {
    const unanswered *const next = &self->unanswered[self->first % MAX_UNANSWERED];
    write_payload(self->buffer, self->size, next->seed);
    const vcast_result result = vcast_service_reply(self->service, &next->token, self->buffer, self->size);
    if (result != VCAST_OK) return unless(result, VCAST_ERROR_FULL);
  }
  return NULL;
}

const char *service_answer_calls(process *self, int64_t timeout_ns, state *state) {
  for (size_t turn = 0; turn < EVENTS_PER_TURN; turn++, timeout_ns = 0) {
    const char *const failure = reply_to_calls(self);
    if (failure || self->end - self->first == MAX_UNANSWERED) return failure;
    const vcast_event *event;
    const vcast_result result = vcast_events_recv(self->events, timeout_ns, &event);
    if (result != VCAST_OK) return unless(result, VCAST_ERROR_TIMED_OUT);
    if (event->kind != VCAST_EVENT_REQUEST) continue;
    const unanswered request = {event->request->token, apply(state, event->request->bytes, self->size)};
    if (event->request->mine) self->unanswered[self->end++ % MAX_UNANSWERED] = request;
  }
  return NULL;
}

const char *service_connect(process *self) {
  return unless(vcast_node_connect(self->node, GROUP, &self->service), VCAST_OK);
}

const char *service_call(process *self, size_t client, uint64_t first, uint64_t count, uint64_t *sent) {
  for (*sent = 0; *sent < count; ++*sent) {
    write_payload(self->buffer, self->size, seed(client, first + *sent));
    const vcast_result result = vcast_service_call(self->service, VCAST_ORDER_SAFE, self->buffer, self->size,
                                                   VCAST_COLLECT_RESPONSIBLE, CALL_TIMEOUT_NS, NULL);
    if (result != VCAST_OK) return unless(result, VCAST_ERROR_FULL);
  }
  return NULL;
}

const char *service_check_answers(process *self, int64_t timeout_ns, size_t client, ledger *ledger) {
  for (size_t turn = 0; turn < EVENTS_PER_TURN; turn++, timeout_ns = 0) {
    const vcast_event *event;
    const vcast_result result = vcast_events_recv(self->events, timeout_ns, &event);
    if (result != VCAST_OK) return unless(result, VCAST_ERROR_TIMED_OUT);
    if (event->kind != VCAST_EVENT_ANSWER) continue;
    const vcast_answer *const answer = event->answer;
    if (answer->outcome != VCAST_OUTCOME_ANSWERED || answer->reply_count != 1) return "a call failed";
    // Calls are numbered from 1.
    check(ledger, answer->replies[0], self->size, client, answer->call - 1);
  }
  return NULL;
}

static int load(state *into, vcast_context *context) {
  state loaded = {0};
  size_t len = 0;
  for (size_t at = 0; at < sizeof loaded; at += len) {
    if (vcast_context_read(context, (uint8_t *)&loaded + at, sizeof loaded - at, &len) || len == 0) return 1;
  }
  *into = loaded;
  return 0;
}

static int machine(void *user, vcast_context *context, const vcast_input *input) {
  process *const self = user;
  uint64_t value;
  switch (input->kind) {
    case VCAST_INPUT_COMMAND:
      write_payload(self->buffer, self->size, apply(self->state, input->bytes, self->size));
      return vcast_context_reply(context, self->buffer, self->size);
    case VCAST_INPUT_QUERY:
      if (!read_request(input->bytes, self->size, &value)) return 0;
      write_payload(self->buffer, self->size, ~value);
      return vcast_context_reply(context, self->buffer, self->size);
    case VCAST_INPUT_SAVE:
      return vcast_context_write(context, self->state, sizeof *self->state);
    case VCAST_INPUT_LOAD:
      return load(self->state, context);
    default:
      return 0;
  }
}

const char *service_replicate(process *self, const char *directory) {
  vcast_journal *journal;
  if (vcast_journal_new(directory, REPLICAS, &journal)) return vcast_last_error();
  const vcast_result result = vcast_node_replicate(self->node, GROUP, journal, &self->replica);
  vcast_journal_free(journal);
  return unless(result, VCAST_OK);
}

const char *service_step(process *self, int64_t timeout_ns, state *state) {
  self->state = state;
  return unless(vcast_replica_step(self->replica, machine, self, timeout_ns), VCAST_OK);
}

const char *service_status(const process *self, bool *leads, bool *caught_up, uint64_t *snapshot_index) {
  vcast_replica_status status;
  if (vcast_replica_get_status(self->replica, &status)) return vcast_last_error();
  *leads = status.leader;
  *caught_up = status.caught_up;
  *snapshot_index = status.snapshot_index;
  return NULL;
}

const char *service_request_snapshot(const process *self) {
  return unless(vcast_replica_request_snapshot(self->replica), VCAST_OK);
}

const char *service_stop(process *self, state *state) {
  self->state = state;
  if (vcast_replica_stop(self->replica)) return vcast_last_error();
  return unless(vcast_replica_run(self->replica, machine, self), VCAST_OK);
}

const char *service_open_sessions(process *self, size_t count) {
  self->sessions = calloc(count, sizeof *self->sessions);
  self->descriptors = calloc(count, sizeof *self->descriptors);
  if (!self->sessions || !self->descriptors) return "out of memory";
  self->session_count = count;
  for (size_t i = 0; i < count; i++) {
    self->descriptors[i].events = POLLIN;
    if (vcast_node_session(self->node, GROUP, &self->sessions[i]) ||
        (count > 1 && vcast_session_fd(self->sessions[i], &self->descriptors[i].fd))) {
      return vcast_last_error();
    }
  }
  return NULL;
}

const char *service_send(process *self, size_t session, bool queries, size_t client, uint64_t first, uint64_t count,
                         uint64_t *sent) {
  vcast_session *const to = self->sessions[session];
  for (*sent = 0; *sent < count; ++*sent) {
    write_payload(self->buffer, self->size, seed(client, first + *sent));
    const vcast_result result = queries ? vcast_session_query(to, self->buffer, self->size, NULL)
                                        : vcast_session_send(to, self->buffer, self->size, NULL);
    if (result != VCAST_OK) return unless(result, VCAST_ERROR_FULL);
  }
  return NULL;
}

// Waits until any of several sessions may have something to receive.
void service_wait(process *self, int64_t timeout_ns) {
  const struct timespec timeout = {timeout_ns / 1000000000, timeout_ns % 1000000000};
  ppoll(self->descriptors, self->session_count, &timeout, NULL);
}

// Checks what one call receives. `found` is set if that is anything.
const char *service_check_replies(process *self, size_t session, int64_t timeout_ns, size_t client, ledger *ledger,
                                  bool *found) {
  const vcast_output *outputs;
  size_t count;
  const vcast_result result = vcast_session_recv(self->sessions[session], timeout_ns, &outputs, &count);
  if (result != VCAST_OK) return unless(result, VCAST_ERROR_TIMED_OUT);
  *found = true;
  for (size_t i = 0; i < count; i++) {
    if (outputs[i].kind != VCAST_OUTPUT_REPLY && outputs[i].kind != VCAST_OUTPUT_ANSWER) return "a request failed";
    check(ledger, outputs[i].bytes, self->size, client, ledger->answered);
  }
  return NULL;
}

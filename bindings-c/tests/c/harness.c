#define _POSIX_C_SOURCE 200809L
#include "harness.h"

#include <unistd.h>

static char running[64];

void fail(const char *file, int line, const char *what) {
  fprintf(stderr, "%s:%d: failed: %s\nlast error: %s\n", file, line, what, vcast_last_error());
  exit(1);
}

const char *group_name(void) { return running; }

member open_node(const char *name, vcast_mode mode) {
  const char *transport = getenv("VCAST_TEST_TRANSPORT");
  vcast_config *config;
  member self = {NULL, NULL, NULL};
  OK(vcast_config_from_toml("ring_size = '64 KiB'\nfailure_timeout = '2s'\nslow_timeout = '1min'", &config));
  OK(vcast_config_set(config, "name", name));
  OK(vcast_config_set(config, "transport", transport ? transport : "auto"));
  OK(vcast_node_open(config, mode, &self.node, &self.events));
  vcast_config_free(config);
  return self;
}

member start(const char *name, vcast_mode mode, uint32_t founders, uint32_t flags) {
  member self = open_node(name, mode);
  OK(vcast_node_join(self.node, running, founders, flags, &self.group));
  return self;
}

void stop(member *self) {
  vcast_node_free(self->node);
  vcast_events_free(self->events);
  vcast_group_free(self->group);
}

const vcast_event *next(member *self, vcast_event_kind kind) {
  const vcast_event *event;
  do {
    OK(vcast_events_recv(self->events, PATIENCE, &event));
  } while (event->kind != kind && (event->kind == VCAST_EVENT_WARNING || event->kind == VCAST_EVENT_WRITABLE));
  CHECK(event->kind == kind);
  CHECK(strcmp(event->group, running) == 0);
  return event;
}

bool holds(vcast_bytes bytes, const char *text) {
  return bytes.len == strlen(text) && memcmp(bytes.data, text, bytes.len) == 0;
}

#define RUN(test) (puts(#test), fflush(stdout), sprintf(running, "%s-%ld", #test, (long)getpid()), test())

int main(void) {
  RUN(test_config);
  RUN(test_null_pointers);
  RUN(test_bad_values);
  RUN(test_wrong_states);
  RUN(test_error_text);
  RUN(test_fork);
  RUN(test_log);
  RUN(test_claim_and_batch);
  RUN(test_claimed_batches);
  RUN(test_back_pressure);
  RUN(test_watch);
  RUN(test_descriptor);
  RUN(test_close_ends_a_wait);
  RUN(test_close_delivers_or_fails);
  RUN(test_views_and_state);
  RUN(test_refusal);
  RUN(test_exclusion);
  RUN(test_members_and_eviction);
  RUN(test_calls);
  RUN(test_listener);
  RUN(test_topic_messages_and_gaps);
  RUN(test_journal);
  RUN(test_voters);
  RUN(test_replica);
  return 0;
}

// Journaled groups, replicas and sessions.
#define _POSIX_C_SOURCE 200809L
#include "harness.h"

#include <poll.h>
#include <pthread.h>

static vcast_journal *journal_in(const char *directory) {
  vcast_journal *journal;
  OK(vcast_journal_new(directory, 1, &journal));
  return journal;
}

static void remove_directory(const char *directory) {
  char command[64];
  sprintf(command, "rm -r %s", directory);
  CHECK(system(command) == 0);
}

static void read_files(const char *directory) {
  vcast_reader *reader;
  const vcast_event *event;
  OK(vcast_reader_open(directory, 2, false, &reader));
  OK(vcast_reader_next(reader, &event));
  CHECK(event->kind == VCAST_EVENT_VIEW && event->view->index == 1);
  OK(vcast_reader_next(reader, &event));
  CHECK(event->index == 2 && holds(event->messages[0], "first"));
  vcast_result result;
  while ((result = vcast_reader_next(reader, &event)) == VCAST_OK) continue;
  CHECK(result == VCAST_ERROR_CLOSED);
  vcast_reader_free(reader);
}

void test_journal(void) {
  char directory[] = "/tmp/vcast-journal-XXXXXX";
  vcast_journal *journal = journal_in(mkdtemp(directory));
  vcast_state_writer *snapshot;
  size_t written;
  EXPECT(VCAST_ERROR_ARGUMENT, vcast_journal_set(journal, 99, 1));
  member self = open_node("a", VCAST_MODE_THREAD);
  OK(vcast_node_join_journal(self.node, group_name(), journal, &self.group));
  const vcast_view *view = next(&self, VCAST_EVENT_VIEW)->view;
  CHECK(view->index == 1 && view->leader_rank == 0 && view->voter_count == 1 && !strcmp(view->voters[0], "a"));
  OK(vcast_group_send(self.group, VCAST_ORDER_TOTAL, "first", 5, PATIENCE, NULL));
  CHECK(next(&self, VCAST_EVENT_MESSAGES)->index == 2);
  OK(vcast_group_save_snapshot(self.group, 2, &snapshot));
  OK(vcast_state_writer_write(snapshot, "state", 5, 0, &written));
  OK(vcast_state_writer_finish(snapshot));
  vcast_state_writer_free(snapshot);

  member other = open_node("b", VCAST_MODE_THREAD);
  EXPECT(VCAST_ERROR_JOURNAL, vcast_node_join_journal(other.node, group_name(), journal, &other.group));
  stop(&other);
  OK(vcast_node_close(self.node));
  stop(&self);
  read_files(directory);

  OK(vcast_journal_set(journal, VCAST_JOURNAL_STATE, 1));
  self = open_node("a", VCAST_MODE_THREAD);
  OK(vcast_node_join_journal(self.node, group_name(), journal, &self.group));
  CHECK(next(&self, VCAST_EVENT_VIEW)->view->state_index == 2);
  CHECK(holds(next(&self, VCAST_EVENT_STATE)->state, "state"));
  stop(&self);
  vcast_journal_free(journal);
  remove_directory(directory);
}

static const vcast_event *skip_to(member *self, vcast_event_kind kind) {
  const vcast_event *event;
  do OK(vcast_events_recv(self->events, PATIENCE, &event));
  while (event->kind != kind);
  return event;
}

static void await_voters(member *self, size_t count) {
  while (skip_to(self, VCAST_EVENT_VIEW)->view->voter_count != count) continue;
}

void test_voters(void) {
  char own_directory[] = "/tmp/vcast-journal-XXXXXX", directory[] = "/tmp/vcast-journal-XXXXXX";
  vcast_journal *founding = journal_in(mkdtemp(own_directory)), *standing_by = journal_in(mkdtemp(directory));
  member self = open_node("a", VCAST_MODE_THREAD), other = open_node("b", VCAST_MODE_THREAD);
  OK(vcast_journal_set(standing_by, VCAST_JOURNAL_STANDBY, 1));
  OK(vcast_node_join_journal(self.node, group_name(), founding, &self.group));
  OK(vcast_node_join_journal(other.node, group_name(), standing_by, &other.group));
  while (skip_to(&self, VCAST_EVENT_VIEW)->view->member_count != 2) continue;
  EXPECT(VCAST_ERROR_STATE, vcast_group_force(self.group));
  EXPECT(VCAST_ERROR_NULL, vcast_group_add_voter(self.group, NULL));
  OK(vcast_group_add_voter(self.group, "b"));
  await_voters(&self, 2);
  OK(vcast_group_remove_voter(self.group, "b"));
  await_voters(&self, 1);
  OK(vcast_group_add_voter(self.group, "b"));
  await_voters(&self, 2);
  OK(vcast_group_release(self.group, 1));

  // A voter on disk keeps its vote when it leaves, and so takes the majority with it.
  stop(&other);
  skip_to(&self, VCAST_EVENT_BLOCKED);
  OK(vcast_group_force(self.group));
  const vcast_view *view = skip_to(&self, VCAST_EVENT_VIEW)->view;
  CHECK(view->history_may_be_lost && view->voter_count == 1 && !strcmp(view->voters[0], "a"));
  stop(&self);
  vcast_journal_free(founding);
  vcast_journal_free(standing_by);
  remove_directory(own_directory);
  remove_directory(directory);

  self = start("plain", VCAST_MODE_THREAD, 1, 0);
  EXPECT(VCAST_ERROR_STATE, vcast_group_release(self.group, 1));
  EXPECT(VCAST_ERROR_STATE, vcast_group_remove_voter(self.group, "plain"));
  stop(&self);
}

// It echoes each command, and after "two" pushes from a timer. It fails at "fail".
static int echo(void *commands, vcast_context *context, const vcast_input *input) {
  if (input->kind == VCAST_INPUT_COMMAND) {
    ++*(int *)commands;
    OK(vcast_context_reply(context, input->bytes.data, input->bytes.len));
    if (holds(input->bytes, "two")) OK(vcast_context_schedule(context, input->session, input->time_us + 1000));
    EXPECT(VCAST_ERROR_STATE, vcast_context_write(context, "", 0));
    return holds(input->bytes, "fail");
  }
  if (input->kind == VCAST_INPUT_TIMER) OK(vcast_context_push(context, input->timer, "later", 5));
  if (input->kind == VCAST_INPUT_QUERY) {
    EXPECT(VCAST_ERROR_STATE, vcast_context_publish(context, "", 0, NULL));
    OK(vcast_context_reply(context, "answer", 6));
  }
  return 0;
}

static void *run_until_halted(void *replica) {
  int commands = 0;
  EXPECT(VCAST_ERROR_HALTED, vcast_replica_run(replica, echo, &commands));
  CHECK(commands == 3 && strstr(vcast_last_error(), "at entry"));
  return NULL;
}

static void expect_outputs(vcast_session *session, const char *expected) {
  char said[128] = "";
  struct pollfd watched = {.events = POLLIN};
  OK(vcast_session_fd(session, &watched.fd));
  while (strlen(said) < strlen(expected)) {
    const vcast_output *outputs;
    size_t count = 0;
    if (vcast_session_recv(session, 0, &outputs, &count) == VCAST_ERROR_TIMED_OUT) CHECK(poll(&watched, 1, 60000) == 1);
    for (size_t i = 0; i < count; i++) {
      const vcast_bytes bytes = outputs[i].bytes;
      sprintf(said + strlen(said), "%d %.*s,", (int)outputs[i].number, (int)bytes.len, (const char *)bytes.data);
    }
  }
  CHECK(!strcmp(said, expected));
}

void test_replica(void) {
  vcast_journal *journal = journal_in(NULL);
  vcast_replica *replica;
  vcast_session *session;
  vcast_replica_status status;
  pthread_t thread;
  const vcast_bytes commands[] = {{(const uint8_t *)"one", 3}, {(const uint8_t *)"two", 3}};
  const vcast_output *outputs;
  size_t count;
  uint64_t number;
  member server = open_node("a", VCAST_MODE_THREAD), client = open_node("b", VCAST_MODE_THREAD);
  OK(vcast_node_session(client.node, group_name(), &session));
  OK(vcast_session_send_batch(session, commands, 2, &count, &number));
  CHECK(count == 2 && number == 2);
  OK(vcast_node_replicate(server.node, group_name(), journal, &replica));
  vcast_journal_free(journal);
  EXPECT(VCAST_ERROR_NULL, vcast_replica_step(replica, NULL, NULL, 0));
  CHECK(pthread_create(&thread, NULL, run_until_halted, replica) == 0);

  expect_outputs(session, "1 one,2 two,0 later,");
  OK(vcast_session_query(session, "?", 1, NULL));
  expect_outputs(session, "1 answer,");
  OK(vcast_session_wait_open(session, PATIENCE, &number));
  OK(vcast_session_send(session, "fail", 4, NULL));
  CHECK(pthread_join(thread, NULL) == 0);
  OK(vcast_replica_get_status(replica, &status));
  CHECK(status.index > number);

  vcast_node_close(client.node);
  OK(vcast_session_recv(session, PATIENCE, &outputs, &count));
  CHECK(outputs->kind == VCAST_OUTPUT_NO_REPLY && outputs->number == 3 && outputs->fate == VCAST_FATE_UNKNOWN);
  CHECK(vcast_session_recv(session, PATIENCE, &outputs, &count) != VCAST_OK);
  vcast_session_free(session);
  vcast_replica_free(replica);
  stop(&client);
  stop(&server);
}

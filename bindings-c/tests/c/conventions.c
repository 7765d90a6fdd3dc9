// Misuse gives an error and changes nothing.
#define _POSIX_C_SOURCE 200809L
#include "harness.h"

#include <errno.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#define NO_NULL(call) EXPECT(VCAST_ERROR_NULL, call)

static bool error_says(const char *text) { return strstr(vcast_last_error(), text) != NULL; }

void test_config(void) {
  char path[] = "/tmp/vcast-config-XXXXXX";
  const char toml[] = "name = 'from-file'\ntransport = 'socket'\n";
  vcast_config *config = NULL;
  const vcast_info *info;
  member self;
  int file = mkstemp(path);
  CHECK(write(file, toml, strlen(toml)) > 0 && close(file) == 0);

  EXPECT(VCAST_ERROR_CONFIG, vcast_config_from_toml("\nringsize = 1", &config));
  CHECK(config == NULL && error_says("line 2") && error_says("ring_size"));
  OK(vcast_config_load(path, &config));
  EXPECT(VCAST_ERROR_CONFIG, vcast_config_set(config, "ring_size", "3"));

  EXPECT(VCAST_ERROR_KEY, vcast_key_file_create(path));
  CHECK(unlink(path) == 0);
  OK(vcast_config_set(config, "key_file", path));
  EXPECT(VCAST_ERROR_KEY, vcast_node_open(config, VCAST_MODE_THREAD, &self.node, &self.events));
  OK(vcast_key_file_create(path));
  OK(vcast_node_open(config, VCAST_MODE_THREAD, &self.node, &self.events));
  vcast_config_free(config);

  OK(vcast_node_info(self.node, &info));
  CHECK(!strcmp(info->name, "from-file") && !strcmp(info->interface, "lo") && !strcmp(info->transport, "socket"));
  self.group = NULL;
  stop(&self);
  CHECK(unlink(path) == 0);
}

static void *fail_elsewhere(void *number) {
  NO_NULL(vcast_key_file_create(NULL));
  *(int *)number = errno;
  return NULL;
}

void test_error_text(void) {
  const char expected[] = "path is NULL; pass a valid pointer";
  char text[64];
  int number;
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, fail_elsewhere, &number) == 0 && pthread_join(thread, NULL) == 0);
  NO_NULL(vcast_config_new(NULL));
  CHECK(vcast_error_text(number, text, sizeof text) == strlen(expected) && !strcmp(text, expected));
  CHECK(vcast_error_text(number, text, 5) == strlen(expected) && !strcmp(text, "path"));
  CHECK(vcast_error_text(number, NULL, 0) == strlen(expected));
  CHECK(vcast_error_text(ETIMEDOUT, text, sizeof text) > 0 && !strcmp(text, "timed out"));

  // A number that has been displaced never gives another error's text.
  for (int i = 0; i < 4096; i++) NO_NULL(vcast_config_new(NULL));
  CHECK(vcast_error_text(number, text, sizeof text) == 0 && !*text);
  CHECK(vcast_error_text(-1, text, sizeof text) == 0);
}

static void null_with_config(void) {
  vcast_config *config;
  member other;
  NO_NULL(vcast_config_new(NULL));
  NO_NULL(vcast_config_from_toml(NULL, &config));
  NO_NULL(vcast_config_from_toml("", NULL));
  NO_NULL(vcast_config_load(NULL, &config));
  NO_NULL(vcast_key_file_create(NULL));
  OK(vcast_config_new(&config));
  NO_NULL(vcast_config_set(NULL, "name", "a"));
  NO_NULL(vcast_config_set(config, NULL, "a"));
  NO_NULL(vcast_config_set(config, "name", NULL));
  CHECK(error_says("value is NULL"));
  NO_NULL(vcast_node_open(NULL, VCAST_MODE_THREAD, &other.node, &other.events));
  NO_NULL(vcast_node_open(config, VCAST_MODE_THREAD, NULL, &other.events));
  NO_NULL(vcast_node_open(config, VCAST_MODE_THREAD, &other.node, NULL));
  vcast_config_free(config);
}

static void null_with_group(vcast_group *group) {
  const vcast_bytes hollow = {NULL, 1};
  const vcast_ticket ticket = {0, 1};
  uint8_t *data;
  size_t count;
  NO_NULL(vcast_group_send(NULL, VCAST_ORDER_FIFO, "a", 1, 0, NULL));
  NO_NULL(vcast_group_send(group, VCAST_ORDER_FIFO, NULL, 1, 0, NULL));
  NO_NULL(vcast_group_send_batch(NULL, VCAST_ORDER_FIFO, NULL, 0, 0, &count, NULL));
  NO_NULL(vcast_group_send_batch(group, VCAST_ORDER_FIFO, NULL, 1, 0, &count, NULL));
  NO_NULL(vcast_group_send_batch(group, VCAST_ORDER_FIFO, &hollow, 1, 0, &count, NULL));
  NO_NULL(vcast_group_send_batch(group, VCAST_ORDER_FIFO, NULL, 0, 0, NULL, NULL));
  NO_NULL(vcast_group_claim(NULL, VCAST_ORDER_FIFO, 1, 0, &data));
  NO_NULL(vcast_group_claim(group, VCAST_ORDER_FIFO, 1, 0, NULL));
  NO_NULL(vcast_group_commit(NULL, NULL));
  NO_NULL(vcast_group_claim_batch(group, VCAST_ORDER_FIFO, 1, 0, NULL));
  NO_NULL(vcast_group_commit_batch(group, NULL, NULL));
  NO_NULL(vcast_group_abandon(NULL));
  NO_NULL(vcast_group_max_message(NULL, &count));
  NO_NULL(vcast_group_max_message(group, NULL));
  NO_NULL(vcast_group_wait_stable(NULL, &ticket, 0));
  NO_NULL(vcast_group_wait_stable(group, NULL, 0));
  NO_NULL(vcast_group_counters(NULL, NULL, 0, &count));
  NO_NULL(vcast_group_counters(group, NULL, 1, &count));
  NO_NULL(vcast_group_counters(group, NULL, 0, NULL));
  NO_NULL(vcast_group_leave(NULL));
  NO_NULL(vcast_group_force(NULL));
}

void test_null_pointers(void) {
  member self = start("a", VCAST_MODE_THREAD, 1, 0), none = {NULL, NULL, NULL};
  const vcast_event *event;
  const vcast_info *info;
  vcast_state_writer *writer;
  size_t count;
  int fd;
  null_with_config();
  null_with_group(self.group);
  NO_NULL(vcast_node_join(NULL, "g", 1, 0, &none.group));
  NO_NULL(vcast_node_join(self.node, NULL, 1, 0, &none.group));
  NO_NULL(vcast_node_join(self.node, "g", 1, 0, NULL));
  NO_NULL(vcast_node_poll(NULL, 0));
  NO_NULL(vcast_node_info(NULL, &info));
  NO_NULL(vcast_node_info(self.node, NULL));
  NO_NULL(vcast_node_counters(NULL, NULL, 0, &count));
  NO_NULL(vcast_node_close(NULL));
  NO_NULL(vcast_events_recv(NULL, 0, &event));
  NO_NULL(vcast_events_recv(self.events, PATIENCE, NULL));
  NO_NULL(vcast_events_fd(NULL, &fd));
  NO_NULL(vcast_events_fd(self.events, NULL));
  NO_NULL(vcast_events_take_writer(NULL, &writer));
  NO_NULL(vcast_events_take_writer(self.events, NULL));
  NO_NULL(vcast_events_refusal(self.events, NULL, NULL));
  NO_NULL(vcast_state_writer_write(NULL, "a", 1, 0, &count));
  NO_NULL(vcast_state_writer_finish(NULL));
  vcast_state_writer_free(NULL);
  vcast_config_free(NULL);
  stop(&none);

  next(&self, VCAST_EVENT_VIEW);
  OK(vcast_group_send(self.group, VCAST_ORDER_FIFO, NULL, 0, 0, NULL));
  CHECK(holds(next(&self, VCAST_EVENT_MESSAGES)->messages[0], ""));
  stop(&self);
}

void test_bad_values(void) {
  member self = start("a", VCAST_MODE_THREAD, 1, 0), other = {NULL, NULL, NULL};
  vcast_config *config;
  uint8_t *data = NULL;
  size_t most;
  OK(vcast_config_new(&config));
  EXPECT(VCAST_ERROR_ARGUMENT, vcast_node_open(config, 2, &other.node, &other.events));
  EXPECT(VCAST_ERROR_ARGUMENT, vcast_config_set(config, "name", "\xff"));
  EXPECT(VCAST_ERROR_ARGUMENT, vcast_node_join(self.node, "g", 1, 1025, &other.group));
  EXPECT(VCAST_ERROR_ARGUMENT, vcast_node_join(self.node, "g", 0, 0, &other.group));
  EXPECT(VCAST_ERROR_ARGUMENT, vcast_node_join(self.node, "g", 1, VCAST_JOIN_STATE | VCAST_JOIN_SEND_ONLY, &other.group));
  EXPECT(VCAST_ERROR_CONFIG, vcast_node_join(self.node, "", 1, 0, &other.group));
  EXPECT(VCAST_ERROR_ARGUMENT, vcast_group_send(self.group, 4, "a", 1, 0, NULL));
  EXPECT(VCAST_ERROR_ARGUMENT, vcast_group_send(self.group, VCAST_ORDER_FIFO, "a", SIZE_MAX, 0, NULL));
  EXPECT(VCAST_ERROR_ARGUMENT, vcast_set_log(NULL, NULL, 0));
  OK(vcast_group_max_message(self.group, &most));
  CHECK(most == 32768);
  EXPECT(VCAST_ERROR_TOO_LARGE, vcast_group_claim(self.group, VCAST_ORDER_FIFO, most + 1, 0, &data));
  EXPECT(VCAST_ERROR_TOO_LARGE, vcast_group_claim(self.group, VCAST_ORDER_FIFO, SIZE_MAX, PATIENCE, &data));
  CHECK(!other.node && !other.events && !other.group && !data);
  vcast_config_free(config);
  stop(&self);
}

void test_wrong_states(void) {
  member self = start("a", VCAST_MODE_THREAD, 1, 0);
  vcast_state_writer *writer;
  vcast_group *again;
  vcast_reason reason;
  const char *name;
  uint8_t *data;
  next(&self, VCAST_EVENT_VIEW);
  EXPECT(VCAST_ERROR_STATE, vcast_node_join(self.node, group_name(), 1, 0, &again));
  EXPECT(VCAST_ERROR_STATE, vcast_node_poll(self.node, 0));
  EXPECT(VCAST_ERROR_STATE, vcast_events_take_writer(self.events, &writer));
  EXPECT(VCAST_ERROR_STATE, vcast_events_refusal(self.events, &name, &reason));
  EXPECT(VCAST_ERROR_STATE, vcast_group_force(self.group));
  EXPECT(VCAST_ERROR_STATE, vcast_group_commit(self.group, NULL));
  EXPECT(VCAST_ERROR_STATE, vcast_group_abandon(self.group));

  OK(vcast_group_claim(self.group, VCAST_ORDER_FIFO, 8, 0, &data));
  EXPECT(VCAST_ERROR_STATE, vcast_group_claim(self.group, VCAST_ORDER_FIFO, 8, 0, &data));
  EXPECT(VCAST_ERROR_STATE, vcast_group_send(self.group, VCAST_ORDER_FIFO, "a", 1, 0, NULL));
  EXPECT(VCAST_ERROR_STATE, vcast_group_leave(self.group));
  // A claim outlives the node's close, and may be open when the group is freed. The close says that it was not sent.
  EXPECT(VCAST_ERROR_IN_DOUBT, vcast_node_close(self.node));
  memset(data, 0, 8);
  EXPECT(VCAST_ERROR_CLOSED, vcast_node_join(self.node, "g", 1, 0, &again));
  stop(&self);
}

void test_fork(void) {
  member self = start("a", VCAST_MODE_INLINE, 1, 0);
  const vcast_event *event;
  int status;
  pid_t child;
  next(&self, VCAST_EVENT_VIEW);
  CHECK((child = fork()) >= 0);
  if (child == 0) {
    EXPECT(VCAST_ERROR_FORKED, vcast_group_send(self.group, VCAST_ORDER_TOTAL, "child", 5, 0, NULL));
    EXPECT(VCAST_ERROR_FORKED, vcast_events_recv(self.events, 0, &event));
    EXPECT(VCAST_ERROR_FORKED, vcast_node_close(self.node));
    stop(&self);
    self = start("b", VCAST_MODE_THREAD, 2, 0);
    next(&self, VCAST_EVENT_VIEW);
    stop(&self);
    // An exec, so that a leak checker does not count what the child must leave alone.
    execlp("true", "true", (char *)NULL);
    _exit(1);
  }
  while (waitpid(child, &status, WNOHANG) == 0) OK(vcast_node_poll(self.node, 1000000));
  CHECK(status == 0);
  OK(vcast_group_send(self.group, VCAST_ORDER_TOTAL, "parent", 6, 0, NULL));
  do OK(vcast_events_recv(self.events, PATIENCE, &event));
  while (event->kind != VCAST_EVENT_MESSAGES);
  CHECK(holds(event->messages[0], "parent"));
  stop(&self);
}

static void count_starts(void *context, vcast_log_level level, const char *line) {
  if (level == VCAST_LOG_INFO && strstr(line, "node started") && strstr(line, "logged")) ++*(int *)context;
}

static void log_to_a_pipe(void) {
  char line[512] = "";
  int ends[2];
  member self;
  CHECK(pipe(ends) == 0);
  EXPECT(VCAST_ERROR_ARGUMENT, vcast_set_log_fd(-1, VCAST_LOG_INFO));
  OK(vcast_set_log_fd(ends[1], VCAST_LOG_INFO));
  self = start("piped", VCAST_MODE_THREAD, 1, 0);
  stop(&self);
  OK(vcast_set_log(NULL, NULL, VCAST_LOG_INFO));
  CHECK(close(ends[1]) == 0 && read(ends[0], line, sizeof line - 1) > 0 && close(ends[0]) == 0);
  CHECK(strstr(line, "info: node started") && strstr(line, "piped"));
}

void test_log(void) {
  const struct {
    vcast_log_callback callback;
    vcast_log_level level;
    int lines;
  } cases[] = {{count_starts, VCAST_LOG_WARNING, 0}, {count_starts, VCAST_LOG_INFO, 1}, {NULL, VCAST_LOG_INFO, 0}};
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
    int lines = 0;
    OK(vcast_set_log(cases[i].callback, &lines, cases[i].level));
    member self = start("logged", VCAST_MODE_THREAD, 1, 0);
    stop(&self);
    CHECK(lines == cases[i].lines);
  }
  log_to_a_pipe();
}

// A chat room. Every member prints the same lines in the same order, and a joiner gets the history.
//
//   cc chat.c $(pkg-config --cflags --libs vcast) -pthread -o chat
//   ./chat lobby 1 'name = "ann"'
#define _POSIX_C_SOURCE 200809L
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <vcast.h>

static char *history;
static size_t history_len;

static void check(vcast_result result) {
  if (result == VCAST_OK) return;
  fprintf(stderr, "%s\n", vcast_last_error());
  exit(1);
}

static void append(const void *text, size_t len) {
  char *grown = realloc(history, history_len + len + 1);
  if (!grown) abort();
  history = grown;
  memcpy(history + history_len, text, len);
  history_len += len;
  fwrite(text, 1, len, stdout);
}

static void *send_input(void *group) {
  char *line = NULL;
  size_t capacity = 0;
  while (getline(&line, &capacity, stdin) > 0) {
    vcast_result result;
    do result = vcast_group_send(group, VCAST_ORDER_TOTAL, line, strcspn(line, "\n"), VCAST_FOREVER, NULL);
    while (result == VCAST_ERROR_FULL);
    check(result);
  }
  free(line);
  check(vcast_group_leave(group));
  return NULL;
}

static void give_history(vcast_events *events) {
  vcast_state_writer *writer;
  size_t done = 0, written;
  check(vcast_events_take_writer(events, &writer));
  // A write fails if the joiner has gone.
  while (done < history_len &&
         vcast_state_writer_write(writer, history + done, history_len - done, VCAST_FOREVER, &written) == VCAST_OK) {
    done += written;
  }
  if (done == history_len) check(vcast_state_writer_finish(writer));
  vcast_state_writer_free(writer);
}

static void apply(vcast_events *events, const vcast_event *event) {
  for (size_t i = 0; i < event->message_count; i++) {
    append(event->sender->name, strlen(event->sender->name));
    append(": ", 2);
    append(event->messages[i].data, event->messages[i].len);
    append("\n", 1);
  }
  if (event->kind == VCAST_EVENT_STATE) append(event->state.data, event->state.len);
  if (event->kind == VCAST_EVENT_STATE_REQUEST) give_history(events);
  if (event->kind == VCAST_EVENT_EXCLUDED) history_len = 0;
  if (*event->text) fprintf(stderr, "%s\n", event->text);
  fflush(stdout);
}

int main(int argc, char **argv) {
  vcast_config *config;
  vcast_node *node;
  vcast_events *events;
  vcast_group *group;
  const vcast_event *event;
  pthread_t sender;
  if (argc < 3) {
    fputs("usage: chat GROUP FOUNDERS [TOML]\n", stderr);
    return 2;
  }
  check(vcast_config_from_toml(argc > 3 ? argv[3] : "", &config));
  check(vcast_node_open(config, VCAST_MODE_THREAD, &node, &events));
  vcast_config_free(config);
  check(vcast_node_join(node, argv[1], (uint32_t)atoi(argv[2]), VCAST_JOIN_STATE, &group));
  if (pthread_create(&sender, NULL, send_input, group) != 0) abort();
  do {
    check(vcast_events_recv(events, VCAST_FOREVER, &event));
    apply(events, event);
  } while (event->kind != VCAST_EVENT_LEFT);
  // A close does not report again what this event has told.
  const int status = event->reason != VCAST_REASON_NONE;
  pthread_join(sender, NULL);
  check(vcast_node_close(node));
  vcast_group_free(group);
  vcast_events_free(events);
  vcast_node_free(node);
  free(history);
  return status;
}

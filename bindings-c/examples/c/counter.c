// A replicated counter. Each line of a client's input is a command that adds 1, but for "?", which is a query.
//
//   counter GROUP TOML FOUNDERS DIRECTORY    # a replica
//   counter GROUP TOML                       # a client
#define _POSIX_C_SOURCE 200809L
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <vcast.h>

static void check(vcast_result result) {
  if (result == VCAST_OK) return;
  fprintf(stderr, "%s\n", vcast_last_error());
  exit(1);
}

static int load(unsigned long *count, vcast_context *context) {
  char text[32] = "";
  size_t len = 0, read;
  do {
    if (vcast_context_read(context, text + len, sizeof text - 1 - len, &read) != VCAST_OK) return 1;
    len += read;
  } while (read > 0);
  *count = strtoul(text, NULL, 10);
  return 0;
}

static int counter(void *user, vcast_context *context, const vcast_input *input) {
  unsigned long *count = user;
  char text[32];
  if (input->kind == VCAST_INPUT_COMMAND) ++*count;
  const size_t len = (size_t)sprintf(text, "%lu", *count);
  switch (input->kind) {
  case VCAST_INPUT_COMMAND:
  case VCAST_INPUT_QUERY: return vcast_context_reply(context, text, len) != VCAST_OK;
  case VCAST_INPUT_SAVE: return vcast_context_write(context, text, len) != VCAST_OK;
  case VCAST_INPUT_LOAD: return load(count, context);
  default: return 0;
  }
}

static void serve(vcast_node *node, const char *group, int founders, const char *directory) {
  vcast_journal *journal;
  vcast_replica *replica;
  unsigned long count = 0;
  check(vcast_journal_new(directory, (uint32_t)founders, &journal));
  check(vcast_journal_set(journal, VCAST_JOURNAL_SNAPSHOT_BYTES, 64 << 10));
  check(vcast_node_replicate(node, group, journal, &replica));
  vcast_journal_free(journal);
  check(vcast_replica_run(replica, counter, &count));
  vcast_replica_free(replica);
}

static void call(vcast_node *node, const char *group) {
  vcast_session *session;
  const vcast_output *output;
  char *line = NULL;
  size_t capacity = 0, count;
  check(vcast_node_session(node, group, &session));
  while (getline(&line, &capacity, stdin) > 0) {
    check((strcmp(line, "?\n") ? vcast_session_send : vcast_session_query)(session, line, strcspn(line, "\n"), NULL));
    check(vcast_session_recv(session, VCAST_FOREVER, &output, &count));
    // Where there is no reply, the bytes say why.
    fprintf(output->reason ? stderr : stdout, "%.*s\n", (int)output->bytes.len, (const char *)output->bytes.data);
    fflush(stdout);
  }
  free(line);
  vcast_session_free(session);
}

int main(int argc, char **argv) {
  vcast_config *config;
  vcast_node *node;
  vcast_events *events;
  if (argc != 3 && argc != 5) {
    fputs("usage: counter GROUP TOML [FOUNDERS DIRECTORY]\n", stderr);
    return 2;
  }
  check(vcast_config_from_toml(argv[2], &config));
  check(vcast_node_open(config, VCAST_MODE_THREAD, &node, &events));
  vcast_config_free(config);
  if (argc == 5) {
    serve(node, argv[1], atoi(argv[3]), argv[4]);
  } else {
    call(node, argv[1]);
  }
  check(vcast_node_close(node));
  vcast_events_free(events);
  vcast_node_free(node);
  return 0;
}

// What the C tests share. Each test runs on loopback, in a group named after its process.
#ifndef HARNESS_H
#define HARNESS_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <vcast.h>

#define PATIENCE INT64_C(60000000000)

#define CHECK(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition))
#define EXPECT(code, call) CHECK((call) == (code))
#define OK(call) EXPECT(VCAST_OK, call)

typedef struct member {
  vcast_node *node;
  vcast_events *events;
  vcast_group *group;
} member;

void fail(const char *file, int line, const char *what);

// The running test's own group name.
const char *group_name(void);

// Uses the transport in VCAST_TEST_TRANSPORT, if that is set.
member open_node(const char *name, vcast_mode mode);
// The same, and joins the test's group.
member start(const char *name, vcast_mode mode, uint32_t founders, uint32_t flags);
void stop(member *self);

// The next event that is neither a warning nor WRITABLE, unless one of those is asked for. It must be of this kind.
const vcast_event *next(member *self, vcast_event_kind kind);

bool holds(vcast_bytes bytes, const char *text);

void test_config(void);
void test_null_pointers(void);
void test_bad_values(void);
void test_wrong_states(void);
void test_error_text(void);
void test_fork(void);
void test_log(void);
void test_claim_and_batch(void);
void test_claimed_batches(void);
void test_back_pressure(void);
void test_watch(void);
void test_descriptor(void);
void test_close_ends_a_wait(void);
void test_close_delivers_or_fails(void);
void test_views_and_state(void);
void test_refusal(void);
void test_exclusion(void);
void test_members_and_eviction(void);
void test_calls(void);
void test_listener(void);
void test_topic_messages_and_gaps(void);
void test_journal(void);
void test_voters(void);
void test_replica(void);

#endif

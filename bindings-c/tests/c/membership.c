// Views, state transfer and departures.
#include "harness.h"

static vcast_state_writer *take_request(member *donor, const char *joiner) {
  const vcast_event *event = next(donor, VCAST_EVENT_STATE_REQUEST);
  vcast_state_writer *writer, *again;
  CHECK(event->member_count == 1 && !strcmp(event->members[0].name, joiner));
  OK(vcast_events_take_writer(donor->events, &writer));
  EXPECT(VCAST_ERROR_STATE, vcast_events_take_writer(donor->events, &again));
  return writer;
}

static void transfer(member *donor, member *joiner) {
  vcast_state_writer *writer = take_request(donor, "b");
  const vcast_event *event;
  char state[16] = "";
  size_t len;
  OK(vcast_state_writer_write(writer, "the state", 9, PATIENCE, &len));
  CHECK(len == 9);
  OK(vcast_state_writer_finish(writer));
  EXPECT(VCAST_ERROR_STATE, vcast_state_writer_finish(writer));
  EXPECT(VCAST_ERROR_STATE, vcast_state_writer_write(writer, "more", 4, 0, &len));
  vcast_state_writer_free(writer);
  while (!(event = next(joiner, VCAST_EVENT_STATE))->state_complete) {
    CHECK(strlen(state) + event->state.len < sizeof state);
    strncat(state, (const char *)event->state.data, event->state.len);
  }
  CHECK(!strcmp(state, "the state"));
}

void test_views_and_state(void) {
  member a = start("a", VCAST_MODE_THREAD, 1, VCAST_JOIN_STATE), b;
  const vcast_view *view = next(&a, VCAST_EVENT_VIEW)->view;
  const uint64_t lineage = view->lineage;
  const vcast_event *event;
  CHECK(view->number == 1 && view->member_count == 1 && !view->state_follows);

  b = start("b", VCAST_MODE_THREAD, 2, VCAST_JOIN_STATE);
  view = next(&b, VCAST_EVENT_VIEW)->view;
  CHECK(view->lineage == lineage && view->number == 2 && view->rank == 1 && view->state_follows);
  CHECK(view->member_count == 2 && !view->members[0].joined && view->members[1].joined);
  event = next(&a, VCAST_EVENT_VIEW);
  CHECK(strstr(event->text, "a, b") && !memcmp(event->view->members[1].incarnation, view->members[1].incarnation, 16));
  transfer(&a, &b);

  OK(vcast_group_send(b.group, VCAST_ORDER_CAUSAL, "bye", 3, PATIENCE, NULL));
  OK(vcast_group_leave(b.group));
  event = next(&a, VCAST_EVENT_MESSAGES);
  CHECK(event->sender_rank == 1 && !strcmp(event->sender->name, "b") && holds(event->messages[0], "bye"));
  view = next(&a, VCAST_EVENT_VIEW)->view;
  CHECK(view->member_count == 1 && view->left_count == 1 && !strcmp(view->left[0].name, "b"));
  next(&b, VCAST_EVENT_MESSAGES);
  event = next(&b, VCAST_EVENT_LEFT);
  CHECK(event->reason == VCAST_REASON_NONE && event->last_stable.sequence == 1);
  stop(&b);
  stop(&a);
}

void test_refusal(void) {
  member first = start("same", VCAST_MODE_THREAD, 1, 0), second;
  const vcast_event *event;
  vcast_result result;
  vcast_reason reason;
  const char *group;
  next(&first, VCAST_EVENT_VIEW);
  second = start("same", VCAST_MODE_THREAD, 2, 0);
  while ((result = vcast_events_recv(second.events, PATIENCE, &event)) == VCAST_OK) {
    CHECK(event->kind == VCAST_EVENT_WARNING);
  }
  CHECK(result == VCAST_ERROR_REFUSED && strstr(vcast_last_error(), "choose another name"));
  OK(vcast_events_refusal(second.events, &group, &reason));
  CHECK(!strcmp(group, group_name()) && reason == VCAST_REASON_NAME_TAKEN);
  stop(&second);
  stop(&first);
}

void test_exclusion(void) {
  member a = start("a", VCAST_MODE_THREAD, 1, VCAST_JOIN_STATE), b;
  const vcast_event *event;
  next(&a, VCAST_EVENT_VIEW);
  b = start("b", VCAST_MODE_THREAD, 2, VCAST_JOIN_STATE);
  next(&a, VCAST_EVENT_VIEW);
  next(&b, VCAST_EVENT_VIEW);
  vcast_state_writer_free(take_request(&a, "b"));
  event = next(&b, VCAST_EVENT_EXCLUDED);
  CHECK(event->reason == VCAST_REASON_DONOR_LOST && strstr(event->text, "discard the partial state"));
  CHECK(next(&b, VCAST_EVENT_VIEW)->view->state_follows);
  stop(&b);
  stop(&a);
}

void test_members_and_eviction(void) {
  member a = start("a", VCAST_MODE_THREAD, 2, 0), b = start("b", VCAST_MODE_THREAD, 2, 0);
  const uint64_t lineage = next(&a, VCAST_EVENT_VIEW)->view->lineage;
  const vcast_membership_info *info;
  vcast_membership *membership;
  next(&b, VCAST_EVENT_VIEW);
  EXPECT(VCAST_ERROR_TIMED_OUT, vcast_node_members(b.node, "no such group", 1000000, &membership));
  OK(vcast_node_members(b.node, group_name(), PATIENCE, &membership));
  OK(vcast_membership_get(membership, &info));
  CHECK(info->lineage == lineage && info->number == 1 && info->has_quorum && info->member_count == 2);
  CHECK(!strcmp(info->members[1]->name, "b") && !strcmp(info->members[1]->version, vcast_version()));
  CHECK(info->members[0]->holds_token && !info->members[1]->holds_token && info->members[0]->voter == -1);
  vcast_membership_free(membership);

  EXPECT(VCAST_ERROR_ARGUMENT, vcast_node_evict(a.node, group_name(), "c", PATIENCE));
  OK(vcast_node_evict(a.node, group_name(), "b", PATIENCE));
  CHECK(next(&a, VCAST_EVENT_VIEW)->view->member_count == 1);
  CHECK(next(&b, VCAST_EVENT_EXCLUDED)->reason == VCAST_REASON_EVICTED);
  CHECK(next(&b, VCAST_EVENT_LEFT)->reason == VCAST_REASON_EVICTED);
  EXPECT(VCAST_ERROR_STATE, vcast_node_evict(b.node, group_name(), "a", PATIENCE));
  stop(&b);
  stop(&a);
}

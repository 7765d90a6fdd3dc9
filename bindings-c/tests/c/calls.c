// Services, clients and listeners.
#include "harness.h"

// Go's runtime aborts at a pointer into the first page, even that of an empty array.
static bool is_real(const void *pointer) { return (uintptr_t)pointer >= 4096; }

void test_calls(void) {
  member server = open_node("server", VCAST_MODE_THREAD), caller = open_node("caller", VCAST_MODE_THREAD);
  vcast_service *service, *client;
  const vcast_event *event;
  vcast_token token;
  uint64_t call;
  OK(vcast_node_serve(server.node, group_name(), 1, VCAST_JOIN_INDEPENDENT, &service));
  OK(vcast_node_connect(caller.node, group_name(), &client));
  next(&server, VCAST_EVENT_VIEW);
  event = next(&caller, VCAST_EVENT_VIEW);
  CHECK(event->view->member_count == 1 && event->view->rank == 1);

  EXPECT(VCAST_ERROR_ARGUMENT, vcast_service_call(client, VCAST_ORDER_TOTAL, "ask", 3, 9, PATIENCE, &call));
  OK(vcast_service_call(client, VCAST_ORDER_SAFE, "ask", 3, VCAST_COLLECT_RESPONSIBLE, PATIENCE, &call));
  event = next(&server, VCAST_EVENT_REQUEST);
  CHECK(holds(event->request->bytes, "ask") && event->request->mine && !event->request->takeover);
  CHECK(!strcmp(event->sender->name, "caller") && !strcmp(event->request->responsible->name, "server"));
  token = event->request->token;
  EXPECT(VCAST_ERROR_STATE, vcast_service_reply(client, &token, "no", 2));
  EXPECT(VCAST_ERROR_NULL, vcast_service_reply(service, NULL, "no", 2));
  OK(vcast_service_reply(service, &token, "done", 4));
  EXPECT(VCAST_ERROR_STATE, vcast_service_reply(service, &token, "again", 5));
  event = next(&caller, VCAST_EVENT_ANSWER);
  CHECK(event->answer->call == call && event->answer->outcome == VCAST_OUTCOME_ANSWERED && event->member_count == 0);
  CHECK(event->answer->reply_count == 1 && holds(event->answer->replies[0], "done"));
  CHECK(!strcmp(event->answer->repliers[0].name, "server"));

  OK(vcast_service_call(client, VCAST_ORDER_TOTAL, NULL, 0, VCAST_COLLECT_ALL, 1000000, NULL));
  event = next(&caller, VCAST_EVENT_ANSWER);
  CHECK(event->answer->outcome == VCAST_OUTCOME_TIMED_OUT && event->member_count == 0 && is_real(event->members));
  event = next(&server, VCAST_EVENT_REQUEST);
  CHECK(event->request->bytes.len == 0 && is_real(event->request->bytes.data));
  CHECK(is_real(event->view->left) && is_real(event->view->voters));

  vcast_pending *pending;
  vcast_service *stray;
  EXPECT(VCAST_ERROR_NULL, vcast_service_ask(client, VCAST_ORDER_SAFE, "ask", 3, VCAST_COLLECT_ALL, PATIENCE, NULL));
  OK(vcast_service_ask(client, VCAST_ORDER_SAFE, "await", 5, VCAST_COLLECT_ALL, PATIENCE, &pending));
  token = next(&server, VCAST_EVENT_REQUEST)->request->token;
  EXPECT(VCAST_ERROR_TIMED_OUT, vcast_pending_wait(pending, 0, &event));
  OK(vcast_service_reply(service, &token, "here", 4));
  for (int time = 0; time < 2; time++) {
    OK(vcast_pending_wait(pending, PATIENCE, &event));
    CHECK(event->kind == VCAST_EVENT_ANSWER && event->answer->outcome == VCAST_OUTCOME_ANSWERED);
    CHECK(event->answer->reply_count == 1 && holds(event->answer->replies[0], "here"));
  }
  vcast_pending_free(pending);

  member lost = open_node("lost", VCAST_MODE_INLINE);
  OK(vcast_node_connect(lost.node, "a-service-that-nobody-runs", &stray));
  OK(vcast_service_ask(stray, VCAST_ORDER_SAFE, "ask", 3, VCAST_COLLECT_FIRST, 1000000, &pending));
  OK(vcast_pending_wait(pending, PATIENCE, &event));
  CHECK(event->answer->outcome == VCAST_OUTCOME_NOT_SENT);
  vcast_pending_free(pending);
  vcast_service_free(stray);
  stop(&lost);

  vcast_ticket ticket;
  uint64_t group_id;
  OK(vcast_service_send_with_ticket(service, VCAST_ORDER_TOTAL, "plain", 5, &ticket));
  OK(vcast_service_wait_stable(service, &ticket, PATIENCE));
  EXPECT(VCAST_ERROR_STATE, vcast_service_wait_stable(client, &ticket, 0));
  OK(vcast_group_id(group_name(), &group_id));
  CHECK(next(&server, VCAST_EVENT_MESSAGES)->group_id == group_id);

  OK(vcast_service_leave(client));
  CHECK(next(&caller, VCAST_EVENT_LEFT)->group_id == group_id);
  vcast_service_free(client);
  vcast_service_free(service);
  stop(&caller);
  stop(&server);
}

void test_listener(void) {
  member host = start("host", VCAST_MODE_THREAD, 1, 0), guest = open_node("guest", VCAST_MODE_THREAD);
  vcast_service *listener;
  OK(vcast_node_listen(guest.node, group_name(), false, &listener));
  next(&guest, VCAST_EVENT_VIEW);
  EXPECT(VCAST_ERROR_STATE, vcast_service_send(listener, VCAST_ORDER_TOTAL, "no", 2));
  OK(vcast_group_send(host.group, VCAST_ORDER_TOTAL, "news", 4, PATIENCE, NULL));
  CHECK(holds(next(&guest, VCAST_EVENT_MESSAGES)->messages[0], "news"));
  stop(&host);
  CHECK(next(&guest, VCAST_EVENT_EXCLUDED)->reason == VCAST_REASON_HOST_LOST);
  vcast_service_free(listener);
  stop(&guest);
}

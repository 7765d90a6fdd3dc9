// The functions that take bytes, with a pointer type that cgo need not check.
//
// Given a void pointer, cgo searches the whole Go object around it for pointers. That is slow, and it panics if the
// bytes are an array in a struct that has any.
#include <vcast.h>

typedef struct sent {
  enum vcast_result result;
  vcast_ticket ticket;
} sent;

static inline sent group_send(vcast_group *group, uint32_t order, const uint8_t *data, size_t len) {
  sent outcome = {0};
  outcome.result = vcast_group_send(group, order, data, len, 0, &outcome.ticket);
  return outcome;
}

static inline sent topic_send(vcast_topic *topic, const uint8_t *data, size_t len) {
  sent outcome = {0};
  outcome.result = vcast_topic_send(topic, data, len, 0, &outcome.ticket);
  return outcome;
}

static inline sent service_send(vcast_service *service, uint32_t order, const uint8_t *data, size_t len) {
  sent outcome = {0};
  outcome.result = vcast_service_send_with_ticket(service, order, data, len, &outcome.ticket);
  return outcome;
}

static inline enum vcast_result service_call(vcast_service *service, uint32_t order, const uint8_t *data, size_t len,
                                             uint32_t collect, int64_t timeout_ns, uint64_t *call) {
  return vcast_service_call(service, order, data, len, collect, timeout_ns, call);
}

static inline enum vcast_result service_reply(vcast_service *service, vcast_token token, const uint8_t *data, size_t len) {
  return vcast_service_reply(service, &token, data, len);
}

static inline enum vcast_result state_write(vcast_state_writer *writer, const uint8_t *data, size_t len, size_t *written) {
  return vcast_state_writer_write(writer, data, len, 0, written);
}

static inline enum vcast_result session_send(vcast_session *session, const uint8_t *data, size_t len, uint64_t *number) {
  return vcast_session_send(session, data, len, number);
}

static inline enum vcast_result session_query(vcast_session *session, const uint8_t *data, size_t len, uint64_t *number) {
  return vcast_session_query(session, data, len, number);
}

static inline enum vcast_result context_reply(vcast_context *context, const uint8_t *data, size_t len) {
  return vcast_context_reply(context, data, len);
}

static inline enum vcast_result context_push(vcast_context *context, uint64_t session, const uint8_t *data, size_t len) {
  return vcast_context_push(context, session, data, len);
}

static inline enum vcast_result context_publish(vcast_context *context, const uint8_t *data, size_t len, uint64_t *number) {
  return vcast_context_publish(context, data, len, number);
}

static inline enum vcast_result context_write(vcast_context *context, const uint8_t *data, size_t len) {
  return vcast_context_write(context, data, len);
}

static inline enum vcast_result context_read(vcast_context *context, uint8_t *data, size_t capacity, size_t *len) {
  return vcast_context_read(context, data, capacity, len);
}

// The C side of the classes Native and Posix. The methods of Native are generated from vcast.h.
#include <errno.h>
#include <jni.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include <vcast.h>

// Packs a failure with the number of its text, so that a virtual thread may move before it asks for that.
static jlong with_errno(vcast_result result) { return result == VCAST_OK ? 0 : (jlong)errno << 32 | result; }

#include "native.inc"

JNIEXPORT jlong Java_vcast_Posix_addressOf(JNIEnv *env, jclass type, jobject buffer) {
  return (jlong)(*env)->GetDirectBufferAddress(env, buffer);
}

JNIEXPORT void Java_vcast_Posix_copy(JNIEnv *env, jclass type, jlong to, jlong from, jlong length) {
  if (length > 0) memcpy((void *)to, (const void *)from, length);
}

JNIEXPORT void Java_vcast_Posix_copyToArray(JNIEnv *env, jclass type, jbyteArray to, jlong from) {
  (*env)->SetByteArrayRegion(env, to, 0, (*env)->GetArrayLength(env, to), (const jbyte *)from);
}

JNIEXPORT jint Java_vcast_Posix_strlen(JNIEnv *env, jclass type, jlong string) { return strlen((const char *)string); }

JNIEXPORT jint Java_vcast_Posix_socketPair(JNIEnv *env, jclass type, jlong ends) {
  return socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, (int *)ends) == 0 ? 0 : errno;
}

JNIEXPORT jint Java_vcast_Posix_awaitAndRead(JNIEnv *env, jclass type, jint fd, jlong to, jint capacity) {
  struct pollfd watched = {.fd = fd, .events = POLLIN};
  poll(&watched, 1, -1);
  return read(fd, (void *)to, capacity);
}

JNIEXPORT void Java_vcast_Posix_await(JNIEnv *env, jclass type, jint fd) {
  struct pollfd watched = {.fd = fd, .events = POLLIN};
  poll(&watched, 1, -1);
}

typedef struct upcall {
  JNIEnv *env;
  jobject target;
  jmethodID method;
} upcall;

static upcall upcall_to(JNIEnv *env, jobject target) {
  return (upcall){env, target, (*env)->GetMethodID(env, (*env)->GetObjectClass(env, target), "call", "(JJ)I")};
}

static int call_java(void *user, vcast_context *context, const vcast_input *input) {
  const upcall *call = user;
  JNIEnv *env = call->env;
  // An exception that is pending, such as a stack overflow, is thrown when the native method returns.
  if ((*env)->ExceptionCheck(env)) return 1;
  const jint status = (*env)->CallIntMethod(env, call->target, call->method, (jlong)context, (jlong)input);
  return (*env)->ExceptionCheck(env) ? 1 : status;
}

JNIEXPORT jlong Java_vcast_MachineCall_step(JNIEnv *env, jobject self, jlong replica, jlong timeout) {
  upcall call = upcall_to(env, self);
  return with_errno(vcast_replica_step((vcast_replica *)replica, call_java, &call, timeout));
}

JNIEXPORT jlong Java_vcast_MachineCall_replay(JNIEnv *env, jobject self, jlong directory, jlong until, jlong index,
                                              jlong diverged_at) {
  upcall call = upcall_to(env, self);
  return with_errno(
      vcast_replay((const char *)directory, until, call_java, &call, (uint64_t *)index, (uint64_t *)diverged_at));
}

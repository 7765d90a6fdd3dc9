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

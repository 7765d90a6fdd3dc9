// The contents of payload.rs, for the callers in C.
#pragma once

#include <endian.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define STEP UINT64_C(0x9e3779b97f4a7c15)
#define BLOCK 64

static inline uint64_t seed(size_t sender, uint64_t number) {
  return (number ^ (uint64_t)sender << 56) * STEP + sender * 101;
}

static inline uint64_t hash_order(uint64_t hash, uint64_t value) { return ((hash << 23 | hash >> 41) ^ value) * STEP; }

static inline void write_words(uint8_t *bytes, size_t len, uint64_t value) {
  for (size_t i = 0; i < len / 8; i++, value += STEP) {
    const uint64_t word = htole64(value);
    memcpy(bytes + 8 * i, &word, 8);
  }
  for (size_t i = len / 8 * 8; i < len; i++, value >>= 8) bytes[i] = (uint8_t)value;
}

static inline bool words_match(const uint8_t *bytes, size_t len, uint64_t value) {
  uint64_t difference = 0;
  for (size_t i = 0; i < len / 8; i++, value += STEP) {
    uint64_t word;
    memcpy(&word, bytes + 8 * i, 8);
    difference |= le64toh(word) ^ value;
  }
  for (size_t i = len / 8 * 8; i < len; i++, value >>= 8) difference |= bytes[i] ^ (uint8_t)value;
  return difference == 0;
}

static inline void write_payload(uint8_t *bytes, size_t len, uint64_t value) {
  for (; len >= BLOCK; len -= BLOCK, bytes += BLOCK, value += BLOCK / 8 * STEP) write_words(bytes, BLOCK, value);
  if (len > 0) write_words(bytes, len, value);
}

static inline bool payload_matches(const uint8_t *bytes, size_t len, uint64_t value) {
  for (; len >= BLOCK; len -= BLOCK, bytes += BLOCK, value += BLOCK / 8 * STEP) {
    if (!words_match(bytes, BLOCK, value)) return false;
  }
  return len == 0 || words_match(bytes, len, value);
}

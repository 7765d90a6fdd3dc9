// What is set before a node opens.
#pragma once

#include "handle.hpp"
#include "values.hpp"

namespace vcast {

/// A node's settings, as in docs/configuration.md. With the defaults, no packet leaves the machine.
class Config {
public:
  Config() : Config(Handle::make(vcast_config_free, vcast_config_new)) {}

  static Config from_toml(const std::string &toml) {
    return Config(Handle::make(vcast_config_free, vcast_config_from_toml, detail::c_string(toml)));
  }

  static Config load(const std::string &path) {
    return Config(Handle::make(vcast_config_free, vcast_config_load, detail::c_string(path)));
  }

  /// Changes one setting, given as plain text: "4 MiB", "700ms", "true", "a,b:27500".
  Config &set(const std::string &key, const std::string &value) {
    detail::check(handle_.call(vcast_config_set, detail::c_string(key), detail::c_string(value)));
    return *this;
  }

  Config &set(const std::string &key, std::chrono::nanoseconds value) {
    return set(key, std::to_string(value.count()) + "ns");
  }

private:
  friend class Node;
  using Handle = detail::Handle<vcast_config>;

  explicit Config(Handle handle) : handle_(std::move(handle)) {}

  Handle handle_;
};

/// Writes a new random cluster key to a new file that only its owner can read. Never overwrites.
inline void create_key_file(const std::string &path) { detail::check(vcast_key_file_create(detail::c_string(path))); }

/// Writes the log of all nodes to a descriptor, which should not block. Without this, the library is silent.
inline void log_to(int fd, LogLevel max_level = LogLevel::info) {
  detail::check(vcast_set_log_fd(fd, detail::number(max_level)));
}

} // namespace vcast

#pragma once

#include <mutex>

#include "remote/protocol.h"

namespace edgewise::remote {

/// The files on the device, in the current folder. Several runners may share it: each holds a lock
/// on the files that it uses, and the others go, oldest first, when room is needed.
class Store {
 public:
  /// Throws unless the folder is one that Edgewise has made. `runner` is this program's file.
  explicit Store(const std::string& runner);

  void set_limit(int64_t bytes);

  /// True if the file is there and whole. Otherwise add() and finish() are to follow.
  bool offer(const Name& name, int64_t size);
  /// A failure waits for finish().
  void add(std::string_view piece);
  void finish();

  /// Reads a file that was offered, and no longer holds it.
  Bytes take(const Name& name);

  /// Drops an unfinished file, meets the limit, and ends the process. Any thread may call it.
  [[noreturn]] void close_and_exit(int status);

 private:
  /// A descriptor with a lock on its file.
  class Lock {
   public:
    Lock(const std::filesystem::path& path, int operation);
    Lock(const Lock&) = delete;
    Lock& operator=(const Lock&) = delete;
    ~Lock();

    int descriptor;
    bool is_contended;
  };

  bool hold_if_whole(const Name& name);
  void hold(const Name& name);
  void make_room(int64_t size);

  std::mutex mutex_;
  int64_t limit_ = INT64_MAX;
  std::optional<Lock> runner_;
  std::map<Name, Lock> held_;

  Name incoming_name_;
  std::optional<AtomicFile> incoming_;
  ContentName received_;
  std::string failure_;
};

/// Reads the file in pieces, so that it does not count towards the peak of memory.
Name content_name_of(const std::filesystem::path& path);

}  // namespace edgewise::remote

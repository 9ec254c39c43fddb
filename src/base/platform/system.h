// What the operating system knows of this process, its user and its machine.
#pragma once

#include <ctime>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace edgewise::platform {

#ifdef _WIN32
inline constexpr bool kIsWindows = true;
#else
inline constexpr bool kIsWindows = false;
#endif
#ifdef __APPLE__
inline constexpr bool kIsApple = true;
#else
inline constexpr bool kIsApple = false;
#endif

/// A forked child has another.
int process_id();
void call_in_forked_children(void (*function)());

/// The program by the path that started it, which for Python is inside its virtual environment,
/// and then with links resolved. Either is left out where it is unknown.
std::vector<std::filesystem::path> program_files();

/// Where the user's programs keep their caches. Empty if there is no such place.
std::filesystem::path user_cache_folder();
std::filesystem::path temporary_folder();

/// Sets a variable of the environment, unless it has a value.
void set_default_variable(const char* name, const char* value);

std::tm local_time(std::time_t time);

/// Empty if the system does not say.
std::string processor_name();

/// Whatever `work` prints to standard output goes to standard error. It must not throw.
void with_output_as_errors(const std::function<void()>& work);

/// A copy of this process, which calls one function and exits. Windows cannot make one.
class Fork {
 public:
  /// What the child prints goes to the file `output`. Its crashes leave no core dump. Throws a
  /// SystemError if it cannot be started.
  Fork(const std::filesystem::path& output, const std::function<void()>& work);

  /// Waits for its end, and describes that as a failure, such as "it crashed (Aborted)".
  std::string wait() const;

 private:
  int child_ = 0;
};

}  // namespace edgewise::platform

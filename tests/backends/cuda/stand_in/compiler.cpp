// NVRTC. A "cubin" is the path of a shared library, and those stay in the build folder.
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <mutex>
#include <sstream>

#include "stand_in.h"

namespace stand_in {
namespace {

struct Compilation {
  std::string source;
  std::string log;
  std::string cubin;
};

Compilation& compilation(Object program) { return *static_cast<Compilation*>(program); }

std::string contents_of(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

std::string shell_word(const std::string& word) {
  std::string result = " '";
  for (const char c : word) result += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return result + "' ";
}

Status measure(const std::string& text, size_t* size) { return *size = text.size() + 1, 0; }
Status hand_out(const std::string& text, char* to) { return to[text.copy(to, text.size())] = 0, 0; }

}  // namespace

Status nvrtcVersion(int* major, int* minor) { return *major = 0, *minor = 1, 0; }

Status nvrtcCreateProgram(Object* program, const char* source, const char* name, int /*headers*/,
                          const char* const*, const char* const*) {
  std::ostringstream whole;
  whole << "#define EMULATED_KERNEL\n"
        << contents_of(EMULATION_HEADER) << source << "extern \"C\" const Signature signature_of_"
        << name << " = signature_of<" << name << ">(" << name << ", kMostThreads);\n";
  *program = new Compilation{whole.str()};
  return 0;
}

Status nvrtcDestroyProgram(Object* program) { return delete &compilation(*program), 0; }

Status nvrtcCompileProgram(Object program, int /*count*/, const char* const* /*options*/) {
  namespace fs = std::filesystem;
  constexpr Status kCompilationError = 6;
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  count("compilations");
  Compilation& own = compilation(program);
  if (has_fault("no_compiler")) return own.log = "the compiler is out of order", kCompilationError;

  const fs::path folder = fs::path(OWN_FILE).parent_path() / "kernels";
  own.cubin = folder / (std::to_string(std::hash<std::string>()(own.source)) + ".so");
  if (fs::exists(own.cubin)) return 0;
  fs::create_directories(folder);
  const std::string draft = folder / ("draft-" + std::to_string(getpid()));
  std::ofstream(draft + ".cc") << own.source;
  const std::string command =
      shell_word(HOST_COMPILER) +
      "-std=c++17 -O1 -w -fPIC -fno-strict-aliasing -fno-exceptions -pipe -shared -nostdlib -o" +
      shell_word(draft) + shell_word(draft + ".cc") + shell_word(OWN_FILE) + "-lm 2>" +
      shell_word(draft + ".log");
  const int status = std::system(command.c_str());  // NOLINT(bugprone-command-processor)
  own.log = contents_of(draft + ".log");
  for (const char* extension : {".cc", ".log"}) fs::remove(draft + extension);
  if (status != 0) return kCompilationError;
  fs::rename(draft, own.cubin);
  return 0;
}

Status nvrtcGetProgramLogSize(Object program, size_t* size) {
  return measure(compilation(program).log, size);
}
Status nvrtcGetProgramLog(Object program, char* to) {
  return hand_out(compilation(program).log, to);
}
Status nvrtcGetCUBINSize(Object program, size_t* size) {
  return measure(compilation(program).cubin, size);
}
Status nvrtcGetCUBIN(Object program, char* to) { return hand_out(compilation(program).cubin, to); }

}  // namespace stand_in

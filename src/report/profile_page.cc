#include "report/profile_report.h"

namespace edgewise {
namespace {

/// The files of page/, joined by the build.
constexpr char kPage[] =
#include "page.inc"
    ;

}  // namespace

std::string report_page(const Profile& profile) {
  // Only '<' can end a script element or open a comment in it, and JSON has it only in strings.
  std::string data;
  for (const char c : report_json(profile)) c == '<' ? data += "\\u003c" : data += c;
  constexpr std::string_view kMark = "{{report}}";
  std::string page = kPage;
  return page.replace(page.find(kMark), kMark.size(), data);
}

}  // namespace edgewise

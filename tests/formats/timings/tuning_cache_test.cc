#include "formats/timings/tuning_cache.h"

#include "formats/data/file_testing.h"

namespace edgewise {
namespace {

TuningCache example() { return {{"a", {{"x", 1.0 / 3}, {"y", 12345}}}, {"b", {{"race", 1e-9}}}}; }

TEST(TuningCache, RoundTrips) {
  EXPECT_EQ(parse_tuning_cache(to_json(example())), example());
  EXPECT_TRUE(parse_tuning_cache(to_json(TuningCache())).empty());
}

TEST(TuningCache, IsRefusedOrUnharmedWhicheverByteChanges) {
  const std::string text = to_json(example());
  for (size_t i = 0; i + 1 < text.size(); ++i) {
    EXPECT_TRUE(is_refused("truncated", [&] { parse_tuning_cache(text.substr(0, i)); })) << i;
    for (int bit = 0; bit < 8; ++bit) {
      std::string damaged = text;
      damaged[i] = static_cast<char>(damaged[i] ^ (1 << bit));
      TuningCache read;
      EXPECT_TRUE(is_refused("", [&] { read = parse_tuning_cache(damaged); }) || read == example())
          << damaged;
    }
  }
}

TEST(TuningCache, HoldsOnlyPositiveTimes) {
  const std::string text = to_json(TuningCache{{"a", {{"x", -1}}}});
  EXPECT_TRUE(is_refused("other than times", [&] { parse_tuning_cache(text); }));
  EXPECT_THROW(parse_tuning_cache(text), InputError);
  EXPECT_THROW(parse_tuning_cache("{"), InputError);
}

}  // namespace
}  // namespace edgewise

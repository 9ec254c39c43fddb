#include "formats/encodings/encodings.h"

#include <gmock/gmock.h>

#include "support/folder.h"

namespace edgewise::testing {
namespace {

Encodings read(std::string_view text) {
  const Folder folder;
  folder.write("e.json", text);
  return read_encodings(folder / "e.json");
}

Encoding old_style(const std::string& fields) {
  return read(R"({"activation_encodings": {"x": [{"bitwidth": 8, )" + fields + "}]}}")
      .activations.at("x");
}

Encoding activation() { return {8, false, false, {0.5}, {10}}; }
Encoding weights() { return {4, false, true, {0.25, 2}, {8, 8}}; }

TEST(Encodings, ComeBackAsTheyWereWritten) {
  const Encodings encodings = {{{"x", activation()}, {"größe", {16, true}}},
                               {{"w", weights()}, {"b", {32, false, true, {1e-9}, {1LL << 31}}}}};
  const Folder folder;
  write_encodings(folder / "e.json", encodings);
  EXPECT_EQ(read_encodings(folder / "e.json"), encodings);
  EXPECT_THAT(folder.read("e.json"), ::testing::HasSubstr(R"("offset": -10)"));
}

TEST(Encodings, TakeTheSignOfAnOldOffsetFromTheRange) {
  EXPECT_EQ(old_style(R"("min": -5, "max": 122.5, "scale": 0.5, "offset": -10)"), activation());
  EXPECT_EQ(old_style(R"("min": -5, "max": 122.5, "scale": 0.5, "offset": 10)"), activation());
  EXPECT_EQ(old_style(R"("min": -64, "max": 63.5, "scale": 0.5, "offset": 0)").zero_points[0], 128);
}

TEST(Encodings, DeriveAScaleFromARange) {
  EXPECT_EQ(old_style(R"("min": -5, "max": 122.5)"), activation());
  EXPECT_EQ(old_style(R"("min": 3, "max": 255)"), (Encoding{8, false, false, {1}, {0}}));
  EXPECT_EQ(old_style(R"("min": -1, "max": 254, "is_symmetric": "True")"),
            (Encoding{8, false, true, {2}, {128}}));
}

TEST(Encodings, AreReadInVersionOne) {
  EXPECT_EQ(read(R"({"version": "1.0.0",
      "activation_encodings": [
        {"name": "x", "dtype": "INT", "bw": 8, "is_sym": false, "scale": [0.5], "offset": [-10.0]},
        {"name": "y", "dtype": "FLOAT", "bw": 16}],
      "param_encodings": [
        {"name": "w", "dtype": "INT", "bw": 4, "is_sym": true, "scale": [0.25, 2],
         "offset": [-8, -8]}]})"),
            (Encodings{{{"x", activation()}, {"y", {16, true}}}, {{"w", weights()}}}));
}

TEST(Encodings, AreReadInVersionTwo) {
  EXPECT_EQ(read(R"({"version": "2.0.0", "encodings": [
      {"name": "x", "output_dtype": "int8", "y_scale": 0.5, "y_zero_point": -118},
      {"name": "w", "output_dtype": "int4", "y_scale": [0.25, 2], "axis": 0}]})"),
            (Encodings{{{"x", activation()}}, {{"x", activation()}, {"w", weights()}}}));
}

TEST(Encodings, NameWhatIsWrong) {
  const std::pair<const char*, const char*> cases[] = {
      {"{\n\"encodings\": [,", "not valid JSON at line 2"},
      {"// \"]]]\n/* ] */ [[[[[[[[[[[[[[[[[", "nested too deeply"},
      {R"({"[[[[[[[[\"[[[[[[[[[[[[[[[[[": 1})", "it has no \"activation_encodings\""},
      {"[1]", "it has no \"activation_encodings\""},
      {R"({"encodings": [3]})", "has no \"name\""},
      {R"({"encodings": [{"name": "w", "block_size": 32}]})", "'w': it has a scale for each block"},
      {R"({"encodings": [{"name": "w", "output_dtype": "int8", "y_scale": 0}]})", "scale 0 is out"},
      {R"({"param_encodings": {"w": [{"min": 0, "max": 1}]}})", "'w': \"bitwidth\" is missing"},
      {R"({"param_encodings": {"w": [{"bitwidth": 8, "min": -50, "scale": 1, "offset": -9}]}})",
       "does not agree"},
  };
  for (const auto& [text, message] : cases) {
    EXPECT_THAT([text = text] { read(text); },
                ::testing::ThrowsMessage<InputError>(::testing::HasSubstr(message)));
  }
}

}  // namespace
}  // namespace edgewise::testing

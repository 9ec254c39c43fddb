#include "remote/channel.h"

#include <gmock/gmock.h>

#include <random>

#include "remote/protocol.h"

namespace edgewise::remote {
namespace {

/// It reads what it has written.
class Loopback final : public Channel {
 public:
  using Channel::Channel;

  std::string wire;

 private:
  void write(std::string_view bytes) override { wire += bytes; }
  std::string read(size_t count) override {
    require(count <= wire.size(), "it would wait for ever");
    std::string bytes = wire.substr(0, count);
    wire.erase(0, count);
    return bytes;
  }
};

std::string noise(size_t size) {
  std::minstd_rand random;
  std::string bytes(size, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  return bytes;
}

TEST(Channel, WritesTheBase64OfRfc4648) {
  EXPECT_EQ(to_base64(""), "");
  EXPECT_EQ(to_base64("f"), "Zg==");
  EXPECT_EQ(to_base64("fo"), "Zm8=");
  EXPECT_EQ(to_base64("foobar"), "Zm9vYmFy");
  EXPECT_EQ(to_base64("\xfb\xff\xfe"), "+//+");
}

TEST(Channel, CarriesFramesOfAnySize) {
  for (const bool is_text : {false, true}) {
    Loopback channel(is_text);
    const std::array<size_t, 7> sizes = {0, 1, 2, 3, 3 << 16, (3 << 16) + 1, 500'000};
    for (const size_t size : sizes) channel.send(Frame::kNotice, noise(size));
    EXPECT_EQ(channel.wire.find_first_of("\r\n\x1a") == std::string::npos, is_text);
    for (const size_t size : sizes) {
      const Frame frame = channel.receive();
      EXPECT_EQ(frame.kind, Frame::kNotice);
      EXPECT_TRUE(frame.payload == noise(size)) << size;
    }
    EXPECT_EQ(channel.wire, "");
  }
}

TEST(Channel, NoticesAStrayByteAnywhere) {
  Loopback whole(false);
  whole.send(Frame::kReply, noise(20));
  for (size_t place = 0; place < whole.wire.size(); ++place) {
    Loopback channel(false);
    channel.wire = std::string(whole.wire).insert(place, "!");
    EXPECT_THROW(channel.receive(), DeviceError) << place;
  }
}

TEST(Message, IsReadAsItWasWrittenOrRefused) {
  const SessionOptions options{.runtimes = {"gpu", "cpu"},
                               .threads = 3,
                               .shapes = {{"x", {1, kDynamic}}, {"", {}}},
                               .seed = UINT64_MAX,
                               .precision = CpuPrecision::kFast};
  const std::string bytes = MessageWriter(options).bytes;
  const auto read = MessageReader(bytes).read<SessionOptions>();
  EXPECT_TRUE(Members<SessionOptions>::of(read) == Members<SessionOptions>::of(options));
  for (size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_THROW(MessageReader(std::string_view(bytes).substr(0, size)).read<SessionOptions>(),
                 DeviceError);
  }
}

TEST(PackedTensors, RefusesShapesThatItsElementsDoNotFill) {
  const std::vector<int64_t> values = {1, 2, 3}, shape = {3};
  const TensorView tensor{"x", DType::kInt64, shape, values.data()};
  PackedTensors packed(HostedSession::Stream{{tensor}, {tensor}});
  const Bytes memory = aligned_copy(packed.elements);
  EXPECT_EQ(static_cast<const int64_t*>(packed.views(memory)[1][0].data)[2], 3);
  packed.infos[1][0].shape = {4};
  EXPECT_THROW(packed.views(memory), DeviceError);
}

}  // namespace
}  // namespace edgewise::remote

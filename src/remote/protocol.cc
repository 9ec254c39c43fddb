#include "remote/protocol.h"

#include "base/checksum.h"
#include "base/pages.h"
#include "edgewise/edgewise.h"
#include "program/device.h"

namespace edgewise::remote {
namespace {

enum class ErrorKind : uint8_t { kUnsupported, kInvalidModel, kInput, kDevice, kOther };

}  // namespace

ContentName::ContentName(std::string_view contents) {
  for (size_t start = 0; start < contents.size(); start += kPieceBytes)
    add(contents.substr(start, kPieceBytes));
}

void ContentName::add(std::string_view piece) {
  checksums_ += to_hex(checksum(piece));
  size_ += piece.size();
}

std::string ContentName::text() const {
  return fmt::format("{}-{}", to_hex(checksum(checksums_)), size_);
}

std::string runner_identity(std::string_view content_name) {
  return fmt::format("{} of release {}, protocol {}", content_name, version(), kProtocol);
}

PackedTensors::PackedTensors(const HostedSession::Stream& stream) {
  for (const std::vector<TensorView>& tensors : stream) {
    infos.emplace_back();
    for (const TensorView& tensor : tensors) {
      const TensorInfo& info = infos.back().emplace_back(TensorInfo{
          std::string(tensor.name), tensor.dtype, {tensor.shape.begin(), tensor.shape.end()}});
      elements.resize(round_up(std::ssize(elements), kAlignment));
      elements.append(static_cast<const char*>(tensor.data),
                      element_count(info.shape) * size_of(info.dtype));
    }
  }
}

HostedSession::Stream PackedTensors::views(const Bytes& memory) const {
  HostedSession::Stream stream;
  int64_t end = 0;
  for (const std::vector<TensorInfo>& tensors : infos) {
    stream.emplace_back();
    for (const auto& [name, dtype, shape] : tensors) {
      require<DeviceError>(dtype_from_code(static_cast<int64_t>(dtype)).has_value(),
                           "a tensor has an unknown type");
      const int64_t start = round_up(end, kAlignment);
      const size_t bytes = element_count(shape) * size_of(dtype);
      require<DeviceError>(memory.contains(start, bytes), "a tensor is cut short");
      stream.back().push_back({name, dtype, shape, memory.data.get() + start});
      end = start + static_cast<int64_t>(bytes);
    }
  }
  return stream;
}

Bytes aligned_copy(std::string_view bytes) {
  const std::shared_ptr<std::byte> copy = allocate_pages(std::ssize(bytes));
  bytes.copy(reinterpret_cast<char*>(copy.get()), bytes.size());
  return {copy, bytes.size()};
}

std::string encode_current_error() {
  const auto encoded = [](ErrorKind kind, std::string_view text) {
    return MessageWriter(kind, text).bytes;
  };
  try {
    throw;
  } catch (const UnsupportedError& error) {
    return encoded(ErrorKind::kUnsupported, error.what());
  } catch (const InvalidModelError& error) {
    return encoded(ErrorKind::kInvalidModel, error.what());
  } catch (const InputError& error) {
    return encoded(ErrorKind::kInput, error.what());
  } catch (const DeviceError& error) {
    return encoded(ErrorKind::kDevice, error.what());
  } catch (const DeviceFailure& error) {
    return encoded(ErrorKind::kDevice,
                   fmt::format("runtime '{}' failed: {}", error.runtime(), error.what()));
  } catch (const std::bad_alloc&) {
    return encoded(ErrorKind::kOther, "out of memory");
  } catch (const std::exception& error) {
    return encoded(ErrorKind::kOther, error.what());
  }
}

void throw_encoded_error(std::string_view payload,
                         const std::function<std::string(std::string)>& reword) {
  const auto [kind, original] = MessageReader(payload).read<std::tuple<ErrorKind, std::string>>();
  const std::string text = reword(original);
  if (kind == ErrorKind::kUnsupported) throw UnsupportedError(text);
  if (kind == ErrorKind::kInvalidModel) throw InvalidModelError(text);
  if (kind == ErrorKind::kInput) throw InputError(text);
  if (kind == ErrorKind::kDevice) throw DeviceError(text);
  throw SystemError(text);
}

}  // namespace edgewise::remote

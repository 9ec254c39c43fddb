#include <algorithm>
#include <array>

#include "backends/cpu/backend.h"
#include "base/checksum.h"
#include "exec/executor.h"
#include "exec/specialize.h"
#include "formats/container/container.h"
#include "fuzz/targets.h"

namespace edgewise::fuzz {
namespace {

/// Finds the sections' records by their look, since the metadata around them may be broken.
void mend_section_checksums(std::string_view weights, std::span<char> metadata) {
  struct {
    uint64_t offset, size, checksum;
  } record{};
  for (size_t at = 0; at + sizeof record <= metadata.size(); at += alignof(uint64_t)) {
    std::memcpy(&record, &metadata[at], sizeof record);
    if (record.offset == 0 || record.offset % kAlignment != 0 || record.offset > weights.size() ||
        record.size > weights.size() - record.offset || record.checksum >> 48 == 0) {
      continue;
    }
    record.checksum = checksum(weights.substr(record.offset, record.size));
    std::memcpy(&metadata[at], &record, sizeof record);
  }
}

/// As if a faulty writer had made the file. Otherwise a change gets no further than a checksum.
void mend_checksums(std::span<char> file) {
  container::Header header;
  if (file.size() < sizeof header) return;
  std::memcpy(&header, file.data(), sizeof header);
  if (header.metadata_offset < sizeof header || header.metadata_offset > file.size()) return;
  const std::span metadata = file.subspan(header.metadata_offset);
  mend_section_checksums({file.data(), header.metadata_offset}, metadata);
  header.metadata_size = metadata.size();
  header.metadata_checksum = checksum(std::as_bytes(metadata));
  std::memcpy(file.data(), &header, sizeof header);
}

bool is_quick(const Program& program) {
  constexpr int64_t kMost = 1 << 12;
  const auto is_small = [](const Operand& operand) { return operand.type.count() <= kMost; };
  return std::ranges::all_of(program.steps, [&](const Step& step) {
    return step.tiles <= 16 && std::ranges::all_of(step.inputs, is_small) &&
           std::ranges::all_of(step.outputs, is_small);
  });
}

/// Buffers of the exact size, which `keep` keeps alive.
std::vector<void*> buffers_for(std::span<const TensorInfo> ports, std::vector<Tensor>& keep) {
  std::vector<void*> buffers;
  buffers.reserve(ports.size());
  for (const TensorInfo& port : ports)
    buffers.push_back(keep.emplace_back(type_of(port)).ref().data);
  return buffers;
}

void load_and_run(Program stored) {
  const cpu::CpuBackend backend(cpu::find_isa(stored.target.cpu));
  TransformedWeights made;
  transform_weights(stored, backend, made);
  const Program program = at_typical_sizes(stored, backend);
  ThreadPool pool(1);
  Executor executor(program, backend, pool);
  if (!is_quick(program)) return;
  std::vector<Tensor> tensors;
  const std::vector<void*> inputs = buffers_for(program.inputs, tensors);
  executor.run(inputs, buffers_for(program.outputs, tensors));
}

}  // namespace

void container_file(std::string_view file) {
  std::string mended(file);
  mend_checksums(mended);
  const container::Reader reader(as_mapped(mended));
  if (reader.has_source()) reader.source_files();
  // A session that finds its plan never verifies the graph, so that comes last.
  for (size_t i = 0; i < reader.plans().size(); ++i) load_and_run(reader.program(i));
  verify(reader.graph());
}

}  // namespace edgewise::fuzz

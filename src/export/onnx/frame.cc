#include "export/onnx/frame.h"

namespace edgewise::onnx {
namespace {

using Moves = std::vector<Move>;

Move transpose_of(const Shape& shape, const Dims& order) {
  return {Move::Kind::kTranspose, permuted(shape, order), order};
}
Move to_stored(const Shape& image) {
  return transpose_of(image, channels_last_order(image.size()));
}
Move from_stored(const Shape& image) {
  return transpose_of(to_stored(image).shape, inverse_permutation(to_stored(image).order));
}

/// `moves`, with a transpose for each end that is an image. Unless `all` are wanted, one that moves
/// only axes of one element is left out.
Moves around(Moves moves, const Frame& from, const Shape& to, bool to_image, bool all) {
  const auto counts = [&](const Shape& image) {
    return all || !Layout::channels_last(image).is_identity();
  };
  if (from.is_image && counts(from.shape)) moves.insert(moves.begin(), to_stored(from.shape));
  if (to_image && counts(to)) moves.push_back(from_stored(to));
  return moves;
}

/// In the axes that the model has. The reader's transposes pass through slices and broadcasts.
std::optional<Route> direct_route(const Frame& from, const Shape& to, bool to_image, size_t rank) {
  const std::optional<Moves> moves = view_as_moves(from.shape, from.layout, to, rank);
  if (!moves) return std::nullopt;
  const bool cancel = from.is_image && to_image && std::ranges::all_of(*moves, [](const Move& m) {
                        return m.kind == Move::Kind::kSlice || m.kind == Move::Kind::kExpand;
                      });
  return Route{*moves, cancel ? *moves : around(*moves, from, to, to_image, false)};
}

/// In the axes that the reader has, between transposes that undo its own.
std::optional<Route> stored_route(const Frame& from, const Shape& to, bool to_image, size_t rank) {
  const std::optional<Frame> source = from.stored();
  const Dims order = to_image ? channels_last_order(to.size()) : all_axes(to.size());
  const auto view = source ? source->layout.through(Layout::transpose(to, order)) : std::nullopt;
  const auto moves =
      view ? view_as_moves(source->shape, *view, permuted(to, order), rank) : std::nullopt;
  if (!moves) return std::nullopt;
  return Route{around(*moves, from, to, to_image, true), *moves};
}

std::pair<int64_t, size_t> effort(const Route& route) {
  return {std::ranges::count(route.executed, Move::Kind::kTranspose, &Move::kind),
          route.written.size()};
}

}  // namespace

std::optional<Frame> Frame::stored() const {
  if (!is_image) return *this;
  const std::optional<Layout> places = Layout::channels_last(shape).through(layout);
  return places ? std::optional(Frame{to_stored(shape).shape, *places}) : std::nullopt;
}

std::optional<Frame> Frame::as_image() const {
  if (is_image) return *this;
  const Dims order = channels_last_order(shape.size());
  const Shape image = permuted(shape, inverse_permutation(order));
  const std::optional<Layout> places = Layout::transpose(image, order).through(layout);
  return places ? std::optional(Frame{image, *places, true}) : std::nullopt;
}

std::optional<Route> find_route(const Frame& from, const Shape& to, bool to_image,
                                size_t max_rank) {
  std::optional<Route> direct = direct_route(from, to, to_image, max_rank);
  if (!from.is_image && !to_image) return direct;
  std::optional<Route> other = stored_route(from, to, to_image, max_rank);
  return other && (!direct || effort(*other) < effort(*direct)) ? other : direct;
}

Frame narrowed(const Layout& places, const Frame& frame) {
  Frame whole{frame.shape, frame.layout.inverse(), frame.is_image};
  const std::optional<Layout> seen = places.through(whole.layout);
  const std::optional<Dims> strides = seen ? seen->strides(frame.shape) : std::nullopt;
  if (!strides) return whole;

  Shape narrow = frame.shape;
  for (size_t axis = 0; axis < narrow.size(); ++axis) {
    if ((*strides)[axis] == 0) narrow[axis] = 1;
  }
  const auto corner = whole.layout.through(Layout::strided(narrow, row_major_strides(frame.shape)));
  return corner ? Frame{narrow, *corner, frame.is_image} : whole;
}

}  // namespace edgewise::onnx

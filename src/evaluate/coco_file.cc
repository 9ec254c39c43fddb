// The JSON of COCO's object detection task.
#include <set>

#include "edgewise/image.h"
#include "evaluate/truth.h"
#include "formats/timings/json.h"

namespace edgewise::evaluation {
namespace {

const Json& member(const Json& object, const char* name) {
  require<InputError>(object.is_object() && object.contains(name), "it has no \"{}\"", name);
  return object[name];
}

int64_t whole_member(const Json& object, const char* name, int64_t least, int64_t most) {
  const Json& value = member(object, name);
  require<InputError>(value.is_number() && value >= least && value <= most &&
                          value.get<double>() == value.get<int64_t>(),
                      "its \"{}\" is {}, and no whole number from {} to {}", name, dump(value),
                      least, most);
  return value.get<int64_t>();
}

/// Calls `body` with each item of the list `name`. Errors count them from 1.
void for_each_in(const Json& root, const char* name, const std::function<void(const Json&)>& body) {
  require<InputError>(root.is_object() && root.contains(name) && root[name].is_array(),
                      "it has no list \"{}\"; COCO's JSON has images, annotations and categories",
                      name);
  for (size_t number = 0; const Json& item : root[name]) {
    in_context(fmt::format("item {} of \"{}\"", ++number, name), [&] { body(item); });
  }
}

Box box_of(const Json& annotation) {
  const Json& box = member(annotation, "bbox");
  require<InputError>(box.is_array() && box.size() == 4 &&
                          std::all_of(box.begin(), box.end(), std::mem_fn(&Json::is_number)) &&
                          box[2] >= 0 && box[3] >= 0,
                      "its \"bbox\" is not [x, y, width, height]");
  const auto [x, y, width, height] = box.get<std::array<float, 4>>();
  return {x, y, x + width, y + height};
}

}  // namespace

TruthTable parse_coco(std::string_view text) {
  check_json_depth(text);
  const Json root = Json::parse(text, nullptr, false);
  require<InputError>(!root.is_discarded(), "it is damaged or truncated, and not valid JSON");

  TruthTable table;
  std::map<Json, size_t> places;
  for_each_in(root, "images", [&](const Json& image) {
    const Json &id = member(image, "id"), &file = member(image, "file_name");
    require<InputError>(file.is_string() && !file.get<std::string>().empty(),
                        "its \"file_name\" is no name");
    require<InputError>(places.emplace(id, places.size()).second, "another image has the id {}",
                        dump(id));
    table.entries.push_back({.position = places.size(),
                             .file = file.get<std::string>(),
                             .id = id.is_number_integer() ? id.get<int64_t>() : 0,
                             .size = {whole_member(image, "width", 1, kMaxPixels),
                                      whole_member(image, "height", 1, kMaxPixels)}});
  });
  std::set<int64_t> categories;
  for_each_in(root, "categories", [&](const Json& category) {
    categories.insert(whole_member(category, "id", 0, INT32_MAX));
  });
  for_each_in(root, "annotations", [&](const Json& annotation) {
    const auto image = places.find(member(annotation, "image_id"));
    require<InputError>(image != places.end(), "no image has its \"image_id\"");
    const int64_t category = whole_member(annotation, "category_id", 0, INT32_MAX);
    require<InputError>(categories.contains(category), "no category has the id {}", category);
    const Json crowd = annotation.value("iscrowd", Json());
    table.entries[image->second].boxes.push_back(
        {box_of(annotation), category, crowd == 1 || crowd == Json(true)});
  });
  require<InputError>(!places.empty() && !categories.empty(), "it has no images, or no categories");
  table.categories.assign(categories.begin(), categories.end());
  return table;
}

}  // namespace edgewise::evaluation

#include "proto/json.h"

#include <google/protobuf/util/json_util.h>

#include <algorithm>
#include <stdexcept>

#include "tensor/error.h"

namespace partita {
namespace {

namespace util = google::protobuf::util;

// Protobuf shows the text around a fault on a second line, and points at it on a third.
template <typename Status>
std::string OneLine(const Status& status) {
  std::string text(status.message());
  if (const size_t last = text.rfind('\n'); last != std::string::npos) {
    text.erase(last);
    text.replace(std::min(text.find('\n'), text.size()), 1, " Near: ");
  }
  std::ranges::replace_if(text, [](char c) { return c == '\n' || c == '\r'; }, ' ');
  return text.substr(std::min(text.find_first_not_of(": "), text.size()));
}

std::string Print(const google::protobuf::Message& message, bool full) {
  util::JsonPrintOptions options;
  options.add_whitespace = full;
  options.always_print_primitive_fields = full;
  options.preserve_proto_field_names = true;
  std::string json;
  if (const auto status = util::MessageToJsonString(message, &json, options); !status.ok()) {
    throw std::runtime_error("cannot write JSON: " + OneLine(status));
  }
  return json;
}

}  // namespace

std::string ToJson(const google::protobuf::Message& message) { return Print(message, true); }

std::string ToCompactJson(const google::protobuf::Message& message) {
  return Print(message, false);
}

void ParseJsonFile(const std::string& path, const std::string& text, int newest_version,
                   google::protobuf::Message& message) {
  // The version comes first: a newer file may well have fields that are unknown here.
  google::protobuf::Struct fields;
  if (const auto status = util::JsonStringToMessage(text, &fields); !status.ok()) {
    throw InputError("{} is not a JSON object: {}", path, OneLine(status));
  }
  if (const auto found = fields.fields().find("version"); found != fields.fields().end()) {
    const double version = found->second.number_value();
    if (version > newest_version) {
      throw InputError(
          "{} has version {}, and this Partita reads up to version {}; upgrade Partita", path,
          version, newest_version);
    }
    if (version < 1)
      throw InputError("{}: version must be a number from 1 on, without quotes", path);
  }
  if (const auto status = util::JsonStringToMessage(text, &message); !status.ok()) {
    throw InputError("{}: {}", path, OneLine(status));
  }
}

}  // namespace partita

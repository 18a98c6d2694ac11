// Messages as the JSON that users read and write.
#pragma once

#include <google/protobuf/message.h>
#include <google/protobuf/struct.pb.h>

#include <string>

namespace partita {

// Indented, with the schema's field names, and with fields that are zero.
std::string ToJson(const google::protobuf::Message& message);

// On one line, and without the fields that are zero.
std::string ToCompactJson(const google::protobuf::Message& message);

// Parses the text of a file with a `version` field of at most `newest_version` (1 if left out).
// Throws InputError for a newer one, for bad JSON and for an unknown field.
void ParseJsonFile(const std::string& path, const std::string& text, int newest_version,
                   google::protobuf::Message& message);

// Appends a list of numbers to a list of lists.
template <typename Numbers>
void AppendList(const Numbers& numbers, google::protobuf::ListValue& lists) {
  google::protobuf::ListValue& list = *lists.add_values()->mutable_list_value();
  for (const auto number : numbers)
    list.add_values()->set_number_value(static_cast<double>(number));
}

}  // namespace partita

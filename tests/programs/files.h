#pragma once

#include "test.h"

inline std::vector<char> read_file(const char* path) {
  std::FILE* file = std::fopen(path, "rb");
  EXPECT(file != nullptr);
  std::vector<char> contents;
  for (int byte; (byte = std::fgetc(file)) != EOF;) contents.push_back(byte);
  std::fclose(file);
  return contents;
}

# Writes the bytes of PROGRAM as the function that door.h declares.
file(READ ${PROGRAM} digits HEX)
string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${digits}")
file(WRITE ${PROGRAM}_bytes.cpp "#include <string_view>
namespace startd::root {
std::string_view init_program() {
  static const char bytes[] = \"${escaped}\";
  return {bytes, sizeof bytes - 1};
}
}\n")

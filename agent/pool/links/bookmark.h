// Where a TCP connection of calls and answers stands, kept in a memory file for the process that takes it
// over.
//
// It is placed before each call. The kernel's byte counts then tell whether that call was sent and whether
// its answer was read, at whichever instant the process died. Each counts as one packet that is read in one
// step. A longer answer needs note_answer().
#pragma once

#include "agent/pool/connection.h"
#include "probes/base/fields.h"

namespace startd::pool {

struct Resumption {
  wire::CipherState cipher;
  int last_call = 0;  // 0 if the bookmark's call was not sent
  bool awaits_answer = false;
  bool assumes_short_answer = false;  // some of it was read, without note_answer()
};

struct Bookmark {
  Fd file;
  Fields fields;                   // what is in the file
  std::optional<Traffic> earlier;  // what the kernel has counted and our Connection has not
};

Result<Bookmark> make_bookmark();
// Just before `bytes` of a call are sent; 0 for none. If this fails, read_bookmark() does after that call.
void place_bookmark(Bookmark& bookmark, Connection& connection, int call, std::size_t bytes);
// Just before an answer is read in one step.
void note_answer(Bookmark& bookmark, wire::MessageExtent answer);
// From its file. Fails unless the bookmark accounts for every byte sent.
Result<Resumption> read_bookmark(Bookmark& bookmark, const Fd& socket);

}  // namespace startd::pool

# Fails if one of SOURCES, which lie below ROOT, includes what it may not. ALLOWED has the folders that its layer
# uses. The other rules go by the file's path, so that no change to a layer's USES can loosen them.
cmake_minimum_required(VERSION 3.20)

# All that the keeper and the supervisors may run as root. These folders include only each other, so that nothing
# else gets in through a third either.
set(root_code "^(probes|slots|agent/(root|guard|node|local))/")
# sys/socket.h is not among them: our processes talk over Unix sockets.
set(network_headers "^(netdb\\.h|resolv\\.h|krb5\\.h|(arpa|netinet|curl|openssl|scitokens)/)")
set(hardware_headers "^(hwloc[./]|libcpuid/|probes/cpu/hwloc_session\\.h)")
set(pure_headers "^([a-z_]+|pcre2\\.h|(fmt|nlohmann)/.*)$")
set(standard_system_headers "^(csignal|cstdio|filesystem|fstream|future|iostream|thread)$")

# Patterns for FILE:HEADER.
set(exceptions
    "probes/host/host.cpp:(arpa/inet|netdb|netinet/in).h"             # the host's own names and addresses
    "slots/classad/functions_user.cpp:pwd.h"                          # userHome()
    "slots/config/[a-z_]+.cpp:(filesystem|(fcntl|sys/stat|unistd).h)" # finds and reads the files
    "slots/config/host_macros.cpp:arpa/inet.h"                        # tells an address from a name
    "slots/config/load.cpp:sys/random.h"                              # seeds $RANDOM_*
    "slots/config/macro_functions.cpp:cstdio")                        # snprintf, for the formats of $INT()
list(JOIN exceptions "|" exceptions)

# Sets `why` if the include on this line is forbidden.
function(judge file line)
  if(line MATCHES "\\./" OR NOT line MATCHES "include[ \t]*([<\"])([^>\"]+)")
    set(why "name the header by its plain path" PARENT_SCOPE)
    return()
  endif()
  set(bracket ${CMAKE_MATCH_1})
  set(header ${CMAKE_MATCH_2})
  get_filename_component(folder ${header} DIRECTORY)

  if(header MATCHES "${hardware_headers}" AND NOT file MATCHES "^probes/")
    set(why "only probes reads the hardware" PARENT_SCOPE)
  elseif(bracket STREQUAL "\"" OR EXISTS ${ROOT}/${header})
    if(file MATCHES "${root_code}" AND NOT header MATCHES "${root_code}")
      set(why "this code can run as root" PARENT_SCOPE)
    elseif(NOT folder IN_LIST ALLOWED)
      set(why "its layer does not list that one in USES" PARENT_SCOPE)
    endif()
  elseif("${file}:${header}" MATCHES "^(${exceptions})$")
    return()
  elseif(file MATCHES "${root_code}" AND header MATCHES "${network_headers}")
    set(why "this code can run as root, so it stays off the network" PARENT_SCOPE)
  elseif(file MATCHES "^slots/"
         AND (NOT header MATCHES "${pure_headers}" OR header MATCHES "${standard_system_headers}"))
    set(why "slots makes no system calls, but for the exceptions in tests/check_includes.cmake" PARENT_SCOPE)
  endif()
endfunction()

foreach(source IN LISTS SOURCES)
  file(RELATIVE_PATH file ${ROOT} ${source})
  file(READ ${source} text)
  # Without what follows the header: a bracket or semicolon in a comment would upset CMake's list.
  string(REGEX MATCHALL "\n[ \t]*#[ \t]*include[ \t]*[<\"]?[^]\n>\" ;[]*[>\"]?" lines "\n${text}")
  foreach(line IN LISTS lines)
    string(STRIP "${line}" line)
    set(why "")
    judge(${file} "${line}")
    if(why)
      # The space keeps CMake from wrapping the line.
      message(SEND_ERROR " ${file} may not use ${line}: ${why}")
    endif()
  endforeach()
endforeach()

# What `cmake --install` and the packages put beside the program. Nothing goes to /etc: the packages add
# agent.conf there themselves, because only a package manager can keep a site's changes to it.

# These name the program, whose place is known only now: `cmake --install --prefix` may change it.
install(CODE "
  set(bindir [[${CMAKE_INSTALL_BINDIR}]])
  cmake_path(ABSOLUTE_PATH bindir BASE_DIRECTORY \"\${CMAKE_INSTALL_PREFIX}\")
  configure_file([[${CMAKE_CURRENT_SOURCE_DIR}/startd-agent.service.in]]
                 [[${CMAKE_CURRENT_BINARY_DIR}/startd-agent.service]] @ONLY)
  configure_file([[${CMAKE_CURRENT_SOURCE_DIR}/50-hardware.conf.in]]
                 [[${CMAKE_CURRENT_BINARY_DIR}/50-hardware.conf]] @ONLY)")
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/startd-agent.service DESTINATION lib/systemd/system)
install(FILES startd-agent.sysusers DESTINATION lib/sysusers.d RENAME startd-agent.conf)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/50-hardware.conf alerts.yml DESTINATION ${CMAKE_INSTALL_DATADIR}/startd-agent)
install(PROGRAMS prepare-upgrade DESTINATION ${CMAKE_INSTALL_DATADIR}/startd-agent)

install(FILES man/agent.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES man/agent.conf.5 DESTINATION ${CMAKE_INSTALL_MANDIR}/man5)
install(FILES completion/agent.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions
        RENAME agent)
set(STARTD_ZSH_FOLDER ${CMAKE_INSTALL_DATADIR}/zsh/site-functions CACHE STRING "Where zsh's completion goes")
install(FILES completion/agent.zsh DESTINATION ${STARTD_ZSH_FOLDER} RENAME _agent)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs/ DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(FILES ${PROJECT_SOURCE_DIR}/CHANGELOG.md DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(FILES agent.conf DESTINATION ${CMAKE_INSTALL_DOCDIR}/examples)

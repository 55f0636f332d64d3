# shellcheck shell=bash
# Bash completion for agent(1). Commands and options come from --help, so they are never out of date.

_agent() {
  local program=$1 word=$2 previous=$3 command='' words i
  for ((i = 1; i < COMP_CWORD; i++)); do
    if [[ ${COMP_WORDS[i]} == -- ]]; then
      if declare -F _command_offset >/dev/null; then _command_offset $((i + 1)); fi
      return
    fi
    [[ -n $command ]] || ! _agent_commands "$program" | grep -qxF -- "${COMP_WORDS[i]}" || command=${COMP_WORDS[i]}
  done
  if [[ $word == -* ]]; then
    words=$("$program" ${command:+"$command"} --help | grep -E '^ +-' | grep -oE -- '--[a-z-]+|-D' | sort -u)
  elif [[ $previous =~ ^--(config|topology|cpuid|cpuinfo)$ ]]; then
    return # file names
  elif [[ $previous == --outcome ]]; then
    _agent_outcomes "$program" "$word"
    return
  elif [[ -z $command ]]; then
    words=$(_agent_commands "$program")
  elif [[ $command == config ]]; then
    words=$("$program" config --reference | sed -nE '/^## Not honoured/q; s/^\| .([A-Z][A-Z0-9_]*). \|.*/\1/p')
  elif [[ $command == why || $previous == --job ]]; then
    words=$({ "$program" status --json; "$program" history --json --limit 50; } 2>/dev/null |
      sed -nE 's/^ *"JobId": "([0-9.]+)",?$/\1/p' | sort -u)
  elif [[ $command == vacate ]]; then
    words=$("$program" status --all 2>/dev/null | sed -nE '/^  SLOT /,$ s/^. ([a-z][[:alnum:]_]*) .*/\1/p')
  fi
  mapfile -t COMPREPLY < <(compgen -W "${words:-}" -- "$word")
}

# The last item of a list with commas. The program names them all when it refuses one.
_agent_outcomes() {
  local typed=${2//\\/} item
  local before=${typed%"${typed##*,}"}
  COMPREPLY=()
  while read -r item; do
    item=$before$item
    [[ $item == "$typed"* ]] || continue
    [[ ${COMP_WORDS[COMP_CWORD]} == [\"\']* ]] || item=${item// /\\ }
    COMPREPLY+=("$item")
  done < <("$1" history --outcome '?' 2>&1 | sed -nE 's/.* some of (.*); not .*/\1/p' | tr , '\n')
}

_agent_commands() {
  "$1" --help | sed -nE '/^(Subcommands|SUBCOMMANDS)/,/^Examples/ s/^  ([a-z]+)  +[A-Z].*/\1/p'
}

complete -o default -F _agent agent

#compdef agent
# Zsh completion for agent(1). Commands and options come from --help, so they are never out of date.

local program=$words[1] dashes=$words[(i)--]
local -a commands names chosen choices

if ((dashes < CURRENT)); then
  shift dashes words
  ((CURRENT -= dashes))
  _normal
  return
fi

commands=(${(f)"$($program --help |
  sed -nE '/^(Subcommands|SUBCOMMANDS)/,/^Examples/ s/^  ([a-z]+)  +([A-Z].*)/\1:\2/p')"})
names=(${commands%%:*})
chosen=(${words[2,CURRENT-1]})
chosen=(${chosen:*names})

if [[ $PREFIX == -* ]]; then
  choices=(${(f)"$($program $chosen[1] --help | grep -E '^ +-' | grep -oE -- '--[a-z-]+|-D' | sort -u)"})
  _describe option choices
elif [[ $words[CURRENT-1] == --(config|topology|cpuid|cpuinfo) ]]; then
  _files
elif [[ $words[CURRENT-1] == --outcome ]]; then
  # The program names them all when it refuses one.
  choices=(${(s:, :)"$($program history --outcome '?' 2>&1 | sed -nE 's/.* some of (.*); not .*/\1/p')"})
  compset -P '*,'
  compadd -a choices
elif ((!$#chosen)); then
  _describe command commands
elif [[ $chosen[1] == config ]]; then
  choices=(${(f)"$($program config --reference |
    sed -nE '/^## Not honoured/q; s/^\| .([A-Z][A-Z0-9_]*). \|.*/\1/p')"})
  _describe knob choices
elif [[ $chosen[1] == why || $words[CURRENT-1] == --job ]]; then
  choices=(${(fu)"$({ $program status --json; $program history --json --limit 50 } 2>/dev/null |
    sed -nE 's/^ *"JobId": "([0-9.]+)",?$/\1/p')"})
  _describe job choices || _files
elif [[ $chosen[1] == vacate ]]; then
  choices=(${(f)"$($program status --all 2>/dev/null |
    sed -nE '/^  SLOT /,$ s/^. ([a-z][[:alnum:]_]*) .*/\1/p')"})
  _describe slot choices
else
  _files
fi

# shellcheck shell=bash
# Bash completion for sp-rec, sp-analyze and sp-fleet. Options and subcommands come from --help, so they
# are those of the installed program. The bash-completion package is optional.

# Prints a line for each option of COMMAND...: its name, and its argument if it must have one.
_spoolprof_options() {
    local line pattern='^ +((-[a-zA-Z])[ A-Z]*, )?(--[a-z-]+)( ([A-Z]+))?'
    while IFS= read -r line; do
        [[ $line =~ $pattern ]] || continue
        echo "${BASH_REMATCH[3]} ${BASH_REMATCH[5]}"
        [[ -z ${BASH_REMATCH[2]} ]] || echo "${BASH_REMATCH[2]} ${BASH_REMATCH[5]}"
    done < <("$@" --help 2>/dev/null)
}

# The functions below read their caller's `options` and `current`.

_spoolprof_argument_of() {
    local name argument
    while read -r name argument; do
        [[ $name != "$1" ]] || echo "$argument"
    done <<<"$options"
}

_spoolprof_offer() {
    mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen "$@" -- "$current")
}

_spoolprof_offer_paths() {
    compopt -o filenames 2>/dev/null
    _spoolprof_offer "$1"
}

# Sets `current`, and `previous` to the word before it. Bash splits --option=value into three.
_spoolprof_words() {
    current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]}
    if [[ $current == = ]]; then
        current=
    elif [[ $previous == = ]]; then
        previous=${COMP_WORDS[COMP_CWORD - 2]}
    fi
    COMPREPLY=()
}

# Completes an option's name, or an argument that is a path. Fails if the word is neither an option
# nor an option's argument.
_spoolprof_complete_option() {
    case $(_spoolprof_argument_of "$previous") in
    FILE | BUNDLE) _spoolprof_offer_paths -f ;;
    DIR) _spoolprof_offer_paths -d ;;
    "") [[ $current == -* ]] && _spoolprof_offer -W "$(grep -o '^--[a-z-]*' <<<"$options")" ;;
    esac
}

# Prints the index of the recorded command's first word, if that comes before the cursor.
_sp_rec_command_index() {
    local index word
    for ((index = 1; index < COMP_CWORD; index++)); do
        word=${COMP_WORDS[index]}
        if [[ $word == -- ]]; then
            echo $((index + 1))
            return
        elif [[ $word == = ]]; then
            ((index++))
        elif [[ $word != -* ]]; then
            echo "$index"
            return
        elif [[ ${COMP_WORDS[index + 1]} != = && -n $(_spoolprof_argument_of "$word") ]]; then
            ((index++))
        fi
    done
}

_sp_rec() {
    local program=${1/#\~/$HOME} current previous options command_index
    _spoolprof_words
    options=$(_spoolprof_options "$program")
    command_index=$(_sp_rec_command_index)
    if [[ -n $command_index ]]; then
        if declare -F _command_offset >/dev/null; then
            _command_offset "$command_index"
        elif ((command_index == COMP_CWORD)); then
            _spoolprof_offer_paths -c
        else
            _spoolprof_offer_paths -f
        fi
        return
    fi
    case $previous in
    --backend) _spoolprof_offer -W "auto perf signal callgrind" ;;
    -e | --event)
        _spoolprof_offer -W "$("$program" --help | sed -n '/^Software events:/,$ { s/.*://; s/,//g; p; }')"
        ;;
    -p | --pid) _spoolprof_offer -W "$(cd /proc && echo [0-9]*)" ;;
    *)
        # What follows the = of --heap=BYTES or --label KEY=VALUE is no command.
        _spoolprof_complete_option || [[ ${COMP_WORDS[COMP_CWORD]} == = || ${COMP_WORDS[COMP_CWORD - 1]} == = ]] ||
            _spoolprof_offer_paths -c
        ;;
    esac
}

_sp_analyze() {
    local program=${1/#\~/$HOME} current previous options subcommands subcommand=
    _spoolprof_words
    subcommands=$("$program" --help 2>/dev/null | sed -n '/^Subcommands/,/^$/ s/^  \([a-z]\+\) .*/\1/p')
    if ((COMP_CWORD > 1)) && grep -qxF -e "${COMP_WORDS[1]}" <<<"$subcommands"; then
        subcommand=${COMP_WORDS[1]}
    fi
    options=$(_spoolprof_options "$program" ${subcommand:+"$subcommand"})
    case "$subcommand $previous" in
    "export --format") _spoolprof_offer -W "$("$program" export --help | sed -n 's/^      \([a-z]\+\) .*/\1/p')" ;;
    "diff --format") _spoolprof_offer -W "table csv json markdown html" ;;
    "budget --format") _spoolprof_offer -W "table csv json markdown" ;;
    "diff --per") _spoolprof_offer -W "run second" ;;
    "top --by") _spoolprof_offer -W "function line address file module thread process program region value" ;;
    "waits --by") _spoolprof_offer -W "line lock" ;;
    "timeline --by") _spoolprof_offer -W "function module thread process program" ;;
    *" --format") _spoolprof_offer -W "table csv json" ;;
    *" --sort") _spoolprof_offer -W "self total" ;;
    *" --event") _spoolprof_offer -W "cpu off-cpu runnable wall heap" ;;
    *" --heap-view") _spoolprof_offer -W "allocated peak leaked" ;;
    *" --"*run) _spoolprof_offer -W "last all" ;;
    *)
        _spoolprof_complete_option && return
        ((COMP_CWORD > 1)) || _spoolprof_offer -W "$subcommands"
        _spoolprof_offer_paths -f
        ;;
    esac
}

_sp_fleet() {
    local program=${1/#\~/$HOME} current previous options
    _spoolprof_words
    if ((COMP_CWORD == 1)); then
        _spoolprof_offer -W "ingest top sql folded"
        return
    fi
    options=$(_spoolprof_options "$program" "${COMP_WORDS[1]}")
    case $previous in
    --by) _spoolprof_offer -W "host day process label:" ;;
    --format) _spoolprof_offer -W "table csv json" ;;
    --sort) _spoolprof_offer -W "self total" ;;
    *) _spoolprof_complete_option || _spoolprof_offer_paths -f ;;
    esac
}

complete -F _sp_rec sp-rec
complete -F _sp_analyze sp-analyze
complete -F _sp_fleet sp-fleet

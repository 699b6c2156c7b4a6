# Bash completion for lockstep. Commands and options come from its help; the build fills in the
# keys and the shipped configs. Where nothing here matches, Bash completes a file's name.

_lockstep() {
    local program=${1/#\~/$HOME} word=$2 before=$3 command=${COMP_WORDS[1]} choices usage
    COMPREPLY=()
    if [[ $before == = || ${COMP_WORDS[COMP_CWORD]} == = || $before =~ ^--(out|labels|ranks|shards)$ ]]; then
        return
    elif ((COMP_CWORD == 1)) || [[ $command == help ]]; then
        choices="$("$program" --help 2>/dev/null | awk '/^  [a-z]/ { print $1 }') --help --version"
    elif [[ $before == --gpu ]]; then
        choices="t4 v100 l4 a10g a100 h100 h200"
    else
        usage=$("$program" "$command" --help 2>/dev/null | head -n 1)
        if [[ $word == -* ]]; then
            choices="$(grep -oE -- '--[a-z]+' <<<"$usage") --help"
        elif ((COMP_CWORD == 2)) && [[ $usage == *CONFIG* ]]; then
            choices="@configs@"
        elif [[ $usage == *KEY=VALUE* && -n $word ]]; then
            choices="@keys@"
        fi
    fi
    mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
    if ((COMP_CWORD > 1 && ${#COMPREPLY[@]})) && [[ $before != --gpu ]]; then
        mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen -f -- "$word")
    fi
    if [[ ${COMPREPLY[*]} == *= ]]; then
        compopt -o nospace +o filenames 2>/dev/null
    fi
}

complete -o default -o filenames -F _lockstep lockstep

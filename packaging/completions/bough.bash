# shellcheck shell=bash
# bash completion for bough. It needs no other package.

# The candidates for the word in $1, a line each. The other arguments are words, or kinds of them.
_bough_values() {
    local kind
    for kind in "${@:2}"; do
        case $kind in
        MODEL) _bough_values "$1" @ALIASES@ DOWNLOAD FILE ;;
        DOWNLOAD) "${COMP_WORDS[0]}" list 2>/dev/null | sed '/^-/d; s/  .*//' ;;
        FILE) compgen -f -- "$1" ;;
        *) echo "$kind" ;;
        esac
    done
}

_bough() {
    # bash cuts its own words at : and =, and replaces only the last piece.
    local line=${COMP_LINE:0:COMP_POINT} words options='' takes='' candidate
    # shellcheck disable=SC2162 # a backslash escapes a space
    read -a words <<<"${line}x"
    local count=${#words[@]}
    local word=${words[count - 1]%x} previous=${words[count - 2]} command=${words[1]}
    # shellcheck disable=SC2034 # each command looks at it
    [[ $word != --*=* ]] || previous=${word%%=*} word=${word#*=}
    [[ $command != bench || $line != *' --compare '* ]] || command=compare
    ((count > 2)) || command=''
    case $command in
    '') options='--help --version' takes='@NAMES@' ;;
    # @COMMANDS@
    esac
    [[ $word != -* ]] || takes=$options
    [[ $takes != *MODEL* && $takes != *FILE* ]] || compopt -o filenames 2>/dev/null
    local kept=''
    [[ $word != *:* || $COMP_WORDBREAKS != *:* ]] || kept=${word%:*}:
    COMPREPLY=()
    # shellcheck disable=SC2086 # a list of words
    while IFS= read -r candidate; do
        [[ $candidate != "$word"* ]] || COMPREPLY+=("${candidate#"$kept"}")
    done < <(_bough_values "$word" $takes)
}

complete -F _bough bough

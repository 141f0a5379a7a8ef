#compdef bough

# Offers its arguments, which are words or kinds of them.
_bough_values() {
    local kind
    for kind; do
        case $kind in
        MODEL) _bough_values @ALIASES@ DOWNLOAD FILE ;;
        DOWNLOAD) compadd -- ${${${(f)"$($program list 2>/dev/null)"}:#-*}%%  *} ;;
        FILE) _files ;;
        *) compadd -- $kind ;;
        esac
    done
}

local program=${~words[1]} command=$words[2]
if ((CURRENT == 2)); then
    local -a commands=(@NAMES@)
    _describe command commands
    return
fi
[[ $command == bench ]] && ((${words[(I)--compare]})) && command=compare
shift words
((CURRENT--))
case $command in
    # @COMMANDS@
esac

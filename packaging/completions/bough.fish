# fish completion for bough.

function __bough_in --argument-names command
    set -l words (commandline -opc)
    test "$words[2]" = bench; and contains -- --compare $words; and set words[2] compare
    test "$words[2]" = $command
end

# Prints its arguments, which are words or kinds of them.
function __bough_values
    set -l words (commandline -opc)
    for kind in $argv
        switch $kind
            case MODEL
                __bough_values @ALIASES@ DOWNLOAD FILE
            case DOWNLOAD
                command -q $words[1]; and $words[1] list 2>/dev/null | string match -rv '^-' | string replace -r '  .*' ''
            case FILE
                __fish_complete_path (commandline -ct | string replace -r -- '^--[^=]*=' '')
            case '*'
                echo $kind
        end
    end
end

complete -c bough -f
complete -c bough -l help -d 'list the options'
# @COMMANDS@

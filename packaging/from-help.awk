# Reads what from-help gathers, and prints its template with @VERSION@, @ALIASES@, @NAMES@ and the
# line of @COMMANDS@ filled in. `bench --compare` has options of its own, so it is a command here.

# What completes an option's value or a command's operands: words, MODEL, DOWNLOAD or FILE. A test
# holds the words to the help text.
BEGIN {
    takes["--model"] = takes["--reference"] = takes["--embed-model"] = takes["pull"] = "MODEL"
    takes["--draft"] = "MODEL auto off lookup mtp"
    takes["--out"] = takes["--mmproj"] = takes["--image"] = takes["perplexity"] = "FILE"
    takes["--quant"] = "q8_0 q6_k q5_k q4_k q4_0"
    takes["--kv-type"] = takes["--cache-type-k"] = takes["--cache-type-v"] = "auto f16 q8_0 q4_0"
    takes["--device"] = "auto cpu"
    takes["--gpu-layers"] = "auto all"
    takes["--thinking"] = "on off"
    takes["--workload"] = "all agent code edit prose"
    takes["launch"] = "claude codex opencode aider pi"
    takes["rm"] = "DOWNLOAD"
}

# ---- Reading ----

function read_option(    o, rest) {
    o = command SUBSEP (++option_count[command])
    if ($1 ~ /,$/) alias[o] = substr($1, 1, length($1) - 1)
    name[o] = alias[o] ? $2 : $1
    rest = substr($0, index($0, name[o]) + length(name[o]) + 1)
    if (match(rest, /^[^ ]+/)) value[o] = substr(rest, 1, RLENGTH)
    help[o] = substr(rest, length(value[o]) + 1)
    sub(/^ +/, "", help[o])
    if (value[o] !~ /=/) wants[o] = takes[name[o]]
}

/^== / {
    part = $2
    if (part == "help") command = commands[++command_count] = $3
    next
}
part == "version" { version = $2 }
part == "aliases" { aliases = aliases (aliases ? " " : "") $1 }
part == "commands" && /^  / { summary[$1] = $0; sub(/^ +[^ ]+ +/, "", summary[$1]) }
part == "help" && sub(/^usage: /, "") { usage[command] = $0; next }
part == "help" && /^  -/ { read_option(); next }
part == "help" && NF { about[command] = about[command] (about[command] ? " " : "") $0 }

# ---- Writing ----

# Puts `mark` before each of `characters` in the text.
function escape(text, characters, mark,    out, i, c) {
    for (i = 1; i <= length(text); i++) {
        c = substr(text, i, 1)
        out = out (index(characters, c) ? mark : "") c
    }
    return out
}

# Within single quotes, for all three shells.
function quote(text) {
    gsub(/'/, "'\"'\"'", text)
    return "'" text "'"
}

function roff(text) { return escape(text, "-", "\\") }

# A paragraph, in lines that are short enough for the linters.
function print_roff(text,    words, count, i, line) {
    count = split(roff(text), words, " ")
    for (i = 1; i <= count; i++) {
        if (length(line words[i]) > 70) { print line; line = "" }
        line = line (line ? " " : words[i] ~ /^[.']/ ? "\\&" : "") words[i]
    }
    print line
}

function print_man(c,    i, o) {
    print ".SS " roff(usage[c])
    print_roff(about[c])
    for (i = 1; i <= option_count[c]; i++) {
        o = c SUBSEP i
        print ".TP\n" (alias[o] ? "\\fB" roff(alias[o]) "\\fR, " : "") "\\fB" roff(name[o]) "\\fR" \
            (value[o] ? " \\fI" value[o] "\\fR" : "")
        print_roff(help[o])
    }
}

function print_bash(c,    i, o, names) {
    print "    " c ")"
    for (i = 1; i <= option_count[c]; i++) names = names name[c, i] " "
    print "        options='" names (c == "bench" ? "--compare " : "") "--help'"
    print "        case $previous in"
    for (i = 1; i <= option_count[c]; i++) {
        o = c SUBSEP i
        if (value[o]) print "        " (alias[o] ? alias[o] " | " : "") name[o] ") options='' takes='" wants[o] "' ;;"
    }
    print "        *) takes='" takes[c] "' ;;\n        esac\n        ;;"
}

function zsh_option(flag, o) {
    return " \\\n        " quote("*" flag (value[o] && flag ~ /^--/ ? "=" : "") "[" escape(help[o], "[]", "\\") "]" \
        (value[o] ? ":" escape(value[o], ":", "\\") ":{_bough_values " wants[o] "}" : ""))
}

function print_zsh(c,    i, o, specs) {
    for (i = 1; i <= option_count[c]; i++) {
        o = c SUBSEP i
        specs = specs zsh_option(name[o], o) (alias[o] ? zsh_option(alias[o], o) : "")
    }
    if (c == "bench") specs = specs " '--compare[time servers against each other]'"
    print "    " c ") _arguments '--help[list the options]' '*:operand:{_bough_values " takes[c] "}'" specs " ;;"
}

function print_fish(c,    i, o, start) {
    start = "complete -c bough -n '__bough_in " c "'"
    if (c in summary) print "complete -c bough -n __fish_use_subcommand -a " c " -d " quote(summary[c])
    if (takes[c]) print start " -a '(__bough_values " takes[c] ")'"
    if (c == "bench") print start " -l compare -d 'time servers against each other'"
    for (i = 1; i <= option_count[c]; i++) {
        o = c SUBSEP i
        print start " -l " substr(name[o], 3) (alias[o] ? " -o " substr(alias[o], 2) : "") \
            (value[o] ? " -x -a '(__bough_values " wants[o] ")'" : "") " -d " quote(help[o])
    }
}

# The commands' names, as the shell lists them.
function command_list(    i, c, list) {
    for (i = 1; i <= command_count; i++) {
        c = commands[i]
        if (c in summary) list = list (list ? " " : "") (format == "zsh" ? quote(c ":" summary[c]) : c)
    }
    return list
}

function fill(line, mark, text,    at) {
    at = index(line, mark)
    return at ? substr(line, 1, at - 1) text substr(line, at + length(mark)) : line
}

END {
    format = template = ENVIRON["TEMPLATE"]
    sub(/.*\./, "", format)
    while ((getline line < template) > 0) {
        if (line !~ /@COMMANDS@/) {
            line = fill(fill(line, "@VERSION@", version), "@ALIASES@", aliases)
            print fill(line, "@NAMES@", command_list())
            continue
        }
        for (n = 1; n <= command_count; n++) {
            if (format == "man") print_man(commands[n])
            if (format == "bash") print_bash(commands[n])
            if (format == "zsh") print_zsh(commands[n])
            if (format == "fish") print_fish(commands[n])
        }
    }
}

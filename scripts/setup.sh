# shellcheck shell=bash
# Functions shared by the scripts in this folder, which source it from the repository's root.

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

apt_install() {
    local package missing=()
    for package; do
        [ "$(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | sort -u)" = installed ] ||
            missing+=("$package")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    echo "Installing ${missing[*]}"
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

brew_install() {
    local package
    for package; do
        brew list --versions "$package" >/dev/null || brew install "$package"
        # Some formulas are not linked into Homebrew's prefix.
        PKG_CONFIG_PATH="$(brew --prefix "$package")/lib/pkgconfig${PKG_CONFIG_PATH:+:$PKG_CONFIG_PATH}"
    done
    export PKG_CONFIG_PATH
}

# install_packages "APT PACKAGES" "HOMEBREW FORMULAS": installs those that are missing.
install_packages() {
    # shellcheck disable=SC2086 # each argument is a list of words
    if command -v apt-get >/dev/null; then
        apt_install $1
    elif command -v brew >/dev/null; then
        brew_install $2
    else
        echo "Found neither apt nor Homebrew. Bough needs your system's equivalents of: $1" >&2
    fi
}

install_build_packages() {
    install_packages \
        "gcc libc6-dev cmake ninja-build pkg-config ca-certificates libjson-c-dev libpcre2-dev
         libutf8proc-dev libxxhash-dev libcurl4-openssl-dev libssl-dev libmicrohttpd-dev libedit-dev
         libvulkan-dev libjpeg-dev libpng-dev libwebp-dev libhwloc-dev" \
        "cmake ninja pkgconf json-c pcre2 utf8proc xxhash curl openssl@3 libmicrohttpd libedit
         vulkan-headers shaderc jpeg-turbo libpng webp hwloc"
    install_glslc
}

# Only the Vulkan back end needs this shader compiler, and Ubuntu 22.04 has no package of it.
install_glslc() {
    if command -v glslc >/dev/null || ! command -v apt-get >/dev/null; then
        return 0
    elif apt-get install --simulate glslc >/dev/null 2>&1; then
        apt_install glslc
    else
        echo "This system has no glslc package, so Bough is built without Vulkan, for the CPU alone." >&2
    fi
}

# Leaves the Python oracles and tools in .venv.
install_test_packages() {
    install_build_packages
    install_packages "libcmocka-dev libsimde-dev python3-venv openssl poppler-utils" \
        "cmocka simde python poppler"
    cmp -s tests/requirements.txt .venv/requirements.txt && return
    python3 -m venv .venv
    .venv/bin/pip install --quiet --requirement tests/requirements.txt
    cp tests/requirements.txt .venv/
}

# Mesa's software Vulkan driver and the validation layer. conda-forge's newer Mesa is several times
# faster, so the tests take it where it can be had.
install_lavapipe() {
    apt_install mesa-vulkan-drivers vulkan-validationlayers
    if [ ! -d .venv/lavapipe ] && [ "$(uname -m)" = x86_64 ] && command -v micromamba >/dev/null; then
        micromamba create --yes --quiet --prefix "$PWD/.venv/lavapipe" --channel conda-forge \
            mesa-lavapipe=26 || rm -rf .venv/lavapipe
    fi
}

install_aider() {
    python3 -m venv build-agents/aider
    build-agents/aider/bin/pip install --quiet aider-chat==0.86.2
}

# The formatter and linter of the chat page's JavaScript and CSS.
install_biome() {
    [ ! -x .venv/biome/bin/biome ] || return 0
    if ! command -v micromamba >/dev/null; then
        echo "Biome is installed from conda-forge with micromamba, which is missing." >&2
        return 1
    fi
    micromamba create --yes --quiet --prefix "$PWD/.venv/biome" --channel conda-forge biome=2.4.10
}

# configure SOURCE FOLDER [CMAKE OPTIONS]
configure() {
    local generator=()
    [ -e "$2/CMakeCache.txt" ] || generator=(-G Ninja)
    cmake -S "$1" -B "$2" ${generator[@]+"${generator[@]}"} --log-level=WARNING "${@:3}" >/dev/null
}

configure_tests() {
    configure . build-test -DBOUGH_TESTS=ON -DBOUGH_WERROR=ON -DBOUGH_SANITIZE=ON
}

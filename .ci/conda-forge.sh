# shellcheck shell=bash
# Sourced by the scripts that need a part of Rust which the toolchain lacks.

# conda_forge NAME=VERSION... installs just those packages, once, and prints where they are.
conda_forge() {
    local root=${XDG_CACHE_HOME:-$HOME/.cache}/ctlpool/${1/=/-}
    if [ ! -e "$root/.installed" ]; then
        command -v micromamba >/dev/null || { echo "micromamba is needed to install $*" >&2 && return 1; }
        rm -rf "$root"
        micromamba create -qy -p "$root" -c conda-forge --no-deps "$@" >&2 || return
        touch "$root/.installed"
    fi
    echo "$root"
}

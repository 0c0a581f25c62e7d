# shellcheck shell=bash
# Sourced by the scripts that compile the standard library themselves.

# shellcheck source=.ci/conda-forge.sh
source "$(dirname "${BASH_SOURCE[0]}")/conda-forge.sh"

# cargo_with_std CRATES COMMAND [ARGUMENT...] fetches the library's source if the toolchain has none.
cargo_with_std() {
    local crates=$1 command=$2 library=lib/rustlib/src/rust/library root version
    shift 2
    root=$(rustc --print sysroot)
    if [ ! -d "$root/$library" ]; then
        version=$(rustc --version | cut -d' ' -f2 | cut -d. -f1,2)
        root=$(conda_forge "rust-src=$version") || { echo "or run: rustup component add rust-src" >&2 && exit 1; }
    fi
    RUSTC_BOOTSTRAP=1 __CARGO_TESTS_ONLY_SRC_ROOT=$root/$library cargo "$command" "-Zbuild-std=$crates" "$@"
}

# shellcheck shell=bash
# Sourced by the scripts that make or check a package: builds against an old glibc, and reads which one a file needs.

# That of RHEL 8. A program linked against it also runs on every later one.
oldest_glibc=2.28

# Prints the folder that holds the toolchain and what it builds, given Cargo's target folder.
portable_folder() {
    echo "$1/glibc-$oldest_glibc"
}

# Fetches conda-forge's C compiler and glibc into a folder, unless they are there. Says why if it can't.
fetch_toolchain() {
    local toolchain=$1
    local platform packages
    case $(uname -m) in
    x86_64) platform=linux-64 ;;
    *) platform=linux-$(uname -m) ;;
    esac
    # librdkafka's configure script asks for a C++ compiler, though nothing is built with it.
    packages=("sysroot_$platform=$oldest_glibc" "gcc_impl_$platform=14" "gxx_impl_$platform=14")

    # The list is written last, so it stands for a whole fetch of these versions.
    if [[ -f $toolchain/fetched && $(<"$toolchain/fetched") == "${packages[*]}" ]]; then
        return 0
    fi
    if ! command -v micromamba >/dev/null; then
        echo "can't fetch the toolchain for glibc $oldest_glibc: micromamba is not on PATH" >&2
        return 1
    fi
    echo "fetching the toolchain for glibc $oldest_glibc" >&2
    rm -rf "$toolchain"
    if ! micromamba create --quiet --yes --prefix "$toolchain" --override-channels --channel conda-forge \
        "${packages[@]}" >&2; then
        echo "can't fetch the toolchain for glibc $oldest_glibc: micromamba failed to install ${packages[*]}" >&2
        return 1
    fi
    # This file gives everything that the compiler links an RPATH into the toolchain.
    rm -f "$toolchain"/lib/gcc/*/*/specs &&
        echo "${packages[*]}" >"$toolchain/fetched"
}

# Runs a command in which Cargo and the build scripts compile and link with the toolchain in a folder.
with_toolchain() {
    local toolchain=$1
    shift
    local tools host
    tools=$(uname -m)-conda-linux-gnu
    host=$(rustc --print host-tuple | tr a-z- A-Z_)
    # pkg-config is kept from offering the system's libraries, which need the system's glibc.
    env PATH="$toolchain/bin:$PATH" CC="$tools-gcc" CXX="$tools-g++" AR="$tools-ar" RANLIB="$tools-ranlib" \
        "CARGO_TARGET_${host}_LINKER=$tools-gcc" PKG_CONFIG_LIBDIR="$toolchain/lib/none" PKG_CONFIG_PATH= "$@"
}

# Prints the latest glibc version among the symbol versions of some ELF files, or nothing if they name none.
needed_glibc() {
    # Packed relocations have a version without a number.
    LC_ALL=C readelf --version-info --wide "$@" |
        sed -n -e 's/GLIBC_ABI_DT_RELR/GLIBC_2.36/' -e 's/.*Name: GLIBC_\([0-9][0-9.]*\).*/\1/p' |
        sort --version-sort | tail -n 1
}

# Whether what needs this version of glibc runs on the oldest one.
runs_on_oldest_glibc() {
    printf '%s\n' "$1" "$oldest_glibc" | sort --version-sort --check=quiet
}

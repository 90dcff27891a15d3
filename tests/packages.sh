# shellcheck shell=bash
# Sourced by the scripts that need Debian packages.

# Runs a command as root.
as_root() {
    if [[ $EUID -eq 0 ]]; then "$@"; else sudo "$@"; fi
}

# Installs those of the named packages that are missing, and starts none of their services.
install_packages() {
    local package missing=()
    if ! command -v apt-get >/dev/null; then
        echo "install the equivalent of these Debian packages, then run this again: $*" >&2
        return 1
    fi
    for package in "$@"; do
        if [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) != installed ]]; then
            missing+=("$package")
        fi
    done
    [[ ${#missing[@]} -gt 0 ]] || return 0
    echo "installing ${missing[*]}" >&2
    (
        # Packages ask this hook whether to start their service; 101 means no. One that is there already
        # is the administrator's decision, and stays.
        policy=/usr/sbin/policy-rc.d
        if [[ ! -e $policy ]]; then
            trap 'as_root rm -f "$policy"' EXIT
            printf '#!/bin/sh\nexit 101\n' | as_root tee "$policy" >/dev/null
            as_root chmod 755 "$policy"
        fi
        as_root apt-get update -qq
        as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
    ) >&2
}

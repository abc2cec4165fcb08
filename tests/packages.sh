# shellcheck shell=bash
# Finding and installing the programs that the tests, the benchmarks and CI need.

PATH=$PATH:/usr/sbin:/usr/local/sbin:/usr/libexec

have() {
    command -v "$1" >/dev/null
}

# Installs these Debian packages, saying so first. On another system it names them and fails.
install_packages() {
    (($# > 0)) || return 0
    local as_root=()
    ((EUID == 0)) || as_root=(sudo)
    if ! have apt-get || ! have "${as_root[0]:-env}"; then
        echo "Install these packages, or your system's equivalents, and run this again: $*" >&2
        return 1
    fi
    echo "Installing with apt-get: $*" >&2
    "${as_root[@]}" apt-get -qq -o Acquire::Retries=3 update
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get -qq -o Acquire::Retries=3 install --no-install-recommends "$@" >/dev/null
}

# Puts Go 1.22 or later on the PATH. Debian 12's is older, so a missing one comes from conda-forge.
provide_go() {
    local folder=$PWD/target/go
    if have go && [[ $(go env GOVERSION) =~ ^go1\.([0-9]+) ]] && ((BASH_REMATCH[1] >= 22)); then
        return 0
    fi
    if [[ ! -x $folder/bin/go ]]; then
        if ! have micromamba; then
            echo "Install Go 1.22 or later, or micromamba, and run this again." >&2
            return 1
        fi
        micromamba create --quiet --yes --prefix "$folder" --override-channels --channel conda-forge go-nocgo=1.26
    fi
    export PATH=$folder/bin:$PATH CGO_ENABLED=0
}

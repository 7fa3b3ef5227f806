#!/usr/bin/env bash
# The action's installation. Its inputs are the variables that action.yml sets.
set -euo pipefail

folder=$RUNNER_TEMP/understudy-installation
repository=${REPOSITORY:-${ACTION_REPOSITORY:-}}
mkdir -p "$folder/bin"

install_packages() {
    sudo apt-get -qq update
    sudo apt-get -qq install --no-install-recommends "$@"
}

download() {
    local tag=${VERSION:-}
    if [[ -z $tag && -z ${REPOSITORY:-} && ${ACTION_REF:-} =~ ^v[0-9]+\.[0-9]+\.[0-9]+ ]]; then tag=$ACTION_REF; fi
    local archives=$folder/archives archive
    rm -rf "$archives"
    gh release download ${tag:+"$tag"} --repo "$repository" --dir "$archives" \
        --pattern "understudy-*-$(uname -m)-unknown-linux-gnu.tar.gz" --pattern SHA256SUMS
    (cd "$archives" && sha256sum --check --ignore-missing SHA256SUMS)
    archive=$(echo "$archives"/*.tar.gz)
    tar --extract --file "$archive" --directory "$folder/bin" --strip-components 1 "$(basename "$archive" .tar.gz)/understudy"
}

build() {
    install_packages cmake libclang-dev
    cargo install --locked --root "$folder" --target-dir ~/.cache/understudy-build "$@"
}

# Whether a subject or a shim may have to be built. Without a command, that is up to later steps.
needs_compilers() {
    local builds='understudy +(check|fuzz|setup|replay|corpus|bitfield|patch|frames +check|cgroup +conform)'
    [[ -n ${WANTED:-} || -z ${COMMAND:-} || $COMMAND =~ $builds ]]
}

if [[ -n ${FROM:-} ]]; then
    read -ra from <<<"$FROM"
    build "${from[@]}"
elif [[ -n $repository ]]; then
    download
elif [[ -f harness/Cargo.toml && -f tools/dist.sh ]]; then
    # This is understudy's own repository.
    build --path harness
else
    echo "::error::Set the variable UNDERSTUDY_REPOSITORY, or the input repository, to the OWNER/NAME that has understudy's releases"
    exit 2
fi

if needs_compilers; then
    install_packages clang lld binutils-powerpc64-linux-gnu libelf-dev libssl-dev zlib1g-dev debian-archive-keyring
fi
# Ubuntu's AppArmor forbids the namespaces that make `explore` fast. A runner of your own is left as it is.
restriction=kernel.apparmor_restrict_unprivileged_userns
if [[ ${RUNNER_ENVIRONMENT:-} == github-hosted && $(sysctl -en $restriction) == 1 ]]; then
    sudo sysctl -qw $restriction=0
fi

echo "$folder/bin" >>"$GITHUB_PATH"
echo UNDERSTUDY_FETCH=1 >>"$GITHUB_ENV"
if [[ -n ${MIRROR:-} ]]; then
    export UNDERSTUDY_MIRROR=$MIRROR
    echo "UNDERSTUDY_MIRROR=$MIRROR" >>"$GITHUB_ENV"
fi
if [[ -n ${WANTED:-} ]]; then
    read -ra wanted <<<"$WANTED"
    "$folder/bin/understudy" setup "${wanted[@]}"
fi

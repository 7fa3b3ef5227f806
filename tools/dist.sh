#!/usr/bin/env bash
# Builds a tarball and a wheel for each CPU that is named, or for both, with their source and checksums.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=tools/toolchain.sh
. tools/toolchain.sh

# Both CPUs are always set, since the build scripts use the host's linker, and would be rebuilt at each change of CPU.
choose_compilers() {
    local home=${CARGO_HOME:-$HOME/.cargo} cpu tools triple
    for cpu in x86_64 aarch64; do
        tools=$toolchain/bin/$cpu-conda-linux-gnu triple=${cpu}_unknown_linux_gnu
        export "CC_$triple=$tools-gcc" "CXX_$triple=$tools-g++" "AR_$triple=$tools-ar" "CARGO_TARGET_${triple^^}_LINKER=$tools-gcc"
        export "BINDGEN_EXTRA_CLANG_ARGS_$triple=--sysroot=$toolchain/$cpu-conda-linux-gnu/sysroot"
        export "CFLAGS_$triple=-ffile-prefix-map=$home=cargo" "CXXFLAGS_$triple=-ffile-prefix-map=$home=cargo"
    done
    # Messages do not name the builder's home folder.
    export RUSTFLAGS="--remap-path-prefix=$home=cargo --remap-path-prefix=$target=target"
    # libFuzzer is C++, and a host need not have its library.
    export CXXSTDLIB=static:-bundle=stdc++
    export CARGO_PROFILE_RELEASE_STRIP=symbols PATH=$toolchain/bin:$PATH
}

# Makes NAME.tar.gz of the folder NAME in a parent, with a fixed order, owner and date.
archive() {
    local parent=$1 name=$2
    tar --create --gzip --sort=name --owner=0 --group=0 --numeric-owner --mtime="@$committed" \
        --file "$work/dist/$name.tar.gz" --directory "$parent" "$name"
}

pack() {
    local cpu=$1 name=understudy-$version-$1-unknown-linux-gnu stage
    stage=$(mktemp -d "$work/XXXXXX")
    install -D "$target/portable/$cpu-unknown-linux-gnu/release/understudy" "$stage/$name/understudy"
    cp README.md LICENSE-APACHE LICENSE-MIT "$stage/$name"
    tools/licences.py "$cpu-unknown-linux-gnu" "$stage/$name"
    archive "$stage" "$name"

    cp -r python/{pyproject.toml,pytest_understudy} sim/standin/python/understudy_array "$stage/$name"
    (
        cd "$stage/$name"
        export UNDERSTUDY_VERSION=$version SOURCE_DATE_EPOCH=$committed
        python -m hatchling build --target wheel --directory "$work/dist" >/dev/null
        python -m wheel tags --remove --platform-tag "manylinux_${glibc/./_}_$cpu" "$work"/dist/*-any.whl >/dev/null
    )
}

# The GPL asks that whoever hands out a binary hands out all of its source.
pack_source() {
    local name=understudy-$version-source
    mkdir -p "$work/$name/.cargo"
    git ls-files -z | tar --create --null --files-from - | tar --extract --directory "$work/$name"
    (cd "$work/$name" && cargo vendor --locked vendor >"$work/config.toml" 2>/dev/null && mv "$work/config.toml" .cargo/)
    archive "$work" "$name"
}

choose_compilers
# Only the archives get this date. cargo would compile the C libraries again whenever it changed.
committed=$(git log -1 --format=%ct)
version=$(cargo pkgid understudy | sed 's/.*[@#]//')
mkdir -p target
work=$(mktemp -d "$dist.XXXXXX")
trap 'rm -rf "$work"' EXIT
mkdir "$work/dist"

for cpu in "${cpus[@]}"; do
    cargo build --locked --release --bin understudy --target "$cpu-unknown-linux-gnu" --target-dir "$target/portable"
    pack "$cpu"
done
pack_source
(cd "$work/dist" && sha256sum -- * >"$work/SHA256SUMS" && mv "$work/SHA256SUMS" .)
rm -rf "$dist"
mv "$work/dist" "$dist"
ls -1 "$dist"/*

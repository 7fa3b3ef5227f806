# shellcheck shell=bash disable=SC2034
# What dist.sh and test_dist.sh share: the CPUs in their arguments, the folders, and the compilers from conda-forge.

glibc=2.28
# Building with the oldest Rust that is supported keeps that claim true.
rust=$(sed -n 's/^rust-version = "\(.*\)"$/\1/p' Cargo.toml)
target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
dist=$PWD/target/dist
cache=${XDG_CACHE_HOME:-$HOME/.cache}
toolchain=$cache/understudy-toolchain-$rust-$glibc

cpus=("$@")
if (($# == 0)); then cpus=(x86_64 aarch64); fi
for cpu in "${cpus[@]}"; do
    if [[ $cpu != x86_64 && $cpu != aarch64 ]]; then
        echo "dev: unknown CPU $cpu; there are x86_64 and aarch64" >&2
        exit 2
    fi
done

if [[ ! -e $toolchain/complete ]]; then
    if [[ $(uname -m) != x86_64 ]] || ! command -v micromamba >/dev/null; then
        echo "dev: this needs an x86-64 host with micromamba, which fetches the compilers from conda-forge" >&2
        exit 3
    fi
    rm -rf "$toolchain"
    micromamba create --quiet --yes --prefix "$toolchain" --channel conda-forge \
        {rust,rust-std-aarch64-unknown-linux-gnu}="$rust" gxx_impl_linux-{64,aarch64}=14 sysroot_linux-{64,aarch64}="$glibc" \
        python=3.12 hatchling wheel
    # These would make every program look for its libraries in the toolchain.
    rm "$toolchain"/lib/gcc/*/*/specs
    touch "$toolchain/complete"
fi

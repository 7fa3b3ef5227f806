#!/usr/bin/env bash
# Tests what dist.sh has built, for each CPU that is named or for both, in guests with clean root file systems.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=tools/toolchain.sh
. tools/toolchain.sh

fixtures=harness/tests/fixtures
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
packages=$cache/understudy-guest-packages
# shellcheck disable=SC2016 # That is a field of apt's.
mirror=${UNDERSTUDY_MIRROR:-$(apt-get indextargets --no-release-info --format '$(REPO_URI)' 'Release: bookworm' | head -n 1)}
failures=0

# Runs apt-get on a Debian suite for the guest's CPU, with a state of its own.
guest_apt() {
    local suite=$1 state=$packages/$1-$architecture
    local options=(-qq -o "Dir::State=$state" -o Dir::State::status=/dev/null -o "Dir::Cache=$state" -o Dir::Etc::sourceparts=-
        -o "Dir::Etc::sourcelist=$state/sources.list" -o "APT::Architecture=$architecture" -o "APT::Architectures=$architecture"
        -o "APT::Sandbox::User=$(id -un)")
    if [[ ! -e $work/$suite-$architecture.updated ]]; then
        mkdir -p "$state"/{lists,archives}/partial
        echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main" >"$state/sources.list"
        apt-get "${options[@]}" update
        touch "$work/$suite-$architecture.updated"
    fi
    apt-get "${options[@]}" "${@:2}"
}

# Unpacks packages of Debian 12 and all that they depend on into a folder, and runs none of their scripts.
unpack() {
    local downloads package
    downloads=$(mktemp -d "$work/XXXXXX")
    mkdir -p "$downloads/partial" "$1"
    guest_apt bookworm -o "Dir::Cache::archives=$downloads" install --download-only --no-install-recommends "${@:2}"
    for package in "$downloads"/*.deb; do dpkg-deb -x "$package" "$1"; done
}

# Prints the path of the kernel that a suite's metapackage leads to.
fetch_kernel() {
    local folder image
    folder=$(mktemp -d "$work/XXXXXX")
    (
        cd "$folder"
        guest_apt "$1" download "$2"
        image=$(dpkg-deb -f ./*.deb Depends | cut -d ' ' -f 1)
        guest_apt "$1" download "$image"
        dpkg-deb --fsys-tarfile "$image"_*.deb | tar --extract --wildcards './boot/vmlinuz*'
    ) >&2
    echo "$folder"/boot/vmlinuz*
}

# glibc 2.28, busybox, the tarball and some test programs. There is no compiler.
make_old_root() {
    local root=$1 sysroot=$toolchain/$cpu-conda-linux-gnu/sysroot cc=$toolchain/bin/$cpu-conda-linux-gnu-gcc name
    unpack "$root" busybox-static
    mkdir -p "$root"/{lib64,job/bin}
    cp -a "$sysroot"/lib64/{ld-*,lib{c,dl,m,pthread,rt,util}{-2*,.so.*}} "$root/lib64"
    cp -L "$("$cc" -print-file-name=libgcc_s.so.1)" "$root/lib64"
    cp -a "$root"/lib64/. "$root/lib"
    tar --extract --file "$dist"/understudy-*-"$cpu"-unknown-linux-gnu.tar.gz --directory "$root/job"
    mv "$root"/job/understudy-*/understudy "$root/job/bin"

    "qemu-$cpu" -L "$root" -E "LD_LIBRARY_PATH=$root/lib64" "$root/job/bin/understudy" gds sdk "$root/job/sdk"
    for name in cgroup/{calls,cleanup,intruder,races,waits} dist/host; do
        "$cpu-linux-gnu-gcc" -g -w -static -pthread "$fixtures/$name.c" -o "$root/job/bin/${name#*/}"
    done
    local with_gpu=("$cc" -g -I "$root/job/sdk/include" -L "$root/job/sdk/lib")
    "${with_gpu[@]}" harness/examples/transfer.c -lcufile -lcudart -o "$root/job/bin/transfer"
    "${with_gpu[@]}" "$fixtures/gds/races.c" -lcufile -lcudart -lcuda -o "$root/job/bin/gpu-races"
    "$cc" -g "$fixtures/dist/own_runtime.c" -o "$root/job/bin/own-runtime"
    "$cc" -g -c "$fixtures/dist/unwind.S" -o "$root/job/unwind.o"
    cp "$fixtures"/cgroup/{attempts.sh,calls.expected,guard.sh} "$fixtures"/dist/{commands,supervisor}.sh "$root/job"
}

# Debian's Python with pip and pytest, and the wheel. There is no compiler.
make_python_root() {
    local root=$1
    unpack "$root" busybox-static python3-{numpy,pip,pytest}
    # The packages' scripts would make these links, and compile the modules.
    ln -s {blas/libblas,lapack/liblapack}.so.3 "$root/usr/lib/$cpu-linux-gnu"
    /usr/bin/python3 -m compileall -qq "$root"/usr/lib/python3* || true
    mkdir "$root/job"
    cp -r "$dist"/understudy-*_"$cpu".whl "$fixtures/pytest" "$root/job"
}

# Compares what a script of the fixtures prints in a guest with what it must. Its notes are only shown.
check() {
    local title=$1 kernel=$2 root=$3 script=$fixtures/dist/$4
    tools/clean_guest.sh "$cpu" "$kernel" "$root" "$script.sh" >"$work/said" || true
    sed -n '/^note: /p' "$work/said"
    if sed '/^note: /d' "$work/said" | diff -u "$script.expected" -; then
        echo "ok: $cpu, $title"
    else
        echo "FAILED: $cpu, $title"
        failures=$((failures + 1))
    fi
}

(cd "$dist" && sha256sum --check --quiet SHA256SUMS)
for cpu in "${cpus[@]}"; do
    architecture=amd64
    if [[ $cpu == aarch64 ]]; then architecture=arm64; fi
    kernel=$(fetch_kernel bookworm "linux-image-$architecture")
    make_old_root "$work/old-$cpu"
    make_python_root "$work/python-$cpu"
    check "the tarball on glibc $glibc" "$kernel" "$work/old-$cpu" tarball
    check "the wheel" "$kernel" "$work/python-$cpu" wheel
    if [[ $cpu == aarch64 ]]; then
        check "Linux 6.12 with pages of 16 KiB" "$(fetch_kernel trixie linux-image-arm64-16k)" "$work/old-$cpu" tarball
    fi
done
exit $((failures > 0))

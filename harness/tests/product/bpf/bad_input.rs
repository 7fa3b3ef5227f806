//! Objects, kernels and options that `bitfield check` refuses.

use std::fs;

use super::{check, compile, vm, with_programs};
use crate::sandbox::fixture;

#[test]
fn objects_that_cannot_be_checked() {
    let sandbox = with_programs();
    let object = fs::read(sandbox.path("programs.o")).unwrap();
    sandbox.write("cut.o", &object[..object.len() / 2]);
    sandbox.write("empty.o", "");
    sandbox.write("source.c", "int main;");
    compile(&sandbox, "source.c", "bare.o", &["-g0"]);
    for (file, cause) in [
        ("cut.o", "truncated or corrupt"),
        ("empty.o", "the file is empty"),
        ("source.c", "no ELF file"),
        ("/bin/sh", "not for BPF"),
        ("bare.o", "no .BTF section; compile it with `clang -O2 -g"),
        (".", "this is a folder"),
        ("missing.o", "No such file"),
        ("/dev/zero", "over the limit of 256 MiB"),
    ] {
        sandbox.refuses(&check(&format!("{file} --target new.btf")), cause);
    }
}

#[test]
fn kernels_that_cannot_be_read() {
    let sandbox = with_programs();
    let elf = fs::read(sandbox.path("new.btf")).unwrap();
    let raw = vm::section(&elf, ".BTF");
    sandbox.write("cut.btf", &raw[..raw.len() - 9]);
    sandbox.write("Image", [&[0; 56][..], b"ARM\x64"].concat());
    compile(&sandbox, &fixture("bitfield/kernel.c"), "vmlinux", &["-g0"]);
    let script = "head -c 300M /dev/zero | zstd -q >bomb.btf.zst; xz <new.btf | head -c 200 >cut.xz
        echo text >notes; tar -cf notes.tar notes; mkdir empty boot; cp Image boot/vmlinuz-1; cp new.btf boot";
    sandbox.tool("sh", &["-ec", script]).exits(0);
    for (file, cause) in [
        ("cut.btf", "truncated"),
        ("cut.xz", "cannot be unpacked"),
        ("vmlinux", "CONFIG_DEBUG_INFO_BTF"),
        ("Image", "the kernel has no BTF"),
        ("boot", "vmlinuz-1: the kernel has no BTF"),
        ("bomb.btf.zst", "unpacks past the limit of 256 MiB"),
        ("notes", "neither raw BTF nor"),
        ("notes.tar", "neither raw BTF nor"),
        ("empty", "the folder has no kernel"),
        ("missing", "No such file"),
    ] {
        sandbox.refuses(&check(&format!("programs.o --target {file}")), cause);
    }
}

#[test]
fn a_damaged_kernel_in_a_folder_is_not_passed_over() {
    let sandbox = with_programs();
    let script = "mkdir kernels; cp old.btf kernels; xz <new.btf | head -c 200 >cut.xz; head -c 300 new.btf >cut
        echo text | tee kernels/vmlinux-6.1.h kernels/vmlinux-gdb.py | gzip >kernels/notes.gz; touch 6.1.btf vmlinux-6.1";
    sandbox.tool("sh", &["-ec", script]).exits(0);
    let line = check("programs.o --target kernels --subject reference");
    sandbox.json(0, &line);
    for name in ["cut.xz", "cut", "6.1.btf", "vmlinux-6.1"] {
        let inside = sandbox.path(format!("kernels/{name}"));
        fs::rename(sandbox.path(name), &inside).unwrap();
        sandbox.refuses(&line, &format!("kernels/{name}: "));
        fs::remove_file(inside).unwrap();
    }
}

#[test]
fn options_that_would_have_no_effect() {
    let sandbox = with_programs();
    for (option, cause) in [
        ("--program nothing", "matches no program"),
        ("--set use_stat=1", "there are use_state"),
        (
            "--set variable=1",
            "no object has a load-time value of that name",
        ),
        ("--set use_state", "write NAME=VALUE"),
        ("--set use_state=maybe", "must be a number"),
        ("--set use_state=0x100000000", "does not fit the 32 bits"),
        ("--set config.is_on=2", "is a `bool`"),
        ("--set newer:use_state=1", "none has that name"),
        ("--output programs.o", "would overwrite"),
    ] {
        sandbox.refuses(
            &check(&format!("programs.o --target new.btf {option}")),
            cause,
        );
    }
}

#[test]
fn no_damage_to_an_object_or_a_kernel_makes_it_panic() {
    let sandbox = with_programs();
    let mut random = fastrand::Rng::with_seed(1);
    let files = ["programs.o", "new.btf"].map(|name| (name, fs::read(sandbox.path(name)).unwrap()));
    let mut statuses = std::collections::BTreeSet::new();
    for round in 0..240 {
        let (name, whole) = &files[usize::from(round % 4 == 0)];
        let section = vm::section(whole, [".BTF", ".BTF.ext", "raw_tp", ".BTF"][round % 4]);
        let start = section.as_ptr() as usize - whole.as_ptr() as usize;
        let mut damaged = whole.clone();
        for _ in 0..1 + section.len() / 2000 {
            damaged[start + random.usize(..section.len())] = random.u8(..) >> random.u8(..8);
        }
        sandbox.write(name, damaged);
        let finished = sandbox.run(&check("programs.o --target new.btf --subject reference"));
        assert!(finished.status < 4, "round {round}: {}", finished.stderr);
        statuses.insert(finished.status);
        sandbox.write(name, whole);
    }
    assert!(statuses.contains(&1) && statuses.contains(&2));
}

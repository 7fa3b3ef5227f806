//! Kernels and modules as they are shipped.

use std::fs;

use super::{causes_of, check, compile, verdicts_of, vm, with_programs};
use crate::sandbox::{Sandbox, items, locations, text};

/// Has a shell make some files from `new.btf`, which is an ELF file, and from `raw`.
fn pack(sandbox: &Sandbox, script: &str) {
    sandbox.write(
        "raw",
        vm::section(&fs::read(sandbox.path("new.btf")).unwrap(), ".BTF"),
    );
    sandbox.tool("sh", &["-ec", script]).exits(0);
}

fn with_at(mut image: Vec<u8>, parts: &[(usize, &[u8])]) -> Vec<u8> {
    for (offset, part) in parts {
        image[*offset..][..part.len()].copy_from_slice(part);
    }
    image
}

fn word(number: usize) -> [u8; 4] {
    (number as u32).to_le_bytes()
}

#[test]
fn every_packing_gives_the_same_verdict_and_the_same_scan() {
    let sandbox = with_programs();
    let mut files = vec![
        "raw",
        "raw.gz",
        "raw.xz",
        "raw.zst",
        "raw.bz2",
        "raw.lz4",
        "raw.lzma",
        "k.btf.tar.xz",
        "k.tar",
        "folder",
    ];
    pack(
        &sandbox,
        "gzip -k raw; xz -k raw; zstd -q raw; bzip2 -k raw; lz4 -q raw raw.lz4; xz -k --format=lzma raw
         cp raw k.btf; tar -cJf k.btf.tar.xz k.btf; mkdir -p folder/boot; cp new.btf folder/boot/vmlinux
         echo CONFIG_BPF=y >folder/boot/config; gzip <folder/boot/config >folder/boot/initrd.img; tar -cf k.tar folder
         gzip <new.btf >elf.gz; lz4 -ql <new.btf >elf.lz4; zstd -q --ultra -22 <new.btf >elf.zst; xz --x86 --lzma2 --check=crc32 <new.btf >elf.xz",
    );
    let read = |name: &str| fs::read(sandbox.path(name)).unwrap();
    for (name, packed) in [
        ("bz-gz", "elf.gz"),
        ("bz-lz4", "elf.lz4"),
        ("bz-zst", "elf.zst"),
        ("bz-xz", "elf.xz"),
    ] {
        let payload = [read(packed), word(read("new.btf").len()).into()].concat();
        let header = with_at(
            vec![0; 1100],
            &[
                (0x1f1, &[1]),
                (0x202, b"HdrS"),
                (0x248, &word(76)),
                (0x24c, &word(payload.len())),
            ],
        );
        files.push(sandbox.write(name, [header, payload, vec![7; 99]].concat()));
    }
    let banner = b"Linux version 6.1.0 (gcc) #1 SMP\n\0".to_vec();
    let flat = [
        with_at(vec![0; 999], &[(56, b"ARM\x64"), (500, b"\x9f\xeb\x01\0")]),
        read("raw"),
        banner,
    ]
    .concat();
    files.push(sandbox.write("Image", flat));
    pack(&sandbox, "gzip -k Image");
    let packed = read("Image.gz");
    let zboot = with_at(
        vec![0; 64],
        &[
            (0, b"MZ"),
            (4, b"zimg"),
            (8, &word(64)),
            (12, &word(packed.len())),
        ],
    );
    files.push(sandbox.write("zboot", [&zboot[..], &packed].concat()));
    let z_image = with_at(
        vec![0; 200],
        &[(0x24, b"\x18\x28\x6f\x01"), (100, b"\x1f\x8b\x08")],
    );
    files.extend([
        "Image.gz",
        sandbox.write("zImage", [z_image, packed].concat()),
    ]);

    for file in files {
        let result = sandbox.json(1, &check(&format!("programs.o --subject libbpf@1.8 --program renamed --program by_version --target {file}")));
        let knows_version = file.contains("Image") || file == "zboot";
        let expected =
            &["by_version not-in-kernel", "renamed not-in-kernel"][usize::from(knows_version)..];
        assert_eq!(causes_of(&result["runs"][0]), expected, "{file}");
        sandbox.json(
            1,
            &["replay", text(&result["runs"][0]["findings"][0]["replay"])],
        );
        let scan = sandbox.json(1, &["bitfield", "scan", file, "--subject", "aya"]);
        assert_eq!(
            locations(&scan["runs"][0], "too-wide"),
            ["wide.low"],
            "{file}"
        );
    }
}

#[test]
fn each_kernel_of_a_folder_or_an_archive_has_a_name_of_its_own() {
    let sandbox = with_programs();
    pack(
        &sandbox,
        "for arch in arm64 x86_64; do mkdir -p hub/$arch; cp raw 5.4.0-1.btf; tar -cJf hub/$arch/5.4.0-1.btf.tar.xz 5.4.0-1.btf; done
         echo hello >hub/README.md; tar -czf both.tar.gz old.btf new.btf",
    );
    let result = sandbox.json(
        1,
        &check("programs.o --subject reference --program renamed --target hub both.tar.gz hub"),
    );
    let names = Vec::from_iter(
        items(&result["runs"][0]["matrix"]["targets"])
            .iter()
            .map(text),
    );
    assert_eq!(
        names,
        ["arm64/5.4.0-1", "x86_64/5.4.0-1", "both/new", "both/old"]
    );
    assert_eq!(
        verdicts_of(&result["runs"][0])[0].1,
        ["unresolved", "unresolved", "unresolved", "ok"]
    );
}

const OF_A_MODULE: &str = r#"
#include <linux/types.h>
#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>
struct ieee80211_tx_rate { unsigned short count : 5; } __attribute__((preserve_access_index));
struct task_struct { long state; } __attribute__((preserve_access_index));
extern int LINUX_KERNEL_VERSION __kconfig;
SEC("raw_tp") int count(struct ieee80211_tx_rate *rate) { return BPF_CORE_READ_BITFIELD_PROBED(rate, count); }
SEC("raw_tp") int state(struct task_struct *task) { return LINUX_KERNEL_VERSION < KERNEL_VERSION(6, 1, 100) ? task->state : 0; }
"#;

#[test]
fn debians_kernel_with_a_compressed_module() {
    let sandbox = with_programs();
    let (vmlinux, modules) = crate::kernel::fetch(&sandbox.path(""));
    let module = modules
        .iter()
        .find(|path| path.ends_with("mac80211.ko"))
        .unwrap();
    let boot = module
        .ancestors()
        .map(|folder| folder.join("boot"))
        .find(|folder| folder.is_dir())
        .unwrap();
    compile(
        &sandbox,
        sandbox.write("module.c", OF_A_MODULE),
        "module.o",
        &[],
    );
    fs::create_dir(sandbox.path("btf")).unwrap();
    for (name, file) in [("btf/vmlinux", &vmlinux), ("btf/mac80211", module)] {
        sandbox.write(name, vm::section(&fs::read(file).unwrap(), ".BTF"));
    }
    fs::copy(module, sandbox.path("mac80211.ko")).unwrap();
    pack(&sandbox, "xz -0k mac80211.ko; zstd -q mac80211.ko");

    let on = |status, targets: &str| {
        let result = sandbox.json(
            status,
            &check(&format!(
                "module.o --subject libbpf@1.8 --subject reference --target {targets}"
            )),
        );
        assert_eq!(
            verdicts_of(&result["runs"][0]),
            verdicts_of(&result["runs"][1])
        );
        causes_of(&result["runs"][0])
    };
    assert_eq!(on(1, "vmlinux"), ["count not-in-kernel"]);
    assert_eq!(
        on(0, &format!("{} mac80211.ko.xz", boot.display())),
        [""; 0]
    );
    // Raw BTF does not say its version.
    assert_eq!(on(1, "btf"), ["state not-in-kernel"]);
    sandbox.refuses(
        &check("module.o --target mac80211.ko.zst"),
        "give its kernel before it",
    );

    for files in [
        &["btf"][..],
        &["mac80211.ko.zst", "--base", "vmlinux"],
        &["vmlinux", "mac80211.ko.xz"],
    ] {
        let scan = sandbox.json(
            1,
            &[&["bitfield", "scan", "--subject", "aya"], files].concat(),
        );
        assert!(locations(&scan["runs"][0], "over-read").contains(&"ieee80211_tx_rate.flags"));
    }
}

#[test]
fn a_scan_of_a_program_points_to_the_check() {
    let sandbox = with_programs();
    let said = sandbox
        .run(&["bitfield", "scan", "programs.o", "--subject", "reference"])
        .stdout;
    assert!(
        said.contains("understudy bitfield check OBJECT --target KERNEL"),
        "{said}"
    );
    sandbox.refuses(
        &["bitfield", "scan", "programs.o", "--base", "new.btf"],
        "understudy bitfield check",
    );
    sandbox.refuses(
        &["bitfield", "scan", "old.btf", "--base", "new.btf"],
        "--base has no effect",
    );
}

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use understudy::Subject;
use understudy::internal::{DebianSuite, Workshop, judge, run};
use understudy::patch::{Abi, Case, Patching};
use understudy_model::cpu::Cpu;
use understudy_model::patch::{Scene, reference};
use unicorn_engine::{Arch, Mode, Prot, RegisterPPC, TlbType, Unicorn};

use crate::{medians, peak, qemu, seconds, understudy, verdict};

pub const OPENMPI: &str = "openmpi@trixie";
const SITE: u64 = 0x40_0000;
/// Far enough for a long jump where the CPU has a short one.
const HOOKS: u64 = 0xd000_0000;
const COUNT: usize = 20_000;
const QEMU_COUNT: usize = 20;

/// Three ways to run the same patches, on one thread.
pub fn rate() {
    let subject = Subject::<Patching>::named("reference").unwrap().remove(0);
    let folder = tempfile::tempdir().unwrap();
    for abi in [
        Abi::I386,
        Abi::X86_64,
        Abi::Aarch64,
        Abi::Arm,
        Abi::Ppc32,
        Abi::Ppc64ElfV1,
        Abi::Ppc64ElfV2,
        Abi::Riscv64,
    ] {
        let cases: Vec<Case> = (0..COUNT as u64)
            .map(|index| Case::new(abi, SITE, HOOKS + 4 * index))
            .collect();
        let patches: Vec<_> = cases.iter().map(|case| reference(case).unwrap()).collect();
        let scenes: Vec<Scene> = cases
            .iter()
            .zip(&patches)
            .map(|(case, patch)| Scene::new(case, patch))
            .collect();
        let [checked, bare, process] = medians([
            &mut || {
                COUNT as f64
                    / seconds(|| assert!(judge(&subject, &cases).unwrap().findings.is_empty()))
            },
            &mut || COUNT as f64 / seconds(|| run_bare(abi.cpu(), &scenes)),
            &mut || {
                let run = |scene| {
                    assert!(
                        qemu::fits(scene)
                            && qemu::command(scene, &[], &folder.path().join("program"))
                                .status()
                                .unwrap()
                                .code()
                                .is_none()
                    )
                };
                QEMU_COUNT as f64 / seconds(|| scenes[..QEMU_COUNT].iter().for_each(run))
            },
        ]);
        let (to_bare, to_qemu) = (checked / bare, checked / process);
        println!(
            "{abi}: {checked:.0} patches/s; bare unicorn {bare:.0}: {to_bare:.2}x (at least 0.5: {}); qemu-user {process:.0}: {to_qemu:.0}x (at least 200: {})",
            verdict(to_bare >= 0.5),
            verdict(to_qemu >= 200.0)
        );
    }
}

/// The least that one reused engine can do: write a patch, run it once, and read where it went.
fn run_bare(cpu: Cpu, scenes: &[Scene]) {
    let (arch, mode) = match cpu {
        Cpu::I386 => (Arch::X86, Mode::MODE_32),
        Cpu::X86_64 => (Arch::X86, Mode::MODE_64),
        Cpu::Aarch64 => (Arch::ARM64, Mode::LITTLE_ENDIAN),
        Cpu::Arm => (Arch::ARM, Mode::ARM),
        Cpu::Riscv64 => (Arch::RISCV, Mode::RISCV64),
        Cpu::Ppc32 => (Arch::PPC, Mode::PPC32 | Mode::BIG_ENDIAN),
        Cpu::Ppc64 | Cpu::Ppc64Le => (Arch::PPC, Mode::PPC64 | Mode::BIG_ENDIAN),
    };
    let mut engine = Unicorn::new(arch, mode).unwrap();
    engine.ctl_set_tlb_type(TlbType::VIRTUAL).unwrap();
    if matches!(cpu, Cpu::Ppc64 | Cpu::Ppc64Le) {
        engine
            .reg_write(RegisterPPC::MSR, 1 << 63 | u64::from(cpu == Cpu::Ppc64Le))
            .unwrap();
    }
    engine.mem_map(SITE, 0x1000, Prot::ALL).unwrap();
    engine.mem_map(HOOKS, 0x10_0000, Prot::ALL).unwrap();
    for scene in scenes {
        engine
            .mem_write(SITE, &scene.patch.writes()[0].bytes)
            .unwrap();
        engine.ctl_remove_cache(SITE, SITE + 0x1000).unwrap();
        engine.emu_start(SITE, scene.case.hook, 0, 0).unwrap();
        let pc = if arch == Arch::PPC {
            engine.reg_read(RegisterPPC::PC)
        } else {
            engine.pc_read()
        };
        assert_eq!(pc, Ok(scene.case.hook));
    }
}

pub fn memory() {
    for (subject, limit) in [("reference", 200.0), (OPENMPI, 300.0)] {
        let (time, megabytes) = peak(&mut understudy(&[
            "check",
            "patch",
            "--cases",
            "1000000",
            "--subject",
            subject,
        ]));
        println!(
            "a million cases of {subject} on every core: {time:.0} s, peak {megabytes:.0} MB (under {limit}: {})",
            verdict(megabytes < limit)
        );
    }
}

pub fn scan_seconds(library: &Path, subject: &str) -> f64 {
    let mut command = understudy(&["patch", "scan", "--subject", subject]);
    seconds(|| assert_eq!(command.arg(library).status().unwrap().code(), Some(1)))
}

pub fn glibc(architecture: &str, triple: &str) -> PathBuf {
    let package = Workshop::enter(None)
        .unwrap()
        .debian_packages(DebianSuite::Bookworm, &[&format!("libc6:{architecture}")])
        .unwrap();
    package.root.join(format!("lib/{triple}/libc.so.6"))
}

pub fn scan() {
    let glibc = glibc("amd64", "x86_64-linux-gnu");
    let mut objdump = Command::new("objdump");
    objdump.arg("-d").arg(&glibc).stdout(Stdio::null());
    let [ours, theirs] = medians([&mut || scan_seconds(&glibc, OPENMPI), &mut || {
        seconds(|| assert!(objdump.status().unwrap().success()))
    }]);
    println!(
        "scanning glibc: {ours:.3} s, {:.2} of objdump -d (under 1: {})",
        ours / theirs,
        verdict(ours < theirs)
    );

    let folder = tempfile::tempdir().unwrap();
    let [small, large] = [10_000, 100_000].map(|count| {
        let (source, library) = (folder.path().join("many.s"), folder.path().join(format!("{count}.so")));
        let mut text = String::new();
        for index in 0..count {
            let body = "add $1, %eax\n".repeat(index % 100);
            writeln!(
                text,
                ".globl f{index}\n.type f{index}, @function\nf{index}:\n{body}ret\n.size f{index}, . - f{index}"
            )
            .unwrap();
        }
        std::fs::write(&source, text).unwrap();
        run(Command::new("cc").args(["-shared", "-nostdlib", "-o"]).args([&library, &source])).unwrap();
        library
    });
    let [small, large] = medians([&mut || scan_seconds(&small, OPENMPI), &mut || {
        scan_seconds(&large, OPENMPI)
    }]);
    let growth = large / small;
    println!(
        "ten times the functions: {small:.2} s to {large:.2} s, {growth:.1}x (under 12: {})",
        verdict(growth < 12.0)
    );
}

//! Everything runs under `ulimit -v` of 4 GB with two jobs, and a lower limit is never a finding.

use serde_json::Value;
use understudy_model::cpu::{Cpu, Register, Span, Stop};
use understudy_sim::cpu::{Access, Machine};

use crate::sandbox::{Finished, Sandbox, fixture, items};

/// In KiB, as `ulimit -v` takes it.
const ENOUGH: u64 = 4_000_000;

fn limited(sandbox: &Sandbox, kibibytes: u64, arguments: &str) -> Finished {
    let script = format!("ulimit -v {kibibytes} && exec understudy {arguments}");
    sandbox.tool("sh", &["-c", &script])
}

#[track_caller]
fn runs_whole(sandbox: &Sandbox, status: i32, command: &str, rest: &str) {
    let arguments = format!("{command} --jobs 2 --format json {rest}");
    let printed = limited(sandbox, ENOUGH, &arguments).exits(status).stdout;
    let result: Value = serde_json::from_str(&printed).unwrap();
    for run in items(&result["runs"]) {
        assert!(run["complete"] == true && run["cases"] != 0, "{run}");
    }
}

#[track_caller]
fn assert_is_incomplete(finished: Finished, remedy: &str) {
    let Finished { stdout, stderr, .. } = finished.exits(3);
    let said = stdout + &stderr;
    assert!(said.contains(remedy) && !said.contains("error["), "{said}");
}

/// A sandbox with `unwind`, a program, and `hooked.so`, a library. Each has one bug.
fn with_programs() -> Sandbox {
    let sandbox = Sandbox::set_up();
    for (source, kind, output) in [
        ("unwind.s", "-static", "unwind"),
        ("hooked.s", "-shared", "hooked.so"),
    ] {
        let source = fixture(&format!("released/0.1.0/inputs/{source}"));
        let arguments = ["-nostdlib", kind, &source, "-o", output];
        sandbox.tool("cc", &arguments).exits(0);
    }
    sandbox
}

/// A sandbox with the program `hoard`.
fn with_a_gpu_program() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.run(&["gds", "sdk", "sdk"]).exits(0);
    let source = fixture("gds/hoard.c");
    let options = ["-o", "hoard", "-Isdk/include", "-Lsdk/lib", "-lcudart"];
    let arguments = [&[source.as_str()], &options[..]].concat();
    sandbox.tool("cc", &arguments).exits(0);
    sandbox
}

#[test]
fn every_suite_is_checked_in_4_gb() {
    runs_whole(&Sandbox::set_up(), 0, "check", "--cases 200");
}

#[test]
fn real_programs_are_judged_in_4_gb() {
    let sandbox = with_programs();
    runs_whole(&sandbox, 1, "frames check", "unwind");
    runs_whole(&sandbox, 1, "patch scan", "hooked.so");
    let script = "-- sh -c 'mkdir /sys/fs/cgroup/job'";
    runs_whole(&sandbox, 0, "cgroup explore --faults no-memory", script);
}

#[test]
fn a_gpu_works_in_4_gb() {
    let sandbox = with_a_gpu_program();
    // The second needs each buffer's addresses back when it is freed.
    for program in ["-- ./hoard device 500 1", "-- ./hoard pinned 1000 8"] {
        runs_whole(&sandbox, 0, "gds explore --faults copy-fails", program);
    }
    let touches = limited(&sandbox, ENOUGH, "gds run -- ./hoard touched 1 1");
    assert!(touches.stderr.contains("error[host-access]"));
}

#[test]
fn gpu_memory_that_the_host_refuses_is_not_held_against_the_program() {
    let sandbox = with_a_gpu_program();
    for kind in ["device", "pinned"] {
        let arguments = format!("gds explore --faults copy-fails -- ./hoard {kind} 6000 1");
        sandbox.run(&Vec::from_iter(arguments.split(' '))).exits(0);
        assert_is_incomplete(limited(&sandbox, ENOUGH, &arguments), "raise `ulimit -v`");
    }
}

#[test]
fn a_guest_that_cannot_fit_is_not_started() {
    let sandbox = Sandbox::new();
    sandbox.run(&["setup", "linux@6.1"]).exits(0);
    let finished = limited(&sandbox, ENOUGH, "cgroup conform");
    assert_is_incomplete(finished, "lower --memory");
}

#[test]
fn an_adapter_that_cannot_fit_is_not_started() {
    let arguments = "check --subject cilium-ebpf --cases 200 --jobs 2";
    let finished = limited(&Sandbox::set_up(), 500_000, arguments);
    assert_is_incomplete(finished, "raise `ulimit -v`");
}

#[test]
fn an_emulator_that_cannot_fit_is_an_error() {
    let sandbox = with_programs();
    for (kibibytes, arguments, user) in [
        (900_000, "frames check unwind", "the emulated program"),
        (1_300_000, "frames check unwind", "the emulator"),
        (300_000, "check patch --subject reference", "the emulator"),
    ] {
        let finished = limited(&sandbox, kibibytes, &format!("{arguments} --jobs 2"));
        let said = finished.stdout + &finished.stderr;
        assert!(finished.status == 3, "{said}");
        assert!(said.contains(&format!("{user} needs")), "{said}");
        assert!(said.contains("raise `ulimit -v`"), "{said}");
    }
}

/// Each instruction takes over 50 bytes of the translator's buffer, which has 16 MiB.
#[test]
fn code_runs_on_when_the_translators_buffer_is_full() {
    const COUNT: usize = 600_000;
    const START: u64 = 0x10_0000;
    let increments: [(Cpu, &[u8], u8); 4] = [
        (Cpu::X86_64, &[0xff, 0xc0], 0),
        (Cpu::Aarch64, &[0x00, 0x04, 0x00, 0x91], 0),
        (Cpu::Ppc64Le, &[0x01, 0x00, 0x63, 0x38], 3),
        (Cpu::Riscv64, &[0x13, 0x05, 0x15, 0x00], 10),
    ];
    for (cpu, increment, number) in increments {
        let counter = Register::General(number);
        let bytes = increment.repeat(COUNT);
        let code = Span::new(START, bytes.len() as u64);
        let mut machine = Machine::new(cpu).unwrap();
        let pages = Span::new(START, code.len + 4096);
        machine.reserve(pages, Access::Execute).unwrap();
        machine.write(START, &bytes).unwrap();
        machine.set(counter, 0).unwrap();
        let stop = machine.run(START, &[code], COUNT + 1).unwrap();
        assert_eq!(stop, Stop::Left(code.end()), "{cpu:?}");
        assert_eq!(machine.get(counter).unwrap(), COUNT as u64, "{cpu:?}");
        assert_eq!(machine.steps().len(), COUNT, "{cpu:?}");
    }
}

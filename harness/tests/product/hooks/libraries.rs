use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::ops::Range;
use std::process::Command;

use serde_json::Value;
use understudy::internal::DebianSuite::{self, Bookworm, Trixie};
use understudy::internal::{Workshop, find_program, run};

use super::shims::{AARCH64, ARM, I386, X86_64, shim};
use crate::sandbox::{Sandbox, disassemble, each, fixture, items, locations, text};

fn scan(sandbox: &Sandbox, status: i32, library: &str, subject: &str) -> Value {
    sandbox.json(status, &["patch", "scan", library, "--subject", subject])["runs"][0].clone()
}

fn with_cause<'a>(run: &'a Value, cause: &'a str) -> impl Iterator<Item = &'a Value> {
    items(&run["findings"])
        .iter()
        .filter(move |finding| text(&finding["cause"]).ends_with(cause))
}

fn count(run: &Value, cause: &str) -> u64 {
    with_cause(run, cause)
        .map(|finding| finding["count"].as_u64().unwrap())
        .sum()
}

pub fn names<'a>(run: &'a Value, cause: &'a str) -> Vec<&'a str> {
    with_cause(run, cause)
        .flat_map(|finding| items(&finding["locations"]).iter().map(text))
        .collect()
}

pub fn glibc(suite: DebianSuite, architecture: &str) -> String {
    let package = Workshop::enter(None)
        .unwrap()
        .debian_packages(suite, &[&format!("libc6:{architecture}")])
        .unwrap();
    let mut files = walkdir::WalkDir::new(package.root).into_iter().flatten();
    files
        .find(|file| file.file_name() == "libc.so.6")
        .unwrap()
        .path()
        .display()
        .to_string()
}

fn hazards(sandbox: &Sandbox, options: &[&str]) -> &'static str {
    sandbox.write("versions", "V1 { global: *; };");
    let mut command = Command::new("cc");
    command.args([
        "-shared",
        "-nostdlib",
        "-Wl,--version-script=versions",
        &fixture("patch/hazards.s"),
        "-o",
        "a.so",
    ]);
    run(command.args(options).current_dir(sandbox.path(""))).unwrap();
    "a.so"
}

/// The addresses of each exported function, by readelf.
fn functions(library: &str) -> Vec<Range<u64>> {
    let options = ["--dyn-syms", "--wide", "--sym-base=16", library];
    let table = run(Command::new("readelf").args(options)).unwrap();
    let number = |word: &str| u64::from_str_radix(word.trim_start_matches("0x"), 16).unwrap();
    let mut sizes = BTreeMap::new();
    for line in table.lines() {
        let words = Vec::from_iter(line.split_whitespace());
        if words.get(3) == Some(&"FUNC") && !words.contains(&"UND") {
            sizes.insert(number(words[1]), number(words[2]));
        }
    }
    Vec::from_iter(sizes.into_iter().map(|(start, size)| start..start + size))
}

/// Where a direct branch leads, as objdump shows it.
fn branch_target(instruction: &str) -> Option<u64> {
    let starts = ["j", "b", "call", "cb", "tb"];
    if !starts.iter().any(|start| instruction.starts_with(start)) {
        return None;
    }
    let operands = instruction.split_once(" <")?.0;
    u64::from_str_radix(operands.rsplit([' ', ',', '\t']).next()?, 16).ok()
}

fn is_padding(instruction: &str) -> bool {
    let fillers = ["nop", "xchg   %ax,%ax", "lea    0x0(%esi"];
    fillers.iter().any(|filler| instruction.contains(filler))
}

/// How many functions have each hazard.
#[derive(Debug, Default, PartialEq)]
struct Hazards {
    functions: u64,
    too_short: u64,
    into_next: u64,
    entered: u64,
    blocking: u64,
}

/// What binutils show for a patch at these offsets of every function. Only x86-64 has a `syscall`.
fn hazards_by_binutils(objdump: &str, library: &str, offsets: Range<u64>) -> Hazards {
    let code = disassemble(objdump, &["-d", library]);
    let mut branches = BTreeSet::new();
    for (address, instruction) in &code {
        if let Some(target) = branch_target(instruction) {
            branches.insert((target, *address));
        }
    }
    let mut hazards = Hazards::default();
    for function in functions(library) {
        let patch = function.start + offsets.start..function.start + offsets.end;
        hazards.functions += 1;
        if function.end < patch.end {
            hazards.too_short += 1;
            let mut beyond = code.range(function.end..patch.end);
            if beyond.any(|(_, instruction)| !is_padding(instruction)) {
                hazards.into_next += 1;
            }
        }
        let mut landing = branches.range((patch.start + 1, 0)..(patch.end, 0));
        if landing.any(|(target, source)| function.contains(target) && !patch.contains(source)) {
            hazards.entered += 1;
        }
        // The instruction has two bytes, and a thread goes on behind it.
        let mut early = code.range(patch.start..patch.end - 2);
        if early.any(|(at, name)| function.contains(at) && name.starts_with("syscall")) {
            hazards.blocking += 1;
        }
    }
    hazards
}

/// Debian rebuilds glibc often, so the counts come from binutils.
#[test]
fn glibc_2_36_has_these_hazards() {
    let sandbox = Sandbox::set_up();
    for (architecture, objdump, offsets) in [
        ("i386", "x86_64-linux-gnu-objdump", 0..5),
        ("amd64", "x86_64-linux-gnu-objdump", 0..13),
        ("arm64", "aarch64-linux-gnu-objdump", 0..20),
        ("ppc64el", "powerpc64-linux-gnu-objdump", 8..36),
    ] {
        let library = glibc(Bookworm, architecture);
        let expected = hazards_by_binutils(objdump, &library, offsets);
        assert!(
            expected.functions > 2000 && expected.too_short > 10 && expected.entered > 0,
            "{architecture}: {expected:?}"
        );
        let run = scan(&sandbox, 1, &library, "openmpi@trixie");
        let blocking = if architecture == "amd64" {
            names(&run, "system-call")
        } else {
            Vec::new()
        };
        let into_next = count(&run, "into-next-function");
        let found = Hazards {
            functions: run["cases"].as_u64().unwrap(),
            too_short: count(&run, "into-padding") + into_next,
            into_next,
            entered: count(&run, "from-itself") + count(&run, "from-elsewhere"),
            blocking: blocking.len() as u64,
        };
        assert_eq!(found, expected, "{architecture}");
        if architecture == "amd64" {
            assert!(
                ["munmap", "madvise", "brk", "shmdt"]
                    .iter()
                    .all(|name| blocking.contains(name))
            );
        }
    }
}

#[test]
fn risc_v_is_scanned_too() {
    let (sandbox, library) = (Sandbox::set_up(), glibc(Trixie, "riscv64"));
    let run = scan(&sandbox, 1, &library, "ucx@trixie");
    assert!(
        names(&run, "into-next-function").contains(&"getpid")
            && names(&run, "system-call").contains(&"munmap")
    );
    scan(&sandbox, 0, &library, "reference");
    scan(&sandbox, 3, &library, "openmpi@trixie");
}

#[test]
fn each_hazard_is_found_in_its_own_function_and_confirmed() {
    let sandbox = Sandbox::set_up();
    for options in [&[][..], &["-s"]] {
        let run = scan(&sandbox, 1, hazards(&sandbox, options), "openmpi@trixie");
        let expected = [
            ("into-padding", "old_name"),
            ("into-next-function", "into_next"),
            ("past-the-section", "last"),
            ("from-elsewhere", "shares_its_tail"),
            ("from-itself", "loops_early"),
            ("system-call", "blocks"),
            (": call", "calls"),
        ];
        assert_eq!(each(&run, "rule").len(), expected.len());
        for (cause, function) in expected {
            assert_eq!(names(&run, cause), [function]);
            let notes = with_cause(&run, cause).next().unwrap()["notes"].to_string();
            assert!(
                ["into-padding", "past-the-section"].contains(&cause)
                    || notes.contains("on the emulator, the patched code"),
                "{cause}: {notes}"
            );
        }
    }
    let marked = scan(
        &sandbox,
        1,
        hazards(&sandbox, &["-Wl,-z,ibt"]),
        "openmpi@trixie",
    );
    assert_eq!(locations(&marked, "landing-pad-site"), ["has_a_pad"]);
}

#[test]
fn the_branch_that_is_blamed_is_shown() {
    let sandbox = Sandbox::set_up();
    let library = hazards(&sandbox, &[]);
    let shown = sandbox.run(&[
        "patch",
        "scan",
        library,
        "--symbol",
        "shares_its_tail",
        "--subject",
        "openmpi@trixie",
    ]);
    let report = shown.exits(1).stdout;
    let lines = Vec::from_iter(report.lines());
    let is_marked = |pair: &[&str]| {
        pair[0].contains("borrows_a_tail+0x14  ebd5  jmp")
            && pair[1].ends_with("goes to `shares_its_tail`+4")
    };
    assert!(lines.windows(2).any(is_marked), "{report}");
}

#[test]
fn an_overrun_into_padding_can_be_ignored_alone() {
    let sandbox = Sandbox::set_up();
    let library = hazards(&sandbox, &[]);
    for (function, status) in [("into_padding", 0), ("into_next", 1)] {
        let scan = [
            "patch",
            "scan",
            library,
            "--symbol",
            function,
            "--subject",
            "openmpi@trixie",
        ];
        sandbox.run(&scan).exits(1);
        let ignoring = [&scan[..], &["--ignore", "overrun=into-padding"]].concat();
        sandbox.run(&ignoring).exits(status);
    }
}

#[test]
fn data_among_the_code_is_not_taken_for_a_branch() {
    let sandbox = Sandbox::new();
    for (target, state, branch, work, ret) in [
        (X86_64, "", "jmp", "inc %eax", "ret"),
        (AARCH64, "", "b", "add x0, x0, #1", "ret"),
        (ARM, ".arm", "b", "add r0, r0, #1", "bx lr"),
        (ARM, ".syntax unified\n.thumb", "b", "adds r0, #1", "bx lr"),
    ] {
        let subject = shim(&sandbox, target, "shim.so", &[]);
        let function = |name: &str, body: &str| {
            format!(
                ".balign 4\n.globl {name}\n.type {name}, %function\n{name}:\n{body}\n.size {name}, . - {name}\n"
            )
        };
        let more = format!("{work}\n").repeat(12);
        // The same bytes follow a return, where nothing leads, and then precede it.
        for (ending, expected) in [
            (format!("{ret}\n{branch} 1b"), &[][..]),
            (format!("{branch} 1b\n{ret}"), &["victim"]),
        ] {
            let victim = function("victim", &format!("{work}\n1: {more}{ret}"));
            let other = function("other", &format!("{more}{ending}"));
            sandbox.write("a.s", format!("{state}\n{victim}{other}"));
            sandbox.link_for(target.0, &["a.s", "-s", "-o", "a.so"]);
            let run = scan(&sandbox, i32::from(!expected.is_empty()), "a.so", &subject);
            assert_eq!(
                names(&run, "from-elsewhere"),
                expected,
                "{target:?} {state}"
            );
        }
    }
}

#[test]
fn arm_and_thumb_functions_are_scanned() {
    let sandbox = Sandbox::new();
    let library = glibc(Bookworm, "armhf");
    assert!(scan(&sandbox, 0, &library, "reference")["judged"].as_u64() > Some(2000));
    let run = scan(&sandbox, 1, &library, &shim(&sandbox, ARM, "shim.so", &[]));
    assert!(!each(&run, "rule").contains(&"wrong-target"));
    assert!(names(&run, "restarted-call").contains(&"getpid"), "{run}");
}

#[test]
fn the_trampolines_of_real_functions_are_run() {
    let sandbox = Sandbox::set_up();
    let library = glibc(Bookworm, "arm64");
    let run = scan(&sandbox, 1, &library, "ucx@trixie");
    // Only the first starts with an `adrp`.
    let wrong = locations(&run, "wrong-original");
    assert!(
        wrong.contains(&"getenv") && !wrong.contains(&"qsort"),
        "{wrong:?}"
    );
}

#[test]
fn a_subject_that_keeps_only_one_original_is_asked_for_it() {
    let sandbox = Sandbox::new();
    let function = |number: usize| {
        let first = if number == 77 { "js 1f" } else { "nop" };
        format!(
            ".globl f{number}\n.type f{number}, @function\nf{number}: {first}\nadd $1, %ebx\nadd $2, %ebx\n1: ret\n.size f{number}, . - f{number}\n"
        )
    };
    sandbox.write("a.s", String::from_iter((0..200).map(function)));
    sandbox.link_for(I386.0, &["a.s", "-o", "a.so"]);
    let run = scan(&sandbox, 0, "a.so", &shim(&sandbox, I386, "shim.so", &[]));
    assert_eq!([&run["cases"], &run["judged"]], [400, 201]);
}

#[test]
fn a_function_is_chosen_by_any_of_its_names() {
    let sandbox = Sandbox::set_up();
    let library = hazards(&sandbox, &[]);
    for (name, status) in [
        ("__into_padding", 1),
        ("old_name@V1", 1),
        ("exact_fit", 0),
        ("chooser", 3),
    ] {
        sandbox
            .run(&["patch", "scan", library, "--symbol", name])
            .exits(status);
    }
    sandbox.refuses(
        &["patch", "scan", library, "--symbol", "absent"],
        "no function `absent`",
    );
    sandbox.run(&["replay", "understudy-findings"]).exits(1);
}

#[test]
fn descriptors_local_entries_and_bti_are_read() {
    let sandbox = Sandbox::set_up();
    sandbox.write(
        "a.c",
        "int table[9];\nvoid tiny(void) {}\nint large(int n) { return table[n] / table[n / 7] % n + table[3] / n; }\n",
    );
    let lld = find_program("ld.lld", "lld").unwrap();
    for (options, linker, rule) in [
        (
            ["--target=powerpc64-linux-gnu", "-mabi=elfv1"],
            "powerpc64-linux-gnu-ld".into(),
            "overrun",
        ),
        (
            ["--target=powerpc64le-linux-gnu", "-mabi=elfv2"],
            lld.clone(),
            "wrong-target",
        ),
        (
            ["--target=aarch64-linux-gnu", "-mbranch-protection=bti"],
            lld,
            "landing-pad-site",
        ),
    ] {
        let mut compile = Command::new(find_program("clang", "clang").unwrap());
        run(compile
            .args(options)
            .args(["-O2", "-fPIC", "-c", "a.c"])
            .current_dir(sandbox.path("")))
        .unwrap();
        run(Command::new(linker)
            .args(["-shared", "a.o", "-o", "a.so"])
            .current_dir(sandbox.path("")))
        .unwrap();
        let found = scan(&sandbox, 1, "a.so", "openmpi@trixie");
        let expected: &[&str] = if rule == "landing-pad-site" {
            &["large", "tiny"]
        } else {
            &["tiny"]
        };
        assert_eq!(locations(&found, rule), expected, "{options:?}");
    }
}

#[test]
fn a_damaged_library_gets_a_message_or_a_result() {
    let sandbox = Sandbox::set_up();
    let whole = fs::read(sandbox.path(hazards(
        &sandbox,
        &["-Wl,-z,ibt,-z,noseparate-code,-z,norelro"],
    )))
    .unwrap();
    sandbox.refuses(
        &[
            "patch",
            "scan",
            sandbox.write("libc.so", "GROUP ( libc.so.6 )"),
        ],
        "linker scripts",
    );
    sandbox.refuses(
        &[
            "patch",
            "scan",
            sandbox.write("cut.so", &whole[..whole.len() / 2]),
        ],
        "cut short",
    );
    sandbox.refuses(&["patch", "scan", "absent.so"], "absent.so");
    for start in (16..whole.len() - 8).step_by(24) {
        let mut damaged = whole.clone();
        damaged[start..start + 8].fill(0xff);
        let finished = sandbox.run(&[
            "patch",
            "scan",
            sandbox.write("b.so", damaged),
            "--subject",
            "reference",
        ]);
        assert!(
            finished.status <= 3 && !finished.stderr.contains("panic"),
            "{start}: {}",
            finished.stderr
        );
    }
}

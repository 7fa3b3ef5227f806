//! The verdicts of a scan and those of a run check each other.

use std::collections::BTreeSet;
use std::fmt::Write;

use serde_json::Value;
use understudy::frames::{Frames, Scan};
use understudy::internal::cases;

use super::{WRONG, decided_share, function_of, undecided, wrong_places};
use crate::compilers::{AARCH64, ARM, X86_64};
use crate::sandbox::{Sandbox, items, locations, text};

impl Sandbox {
    fn executed(&self, program: &str) -> Value {
        let finished = self.run(&["frames", "check", "--format", "json", program]);
        assert!(
            finished.status <= 1,
            "{:.3000}{}",
            finished.stdout,
            finished.stderr
        );
        serde_json::from_str::<Value>(&finished.stdout).unwrap()["runs"][0].take()
    }
}

/// The functions of which every byte has run.
fn run_through(run: &Value) -> BTreeSet<&str> {
    let reached = items(&run["measures"])
        .iter()
        .find(|one| one["name"] == "reached");
    let shares = items(&reached.unwrap()["shares"]).iter();
    let whole = shares.filter(|share| share["part"] == share["whole"]);
    whole.map(|share| text(&share["of"])).collect()
}

/// The calls whose rules a scan shows to be wrong only while the callee runs, which a run does not judge.
fn wrong_during_calls(run: &Value) -> BTreeSet<&str> {
    let is_during_call = |finding: &&Value| {
        finding["pictures"]
            .to_string()
            .contains("wrong during this call")
    };
    let findings = items(&run["findings"]).iter().filter(is_during_call);
    findings
        .map(|finding| text(&finding["locations"][0]))
        .collect()
}

#[test]
fn on_each_fixture() {
    let sandbox = Sandbox::new();
    let clang = |target: &str| format!("clang --target={target} -fuse-ld=lld");
    let builds = [
        format!("{X86_64} -O2 -fexceptions -fstack-clash-protection"),
        format!("{X86_64} -O0 -fno-pie"),
        format!(
            "{AARCH64} -O2 -fexceptions -fstack-clash-protection -mbranch-protection=pac-ret+b-key"
        ),
        format!("{ARM} -O2 -g -mthumb -fexceptions"),
        format!("{ARM} -Os -g -marm"),
        format!("{} -O2", clang("x86_64-linux-gnu")),
        format!(
            "{} -O2 -fno-asynchronous-unwind-tables -g",
            clang("aarch64-linux-gnu")
        ),
        format!("{} -O1 -g -mthumb", clang("armv7a-linux-gnueabihf")),
    ];
    let compiled = builds.iter().flat_map(|build| {
        ["shapes.c", "scan/control.c"].map(|source| format!("{build} -static {source}"))
    });
    let assembled = ["cfi_good", "cfi_late_offset", "cfi_no_epilogue"];
    let assembled = assembled.map(|name| format!("{AARCH64} -O1 -static cfi_main.c {name}.S"));
    let others = [
        format!("{AARCH64} -static call_f.c two_registers.S"),
        format!("{X86_64} -static call_f.c local_call.S"),
        format!("{X86_64} -static call_f.c private_convention.S"),
        format!("{X86_64} -static -DRESTORES call_f.c private_convention.S"),
        format!("{X86_64} -static -DUNSAVED call_f.c private_convention.S"),
        format!("{X86_64} -O1 -static late.c"),
        "c++ -O2 -static throws.cc".to_owned(),
    ];
    let mut confirmed = 0;
    for build in compiled.chain(assembled).chain(others) {
        let program = sandbox.build("program", &build);
        let (result, executed) = (sandbox.scan(&[&program]), sandbox.executed(&program));
        let (scanned, open) = (&result["runs"][0], undecided(&result));
        let share = decided_share(scanned);
        assert!(share > 0.98, "{build}: {share} {open:?}");

        let (by_scan, by_run) = (wrong_places(scanned), wrong_places(&executed));
        // A run also sees the damage in the caller of a function that destroys a register for good.
        let is_victim = |name: &str| match name {
            "main" => build.contains("two_registers"),
            "f" | "between" => build.contains("UNSAVED"),
            _ => false,
        };
        let missed = by_run
            .difference(&by_scan)
            .filter(|place| !open.contains(function_of(place)) && !is_victim(function_of(place)));
        assert_eq!(Vec::from_iter(missed), [] as [&&str; 0], "{build}");
        let complete = run_through(&executed);
        let mut shunned = complete.intersection(&open);
        assert!(
            shunned.all(|name| name.contains("longjmp")),
            "{build}: {open:?}"
        );
        let during_calls = wrong_during_calls(scanned);
        let invented = by_scan.difference(&by_run).filter(|place| {
            complete.contains(function_of(place)) && !during_calls.contains(**place)
        });
        assert_eq!(Vec::from_iter(invented), [] as [&&str; 0], "{build}");
        confirmed += by_run.intersection(&by_scan).count();
    }
    assert!(confirmed > 50, "{confirmed}");
}

#[test]
fn on_the_programs_that_the_search_generates() {
    let sandbox = Sandbox::new();
    for (index, sample) in cases::<Frames>(3, Some(400)).enumerate() {
        sandbox.write(&format!("program-{index}"), &sample.modules[0].image);
    }
    let report = Scan::new(sandbox.path("")).run().unwrap();
    let run = &report.runs[0];
    assert!(run.findings.is_empty() && run.judged() > 8000, "{report}");
    assert!(run.judged() * 100 > run.cases * 95, "{report}");
}

/// The pieces of which random functions are made. `R` stands for a register and `N` for a number of bytes.
struct Dialect {
    compiler: &'static str,
    preamble: &'static str,
    registers: &'static [&'static str],
    /// How many bytes `push` takes.
    slot_len: u32,
    push: &'static str,
    pop: &'static str,
    /// It gives the register a value that it has never had.
    change: &'static str,
    grow: &'static str,
    shrink: &'static str,
    /// It branches to `L` if bit `N` of the argument is clear.
    branch: &'static str,
    leave: &'static str,
}

const DIALECTS: [Dialect; 3] = [
    Dialect {
        compiler: X86_64,
        preamble: "",
        registers: &["%rbx", "%rbp", "%r12", "%r15"],
        slot_len: 8,
        push: "push R",
        pop: "pop R",
        change: "lea 12345(%rsp, R), R",
        grow: "sub $N, %rsp",
        shrink: "add $N, %rsp",
        branch: "bt $N, %edi; jnc L",
        leave: "ret",
    },
    Dialect {
        compiler: AARCH64,
        preamble: "",
        registers: &["x19", "x24", "x28", "x29"],
        slot_len: 16,
        push: "str R, [sp, #-16]!",
        pop: "ldr R, [sp], #16",
        change: "add R, sp, R",
        grow: "sub sp, sp, #N",
        shrink: "add sp, sp, #N",
        branch: "tbz w0, #N, L",
        leave: "ret",
    },
    Dialect {
        compiler: ARM,
        preamble: ".syntax unified; .thumb; .cfi_sections .debug_frame",
        registers: &["r4", "r7", "r8", "r11"],
        slot_len: 4,
        push: "push {R}",
        pop: "pop {R}",
        change: "add R, sp, R",
        grow: "sub sp, #N",
        shrink: "add sp, #N",
        branch: "tst r0, #(1 << N); beq L",
        leave: "bx lr",
    },
];

/// How deep branches nest. The driver passes every combination of that many bits.
const DEPTH_MAX: u32 = 3;

/// Appends code that leaves everything as it found it, with right rules.
fn nest(dialect: &Dialect, depth: u32, random: &mut fastrand::Rng, lines: &mut Vec<String>) {
    if depth == DEPTH_MAX {
        return lines.push("nop".into());
    }
    let register = dialect.registers[depth as usize + random.usize(..2) * usize::from(depth == 2)];
    let number = 16 * random.u32(1..8);
    let fill = |text: &str| {
        text.replace('R', register)
            .replace('N', &number.to_string())
    };
    let adjust = |amount: i64| format!(".cfi_adjust_cfa_offset {amount}");
    let slot_len = i64::from(dialect.slot_len);
    for _ in 0..random.u32(1..3) {
        match random.u32(..3) {
            0 => {
                let saved = format!(".cfi_rel_offset {register}, 0");
                lines.extend([
                    fill(dialect.push),
                    adjust(slot_len),
                    saved,
                    fill(dialect.change),
                ]);
                nest(dialect, depth + 1, random, lines);
                lines.extend([
                    fill(dialect.pop),
                    adjust(-slot_len),
                    format!(".cfi_restore {register}"),
                ]);
            }
            1 => {
                lines.extend([fill(dialect.grow), adjust(number.into())]);
                nest(dialect, depth + 1, random, lines);
                lines.extend([fill(dialect.shrink), adjust(-i64::from(number))]);
            }
            _ => {
                let label = format!(".L{}", random.u64(..));
                lines.push(
                    dialect
                        .branch
                        .replace('N', &depth.to_string())
                        .replace('L', &label),
                );
                nest(dialect, depth + 1, random, lines);
                lines.push(format!("{label}:"));
            }
        }
    }
}

/// Drops a directive, or moves it past the next line.
fn plant_a_mistake(lines: &mut Vec<String>, random: &mut fastrand::Rng) {
    let directives = (0..lines.len()).filter(|line| lines[*line].starts_with(".cfi"));
    if let Some(line) = random.choice(Vec::from_iter(directives)) {
        let directive = lines.remove(line);
        if random.bool() {
            lines.insert((line + 2).min(lines.len()), directive);
        }
    }
}

#[test]
fn on_random_functions_with_planted_mistakes() {
    const FUNCTIONS: usize = 200;
    let (sandbox, mut random) = (Sandbox::new(), fastrand::Rng::with_seed(15));
    for dialect in &DIALECTS {
        let mut source = format!(
            "{}\n.section .note.GNU-stack, \"\", %progbits\n.text\n",
            dialect.preamble
        );
        let mut calls = String::new();
        for index in 0..FUNCTIONS {
            let (name, mut lines) = (format!("random_{index}"), Vec::new());
            nest(dialect, 0, &mut random, &mut lines);
            if index % 2 == 1 {
                plant_a_mistake(&mut lines, &mut random);
            }
            let (body, leave) = (lines.join("\n"), dialect.leave);
            writeln!(
                source,
                ".globl {name}; .type {name}, %function; {name}: .cfi_startproc"
            )
            .unwrap();
            writeln!(
                source,
                "{body}\n{leave}\n.cfi_endproc; .size {name}, . - {name}"
            )
            .unwrap();
            writeln!(calls, "void {name}(int); {name}(bits);").unwrap();
        }
        sandbox.write("functions.S", source);
        let count = 1 << DEPTH_MAX;
        sandbox.write(
            "main.c",
            format!(
                "int main(void) {{ for (int bits = 0; bits < {count}; bits++) {{ {calls} }} }}"
            ),
        );
        let sources =
            ["main.c", "functions.S"].map(|name| sandbox.path(name).display().to_string());
        let program = sandbox.build(
            "program",
            &format!("{} -g -static {}", dialect.compiler, sources.join(" ")),
        );

        let result = sandbox.scan(&[&program, "--function", "random_*"]);
        let (scanned, executed) = (&result["runs"][0], sandbox.executed(&program));
        assert_eq!(scanned["judged"], scanned["cases"]);
        for rule in WRONG {
            let by_scan = BTreeSet::from_iter(locations(scanned, rule));
            let mut by_run = BTreeSet::from_iter(locations(&executed, rule));
            by_run.retain(|place| place.starts_with("random_"));
            assert!(
                by_run.is_subset(&by_scan),
                "{rule}: {:?}",
                by_run.difference(&by_scan)
            );
            // A run passes a rule that finds a stale copy of a register, but sp has no copies.
            if rule == "wrong-stack-pointer" {
                assert!(
                    by_scan == by_run && by_run.len() > 100,
                    "{:?}",
                    by_scan.difference(&by_run)
                );
            }
            let is_planted = |place: &&str| function_of(place).ends_with(['1', '3', '5', '7', '9']);
            assert!(by_scan.iter().all(is_planted), "{rule}: {by_scan:?}");
        }
    }
}

use std::path::Path;
use std::process::Command;

use understudy::Subject;
use understudy::frames::{self, Backtrace, Frames, Program, Sample};
use understudy::internal::{run, time_alone};

use crate::compilers::{AARCH64, ARM, X86_64, compile};
use crate::{medians, medians_of, peak, seconds, understudy, verdict};

/// Rounds of `busy.c` that make about 20 million instructions.
const ROUNDS: &str = "300";

fn busy(compiler: &str) -> String {
    let name = format!("busy-{}", compiler.split('-').next().unwrap());
    compile(
        &format!("{compiler} -O2 -g -static busy.c"),
        &Path::new(env!("CARGO_TARGET_TMPDIR")).join(name),
    )
}

/// Instructions judged a second, loading and reporting included.
fn checked(program: Program) -> f64 {
    let mut cases = 0;
    let time = seconds(|| cases = program.run().unwrap().runs[0].cases);
    cases as f64 / time
}

fn gdb(program: &str) -> f64 {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/gdb/gdb_baseline.sh");
    let report = run(Command::new(script).args([program, "1500"])).unwrap();
    report
        .lines()
        .last()
        .unwrap()
        .split(' ')
        .next()
        .unwrap()
        .parse()
        .unwrap()
}

/// The samples of one round, each asking for one caller.
fn samples(program: &str) -> Vec<Sample> {
    let file = format!("{program}.samples");
    let (path, mut out) = (file.clone(), None);
    let recorder = frames::subject("recorder", move |sample| {
        let out = out.get_or_insert_with(|| std::fs::File::create(&path).unwrap());
        std::io::Write::write_all(out, &serde_json::to_vec(sample).unwrap()).unwrap();
        Backtrace::default().unsure()
    });
    Program::new(program).subject(recorder).run().unwrap();
    let one_frame = |mut sample: Sample| {
        sample.depth_max = 1;
        sample.stack.bytes.truncate(512);
        sample
    };
    serde_json::Deserializer::from_slice(&std::fs::read(file).unwrap())
        .into_iter()
        .map(Result::unwrap)
        .map(one_frame)
        .collect()
}

pub fn rate() {
    let program = busy(AARCH64);
    let (samples, libdw) = (
        samples(&program),
        Subject::<Frames>::named("libdw@0.188").unwrap().remove(0),
    );
    let [ours, gdb, libdw] = medians([
        &mut || checked(Program::new(&program).args([ROUNDS])),
        &mut || gdb(&program),
        &mut || samples.len() as f64 / time_alone(&libdw, &samples).unwrap().as_secs_f64(),
    ]);
    println!("cfi on AArch64: {ours:.0} instructions a second");
    println!(
        "  {:.0} times gdb's {gdb:.0} (at least 10000: {})",
        ours / gdb,
        verdict(ours / gdb >= 10_000.0)
    );
    println!(
        "  {:.1} times libdw's {libdw:.0} for one frame (at least 5: {})",
        ours / libdw,
        verdict(ours / libdw >= 5.0)
    );
    // Only the program's own functions have a rule at every instruction on ARM.
    for (name, program) in [
        ("x86-64", busy(X86_64)),
        ("Thumb, with most instructions skipped", busy(ARM)),
    ] {
        let [rate] = medians([&mut || checked(Program::new(&program).args([ROUNDS]))]);
        println!("cfi on {name}: {rate:.0} instructions a second");
    }
    for spec in ["reference", "gator-twin", "framehop", "libdw@0.188"] {
        let subject = || Subject::named(spec).unwrap().remove(0);
        let [rate] =
            medians([&mut || checked(Program::new(&program).args(["3"]).subject(subject()))]);
        println!("{spec} on AArch64, whole stacks: {rate:.0} instructions a second");
    }
}

/// Programs that take about ten seconds alone: one with little code, an interpreter with much, and a script that
/// only starts others.
pub fn native() {
    const ALONE_SECONDS: f64 = 10.0;
    const SCRIPT: &str = "import json, re, sys
for n in range(int(sys.argv[1])):
    text = json.dumps({str(key): [key, n] for key in range(200)})
    assert len(re.findall('[0-9]+', text)) == 3 * len(json.loads(text))";
    const STARTS: &str = "n=0; while [ $n -lt $0 ]; do /bin/true; n=$((n + 1)); done";
    let hot = Path::new(env!("CARGO_TARGET_TMPDIR")).join("hot");
    let hot = compile(&format!("{X86_64} -O2 -pthread hot.c"), &hot);
    for (name, program, arguments) in [
        ("C on two threads", hot.as_str(), &[][..]),
        ("Python", "/usr/bin/python3", &["-c", SCRIPT]),
        ("a shell that starts programs", "/bin/sh", &["-c", STARTS]),
    ] {
        let alone = |rounds: &str| {
            let mut command = Command::new(program);
            command.args(arguments).arg(rounds).env_clear();
            seconds(|| assert!(command.status().unwrap().success()))
        };
        let rounds = ((5000.0 * ALONE_SECONDS / alone("5000")) as u64).to_string();
        let mut cases = 0;
        let mut checked = || {
            let check = Program::new(program)
                .native()
                .args(arguments.iter().copied());
            seconds(|| {
                let run = check.args([&rounds]).run().unwrap().runs.remove(0);
                assert!(run.complete && run.warnings.is_empty());
                cases = run.cases;
            })
        };
        let [alone, checked] = medians_of(3, [&mut || alone(&rounds), &mut checked]);
        println!(
            "--native on {name}: {checked:.1} s for {cases} checks, {:.2} times its {alone:.1} s alone (at most 2: {})",
            checked / alone,
            verdict(checked <= 2.0 * alone)
        );
    }
}

pub fn memory() {
    let program = busy(AARCH64);
    let [few, many] = ["30", "1200"].map(|rounds| {
        peak(&mut understudy(&[
            "frames", "check", &program, "--", rounds,
        ]))
        .1
    });
    println!(
        "cfi on 40 times the instructions: {many:.0} MB to {few:.0} MB (flat: {})",
        verdict(many < 1.1 * few)
    );
}

pub fn depth() {
    let program = busy(AARCH64);
    let at = |depth: &str| checked(Program::new(&program).args([ROUNDS, depth]));
    let [shallow, deep] = medians([&mut || at("0"), &mut || at("10000")]);
    println!(
        "cfi under 10,000 calls: {:.2} times the cost under none (flat: {})",
        shallow / deep,
        verdict(shallow / deep < 1.2)
    );
}

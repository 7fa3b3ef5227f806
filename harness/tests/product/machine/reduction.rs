//! The reduced search reaches every outcome that the unreduced one does.

use std::collections::BTreeSet;

use crate::sandbox::Sandbox;

/// In the language of `scripted.c`.
const STEPS: [&str; 20] = [
    "m0", "m0", "r0", "r0", "s0", "m1", "s1", "m2", "r2", "j0", "j2", "n0", "K0", "c0", "u0", "e0",
    "p1", "p2", "g0", "x0",
];

/// The first task starts the others, each as a thread or a process, and may kill them or wait for them.
fn generate(seed: u64) -> Vec<String> {
    let mut random = fastrand::Rng::with_seed(seed);
    let others = random.usize(1..=2);
    let mut tasks = Vec::new();
    for _ in 0..=others {
        let len = random.usize(1..=3);
        tasks.push(Vec::from_iter(
            (0..len).map(|_| random.choice(STEPS).unwrap().to_owned()),
        ));
    }
    for other in 1..=others {
        let position = random.usize(..=tasks[0].len().min(1));
        let start = random.choice(["f", "f", "t"]).unwrap();
        tasks[0].insert(position, format!("{start}{other}"));
        match random.u8(..4) {
            0 if start == "f" => tasks[0].push(format!("k{other}")),
            0 | 1 => {}
            _ => tasks[0].push(format!("w{other}")),
        }
    }
    tasks.iter().map(|steps| steps.concat()).collect()
}

/// Returns the outcomes, and how many schedules it took.
fn outcomes(
    sandbox: &Sandbox,
    program: &str,
    scripts: &[String],
    options: &[&str],
) -> (BTreeSet<String>, u64) {
    let log = sandbox.path(sandbox.write("log", ""));
    let mut command = vec![program, log.to_str().unwrap()];
    command.extend(scripts.iter().map(String::as_str));
    let run = sandbox.explore(0, &[&["--faults", "preempt"], options].concat(), &command);
    assert_eq!(run["exhaustive"], true);
    (
        sandbox.read("log").lines().map(String::from).collect(),
        run["cases"].as_u64().unwrap(),
    )
}

fn compare(seeds: &[u64]) {
    let sandbox = Sandbox::new();
    let program = sandbox.compile("scripted", &["-static"]);
    let (mut reduced_cases, mut all_cases, mut racy) = (0, 0, 0);
    let mut losses = Vec::new();
    for seed in seeds.iter().copied() {
        let scripts = generate(seed);
        let (reduced, cases) = outcomes(&sandbox, &program, &scripts, &[]);
        reduced_cases += cases;
        let (all, cases) = outcomes(
            &sandbox,
            &program,
            &scripts,
            &["--no-reduction", "--no-snapshots"],
        );
        all_cases += cases;
        if all.len() > 1 {
            racy += 1;
        }
        if reduced != all {
            losses.push(format!("{seed} {scripts:?}: {:?}", &reduced ^ &all));
        }
    }
    println!(
        "{racy} of {} have races; {reduced_cases} schedules against {all_cases}",
        seeds.len()
    );
    assert!(losses.is_empty(), "{losses:#?}");
    assert!(3 * racy > seeds.len() && reduced_cases < all_cases);
}

#[test]
fn on_generated_programs() {
    // These few need a race with an exit, a kill or a `poll`.
    let rare = [38, 122, 256, 261, 349, 936];
    compare(&Vec::from_iter((0..25).chain(rare)));
}

#[test]
#[ignore = "it takes minutes"]
fn on_many_generated_programs() {
    compare(&Vec::from_iter(0..1000));
}

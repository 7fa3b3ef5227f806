//! The shims in `examples/shims`, on the libraries that they are written for.

use serde_json::Value;
use understudy::internal::DebianSuite::Bookworm;

use super::libraries::glibc;
use super::shims::faults;
use crate::sandbox::{Sandbox, locations};
use crate::shims;

fn scan(library: &str, subject: &str, symbols: &[&str]) -> Value {
    let mut arguments = vec!["patch", "scan", library, "--subject", subject];
    arguments.extend(symbols.iter().flat_map(|symbol| ["--symbol", symbol]));
    let run = Sandbox::new().json(1, &arguments)["runs"][0].take();
    assert_eq!(run["judged"], run["cases"], "{run}");
    run
}

#[test]
fn dobby_on_x86_64() {
    let subject = shims::dobby_for_x86_64().subject();
    let symbols = ["atoi", "fflush", "pthread_self"];
    let run = scan(&glibc(Bookworm, "amd64"), &subject, &symbols);
    assert_eq!(
        locations(&run, "wrong-original"),
        ["fflush", "pthread_self"]
    );
}

#[test]
fn dobby_on_arm() {
    let subject = shims::dobby_for_arm().subject();
    let run = scan(&glibc(Bookworm, "armhf"), &subject, &["abs", "atoi", "ffs"]);
    assert_eq!(locations(&run, "wrong-original"), ["abs", "ffs"]);
}

#[test]
fn the_search_finds_the_wrong_length_of_subhook() {
    let subject = shims::of_crate("subhook-rs", "0.3.4").subject();
    let result = Sandbox::new().json(1, &["check", "--subject", &subject]);
    let found = faults(&result["runs"][0]);
    assert!(
        found.contains(&"wrong-original cut-instruction".into()),
        "{found:?}"
    );
    let run = scan(&glibc(Bookworm, "amd64"), &subject, &["qsort_r", "sprintf"]);
    assert_eq!(locations(&run, "wrong-original"), ["sprintf"]);
}

#[test]
fn detour_moves_every_function_of_glibc_rightly() {
    let subject = shims::of_crate("detour", "0.10.0").subject();
    let scan = [
        "patch",
        "scan",
        &glibc(Bookworm, "amd64"),
        "--subject",
        &subject,
    ];
    let run = Sandbox::new().json(1, &scan)["runs"][0].take();
    assert!(run["judged"].as_u64().unwrap() > 4000, "{}", run["judged"]);
    let entered = locations(&run, "branch-into-patch");
    for function in locations(&run, "wrong-original") {
        assert!(entered.contains(&function), "{function}");
    }
}

use understudy_model::patch::protocol::{Fetch, Protocol};

use crate::sandbox::{Sandbox, each};

#[test]
fn a_safe_protocol_passes_and_needs_each_of_its_steps() {
    let sandbox = Sandbox::new();
    for protocol in [
        Protocol::Breakpoint,
        Protocol::Sled,
        Protocol::StopThreads,
        Protocol::TwoPatchers,
    ] {
        for fetch in protocol.fetches() {
            let mut command = vec!["patch", "model", protocol.name()];
            command.extend((*fetch == Fetch::Incoherent).then_some("--incoherent"));
            assert_eq!(sandbox.json(0, &command)["runs"][0]["exhaustive"], true);
            let steps = protocol.actions(*fetch).len();
            for step in 1..=steps {
                sandbox
                    .run(&[&command[..], &["--without", &step.to_string()]].concat())
                    .exits(1);
            }
            sandbox.refuses(
                &[&command[..], &["--without", "0"]].concat(),
                &format!("steps 1 to {steps}"),
            );
        }
    }
}

#[test]
fn an_unsafe_protocol_fails_with_an_interleaving_that_replays() {
    for (protocol, rule) in [
        ("plain-copy", "torn-patch"),
        ("self-loop", "torn-patch"),
        ("two-libraries", "page-protection"),
    ] {
        let sandbox = Sandbox::new();
        let run = &sandbox.json(1, &["patch", "model", protocol])["runs"][0];
        assert!(each(run, "rule").contains(&rule));
        assert!(
            run["findings"]
                .to_string()
                .contains("makes the page writable")
        );
        sandbox.run(&["replay", "understudy-findings"]).exits(1);
    }
}

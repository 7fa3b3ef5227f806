//! Ctrl-C and Ctrl-Z under `run`. Each scene is played to a shell on a terminal, with and without understudy.

use crate::sandbox::{Sandbox, fixture};

#[test]
fn a_program_meets_the_terminal_as_it_would_without_understudy() {
    let sandbox = Sandbox::new();
    let play = |prefix| {
        sandbox
            .tool(
                "/usr/bin/python3",
                &[&fixture("cgroup/terminal.py"), prefix],
            )
            .exits(0)
            .stdout
    };
    let alone = play("");
    assert_eq!(
        alone,
        "handles Ctrl-C: 7\ndies of Ctrl-C: 130\nis stopped: 148\ngoes on: 5\ndies of Ctrl-\\: 131\nechoes: True\n"
    );
    assert_eq!(play("understudy cgroup run --"), alone);
}

//! The action's installation, on a runner whose `gh` and `sudo` are mocks.

use crate::sandbox::{Finished, Sandbox, repository};

/// A release has this tarball, and `gh` and `sudo` write their arguments to `log`.
const RUNNER: &str = r#"
name=understudy-9.9.9-$(uname -m)-unknown-linux-gnu
mkdir -p mocks release $name
printf '#!/bin/sh\necho "understudy $*" >>log\n' >$name/understudy
printf '#!/bin/sh\necho "sudo $*" >>log\n' >mocks/sudo
printf '#!/bin/sh\necho "gh $*" >>log; while [ "$1" != --dir ]; do shift; done; cp -r release "$2"\n' >mocks/gh
chmod +x mocks/* $name/understudy
tar -czf release/$name.tar.gz $name
(cd release && sha256sum $name.tar.gz >SHA256SUMS)
"#;

fn runner() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.tool("sh", &["-ec", RUNNER]).exits(0);
    sandbox
}

fn install(sandbox: &Sandbox, inputs: &[&str]) -> Finished {
    let script = repository().join(".github/actions/understudy/install.sh");
    let line = r#": >log; PATH=$PWD/mocks:$PATH RUNNER_TEMP=$PWD RUNNER_ENVIRONMENT=self-hosted GITHUB_PATH=path GITHUB_ENV=env env "$@" "$0""#;
    sandbox.tool(
        "sh",
        &[&["-c", line, script.to_str().unwrap()], inputs].concat(),
    )
}

#[test]
fn it_installs_its_own_release_and_only_what_the_command_needs() {
    let sandbox = runner();
    let action = ["ACTION_REPOSITORY=owner/name", "ACTION_REF=v9.9.9"];
    install(
        &sandbox,
        &[&action[..], &["COMMAND=understudy frames scan a.so"]].concat(),
    )
    .exits(0);
    let log = sandbox.read("log");
    assert!(
        log.starts_with("gh release download v9.9.9 --repo owner/name") && log.lines().count() == 1,
        "{log}"
    );
    assert!(
        sandbox
            .path(sandbox.read("path").trim())
            .join("understudy")
            .is_file()
    );
    assert_eq!(sandbox.read("env"), "UNDERSTUDY_FETCH=1\n");

    install(
        &sandbox,
        &[
            "REPOSITORY=other/name",
            "WANTED=libbpf aya",
            "MIRROR=file:/mirror",
        ],
    )
    .exits(0);
    let log = sandbox.read("log");
    assert!(
        log.starts_with("gh release download --repo other/name"),
        "{log}"
    );
    assert!(
        log.contains("libelf-dev") && log.ends_with("understudy setup libbpf aya\n"),
        "{log}"
    );
    assert!(
        sandbox
            .read("env")
            .ends_with("UNDERSTUDY_MIRROR=file:/mirror\n")
    );
}

#[test]
fn a_damaged_download_or_no_repository_stops_it() {
    let sandbox = runner();
    assert!(
        install(&sandbox, &[])
            .exits(2)
            .stdout
            .contains("UNDERSTUDY_REPOSITORY")
    );
    sandbox
        .tool("sh", &["-c", "echo more >>$(echo release/*.tar.gz)"])
        .exits(0);
    assert!(
        install(&sandbox, &["REPOSITORY=owner/name"])
            .exits(1)
            .stdout
            .contains("FAILED")
    );
    assert!(!sandbox.path("path").exists());
}

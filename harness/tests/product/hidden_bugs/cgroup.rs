//! Slurm's helpers, compiled from Debian's source into a plugin of their own.

use std::process::Command;

use understudy::internal::run;

use super::planting::Verdict::{Breaks, Fixes};
use super::planting::{Change, Trial, debian_source};
use crate::sandbox::fixture;

const FOLDER: &str = "src/plugins/cgroup/common";
const FILE: &str = "cgroup_common.c";

const CHANGES: &[Change] = &[
    Change {
        name: "slurm-starts-with-a-count",
        file: FILE,
        old: "int npids = 0;",
        new: "int npids = 1;",
        verdict: Breaks("crash"),
    },
    Change {
        name: "slurm-negates-errno",
        file: FILE,
        old: "rc = errno;",
        new: "rc = -errno;",
        verdict: Breaks("stray-status"),
    },
    Change {
        name: "slurm-succeeds-on-null-path",
        file: FILE,
        old: "(uint32_t*)pids, npids);",
        new: "(uint32_t*)pids, npids); if (!path) return 0;",
        verdict: Breaks("null-path"),
    },
    Change {
        name: "slurm-gives-no-number-for-max",
        file: FILE,
        old: "&ll_tmp);",
        new: "&ll_tmp); if (*p == 'm') break;",
        verdict: Breaks("wrong-contents"),
    },
    Change {
        name: "slurm-fails-on-second-rmdir",
        file: FILE,
        old: "!= SLURM_SUCCESS))\n",
        new: "!= SLURM_SUCCESS) && rmdir(cg->path))\n",
        verdict: Breaks("needless-failure"),
    },
    Change {
        name: "slurm-returns-error",
        file: FILE,
        old: "rc = errno;",
        new: "rc = -1;",
        verdict: Fixes("errno-as-status"),
    },
    Change {
        name: "slurm-resets-count",
        file: FILE,
        old: "cnt++;",
        new: "cnt++; npids = 0;",
        verdict: Fixes("stale-count"),
    },
];

#[test]
fn slurm() {
    let source = debian_source("slurm-wlm", FOLDER).join(FOLDER);
    let trial = Trial {
        subject: "slurm",
        cases: None,
    };
    for change in CHANGES {
        let tree = change.apply_to_file(&source);
        let mut cc = Command::new("cc");
        cc.args([
            "-w",
            "-shared",
            "-fPIC",
            "-DPLUGIN",
            "-I",
            &fixture("slurm"),
            FILE,
            "-o",
            "cgroup_v2.so",
        ]);
        run(cc.current_dir(&tree)).unwrap();
        trial.require(&tree, change.name, change.verdict);
    }
}

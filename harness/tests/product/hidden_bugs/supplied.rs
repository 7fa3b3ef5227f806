//! Subjects that have no public package. `./dev test` runs these when `UNDERSTUDY_SOURCES` is set.

use std::path::PathBuf;

use super::planting::Verdict::{Breaks, Fixes, Passes};
use super::planting::{Change, Trial};

fn require_each(trial: Trial, changes: &[Change]) {
    let sources = PathBuf::from(std::env::var("UNDERSTUDY_SOURCES").unwrap());
    for change in changes {
        trial.require(&change.apply_to_file(&sources), change.name, change.verdict);
    }
}

const BACKTRACE: &str = "gator_backtrace.c";

const GATOR: &[Change] = &[
    Change {
        name: "gator-drops-thumb-link-register",
        file: BACKTRACE,
        old: "*/\n    gator_add_trace(cpu, lr);",
        new: "*/ if (!(lr & 1)) gator_add_trace(cpu, lr);",
        verdict: Breaks("missing-frame"),
    },
    Change {
        name: "gator-follows-misaligned-record",
        file: BACKTRACE,
        old: "curr & 3",
        new: "curr & 1",
        verdict: Breaks("bogus-frame"),
    },
    Change {
        name: "gator-takes-first-word-above-stack",
        file: BACKTRACE,
        old: ": bufcurr.lr2)",
        new: ": (sizeof(long) == 8 ? bufcurr.fp : bufcurr.lr2))",
        verdict: Breaks("bogus-frame"),
    },
    Change {
        name: "gator-strips-half-a-signature",
        file: BACKTRACE,
        old: "offset = address;",
        new: "offset = address & 0xf0ffffffffffffULL;",
        verdict: Breaks("wrong-return-address"),
    },
    Change {
        name: "gator-strips-saved-signature",
        file: BACKTRACE,
        old: ": bufcurr.lr)",
        new: ": bufcurr.lr & 0xffffffffffffULL)",
        verdict: Passes,
    },
    Change {
        name: "gator-strips-reported-signature",
        file: BACKTRACE,
        old: "offset = address;",
        new: "offset = address & 0xffffffffffffULL;",
        verdict: Fixes("keeps-signature"),
    },
];

#[test]
#[ignore = "needs gator_backtrace.c in UNDERSTUDY_SOURCES"]
fn gator() {
    require_each(
        Trial {
            subject: "gator",
            cases: None,
        },
        GATOR,
    );
}

const UTILITIES: &str = "cufile_sample_utils.h";

const SAMPLES: &[Change] = &[
    Change {
        name: "samples-stop-at-failed-copy",
        file: UTILITIES,
        old: "cudaMemcpyDeviceToHost);",
        new: "cudaMemcpyDeviceToHost) && (size = 0, bytes = 0);",
        verdict: Breaks("hidden-failure"),
    },
    Change {
        name: "samples-reset-version-flag",
        file: UTILITIES,
        old: "bool LoadSHA256Symbols()\n{",
        new: "bool LoadSHA256Symbols()\n{ ssl_lib_v3 = false;",
        verdict: Fixes("stale-version-flag"),
    },
];

#[test]
#[ignore = "needs cufile_sample_utils.h in UNDERSTUDY_SOURCES"]
fn cufile_samples() {
    require_each(
        Trial {
            subject: "cufile-samples",
            cases: Some(2000),
        },
        SAMPLES,
    );
}

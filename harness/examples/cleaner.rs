//! A job runner's removal of a cgroup, and the test that checks it: `cargo test --example cleaner`.
//!
//! Every call is made on a simulated hierarchy, which other processes change between the calls.

use understudy::Check;
use understudy::cgroup::{self, Cgroups, Duty, Errno, Stage};

const ATTEMPTS: usize = 4;

/// The code under test. It returns whether the cgroup is gone.
fn remove(stage: &mut Stage) -> bool {
    let cgroup = stage.cgroup();
    for attempt in 0..ATTEMPTS {
        if attempt > 0 {
            // A cgroup stays busy until its last thread has finished exiting.
            stage.sleep();
        }
        match stage.rmdir(&cgroup) {
            Ok(()) => return true,
            // Somebody else has removed it. Leave this arm out to see a finding.
            Err(refusal) if refusal.errno == Errno::ENOENT => return true,
            Err(_) => {}
        }
    }
    false
}

fn check() -> Check<Cgroups> {
    cgroup::subject("my-cleaner", Duty::Delete, remove)
        .check()
        .cases(3000)
}

#[test]
fn removes_the_cgroup_in_any_race() {
    check().assert_clean();
}

fn main() -> Result<(), understudy::Error> {
    print!("{}", check().run()?);
    Ok(())
}

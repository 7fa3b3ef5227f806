//! The cgroup model where no kernel can judge it: its invariants, late steps and counters.
//! `corpora/cgroup` holds what kernels have answered.

mod any_input;
mod counters;
mod histories;
mod late_steps;
mod protocols;

use understudy_model::cgroup::{Cgroupfs, INIT, Kernel, Layout, Pid, World};

fn worlds() -> impl Iterator<Item = World> {
    let with = |kernel: Kernel| {
        Layout::ALL
            .iter()
            .map(move |layout| World::default().kernel(kernel).layout(*layout))
    };
    Kernel::ALL
        .iter()
        .copied()
        .flat_map(with)
        .map(|world| world.disk(8, 0))
}

/// Makes the cgroups on a path, with every controller that v2 has to offer.
fn make(fs: &mut Cgroupfs, path: &str) {
    let mut parent = String::new();
    for name in path.split('/') {
        if let Ok(offered) = fs.read_to_string(format!("{parent}cgroup.controllers")) {
            let words =
                String::from_iter(offered.split_whitespace().map(|name| format!("+{name} ")));
            fs.write(format!("{parent}cgroup.subtree_control"), words)
                .unwrap();
        }
        parent += &format!("{name}/");
        fs.metadata(&parent)
            .map(drop)
            .or_else(|_| fs.mkdir(&parent))
            .unwrap();
    }
}

/// A new process in a cgroup, which is made if need be.
fn process_in(fs: &mut Cgroupfs, path: &str) -> Pid {
    make(fs, path);
    let pid = fs.fork(INIT).unwrap();
    fs.write(format!("{path}/cgroup.procs"), pid.to_string())
        .unwrap();
    pid
}

#[track_caller]
fn shows(fs: &mut Cgroupfs, path: &str, part: &str) {
    let text = fs.read_to_string(path).unwrap();
    assert!(
        format!("\n{text}").contains(&format!("\n{part}\n")),
        "{path} lacks {part:?}:\n{text}"
    );
}

//! Any bytes to any file of the cgroup model, after any generated history.
#![no_main]

use understudy::cgroup::{Cgroupfs, Kernel, Layout, World};
use understudy_model::cgroup::script::{self, Coverage, Op};

libfuzzer_sys::fuzz_target!(|input: (u8, u8, u16, Vec<&[u8]>)| {
    let (kernel, layout, seed, texts) = input;
    let world = World::default()
        .kernel(Kernel::ALL[usize::from(kernel) % Kernel::ALL.len()])
        .layout(Layout::ALL[usize::from(layout) % Layout::ALL.len()])
        .disk(8, 0);
    let (mut fs, mut texts) = (Cgroupfs::new(world.clone()), texts.into_iter());
    fs.set_lagging(seed % 2 == 1);
    for op in script::generate(&world, seed.into(), 40, &mut Coverage::default()) {
        _ = fs.perform(&op);
        if let Op::Write(path, _) = op {
            _ = fs
                .write(&path, texts.next().unwrap_or_default())
                .and_then(|()| fs.read(&path));
        }
    }
    assert_eq!(fs.broken_invariant(), None);
});

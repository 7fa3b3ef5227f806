//! Whatever is asked of the model, it answers, and stays sound.

use std::hash::{BuildHasher, RandomState};

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use understudy_model::cgroup::script::{self, Coverage, Op};
use understudy_model::cgroup::{Cgroupfs, Errno, Layout};

use crate::{make, process_in, worlds};

/// Each world with a populated cgroup in every hierarchy, and the paths of all its files.
fn furnished() -> Vec<(Cgroupfs, Vec<String>)> {
    let furnish = |world: understudy_model::cgroup::World| {
        let is_v2 = world.layout_kind() == Layout::V2;
        let mut fs = Cgroupfs::new(world);
        let names = |fs: &Cgroupfs, folder: &str, is_dir: bool| {
            let entries = fs
                .read_dir(folder)
                .unwrap()
                .into_iter()
                .filter(|entry| entry.is_dir == is_dir);
            Vec::from_iter(entries.map(|entry| format!("{folder}/{}", entry.name.display())))
        };
        let mut files = Vec::new();
        for root in if is_v2 {
            vec![".".to_owned()]
        } else {
            names(&fs, ".", true)
        } {
            let job = format!("{root}/job");
            make(&mut fs, &job);
            ["cpuset.cpus", "cpuset.mems"]
                .iter()
                .for_each(|file| _ = fs.write(format!("{job}/{file}"), "0"));
            process_in(&mut fs, &job);
            files.extend(
                [root, job]
                    .iter()
                    .flat_map(|folder| names(&fs, folder, false)),
            );
        }
        (fs, files)
    };
    worlds().map(furnish).collect()
}

fn nearly_valid_text() -> impl Strategy<Value = Vec<u8>> {
    const WORDS: &str = "0|1|-1|4294967295|9223372036854775807|-9223372036854775808|18446744073709551615|\
        99999999999999999999999|0x|.|.99999999999999999999|E|-|,|:|/|N|all|max| |\n|\0|8:0 |rbps=|rpct=|min=|max=|\
        rlat=|default |c |*|rwm|+|+cpu|some |swappiness=";
    let word = prop::sample::select(Vec::from_iter(WORDS.split('|')));
    prop_oneof![
        4 => prop::collection::vec(word, 1..6).prop_map(|words| words.concat().into_bytes()),
        1 => prop::collection::vec(any::<u8>(), 0..20),
    ]
}

#[test]
fn no_bytes_make_a_file_panic() {
    let worlds = furnished();
    let config = Config {
        cases: 150,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    };
    proptest!(config, |(bytes in nearly_valid_text())| {
        for (fs, files) in &worlds {
            for file in files {
                let mut after = fs.clone();
                if after.write(file, &bytes).is_ok() {
                    prop_assert_eq!(after.read(file).is_ok(), fs.clone().read(file).is_ok());
                    prop_assert_eq!(after.broken_invariant(), None);
                }
            }
        }
    });
}

#[test]
fn a_huge_write_is_refused_by_every_file() {
    let huge = vec![b'1'; 1 << 24];
    for (mut fs, files) in furnished() {
        assert!(files.len() > 40);
        files.iter().for_each(|file| {
            assert_eq!(
                fs.write(file, &huge).unwrap_err().errno,
                Errno::E2BIG,
                "{file}"
            )
        });
    }
}

#[test]
fn long_histories_stay_sound_while_the_kernel_lags() {
    let (mut rng, mut steps_taken) = (fastrand::Rng::with_seed(1), 0);
    for (world, _) in worlds().flat_map(|world| std::iter::repeat(world).zip(0..8)) {
        let ops = script::generate(&world, rng.u64(..), 200, &mut Coverage::default());
        let mut fs = Cgroupfs::new(world);
        fs.set_lagging(true);
        for (index, op) in ops.iter().enumerate() {
            _ = fs.perform(op);
            while let Some(step) = rng.choice(fs.pending()).filter(|_| rng.u8(..8) == 0) {
                fs.step(step).unwrap();
                steps_taken += 1;
            }
            if !matches!(op, Op::Read(_) | Op::Fork(..)) {
                assert_eq!(fs.broken_invariant(), None, "after {:#?}", &ops[..=index]);
            }
        }
    }
    assert!(steps_taken > 100, "{steps_taken}");
}

#[test]
fn a_clone_is_independent_and_equal_states_hash_alike() {
    let (original, hasher) = (Cgroupfs::default(), RandomState::new());
    let mut copy = original.clone();
    make(&mut copy, "job");
    assert_ne!(copy, original);
    assert_eq!(original, Cgroupfs::default());
    copy.rmdir("job").unwrap();
    copy.write(
        "cgroup.subtree_control",
        "-cpuset -cpu -io -memory -hugetlb -pids -rdma -misc",
    )
    .unwrap();
    assert_eq!(copy, original);
    assert_eq!(hasher.hash_one(&copy), hasher.hash_one(&original));
}

#[test]
fn the_deepest_tree_that_a_path_can_name_needs_no_deep_stack() {
    let (mut fs, mut path) = (Cgroupfs::default(), String::from("a"));
    while fs.mkdir(&path).is_ok() {
        path += "/a";
    }
    assert_eq!(fs.mkdir(&path).unwrap_err().errno, Errno::ENAMETOOLONG);
    fs.write("a/cgroup.freeze", "1").unwrap();
    crate::shows(&mut fs, "cgroup.stat", "nr_descendants 2048");
}

#[test]
fn an_absolute_path_must_lead_to_the_mount_point() {
    let mut fs = Cgroupfs::default();
    for path in ["/job", "/", "/sys/fs", "/sys/fs/cgroups/job"] {
        assert_eq!(fs.mkdir(path).unwrap_err().errno, Errno::ENOENT, "{path}");
    }
    fs.mkdir("/sys//fs/./cgroup/job").unwrap();
    assert!(fs.metadata("job").unwrap().is_dir);
}

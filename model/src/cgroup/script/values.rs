//! Things to write: what a file is meant to take, and what nearly is.

use fastrand::Rng;

use crate::cgroup::Cgroupfs;
use crate::cgroup::controller::Controller;

/// Limits of the kernel's types and of its files, and their neighbours.
const NUMBERS: &str = "0 1 2 3 5 19 20 -1 -2 -20 -21 60 100 101 200 201 999 1000 1001 1024 4095 4096 4097 10000 10001 \
    50000 100000 262144 262145 500000 1000000 1000001 2000000 2097151 2097152 4194304 4194305 10000000 2147483647 \
    2147483648 -2147483649 4294967295 4294967296 4294967297 17592186044415 17592186044416 18446744073709551 \
    18446744073709552 9223372036854771712 9223372036854775807 9223372036854775808 -9223372036854775808 \
    18446744073709551615 18446744073709551616 36893488147419107328 0x10 0X1f 010 08 0x +1 -0 00 max";

pub fn pick<T: Clone>(rng: &mut Rng, options: &[T]) -> T {
    options[rng.usize(..options.len())].clone()
}

fn word<'a>(rng: &mut Rng, words: &'a str) -> &'a str {
    pick(rng, &Vec::from_iter(words.split(' ')))
}

fn number(rng: &mut Rng) -> String {
    match rng.u8(..4) {
        0 => (rng.u64(..) >> rng.u8(..64)).to_string(),
        _ => word(rng, NUMBERS).into(),
    }
}

/// Mostly one of the words.
fn usually(rng: &mut Rng, words: &str) -> String {
    if rng.u8(..6) == 0 {
        number(rng)
    } else {
        word(rng, words).into()
    }
}

fn several(
    rng: &mut Rng,
    most: usize,
    separator: &str,
    mut one: impl FnMut(&mut Rng) -> String,
) -> String {
    Vec::from_iter((0..rng.usize(1..=most)).map(|_| one(rng))).join(separator)
}

fn size(rng: &mut Rng) -> String {
    match rng.u8(..5) {
        0 => word(rng, "max -1 max -1 K 1.5G 1KB 16E 8e").into(),
        1 => number(rng),
        2 => number(rng) + word(rng, "k K m M g G t T p P e E"),
        _ => rng.u32(..3000).to_string() + word(rng, "K M G"),
    }
}

fn list(rng: &mut Rng, count: u16) -> String {
    let member = |rng: &mut Rng| match rng.u8(..40) {
        0 => number(rng),
        1 => word(rng, "N all ALL 1023 1024").into(),
        2 => count.to_string(),
        _ => rng.u16(..count).to_string(),
    };
    let range = |rng: &mut Rng| {
        let first = rng.u16(..count);
        match rng.u8(..24) {
            0 => format!("{}-{}", member(rng), member(rng)),
            1 => format!(
                "{first}-{}:{}/{}",
                member(rng),
                usually(rng, "0 1 1 2 N"),
                usually(rng, "0 1 2 2 3 N 4294967295")
            ),
            2..10 => format!("{first}-{}", rng.u16(first..count)),
            _ => member(rng),
        }
    };
    let separator = if rng.u8(..12) == 0 {
        pick(rng, &[" ", ",,", "\n", ", ", ""])
    } else {
        ","
    };
    if rng.u8(..10) == 0 {
        pick(rng, &["\n", "\n", " ", ","]).into()
    } else {
        several(rng, 2, separator, range)
    }
}

fn per_disk(rng: &mut Rng, fs: &Cgroupfs, one: impl FnMut(&mut Rng) -> String) -> String {
    let disk = match rng.choice(&fs.world().disks).filter(|_| rng.u8(..8) > 0) {
        Some((major, minor)) => format!("{major}:{minor}"),
        None => word(rng, "8:0 7:9 0:0 7 7: 4103:0 6:1048576").into(),
    };
    format!("{disk} {}", several(rng, 3, " ", one))
}

fn setting(rng: &mut Rng, keys: &str, values: &str) -> String {
    format!("{}={}", word(rng, keys), usually(rng, values))
}

fn controllers(rng: &mut Rng, fs: &Cgroupfs) -> String {
    let mounted = fs
        .machine
        .mounts
        .last()
        .map(|mount| Vec::from_iter(mount.controllers.iter()))
        .unwrap_or_default();
    several(rng, 3, " ", |rng| {
        let controller = if rng.u8(..15) == 0 || mounted.is_empty() {
            pick(rng, &Controller::ALL)
        } else {
            pick(rng, &mounted)
        };
        format!("{}{}", word(rng, "+ + + - -"), controller.name())
    })
}

fn device_rule(rng: &mut Rng) -> String {
    let [major, minor] = [(); 2].map(|()| usually(rng, "1 1 3 * *"));
    match rng.u8(..5) {
        0 => pick(rng, &["a", "a *:* rwm", "all"]).into(),
        _ => format!(
            "{} {major}:{minor} {}",
            word(rng, "c c c b"),
            word(rng, "r w m rw rwm rwm mr rrrw x")
        ),
    }
}

fn intended(rng: &mut Rng, fs: &Cgroupfs, name: &str) -> String {
    const PERCENTAGES: &str =
        "0 1 50 95.5 99.995 100 100.01 .5 1.-5 1.0000001 -1 -0.5 150 10000 20000 5x";
    match name {
        "cgroup.procs" | "cgroup.threads" | "tasks" if rng.u8(..10) > 0 => rng
            .choice(Vec::from_iter(fs.threads().skip(1)))
            .filter(|_| rng.u8(..12) > 0)
            .unwrap_or(0)
            .to_string(),
        "cgroup.subtree_control" => controllers(rng, fs),
        "cgroup.type" => word(rng, "threaded threaded threaded domain").into(),
        "cgroup.max.depth" | "cgroup.max.descendants" | "pids.max" => {
            usually(rng, "0 1 2 3 4 6 max max")
        }
        "cgroup.event_control" => several(rng, 3, " ", |rng| word(rng, "0 3 900 x").into()),
        "release_agent" => pick(rng, &["/no/such/program", "a,b c\\d", "\n"]).into(),
        "freezer.state" => word(rng, "FROZEN FROZEN THAWED THAWED FREEZING frozen").into(),
        "cpu.max" => {
            usually(rng, "max 1000 50000 200000")
                + &if rng.bool() {
                    format!(" {}", usually(rng, "1000 100000 1000000 max"))
                } else {
                    String::new()
                }
        }
        "cpu.cfs_quota_us" | "cpu.cfs_period_us" | "cpu.cfs_burst_us" | "cpu.max.burst" => {
            usually(rng, "-1 0 1000 20000 50000 100000 300000")
        }
        "cpu.weight" | "cpu.shares" => {
            if rng.bool() {
                rng.u32(..11_000).to_string()
            } else {
                number(rng)
            }
        }
        "cpu.uclamp.min" | "cpu.uclamp.max" => match rng.u8(..4) {
            0 => word(rng, "max 99.95 99.96 0.005 12.345").into(),
            _ => usually(rng, PERCENTAGES),
        },
        "cpu.weight.nice" => {
            if rng.u8(..4) > 0 {
                rng.i32(-21..21).to_string()
            } else {
                number(rng)
            }
        }
        "cpuset.cpus" | "cpuset.cpus.exclusive" => list(rng, fs.world().cpus),
        "cpuset.mems" => list(rng, 1),
        "cpuset.cpus.partition" => word(
            rng,
            "root root root isolated isolated member member invalid",
        )
        .into(),
        "cpuset.sched_relax_domain_level" | "memory.move_charge_at_immigrate" => {
            usually(rng, "-1 0 1 2 3 4 5")
        }
        "memory.swappiness" => number(rng),
        "memory.reclaim" => {
            size(rng)
                + pick(
                    rng,
                    &[
                        "",
                        "",
                        " swappiness=0",
                        " swappiness=201",
                        "swappiness=0x10",
                        " swappiness=",
                        " swappiness=max",
                        " x",
                    ],
                )
        }
        "devices.allow" | "devices.deny" => device_rule(rng),
        "io.max" => per_disk(rng, fs, |rng| {
            setting(
                rng,
                "rbps wbps riops wiops rbps wiops idle latency",
                "max max 1 2 1000 1048576 5x",
            )
        }),
        "io.weight" => match rng.u8(..4) {
            0 => usually(rng, "1 50 100 10000"),
            1 => format!("default {}", usually(rng, "1 50 100 10000")),
            _ => per_disk(rng, fs, |rng| usually(rng, "default 1 200 10000")),
        },
        "io.cost.qos" => per_disk(rng, fs, |rng| match rng.u8(..5) {
            0 => setting(rng, "enable", "0 1 1"),
            1 => setting(rng, "ctrl", "auto user"),
            2 => setting(rng, "rlat wlat", "0 5000 75000"),
            _ => setting(rng, "rpct wpct min max", PERCENTAGES),
        }),
        "io.cost.model" => per_disk(rng, fs, |rng| match rng.u8(..5) {
            0 => word(rng, "ctrl=auto ctrl=user model=linear model=other").into(),
            _ => setting(
                rng,
                "rbps rseqiops rrandiops wbps wseqiops wrandiops",
                "1 5000 100000000",
            ),
        }),
        "rdma.max" => {
            format!(
                "mlx4_0 {}",
                several(rng, 2, " ", |rng| setting(
                    rng,
                    "hca_handle hca_object hca index",
                    "2 max ma 5x"
                ))
            )
        }
        "misc.max" => format!("{} {}", word(rng, "sev sev_es tdx"), number(rng)),
        "cpu.pressure" | "io.pressure" | "memory.pressure" => {
            format!(
                "{} {} {}",
                word(rng, "some some full all"),
                usually(rng, "1 150000 500000"),
                usually(rng, "500000 1000000 2000000 10000000")
            )
        }
        _ if [".max", ".min", ".low", ".high", "limit_in_bytes"]
            .iter()
            .any(|end| name.ends_with(end)) =>
        {
            size(rng)
        }
        _ => usually(rng, "0 1 1"),
    }
}

fn damage(rng: &mut Rng, text: &mut Vec<u8>) {
    let at = rng.usize(..=text.len());
    match rng.u8(..16) {
        0..3 => text.insert(0, pick(rng, b" \t\n+-0\xa0")),
        3..7 => text.push(pick(rng, b" \t\n\r\0x\xa0")),
        7..10 => text.insert(at, pick(rng, b" \t\n\0+-,.:=/*019Nkx")),
        10 => text.insert(at, rng.u8(..)),
        11 | 12 => text.truncate(at),
        13 => _ = text.drain(at..text.len().min(at + 1)),
        14 => text.make_ascii_uppercase(),
        _ => text.resize(
            pick(rng, &[4095, 4096, 4097, 6244, 6245, 49_252, 49_253]),
            pick(rng, b"  \n\x000"),
        ),
    }
}

pub fn for_file(rng: &mut Rng, fs: &Cgroupfs, name: &str) -> Vec<u8> {
    let mut text = intended(rng, fs, name).into_bytes();
    if rng.u8(..3) == 0 {
        text.push(b'\n');
    }
    while rng.u8(..7) == 0 {
        damage(rng, &mut text);
    }
    text
}

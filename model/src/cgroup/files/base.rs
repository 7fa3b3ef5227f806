//! The files that belong to no controller, and those of v1's freezer.

use std::fmt::Write as _;

use super::row::{File, Read, Write, everywhere, file, in_root};
use crate::cgroup::controller::{Controller, Controllers};
use crate::cgroup::counters::View;
use crate::cgroup::errno::{EINVAL, EOPNOTSUPP, EPERM, ERANGE, Result};
use crate::cgroup::listing::List;
use crate::cgroup::paths::PATH_MAX;
use crate::cgroup::state::{Cgroupfs, Id};
use crate::cgroup::text::{self, flag_line, limit_line, line, strip};
use crate::cgroup::world::Kernel::{V6_1, V7_3};

const PROCS: File = everywhere("cgroup.procs")
    .reads(Read::List(List::Processes))
    .takes(|fs, w| fs.move_by_write(w, true));

const fn threads(name: &'static str) -> File {
    everywhere(name)
        .reads(Read::List(List::Threads))
        .takes(|fs, w| fs.move_by_write(w, false))
}

pub const V2: &[File] = &[
    PROCS,
    threads("cgroup.threads"),
    everywhere("cgroup.controllers").shows(|fs, id| controller_line(fs.offered(id))),
    everywhere("cgroup.subtree_control")
        .shows(|fs, id| controller_line(fs[id].subtree_control))
        .takes(subtree_control),
    everywhere("cgroup.max.depth")
        .shows(|fs, id| limit_line(fs[id].depth_max))
        .takes(|fs, w| tree_limit(w.text).map(|limit| fs[w.id].depth_max = limit)),
    everywhere("cgroup.max.descendants")
        .shows(|fs, id| limit_line(fs[id].descendants_max))
        .takes(|fs, w| tree_limit(w.text).map(|limit| fs[w.id].descendants_max = limit)),
    everywhere("cgroup.stat").shows(stat),
    file("cgroup.stat.local")
        .since(V7_3)
        .counts(|_, _| "frozen_usec".into())
        .viewing(View::OwnOf("cgroup.stat.local")),
    file("cgroup.type")
        .shows(|fs, id| line(kind(fs, id)))
        .takes(|fs, w| {
            EINVAL.when(
                strip(w.text) != b"threaded",
                "the only type that can be written is `threaded`",
            )?;
            fs.make_threaded(w.id)
        }),
    file("cgroup.events").shows(|fs, id| {
        format!(
            "populated {}\nfrozen {}\n",
            u8::from(fs[id].is_populated()),
            u8::from(fs[id].freezer.frozen)
        )
    }),
    file("cgroup.freeze")
        .shows(|fs, id| flag_line(fs[id].freezer.requested))
        .takes(|fs, w| text::switch(w.text, ERANGE).map(|freeze| fs.request_freeze(w.id, freeze))),
    file("cgroup.kill").since(V6_1).takes(kill),
];

pub const V1: &[File] = &[
    PROCS,
    threads("tasks"),
    in_root("cgroup.sane_behavior").shows(|_, _| line(0)),
    everywhere("cgroup.clone_children")
        .shows(|fs, id| flag_line(fs[id].settings.clone_children))
        .takes(|fs, w| {
            text::unsigned(w.text).map(|value| fs[w.id].settings.clone_children = value != 0)
        }),
    everywhere("notify_on_release")
        .shows(|fs, id| flag_line(fs[id].settings.notify_on_release))
        .takes(|fs, w| {
            text::unsigned(w.text).map(|value| fs[w.id].settings.notify_on_release = value != 0)
        }),
    in_root("release_agent")
        .reads(Read::Bytes(|fs, id| {
            [&fs[id].settings.release_agent, &b"\n"[..]].concat()
        }))
        .up_to(PATH_MAX - 1)
        .takes(|fs, w| {
            EPERM.when(
                !w.opener.credentials.is_root(),
                "only root may name a release agent",
            )?;
            fs[w.id].settings.release_agent = strip(w.text).into();
            Ok(())
        }),
];

pub const V1_FREEZER: &[File] = &[
    file("freezer.state")
        .shows(|fs, id| line(fs.v1_freezer_state(id)))
        .takes(|fs, w| {
            let state = strip(w.text);
            EINVAL.when(
                !matches!(state, b"FROZEN" | b"THAWED"),
                "the states that can be written are FROZEN and THAWED",
            )?;
            fs.request_freeze(w.id, state == b"FROZEN");
            Ok(())
        }),
    file("freezer.self_freezing").shows(|fs, id| flag_line(fs[id].freezer.requested)),
    file("freezer.parent_freezing").shows(|fs, id| flag_line(fs[id].freezer.requests_above > 0)),
];

fn controller_line(controllers: Controllers) -> String {
    if controllers.any() {
        controllers.joined(" ") + "\n"
    } else {
        String::new()
    }
}

fn subtree_control(fs: &mut Cgroupfs, write: &mut Write) -> Result<()> {
    let known = fs.controllers_built() - Controllers::ONLY_IN_V1;
    let (mut enable, mut disable) = (Controllers::NONE, Controllers::NONE);
    for (sign, name) in strip(write.text)
        .split(|byte| *byte == b' ')
        .filter_map(<[u8]>::split_first)
    {
        (enable, disable) = match (
            sign,
            known
                .iter()
                .find(|controller| controller.name().as_bytes() == name),
        ) {
            (b'+', Some(controller)) => (enable | controller, disable - controller),
            (b'-', Some(controller)) => (enable - controller, disable | controller),
            _ => {
                return Err(EINVAL
                    .because("each word is a plus or a minus, and the name of a v2 controller"));
            }
        };
    }
    fs.change_subtree_control(write.id, enable, disable)
}

fn tree_limit(text: &[u8]) -> Result<Option<u32>> {
    let limit = if strip(text) == b"max" {
        i32::MAX
    } else {
        text::int(text)?
    };
    ERANGE.when(limit < 0, "the limit cannot be negative")?;
    Ok((limit < i32::MAX).then_some(limit as u32))
}

fn stat(fs: &Cgroupfs, id: Id) -> String {
    let cgroup = &fs[id];
    let listed = if fs.profile().stat_counts_controllers {
        fs.mount_of(id).controllers
    } else {
        Controllers::NONE
    };
    let section = |prefix: &str, descendants: u32, count: &dyn Fn(Controller) -> u32| {
        listed.iter().fold(
            format!("{prefix}descendants {descendants}\n"),
            |mut text, controller| {
                _ = writeln!(
                    text,
                    "{prefix}subsys_{} {}",
                    controller.name(),
                    count(controller)
                );
                text
            },
        )
    };
    let live = |one: Controller| {
        if cgroup.attached.has(one) {
            cgroup.attached_below[one as usize] + 1
        } else {
            0
        }
    };
    section("nr_", cgroup.descendants, &live)
        + &section("nr_dying_", cgroup.dying_descendants, &|one| {
            cgroup.remains.in_subtree[one as usize]
        })
}

fn kind(fs: &Cgroupfs, id: Id) -> &'static str {
    match &fs[id] {
        cgroup if cgroup.is_threaded() => "threaded",
        _ if !fs.is_valid_domain(id) => "domain invalid",
        cgroup if cgroup.is_thread_root() => "domain threaded",
        _ => "domain",
    }
}

fn kill(fs: &mut Cgroupfs, write: &mut Write) -> Result<()> {
    ERANGE.when(
        text::int(write.text)? != 1,
        "the only value that can be written is 1",
    )?;
    EOPNOTSUPP.when(
        fs[write.id].is_threaded(),
        "a threaded cgroup holds parts of processes, and cannot be killed",
    )?;
    fs.processes_below(write.id)
        .into_iter()
        .for_each(|(_, process)| fs.doom(process));
    Ok(())
}

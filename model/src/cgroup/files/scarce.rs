//! The rdma and misc controllers, on a machine that has none of their devices.

use super::row::{File, Write, everywhere, file, in_root};
use crate::cgroup::errno::{EINVAL, ENODEV, Result};
use crate::cgroup::state::Cgroupfs;
use crate::cgroup::text::{self, split_once, strip};
use crate::cgroup::world::Kernel::{V6_1, V6_12};

const fn empty(file: File) -> File {
    file.shows(|_, _| String::new())
}

pub const RDMA: &[File] = &[
    empty(file("rdma.current")),
    empty(file("rdma.max")).takes(rdma_max),
];

pub const MISC: &[File] = &[
    empty(in_root("misc.capacity")).since(V6_1),
    empty(file("misc.current")).since(V6_1).before(V6_12),
    empty(everywhere("misc.current")).since(V6_12),
    empty(everywhere("misc.peak")).since(V6_12),
    empty(file("misc.events")).since(V6_1),
    empty(file("misc.events.local")).since(V6_12),
    empty(file("misc.max")).since(V6_1).takes(misc_max),
];

fn rdma_max(_: &mut Cgroupfs, write: &mut Write) -> Result<()> {
    let is_count = |value: &[u8]| {
        matches!(
            text::signed_digits(value, text::c_digits),
            Some((0..=0x7fff_ffff, _))
        )
    };
    for option in strip(write.text).split(|byte| *byte == b' ').skip(1) {
        let is_limit = matches!(split_once(option, b'='), Some((b"hca_handle" | b"hca_object", value)) if is_count(value) || b"max".starts_with(value));
        EINVAL.when(
            !is_limit,
            "the limits are `hca_handle=` and `hca_object=`, with a count or `max`",
        )?;
    }
    Err(ENODEV.because("the machine has no RDMA device"))
}

fn misc_max(_: &mut Cgroupfs, write: &mut Write) -> Result<()> {
    match split_once(strip(write.text), b' ') {
        Some((b"sev" | b"sev_es", limit)) if limit != b"max" => text::unsigned(limit).map(drop),
        _ => Ok(()),
    }?;
    Err(EINVAL.because("the machine has none of that resource"))
}

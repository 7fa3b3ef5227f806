//! The rdma and misc controllers, on a machine that has none of their devices.

use super::row::{File, Write, everywhere, file, in_root};
use crate::cgroup::errno::{EINVAL, ENODEV, Result};
use crate::cgroup::profile::Profile;
use crate::cgroup::state::Cgroupfs;
use crate::cgroup::text::{self, split_once, strip};
use crate::cgroup::world::Kernel::{V6_1, V6_12, V7_3};

/// `match_int` and `match_uint` copy a number into a buffer of this size.
const NUMBER_BUFFER_LEN: usize = 24;

const fn empty(file: File) -> File {
    file.shows(|_, _| String::new())
}

pub const RDMA: &[File] = &[
    empty(file("rdma.current")),
    empty(file("rdma.max")).takes(rdma_max),
    empty(file("rdma.peak")).since(V7_3),
    empty(file("rdma.events")).since(V7_3),
    empty(file("rdma.events.local")).since(V7_3),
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

fn rdma_max(fs: &mut Cgroupfs, write: &mut Write) -> Result<()> {
    if fs.profile().rdma_max_uses_tokens {
        check_rdma_tokens(write.text, fs.profile())?;
    } else {
        check_rdma_limits(write.text, fs.profile())?;
    }
    Err(ENODEV.because("the machine has no RDMA device"))
}

/// As `rdmacg_resource_set_max`.
fn check_rdma_tokens(text: &[u8], profile: &Profile) -> Result<()> {
    let options = split_once(strip(text), b' ').map_or(&b""[..], |(_, options)| options);
    let mut has_index = false;
    for option in options.split(|byte| b" \t\n".contains(byte)) {
        let is_valid = match split_once(option, b'=') {
            None => option.is_empty(),
            Some((_, value)) if value.len() >= NUMBER_BUFFER_LEN => false,
            Some((b"hca_handle" | b"hca_object", value)) => {
                let count = text::signed_digits(value, text::c_digits, profile);
                value == b"max" || matches!(count, Some((0..=0x7fff_ffff, b"")))
            }
            Some((b"index", value)) if !has_index => {
                has_index = true;
                is_device_index(value)
            }
            Some(_) => false,
        };
        EINVAL.when(
            !is_valid,
            "the options are one `index=`, and `hca_handle=` and `hca_object=` with a count or `max`",
        )?;
    }
    Ok(())
}

/// `match_token` reads it in C's notation, and `match_uint` then reads it again as a decimal.
fn is_device_index(text: &[u8]) -> bool {
    let is_token = text::c_digits(text).is_some_and(|run| run.rest.is_empty());
    let fits = text::digits(text, 10)
        .is_some_and(|run| run.rest.is_empty() && !run.overflowed && run.value <= u32::MAX.into());
    is_token && fits
}

/// As `rdmacg_parse_limits`.
fn check_rdma_limits(text: &[u8], profile: &Profile) -> Result<()> {
    let is_count = |value: &[u8]| {
        let fits = !profile.number_buffer_is_fixed || value.len() < NUMBER_BUFFER_LEN;
        fits && matches!(
            text::signed_digits(value, text::c_digits, profile),
            Some((0..=0x7fff_ffff, _))
        )
    };
    for option in strip(text).split(|byte| *byte == b' ').skip(1) {
        let is_limit = matches!(split_once(option, b'='), Some((b"hca_handle" | b"hca_object", value)) if is_count(value) || b"max".starts_with(value));
        EINVAL.when(
            !is_limit,
            "the limits are `hca_handle=` and `hca_object=`, with a count or `max`",
        )?;
    }
    Ok(())
}

fn misc_max(_: &mut Cgroupfs, write: &mut Write) -> Result<()> {
    match split_once(strip(write.text), b' ') {
        Some((b"sev" | b"sev_es", limit)) if limit != b"max" => text::unsigned(limit).map(drop),
        _ => Ok(()),
    }?;
    Err(EINVAL.because("the machine has none of that resource"))
}

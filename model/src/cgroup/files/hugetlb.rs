//! The hugetlb controller, on a machine whose only huge pages have 2 MiB.

use super::row::{File, Write, file};
use crate::cgroup::counters::View;
use crate::cgroup::errno::{EBUSY, Result};
use crate::cgroup::state::Cgroupfs;
use crate::cgroup::text::{self, PAGE, PAGES_MAX, limit_line};
use crate::cgroup::world::Kernel::V6_1;

const HUGE_PAGE: u64 = 2 << 20;
const CURRENT: &str = "hugetlb.2MB.current";
const RESERVED: &str = "hugetlb.2MB.rsvd.current";

/// In bytes.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Settings {
    max: Option<u64>,
    reserved_max: Option<u64>,
}

pub const V2: &[File] = &[
    file(CURRENT).counter(),
    file(RESERVED).counter(),
    file("hugetlb.2MB.max")
        .shows(|fs, id| limit_line(fs[id].settings.hugetlb.max))
        .takes(|fs, w| limit(fs, w, CURRENT).map(|limit| fs[w.id].settings.hugetlb.max = limit)),
    file("hugetlb.2MB.rsvd.max")
        .shows(|fs, id| limit_line(fs[id].settings.hugetlb.reserved_max))
        .takes(|fs, w| {
            limit(fs, w, RESERVED).map(|limit| fs[w.id].settings.hugetlb.reserved_max = limit)
        }),
    file("hugetlb.2MB.events").counts(|_, _| "max".into()),
    file("hugetlb.2MB.events.local").viewing(View::OwnOf("hugetlb.2MB.events")),
    file("hugetlb.2MB.numa_stat")
        .since(V6_1)
        .shows(|fs, id| format!("total={0} N0={0}\n", fs[id].counters.get(CURRENT, "").total)),
];

fn limit(fs: &Cgroupfs, write: &Write, usage: &str) -> Result<Option<u64>> {
    let rounded = |pages: u64| pages * PAGE / HUGE_PAGE * HUGE_PAGE;
    let bytes = rounded(text::pages(write.text, "max", fs.profile())?);
    EBUSY.when(
        fs[write.id].counters.get(usage, "").total > bytes,
        "the cgroup uses more than that",
    )?;
    Ok(Some(bytes).filter(|bytes| *bytes < rounded(PAGES_MAX)))
}

//! What is fixed about a machine: its kernel, its mounts and its hardware.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::controller::Controller::{Cpu, Cpuacct, Cpuset, Devices, Freezer, Memory, Pids};
use super::controller::{Controller, Controllers};
use super::profile::{self, Profile};
use super::without::absent_controllers;

/// Where the hierarchies are mounted.
pub const MOUNT_POINT: &str = "/sys/fs/cgroup";
/// The most CPUs in a world.
pub const CPUS_MAX: u16 = 512;
/// The most hierarchies in a layout.
pub const MOUNTS_MAX: usize = 8;

/// A kernel version, as Debian builds it. It parses from and displays as `6.1`.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(try_from = "String", into = "String")]
#[non_exhaustive]
pub enum Kernel {
    /// Linux 5.10, as in Debian 11.
    V5_10,
    /// Linux 6.1, as in Debian 12. This is the default.
    #[default]
    V6_1,
    /// Linux 6.12, as in Debian 13.
    V6_12,
    /// Linux 7.3, as in the backports of Debian 13.
    V7_3,
}

impl Kernel {
    /// Every kernel that is modelled, oldest first.
    pub const ALL: &[Self] = &[Self::V5_10, Self::V6_1, Self::V6_12, Self::V7_3];

    /// The point release that the model follows, such as `6.1.195`.
    pub fn release(self) -> &'static str {
        self.profile().release
    }

    pub(crate) fn profile(self) -> &'static Profile {
        match self {
            Self::V5_10 => &profile::V5_10,
            Self::V6_1 => &profile::V6_1,
            Self::V6_12 => &profile::V6_12,
            Self::V7_3 => &profile::V7_3,
        }
    }

    fn name(self) -> &'static str {
        self.profile().version
    }
}

/// What is mounted at `/sys/fs/cgroup`. It parses from and displays as `v2`, `v1` or `hybrid`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
#[non_exhaustive]
pub enum Layout {
    /// The unified hierarchy.
    #[default]
    V2,
    /// A read-only folder of hierarchies: `memory`, `cpuset`, `freezer`, `pids`, `cpu,cpuacct` and `devices`.
    V1,
    /// The hierarchies of v1, with a named one in `systemd`, and the v2 hierarchy in `unified`.
    Hybrid,
}

impl Layout {
    /// Every layout.
    pub const ALL: &[Self] = &[Self::V2, Self::V1, Self::Hybrid];

    fn name(self) -> &'static str {
        match self {
            Self::V2 => "v2",
            Self::V1 => "v1",
            Self::Hybrid => "hybrid",
        }
    }
}

macro_rules! named {
    ($($type:ident $noun:literal),*) => {$(
        impl fmt::Display for $type {
            fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                formatter.pad(self.name())
            }
        }

        impl FromStr for $type {
            type Err = String;
            fn from_str(text: &str) -> Result<Self, String> {
                Self::ALL.iter().copied().find(|one| one.name().eq_ignore_ascii_case(text.trim())).ok_or_else(|| {
                    let names: Vec<_> = Self::ALL.iter().map(|one| one.name()).collect();
                    format!("unknown {} `{text:.40}`; there are {}", $noun, names.join(", "))
                })
            }
        }

        impl TryFrom<String> for $type {
            type Error = String;
            fn try_from(text: String) -> Result<Self, String> {
                text.parse()
            }
        }

        impl From<$type> for String {
            fn from(value: $type) -> Self {
                value.name().into()
            }
        }
    )*};
}

named!(Kernel "kernel", Layout "layout");

/// The fixed properties of a simulated machine. The default has kernel 6.1, layout v2, four CPUs, one memory node and
/// no disks.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[must_use]
pub struct World {
    pub(crate) kernel: Kernel,
    pub(crate) layout: Layout,
    #[serde(deserialize_with = "cpu_count")]
    pub(crate) cpus: u16,
    pub(crate) disks: Vec<(u32, u32)>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) container: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) without: Vec<String>,
}

fn cpu_count<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<u16, D::Error> {
    let count =
        Some(u16::deserialize(deserializer)?).filter(|count| (1..=CPUS_MAX).contains(count));
    count.ok_or_else(|| serde::de::Error::custom(format!("a world has 1 to {CPUS_MAX} CPUs")))
}

impl Default for World {
    fn default() -> Self {
        Self {
            kernel: Kernel::default(),
            layout: Layout::default(),
            cpus: 4,
            disks: Vec::new(),
            container: false,
            without: Vec::new(),
        }
    }
}

impl World {
    /// Sets the kernel version whose behaviour is modelled. The default is 6.1.
    pub fn kernel(self, kernel: Kernel) -> Self {
        Self { kernel, ..self }
    }

    /// Sets which hierarchies are mounted. The default is [`Layout::V2`].
    pub fn layout(self, layout: Layout) -> Self {
        Self { layout, ..self }
    }

    /// Sets the number of CPUs. The default is 4.
    ///
    /// # Panics
    ///
    /// If `cpus` is not from 1 to 512.
    #[track_caller]
    pub fn cpus(self, cpus: u16) -> Self {
        assert!(
            (1..=CPUS_MAX).contains(&cpus),
            "a world has 1 to {CPUS_MAX} CPUs, not {cpus}"
        );
        Self { cpus, ..self }
    }

    /// Adds a solid-state disk, for the files of the `io` controller to name.
    pub fn disk(mut self, major: u32, minor: u32) -> Self {
        if !self.disks.contains(&(major, minor)) {
            self.disks.push((major, minor));
        }
        self
    }

    /// Shows the tree as a privileged container sees it: the top of each hierarchy is an ordinary cgroup, which has every
    /// controller and holds process 1. On v2 it is the root of a cgroup namespace.
    pub fn container(self) -> Self {
        Self {
            container: true,
            ..self
        }
    }

    /// Removes a controller from the kernel, such as `hugetlb`, or the files that match a pattern, such as
    /// `memory.swap.*`.
    ///
    /// # Panics
    ///
    /// If `pattern` names no controller, and matches either no file or a file that every kernel has.
    #[track_caller]
    pub fn without(mut self, pattern: &str) -> Self {
        match Self::check_absence(pattern) {
            Ok(pattern) => self.without.push(pattern),
            Err(why) => panic!("{why}"),
        }
        self
    }

    /// Returns whether [`Self::container`] has been set.
    pub fn is_container(&self) -> bool {
        self.container
    }

    /// Returns the kernel version, which [`Self::kernel`] sets.
    pub fn kernel_version(&self) -> Kernel {
        self.kernel
    }

    /// Returns the layout of the hierarchies, which [`Self::layout`] sets.
    pub fn layout_kind(&self) -> Layout {
        self.layout
    }

    /// Returns the number of CPUs, which [`Self::cpus`] sets.
    pub fn cpu_count(&self) -> u16 {
        self.cpus
    }
}

/// One hierarchy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Mount {
    /// Under the mount point; empty for the mount point itself.
    pub folder: &'static str,
    /// Its number in `/proc`, which is 0 for v2.
    pub number: u8,
    pub controllers: Controllers,
}

impl Mount {
    pub fn is_v2(&self) -> bool {
        self.number == 0
    }

    /// What selects it when mounting, and names it in `/proc/PID/cgroup`.
    pub fn selector(&self) -> String {
        match (self.is_v2(), self.controllers.any()) {
            (true, _) => String::new(),
            (false, true) => self.controllers.joined(","),
            (false, false) => format!("name={}", self.folder),
        }
    }

    /// The symbolic links to it, beside it.
    pub fn links(&self) -> impl Iterator<Item = &'static str> {
        self.folder.split(',').filter(|link| *link != self.folder)
    }
}

/// In the order of mounting.
pub fn mounts(world: &World) -> Vec<Mount> {
    const V1: [(&str, &[Controller]); 6] = [
        ("memory", &[Memory]),
        ("cpuset", &[Cpuset]),
        ("freezer", &[Freezer]),
        ("pids", &[Pids]),
        ("cpu,cpuacct", &[Cpu, Cpuacct]),
        ("devices", &[Devices]),
    ];
    let profile = world.kernel.profile();
    let absent = absent_controllers(world);
    let mut v1 = Vec::new();
    for (folder, controllers) in V1 {
        let controllers = Controllers::of(controllers) - profile.not_built_for_v1 - absent;
        let present: Vec<Controller> = controllers.iter().collect();
        match present[..] {
            _ if world.layout == Layout::V2 => {}
            [] => {}
            [only] => v1.push((only.name(), controllers)),
            _ => v1.push((folder, controllers)),
        }
    }
    if world.layout == Layout::Hybrid || (world.layout == Layout::V1 && v1.is_empty()) {
        v1.push(("systemd", Controllers::NONE));
    }
    let mut mounts: Vec<Mount> = v1
        .into_iter()
        .zip(1..)
        .map(|((folder, controllers), number)| Mount {
            folder,
            number,
            controllers,
        })
        .collect();
    if world.layout != Layout::V1 {
        let possible = Controllers::ALL - profile.not_built - absent - Controllers::ONLY_IN_V1;
        let controllers = mounts
            .iter()
            .fold(possible, |left, mount| left - mount.controllers);
        mounts.push(Mount {
            folder: if mounts.is_empty() { "" } else { "unified" },
            number: 0,
            controllers,
        });
    }
    mounts
}

use std::ops::{BitAnd, BitOr, Sub};

/// In the kernel's order, which is the order of every list of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Controller {
    Cpuset,
    Cpu,
    Cpuacct,
    Io,
    Memory,
    Devices,
    Freezer,
    NetCls,
    PerfEvent,
    NetPrio,
    Hugetlb,
    Pids,
    Rdma,
    Misc,
}

use Controller::*;

impl Controller {
    pub const ALL: [Self; 14] = [
        Cpuset, Cpu, Cpuacct, Io, Memory, Devices, Freezer, NetCls, PerfEvent, NetPrio, Hugetlb,
        Pids, Rdma, Misc,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Cpuset => "cpuset",
            Cpu => "cpu",
            Cpuacct => "cpuacct",
            Io => "io",
            Memory => "memory",
            Devices => "devices",
            Freezer => "freezer",
            NetCls => "net_cls",
            PerfEvent => "perf_event",
            NetPrio => "net_prio",
            Hugetlb => "hugetlb",
            Pids => "pids",
            Rdma => "rdma",
            Misc => "misc",
        }
    }

    pub fn legacy_name(self) -> &'static str {
        if self == Io { "blkio" } else { self.name() }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Controllers(u16);

impl Controllers {
    pub const NONE: Self = Self(0);
    pub const ALL: Self = Self::of(&Controller::ALL);
    /// They can tell the threads of a process apart.
    pub const THREADED: Self = Self::of(&[Cpuset, Cpu, Pids]);
    pub const ONLY_IN_V1: Self = Self::of(&[Cpuacct, Devices, Freezer, NetCls, NetPrio]);
    /// Always on in v2, and never listed.
    pub const IMPLICIT: Self = Self::of(&[PerfEvent]);

    pub const fn of(controllers: &[Controller]) -> Self {
        match controllers {
            [] => Self::NONE,
            [first, rest @ ..] => Self(1 << *first as u16 | Self::of(rest).0),
        }
    }

    pub fn has(self, controller: Controller) -> bool {
        self.0 & 1 << controller as u16 != 0
    }

    pub fn any(self) -> bool {
        self.0 != 0
    }

    pub fn iter(self) -> impl Iterator<Item = Controller> {
        Controller::ALL
            .into_iter()
            .filter(move |controller| self.has(*controller))
    }

    pub fn joined(self, separator: &str) -> String {
        self.iter()
            .map(Controller::name)
            .collect::<Vec<_>>()
            .join(separator)
    }
}

impl From<Controller> for Controllers {
    fn from(controller: Controller) -> Self {
        Self(1 << controller as u16)
    }
}

impl<T: Into<Self>> BitOr<T> for Controllers {
    type Output = Self;
    fn bitor(self, other: T) -> Self {
        Self(self.0 | other.into().0)
    }
}

impl BitAnd for Controllers {
    type Output = Self;
    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl<T: Into<Self>> Sub<T> for Controllers {
    type Output = Self;
    fn sub(self, other: T) -> Self {
        Self(self.0 & !other.into().0)
    }
}

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

crate::names! {
    /// Something that a real system can do to a program. Each suite says which it has.
    pub enum Fault {
        /// Another of the program's own tasks goes first.
        Preempt = "preempt",
        /// Somebody removes an empty cgroup.
        Vanish = "vanish",
        /// An outsider joins a cgroup just before it is removed.
        Busy = "busy",
        /// A kill, a freeze or a move takes effect late.
        Lag = "lag",
        /// A process is killed.
        Exit = "exit",
        /// A process that a half-read list has shown is moved out and back.
        Churn = "churn",
        /// A call fails with `EINTR`.
        Eintr = "eintr",
        /// A read of a list gives one line.
        ShortRead = "short-read",
        /// An allocation fails.
        NoMemory = "no-memory",
        /// `open` fails with `EMFILE`.
        NoDescriptors = "no-descriptors",
        /// Half of a transfer happens. A careful program asks for the rest.
        ShortTransfer = "short-transfer",
        /// A transfer fails.
        IoError = "io-error",
        /// A file or a buffer cannot be registered.
        RegisterFails = "register-fails",
        /// A CUDA copy fails.
        CopyFails = "copy-fails",
        /// A batch finishes last entry first.
        Reorder = "reorder",
        /// Initialisation fails.
        NoDriver = "no-driver",
        /// Another manager disables a controller.
        ControllerOff = "controller-off",
        /// A freeze does not finish until it is thawed.
        Stuck = "stuck",
        /// A call fails that has no fault of its own, such as a wait.
        CallFails = "call-fails",
        /// A synchronous copy from ordinary memory returns before its last bytes have arrived.
        LateCopy = "late-copy",
    }
}

impl Fault {
    /// Whether a program may give up after it.
    pub fn is_grave(self) -> bool {
        matches!(
            self,
            Self::NoMemory
                | Self::NoDescriptors
                | Self::IoError
                | Self::RegisterFails
                | Self::CopyFails
                | Self::CallFails
                | Self::NoDriver
                | Self::Stuck
        )
    }

    /// Whether it needs another manager of the same cgroups. Any other needs only the kernel.
    pub fn needs_rival(self) -> bool {
        matches!(self, Self::Vanish | Self::Busy | Self::ControllerOff)
    }

    /// Whether a search has it without being asked to. Few programs are meant to survive the others.
    pub fn is_default(self) -> bool {
        !matches!(self, Self::ControllerOff | Self::Stuck | Self::LateCopy)
    }

    /// The one of these faults that a user means. The error lists them.
    pub fn among(faults: &[Self], name: &str) -> Result<Self, UnknownFault> {
        let found = faults
            .iter()
            .find(|fault| fault.name().eq_ignore_ascii_case(name.trim()));
        found.copied().ok_or_else(|| UnknownFault {
            name: name.to_owned(),
            known: Self::list(faults),
        })
    }

    /// Their names, between commas.
    pub fn list(faults: &[Self]) -> String {
        faults
            .iter()
            .map(|fault| fault.name())
            .collect::<Vec<_>>()
            .join(", ")
    }
}

/// A name that is no fault's.
#[derive(Debug, thiserror::Error)]
#[error("unknown fault `{name}`; the faults are {known}")]
pub struct UnknownFault {
    name: String,
    known: String,
}

impl Serialize for Fault {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl<'de> Deserialize<'de> for Fault {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::among(Self::ALL, &String::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}

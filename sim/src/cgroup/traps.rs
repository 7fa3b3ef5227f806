//! Which calls are trapped. Most processes never touch a cgroup and stay fast, so the others get further filters as they need them.

use crate::process::syscall::{
    Awaited, Buffers, DescriptorAction, Direction, FileAction, FileName, SocketAction, StatusForm,
    Syscall, Transfer,
};

/// A group of calls that one further filter traps.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tier {
    /// Those on descriptors, once it may have a simulated file open.
    Descriptors,
    /// Those that only close descriptors, once it has a record lock.
    Closes,
    /// Those that give memory back, once a cgroup counts its memory.
    Releases,
    /// Those by which others would see it succeed, once its memory has a limit.
    Output,
}

/// The tiers that a process has.
#[derive(Clone, Copy, Default)]
pub struct Tiers(u8);

impl Tiers {
    /// A deterministic machine traps every call that another task could notice.
    pub fn of_deterministic_machine() -> Self {
        let mut tiers = Self::default();
        for tier in [Tier::Descriptors, Tier::Closes, Tier::Output] {
            tiers.insert(tier);
        }
        tiers
    }

    pub fn contains(self, tier: Tier) -> bool {
        self.0 & 1 << tier as u8 != 0
    }

    pub fn insert(&mut self, tier: Tier) {
        self.0 |= 1 << tier as u8;
    }
}

/// Whether a call may carry descriptors between processes.
pub fn has_messages(transfer: &Transfer) -> bool {
    matches!(
        transfer.buffers,
        Buffers::Message(_) | Buffers::Messages { .. }
    )
}

fn closes(action: &DescriptorAction) -> bool {
    matches!(
        action,
        DescriptorAction::Close | DescriptorAction::CloseRange(_)
    )
}

impl Tier {
    pub fn traps(self, syscall: &Syscall) -> bool {
        match (self, syscall) {
            (Self::Descriptors, Syscall::File(name, _)) => matches!(name, FileName::Descriptor(_)),
            (Self::Descriptors, Syscall::Transfer(transfer)) => {
                transfer.socket_flags.is_none() || has_messages(transfer)
            }
            (Self::Descriptors, Syscall::Descriptor(_, action)) => !closes(action),
            (Self::Descriptors, Syscall::Wait(awaited, _)) => {
                matches!(awaited, Awaited::Poll { .. } | Awaited::Select { .. })
            }
            (Self::Descriptors, Syscall::Splice(_) | Syscall::EpollControl(_)) => true,
            (Self::Closes, Syscall::Descriptor(_, action)) => closes(action),
            (Self::Releases, Syscall::FreeMemory | Syscall::ResizeHeap(_)) => true,
            (Self::Output, Syscall::Transfer(transfer)) => transfer.direction == Direction::Out,
            _ => false,
        }
    }
}

pub fn is_always_trapped(syscall: &Syscall) -> bool {
    match syscall {
        Syscall::File(name, _) => matches!(name, FileName::Path(_)),
        Syscall::Transfer(transfer) => {
            transfer.direction == Direction::In && has_messages(transfer)
        }
        Syscall::Socket(_, action) => {
            matches!(
                action,
                SocketAction::Connect(_) | SocketAction::TakeAddress(Some(_))
            )
        }
        Syscall::TwoFiles(..)
        | Syscall::WorkingDirectory(_)
        | Syscall::ExitProcess
        | Syscall::Signal(..)
        | Syscall::OpenProcess(_)
        | Syscall::TakeDescriptor(_)
        | Syscall::Unshare(_)
        | Syscall::JoinNamespace(..)
        | Syscall::Mount(_)
        | Syscall::ControlProcess(..)
        | Syscall::Identity(_)
        | Syscall::GetAffinity(..)
        | Syscall::SetAffinity(..)
        | Syscall::SystemInformation(_)
        | Syscall::Bpf(..)
        | Syscall::SetUpRing
        | Syscall::QueryMounts
        | Syscall::Privileged => true,
        _ => false,
    }
}

/// The owners of files must then be translated.
pub fn is_trapped_without_user_namespace(syscall: &Syscall) -> bool {
    let has_owner = matches!(
        syscall,
        Syscall::File(
            _,
            FileAction::Status(StatusForm::Stat(_)) | FileAction::Chown { .. }
        )
    );
    has_owner || is_always_trapped(syscall)
}

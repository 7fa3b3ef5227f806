//! The calls that tell and change who a program believes it is.
//!
//! On the host it stays the caller. It does give up there the capabilities that it drops, so that it can do no more harm than
//! it would on Linux.

use understudy_model::cgroup::Refusal;
use understudy_model::cgroup::credentials::{Capabilities, Capability, IdChange, IdKind};

use super::server::Server;
use crate::process::syscall::{self, IdentityCall};
use crate::process::{Call, Halt, Handled, Memory, Pid, Verdict};

/// `NGROUPS_MAX`.
const GROUPS_MAX: i32 = 65_536;
const CAPABILITY_VERSION_1: u32 = 0x1998_0330;
const CAPABILITY_VERSIONS: [u32; 3] = [CAPABILITY_VERSION_1, 0x2007_1026, 0x2008_0522];

fn refused(refusal: Refusal) -> Halt {
    Halt::Errno(refusal.errno.code())
}

fn model_kind(kind: syscall::IdKind) -> IdKind {
    match kind {
        syscall::IdKind::User => IdKind::User,
        syscall::IdKind::Group => IdKind::Group,
    }
}

/// The caller's real, effective, saved and file ids, as its user namespace calls them.
fn ids_of(server: &Server, call: &Call, kind: syscall::IdKind) -> Handled<[u32; 4]> {
    let kind = model_kind(kind);
    let credentials = server.credentials(call.tid)?;
    let ids = credentials.ids(kind);
    let inner = |id| server.system.fs.inner_id(credentials.namespace, kind, id);
    Ok([ids.real, ids.effective, ids.saved, ids.for_files].map(inner))
}

/// Has the kernel follow a change that the model has allowed, in a namespace whose ids are real.
fn follow_on_host(server: &Server, call: &mut Call, kind: IdKind) -> Handled {
    if server
        .id_maps
        .are_real(server.credentials(call.tid)?.namespace, kind)
    {
        return perform_if_allowed(call, call.arguments());
    }
    Ok(Verdict::Return(0))
}

/// The host may have given the program less than it believes it has.
fn perform_if_allowed(call: &mut Call, arguments: [u64; 6]) -> Handled {
    match call.perform(arguments) {
        Err(Halt::Gone) => Err(Halt::Gone),
        _ => Ok(Verdict::Return(0)),
    }
}

fn change_ids(
    server: &mut Server,
    call: &mut Call,
    kind: syscall::IdKind,
    change: IdChange,
) -> Handled {
    let kind = model_kind(kind);
    server
        .system
        .fs
        .change_ids(call.tid, kind, change)
        .map_err(refused)?;
    follow_on_host(server, call, kind)
}

pub fn answer(server: &mut Server, call: &mut Call, request: IdentityCall) -> Handled {
    match request {
        IdentityCall::GetReal(kind) => Ok(Verdict::Return(ids_of(server, call, kind)?[0].into())),
        IdentityCall::GetEffective(kind) => {
            Ok(Verdict::Return(ids_of(server, call, kind)?[1].into()))
        }
        IdentityCall::GetAll(kind, addresses) => {
            for (address, id) in addresses.into_iter().zip(ids_of(server, call, kind)?) {
                call.put(address, id)?;
            }
            Ok(Verdict::Return(0))
        }
        IdentityCall::Set(kind, id) => change_ids(server, call, kind, IdChange::One(id)),
        IdentityCall::SetRealAndEffective(kind, real, effective) => change_ids(
            server,
            call,
            kind,
            IdChange::RealAndEffective(real, effective),
        ),
        IdentityCall::SetAll(kind, ids) => change_ids(server, call, kind, IdChange::All(ids)),
        IdentityCall::SetForFiles(kind, id) => {
            let [.., old] = ids_of(server, call, kind)?;
            // The call reports no failure.
            let _ = change_ids(server, call, kind, IdChange::ForFiles(id));
            Ok(Verdict::Return(old.into()))
        }
        IdentityCall::GetGroups(address, room) => get_groups(server, call, address, room),
        IdentityCall::SetGroups(address, count) => {
            if !(0..=GROUPS_MAX).contains(&count) {
                return Err(Halt::Errno(libc::EINVAL));
            }
            let groups = call.read(address, count as usize)?;
            server
                .system
                .fs
                .set_groups(call.tid, &groups)
                .map_err(refused)?;
            follow_on_host(server, call, IdKind::Group)
        }
        IdentityCall::GetCapabilities(header, data) => get_capabilities(server, call, header, data),
        IdentityCall::SetCapabilities(header, data) => set_capabilities(server, call, header, data),
    }
}

fn get_groups(server: &Server, call: &Call, address: u64, room: i32) -> Handled {
    let credentials = server.credentials(call.tid)?;
    let count = credentials.groups.len();
    if room < 0 || (room > 0 && (room as usize) < count) {
        return Err(Halt::Errno(libc::EINVAL));
    }
    if room > 0 {
        let inner = |id: &u32| {
            server
                .system
                .fs
                .inner_id(credentials.namespace, IdKind::Group, *id)
        };
        let bytes = credentials
            .groups
            .iter()
            .map(inner)
            .flat_map(u32::to_ne_bytes);
        call.write(address, &Vec::from_iter(bytes))?;
    }
    Ok(Verdict::Return(count as i64))
}

/// The thread that a header is about, and how many halves of each set its version has. `None` if the kernel is to answer.
fn read_header(server: &Server, call: &Call, header: u64) -> Handled<Option<(Pid, usize)>> {
    let [version, pid]: [u32; 2] = call.get(header)?;
    let thread = if pid == 0 {
        call.tid
    } else {
        call.thread_named(pid)
    };
    let halves = if version == CAPABILITY_VERSION_1 {
        1
    } else {
        2
    };
    let is_known = CAPABILITY_VERSIONS.contains(&version) && server.members.contains(thread);
    Ok(is_known.then_some((thread, halves)))
}

/// Writes the effective, the permitted and the inheritable set.
fn write_sets(call: &Call, data: u64, halves: usize, sets: [u64; 3]) -> Handled<()> {
    for half in 0..halves {
        let words = sets.map(|set| (set >> (32 * half)) as u32);
        call.put(data + (half * size_of_val(&words)) as u64, words)?;
    }
    Ok(())
}

fn get_capabilities(server: &Server, call: &Call, header: u64, data: u64) -> Handled {
    let Some((thread, halves)) = read_header(server, call, header)?.filter(|_| data != 0) else {
        return Ok(Verdict::Pass);
    };
    let Ok(credentials) = server.credentials(thread) else {
        return Err(Halt::Errno(libc::ESRCH));
    };
    let sets = credentials.capabilities;
    write_sets(
        call,
        data,
        halves,
        [sets.effective, sets.permitted, sets.inheritable],
    )?;
    Ok(Verdict::Return(0))
}

fn change_capabilities(
    server: &mut Server,
    call: &Call,
    change: impl FnOnce(&mut Capabilities) -> Result<(), Refusal>,
) -> Handled<()> {
    let fs = &mut server.system.fs;
    let changed = fs.change_credentials(call.tid, |_, credentials| {
        change(&mut credentials.capabilities)
    });
    changed.map_err(refused)
}

fn set_capabilities(server: &mut Server, call: &mut Call, header: u64, data: u64) -> Handled {
    let own = read_header(server, call, header)?.filter(|(thread, _)| *thread == call.tid);
    let Some((_, halves)) = own else {
        return Ok(Verdict::Pass);
    };
    let mut sets = [0; 3];
    for (half, words) in call.read::<[u32; 3]>(data, halves)?.into_iter().enumerate() {
        for (set, word) in sets.iter_mut().zip(words) {
            *set |= u64::from(word) << (32 * half);
        }
    }
    let [mut effective, permitted, inheritable] = sets;
    change_capabilities(server, call, |own| {
        own.set(effective, permitted, inheritable)
    })?;

    // The host will not hear of a return to root, which would raise these again.
    let credentials = server.credentials(call.tid)?;
    if credentials.user.effective != 0
        && !server.id_maps.are_real(credentials.namespace, IdKind::User)
    {
        effective = permitted;
    }
    let [really_permitted] = call
        .proc_fs()
        .status_fields(call.tid, ["CapPrm"], 16)
        .ok_or(Halt::Gone)?;
    let real_sets = [effective, permitted, inheritable].map(|set| set & really_permitted);
    let scratch = call.scratch()?;
    write_sets(call, scratch, halves, real_sets)?;
    perform_if_allowed(call, [header, scratch, 0, 0, 0, 0])
}

/// For `prctl`, with two of its arguments.
pub fn on_control(
    server: &mut Server,
    call: &mut Call,
    option: i32,
    [first, second]: [u64; 2],
) -> Handled {
    let sets = server.credentials(call.tid)?.capabilities;
    let numbered = |number| Capability::numbered(number).map_err(refused);
    let truth = |is_true: bool| Ok(Verdict::Return(is_true.into()));
    match (option, first as i32) {
        // A process that cannot be dumped cannot be read either.
        (libc::PR_SET_DUMPABLE, _) => return Ok(Verdict::Return(0)),
        // On the host it is always set, which seccomp needs.
        (libc::PR_GET_NO_NEW_PRIVS, _) => {
            return truth(server.credentials(call.tid)?.no_new_privileges);
        }
        (libc::PR_SET_NO_NEW_PRIVS, _) => {
            call.perform(call.arguments())?;
            let model = &mut server.system.fs;
            let changed = model.change_credentials(call.tid, |_, credentials| {
                credentials.no_new_privileges = true;
                Ok(())
            });
            changed.map_err(refused)?;
            return Ok(Verdict::Return(0));
        }
        (libc::PR_GET_KEEPCAPS, _) => return truth(sets.are_kept()),
        (libc::PR_GET_SECUREBITS, _) => return Ok(Verdict::Return(sets.secure_bits.into())),
        (libc::PR_CAPBSET_READ, _) => return truth(sets.bounding & numbered(first)?.bit() != 0),
        (libc::PR_CAP_AMBIENT, libc::PR_CAP_AMBIENT_IS_SET) => {
            return truth(sets.ambient & numbered(second)?.bit() != 0);
        }
        (libc::PR_CAPBSET_DROP, _) => {
            change_capabilities(server, call, |own| own.drop_from_bounding(first))?;
            return perform_if_allowed(call, call.arguments());
        }
        (libc::PR_SET_KEEPCAPS, _) => change_capabilities(server, call, |own| own.keep(first))?,
        (libc::PR_SET_SECUREBITS, _) => {
            change_capabilities(server, call, |own| own.set_secure_bits(first))?
        }
        (libc::PR_CAP_AMBIENT, libc::PR_CAP_AMBIENT_RAISE) => {
            let raised = numbered(second)?;
            change_capabilities(server, call, |own| own.raise_ambient(raised))?;
        }
        (libc::PR_CAP_AMBIENT, libc::PR_CAP_AMBIENT_LOWER | libc::PR_CAP_AMBIENT_CLEAR_ALL) => {
            let is_all = first as i32 == libc::PR_CAP_AMBIENT_CLEAR_ALL;
            let lowered = if is_all {
                u64::MAX
            } else {
                numbered(second)?.bit()
            };
            change_capabilities(server, call, |own| {
                own.ambient &= !lowered;
                Ok(())
            })?;
        }
        _ => return Ok(Verdict::Pass),
    }
    follow_on_host(server, call, IdKind::User)
}

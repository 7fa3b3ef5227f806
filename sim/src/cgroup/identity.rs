//! The calls that tell and change who a program believes it is.

use super::server::Server;
use crate::process::syscall::{IdKind, IdentityCall};
use crate::process::{Call, Halt, Handled, Memory, Verdict};

pub fn answer(server: &mut Server, call: &Call, request: IdentityCall) -> Handled {
    let credentials = &mut server.members[call.tid].credentials;
    let is_root = credentials.is_root();
    let kind = match request {
        IdentityCall::SetGroups if !is_root => return Err(Halt::Errno(libc::EPERM)),
        IdentityCall::GetGroups | IdentityCall::SetGroups => return Ok(Verdict::Return(0)),
        IdentityCall::GetReal(kind)
        | IdentityCall::GetEffective(kind)
        | IdentityCall::GetAll(kind, _)
        | IdentityCall::Set(kind, _)
        | IdentityCall::SetRealAndEffective(kind, ..)
        | IdentityCall::SetAll(kind, _)
        | IdentityCall::SetForFiles(kind) => kind,
    };
    let ids = if kind == IdKind::User {
        &mut credentials.user
    } else {
        &mut credentials.group
    };
    let changed = match request {
        IdentityCall::Set(_, id) => ids.set(id, is_root),
        IdentityCall::SetRealAndEffective(_, real, effective) => {
            ids.set_real_and_effective(real, effective, is_root)
        }
        IdentityCall::SetAll(_, wanted) => ids.set_all(wanted, is_root),
        IdentityCall::GetAll(_, addresses) => {
            for (address, id) in addresses
                .into_iter()
                .zip([ids.real, ids.effective, ids.saved])
            {
                call.put(address, id)?;
            }
            return Ok(Verdict::Return(0));
        }
        IdentityCall::GetReal(_) => return Ok(Verdict::Return(ids.real.into())),
        _ => return Ok(Verdict::Return(ids.effective.into())),
    };
    changed.map_err(Halt::Errno)?;
    let told = server.system.fs.set_user(
        call.tid,
        credentials.user.effective,
        credentials.group.effective,
    );
    told.or(Err(Halt::Gone))?;
    Ok(Verdict::Return(0))
}

//! The `bpf` calls with which a runtime limits a v2 cgroup's devices. Programs are numbered and
//! attached, and never loaded, verified or run.

use std::collections::HashMap;

use super::faults::Operation;
use super::files::Role;
use super::server::{Server, done};
use crate::process::{Call, Halt, Handled, Verdict};

const LOAD: i32 = 5;
const ATTACH: i32 = 8;
const DETACH: i32 = 9;
const OPEN_BY_ID: i32 = 13;
const DESCRIBE: i32 = 15;
const QUERY: i32 = 16;
const PROGRAM_TYPE: u32 = 15;
const ATTACH_TYPE: u32 = 6;
const ALLOW_OVERRIDE: u32 = 1;
const ALLOW_SEVERAL: u32 = 2;
const REPLACE: u32 = 4;

#[derive(Default)]
pub struct DeviceFilters {
    last_id: u32,
    /// By the number of the cgroup: the flags, and the programs.
    attached: HashMap<u64, (u32, Vec<u32>)>,
}

impl Server {
    pub(super) fn on_bpf(&mut self, call: &mut Call) -> Handled {
        let address = call.arguments[1];
        let mut bytes = call.read(address, (call.arguments[2] as u32).min(32) as usize)?;
        bytes.resize(32, 0);
        let field: [u32; 8] =
            std::array::from_fn(|index| u32::from_le_bytes(bytes.as_chunks().0[index]));
        let pointer = |index: usize| u64::from(field[index]) | u64::from(field[index + 1]) << 32;
        let file = |index: usize| {
            self.file_at(call.tid, field[index] as i32)
                .map(|file| &self.files[&file])
                .ok_or(Halt::Errno(libc::EBADF))
        };
        let program = |index: usize| {
            file(index).and_then(|file| {
                if let Role::DeviceFilter(id) = file.role {
                    Ok(id)
                } else {
                    Err(Halt::Errno(libc::EINVAL))
                }
            })
        };
        let cgroup = file(0).and_then(|file| {
            self.tree
                .folder(file.folder)
                .map(|_| (file.folder, file.path.clone()))
                .ok_or(Halt::Errno(libc::EBADF))
        });
        let (new, old, described) = (program(1), program(4), program(0));
        match call.int(0) {
            LOAD | OPEN_BY_ID | QUERY if self.members[&call.tid].identity.effective()[0] != 0 => {
                Err(Halt::Errno(libc::EPERM))
            }
            LOAD if field[0] == PROGRAM_TYPE => {
                let id = self.filters.last_id + 1;
                self.install_other(call, Role::DeviceFilter(id), libc::O_CLOEXEC)
                    .inspect(|_| self.filters.last_id = id)
            }
            OPEN_BY_ID if (1..=self.filters.last_id).contains(&field[0]) => {
                self.install_other(call, Role::DeviceFilter(field[0]), libc::O_CLOEXEC)
            }
            OPEN_BY_ID => Err(Halt::Errno(libc::ENOENT)),
            DESCRIBE => {
                let mut info = [PROGRAM_TYPE, described?].map(u32::to_le_bytes).concat();
                info.resize(field[1].min(4096) as usize, 0);
                call.write(pointer(2), &info).map(|()| Verdict::Return(0))
            }
            QUERY if field[1] == ATTACH_TYPE => {
                let (flags, ids) = self
                    .filters
                    .attached
                    .get(&cgroup?.0)
                    .cloned()
                    .unwrap_or_default();
                let room = if pointer(4) == 0 {
                    0
                } else {
                    field[6] as usize
                };
                call.write(
                    pointer(4),
                    &Vec::from_iter(ids.iter().take(room).flat_map(|id| id.to_le_bytes())),
                )?;
                call.write(address + 12, &flags.to_le_bytes())
                    .and(call.write(address + 24, &(ids.len() as u32).to_le_bytes()))?;
                if room > 0 && room < ids.len() {
                    Err(Halt::Errno(libc::ENOSPC))
                } else {
                    Ok(Verdict::Return(0))
                }
            }
            command @ (ATTACH | DETACH) if field[2] == ATTACH_TYPE => {
                let (number, path) = cgroup?;
                self.enter(call)?;
                let attached = self.filters.attached.entry(number).or_default();
                if command == ATTACH {
                    attach(attached, new?, field[3], old)
                } else {
                    detach(attached, new.ok())
                }
                .map_err(Halt::Errno)?;
                let name = if command == ATTACH {
                    "attach a device filter to"
                } else {
                    "detach a device filter from"
                };
                done(
                    self.tree
                        .plain(Operation::Other(name), &path, "", |_| Ok(())),
                )
            }
            _ => Err(self.refuse("`bpf`, other than for a device filter,", libc::EPERM)),
        }
    }
}

fn attach(
    (mode, ids): &mut (u32, Vec<u32>),
    id: u32,
    flags: u32,
    replaced: Handled<u32>,
) -> Result<(), i32> {
    let position = ids
        .iter()
        .position(|known| flags & REPLACE != 0 && replaced == Ok(*known));
    match flags {
        0 | ALLOW_OVERRIDE | ALLOW_SEVERAL => {}
        _ if flags == ALLOW_SEVERAL | REPLACE => {
            _ = replaced
                .or(Err(libc::EBADF))
                .and(position.ok_or(libc::ENOENT))?
        }
        _ => return Err(libc::EINVAL),
    }
    if !ids.is_empty() && *mode != flags & !REPLACE {
        return Err(libc::EPERM);
    }
    match position {
        _ if flags & ALLOW_SEVERAL == 0 => *ids = vec![id],
        Some(position) => ids[position] = id,
        None if ids.contains(&id) => return Err(libc::EINVAL),
        None => ids.push(id),
    }
    *mode = flags & !REPLACE;
    Ok(())
}

fn detach((mode, ids): &mut (u32, Vec<u32>), id: Option<u32>) -> Result<(), i32> {
    let position = ids
        .iter()
        .position(|known| *mode != ALLOW_SEVERAL || Some(*known) == id)
        .ok_or(libc::ENOENT)?;
    ids.remove(position);
    Ok(())
}

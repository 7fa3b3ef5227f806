//! The system calls on memory.

use std::rc::Rc;

use libc::{EINVAL, ENOMEM, MAP_ANONYMOUS, MAP_FIXED, MAP_FIXED_NOREPLACE, MAP_SHARED};
use understudy_model::cpu::{Cpu, Span};
use unicorn_engine::Prot;

use super::abi::abi;
use super::files::{Contents, Open};
use super::kernel::{Call, Kernel, Outcome, unsupported};
use super::tree::Node;
use super::{Headers, read_program};
use crate::cpu::memory::{PAGE, pages};

/// The most bytes of a file that are copied at once.
const CHUNK_LEN: usize = 1 << 20;
/// The usual `vm.mmap_min_addr`.
const ADDRESS_MIN: u64 = 1 << 16;

/// Pages that show a file which the program writes. They hold a copy, so the two are made equal
/// around each call on the file.
pub struct SharedMapping {
    pages: Span,
    node: Rc<Node>,
    offset: u64,
}

impl SharedMapping {
    /// The part of the file that it shows.
    fn in_file(&self) -> std::ops::Range<usize> {
        let len = self.node.bytes.borrow().len() as u64;
        self.offset.min(len) as usize..(self.offset + self.pages.len).min(len) as usize
    }
}

impl Kernel {
    pub(super) fn call_on_mappings(&mut self, call: Call) -> Outcome {
        let [a, b, c, d, e, _] = call.arguments;
        match call.name {
            "brk" => Ok(self.move_break(a)),
            "mmap" => self.mmap(call.arguments, 1),
            "mmap2" => self.mmap(call.arguments, PAGE),
            "munmap" => {
                self.unmap(self.pages(a, b)?);
                Ok(0)
            }
            "mprotect" => {
                if self.space.protect(self.pages(a, b)?, Prot(c as u32 & 7)) {
                    Ok(0)
                } else {
                    Err(ENOMEM.into())
                }
            }
            "madvise" => {
                let pages = self.pages(a, b)?;
                let is_shared = self
                    .shared_mappings
                    .iter()
                    .any(|one| one.pages.overlaps(pages));
                if c as i32 == libc::MADV_DONTNEED && self.space.origin(a).is_none() && !is_shared {
                    self.space.discard(pages);
                }
                Ok(0)
            }
            "mremap" => self.remap(self.pages(a, b)?, self.pages(0, c)?.len, d as i32, e),
            // Unwinders use these two to ask whether an address is mapped.
            "msync" | "mincore" => {
                let pages = self.pages(a, b)?;
                if !self.space.allows(pages, Prot::NONE) {
                    return Err(ENOMEM.into());
                }
                if call.name == "mincore" {
                    self.put(c, &vec![1; (pages.len / PAGE).min(1 << 20) as usize])?;
                }
                Ok(0)
            }
            "cacheflush" | "riscv_flush_icache" => {
                self.space
                    .renew_code(pages(Span::new(a, b.saturating_sub(a))));
                Ok(0)
            }
            "mlock" | "mlock2" | "munlock" | "mlockall" | "munlockall" => Ok(0),
            _ => self.call_on_files(call),
        }
    }

    fn pages(&self, address: u64, len: u64) -> Outcome<Span> {
        let span = Span::new(address, len.checked_next_multiple_of(PAGE).ok_or(ENOMEM)?);
        if !address.is_multiple_of(PAGE) {
            Err(EINVAL.into())
        } else if span.end() > abi(self.cpu).address_limit {
            Err(ENOMEM.into())
        } else {
            Ok(span)
        }
    }

    fn room(&self, len: u64) -> Outcome<Span> {
        let address = self.space.find_room(len, self.space.layout.mappings_top);
        Ok(Span::new(address.ok_or(ENOMEM)?, len))
    }

    fn move_break(&mut self, wanted: u64) -> u64 {
        if !(self.heap.address..self.space.layout.mappings_top).contains(&wanted) {
            return self.heap.end();
        }
        let old = self.heap.end().next_multiple_of(PAGE);
        let new = wanted.next_multiple_of(PAGE);
        let change = Span::new(old.min(new), old.abs_diff(new));
        if new <= old {
            self.space.unmap(change);
        } else if self.space.is_free(change) {
            self.space.map(change, Prot::READ | Prot::WRITE, None);
        } else {
            return self.heap.end();
        }
        self.heap.len = wanted - self.heap.address;
        wanted
    }

    fn unmap(&mut self, pages: Span) {
        let is_hit = |mapping: &SharedMapping| mapping.pages.overlaps(pages);
        for mapping in Vec::from_iter(self.shared_mappings.extract_if(.., |one| is_hit(one))) {
            self.copy_to_file(&mapping);
            let below = (mapping.pages.address, pages.address);
            let above = (pages.end(), mapping.pages.end());
            for (start, end) in [below, above]
                .into_iter()
                .filter(|(start, end)| start < end)
            {
                self.shared_mappings.push(SharedMapping {
                    pages: Span::new(start, end - start),
                    node: mapping.node.clone(),
                    offset: mapping.offset + (start - mapping.pages.address),
                });
            }
        }
        self.space.unmap(pages);
    }

    fn mmap(
        &mut self,
        [hint, len, protection, flags, descriptor, offset]: [u64; 6],
        unit: u64,
    ) -> Outcome {
        let (flags, protection) = (flags as i32, Prot(protection as u32 & 7));
        let offset = offset.saturating_mul(unit);
        if len == 0 || offset >= 1 << 62 || !offset.is_multiple_of(PAGE) {
            return Err(EINVAL.into());
        }
        let len = self.pages(0, len)?.len;
        let is_fixed = flags & (MAP_FIXED | MAP_FIXED_NOREPLACE) != 0;
        if is_fixed && hint < ADDRESS_MIN {
            return Err(libc::EPERM.into());
        }
        // Linux's `round_hint_to_min`.
        let start = if is_fixed {
            hint
        } else {
            (hint - hint % PAGE).max(ADDRESS_MIN)
        };
        let pages = match self.pages(start, len) {
            Err(failure) if is_fixed => return Err(failure),
            Ok(wanted) if flags & MAP_FIXED != 0 => wanted,
            Ok(wanted) if hint >= PAGE && self.space.is_free(wanted) => wanted,
            _ if flags & MAP_FIXED_NOREPLACE != 0 => return Err(libc::EEXIST.into()),
            _ if self.cpu == Cpu::X86_64 && flags & 0x40 != 0 => {
                // `MAP_32BIT`.
                Span::new(self.space.find_room(len, 1 << 31).ok_or(ENOMEM)?, len)
            }
            _ => self.room(len)?,
        };
        let mut open = None;
        if flags & MAP_ANONYMOUS == 0 {
            open = Some(self.files.get(descriptor)?);
        }
        let path = match open.as_ref().map(|open| &open.contents) {
            Some(Contents::Host(_, path)) => Some(path.clone()),
            Some(Contents::Made(..) | Contents::Zeros) | None => None,
            Some(_) => return Err(libc::ENODEV.into()),
        };
        self.unmap(pages);
        self.space
            .map(pages, protection, path.clone().map(|path| (path, offset)));
        if let Some(open) = open {
            self.fill(pages, &open, offset)?;
            if let Contents::Made(node, _) = &open.contents
                && flags & MAP_SHARED != 0
            {
                self.share(SharedMapping {
                    pages,
                    node: node.clone(),
                    offset,
                })?;
            }
        }
        if let Some(path) = path
            && protection & Prot::EXEC != Prot::NONE
            && self.features.lacks_getauxval()
            && let Ok(data) = read_program(&path)
            && let Some(address) = Headers::parse_any(&data)
                .ok()
                .and_then(|all| all.address_of(offset))
        {
            self.features
                .find_getauxval(&data, pages.address.wrapping_sub(address));
        }
        Ok(pages.address)
    }

    fn fill(&mut self, pages: Span, open: &Open, offset: u64) -> Outcome {
        self.store_mappings(open);
        let len = open.status()?.len.saturating_sub(offset).min(pages.len);
        let mut buffer = vec![0; CHUNK_LEN.min(len as usize)];
        for done in (0..len).step_by(CHUNK_LEN) {
            let read = open.read_at(offset + done, &mut buffer)?;
            let bytes = &buffer[..read.min((len - done) as usize)];
            self.space
                .write(pages.address + done, bytes)
                .ok_or(ENOMEM)?;
        }
        Ok(0)
    }

    fn share(&mut self, new: SharedMapping) -> Outcome {
        let shown = |mapping: &SharedMapping| Span::new(mapping.offset, mapping.pages.len);
        let is_alias = |old: &SharedMapping| {
            Rc::ptr_eq(&old.node, &new.node) && shown(old).overlaps(shown(&new))
        };
        if self.shared_mappings.iter().any(is_alias) {
            return unsupported("two shared mappings of the same bytes of a file");
        }
        self.shared_mappings.push(new);
        Ok(0)
    }

    fn copy_to_file(&self, mapping: &SharedMapping) {
        let part = mapping.in_file();
        // Pages that cannot be read have not changed either.
        let _ = self.space.read(
            mapping.pages.address,
            &mut mapping.node.bytes.borrow_mut()[part],
        );
    }

    /// Gives a file what the program has stored through its mappings.
    pub fn store_mappings(&self, open: &Open) {
        for mapping in self.shared_mappings.iter().filter(|one| open.is(&one.node)) {
            self.copy_to_file(mapping);
        }
    }

    /// Shows a file's mappings what the program has written to it.
    pub fn reload_mappings(&mut self, open: &Open) {
        for mapping in self.shared_mappings.iter().filter(|one| open.is(&one.node)) {
            let bytes = mapping.node.bytes.borrow();
            let _ = self
                .space
                .write(mapping.pages.address, &bytes[mapping.in_file()]);
        }
    }

    fn remap(&mut self, old: Span, len: u64, flags: i32, target: u64) -> Outcome {
        let (_, area) = self.space.area(old.address).ok_or(libc::EFAULT)?;
        let (protection, has_file) = (area.protection, area.file.is_some());
        let is_fixed = flags & libc::MREMAP_FIXED != 0;
        if len == 0 || old.len == 0 {
            return Err(EINVAL.into());
        }
        if len <= old.len && !is_fixed {
            self.unmap(Span::new(old.address + len, old.len - len));
            return Ok(old.address);
        }
        if has_file
            || self
                .shared_mappings
                .iter()
                .any(|one| one.pages.overlaps(old))
        {
            return self.refuse("`mremap` of a file", ENOMEM);
        }
        if !is_fixed
            && let Ok(added) = self.pages(old.end(), len - old.len)
            && added.end() <= self.space.layout.mappings_top
            && self.space.is_free(added)
        {
            self.space.map(added, protection, None);
            return Ok(old.address);
        }
        if flags & libc::MREMAP_MAYMOVE == 0 {
            return Err(ENOMEM.into());
        }
        let new = if is_fixed {
            self.pages(target, len)?
        } else {
            self.room(len)?
        };
        if new.overlaps(old) {
            return Err(EINVAL.into());
        }
        self.unmap(new);
        self.space.map(new, protection, None);
        self.space
            .move_contents(Span::new(old.address, old.len.min(len)), new.address);
        self.unmap(old);
        Ok(new.address)
    }

    /// The text of `/proc/self/maps`.
    pub fn describe_mappings(&self) -> Vec<u8> {
        let mut text = String::new();
        for (span, area) in self.space.areas() {
            let rights = [(Prot::READ, 'r'), (Prot::WRITE, 'w'), (Prot::EXEC, 'x')];
            let rights = rights.map(|(right, letter)| {
                if area.protection & right == right {
                    letter
                } else {
                    '-'
                }
            });
            let (name, offset, inode) = match &area.file {
                Some((path, offset)) => (path.to_string_lossy(), *offset, 1),
                None if span.end() == self.space.layout.stack_top => ("[stack]".into(), 0, 0),
                None => ("".into(), 0, 0),
            };
            let (start, end, rights) = (span.address, span.end(), String::from_iter(rights));
            text += &format!("{start:08x}-{end:08x} {rights}p {offset:08x} 00:00 {inode} {name}\n");
        }
        text.into_bytes()
    }
}

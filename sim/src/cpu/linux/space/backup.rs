//! Puts a part of an address space back as it was.

use std::collections::BTreeMap;

use super::{Area, PAGE, Prot, Space, Span};

pub struct Backup {
    span: Span,
    areas: Vec<(u64, Area)>,
    pages: BTreeMap<u64, Vec<u8>>,
}

impl Space {
    fn areas_in(&self, span: Span) -> impl Iterator<Item = (u64, &Area)> {
        let areas = self.areas.range(span.address..span.end());
        areas.map(|(start, area)| (*start, area))
    }

    fn contents(&self, page: u64) -> Option<&[u8]> {
        Some(&self.pool.bytes()[self.physical(page)?..][..PAGE as usize])
    }

    /// Only the last backup can be restored.
    pub(in crate::cpu::linux) fn back_up(&mut self, span: Span, last: Option<Backup>) -> Backup {
        let mut pages = last.map(|last| last.pages).unwrap_or_default();
        for page in self.take_changed(span) {
            match self.contents(page) {
                Some(bytes) => pages.insert(page, bytes.to_vec()),
                None => pages.remove(&page),
            };
        }
        let areas = self.areas_in(span);
        Backup {
            span,
            areas: areas.map(|(start, area)| (start, area.clone())).collect(),
            pages,
        }
    }

    pub(in crate::cpu::linux) fn restore(&mut self, backup: &Backup) {
        self.unwatch();
        let saved_areas = backup.areas.iter().map(|(start, area)| (*start, area));
        if !self.areas_in(backup.span).eq(saved_areas) {
            self.split_at(backup.span.address);
            self.split_at(backup.span.end());
            self.areas.retain(|start, _| !backup.span.contains(*start));
            self.areas.extend(backup.areas.iter().cloned());
        }
        for page in self.take_changed(backup.span) {
            self.restore_page(page, backup.pages.get(&page));
        }
        self.take_changed(backup.span);
    }

    fn restore_page(&mut self, page: u64, saved: Option<&Vec<u8>>) {
        let span = Span::new(page, PAGE);
        match saved {
            Some(bytes) if self.contents(page) == Some(bytes) => {}
            Some(bytes) => {
                self.renew_code(span);
                // If memory has run out, the next access says so.
                let _ = self.write(page, bytes);
            }
            None if self.stack.contains(page) => {
                let _ = self.write(page, &[0; PAGE as usize]);
            }
            None => self.discard(span),
        }
    }

    /// The CPU must then ask again before it writes to one of them.
    fn take_changed(&mut self, span: Span) -> Vec<u64> {
        self.note_change();
        let pages = Vec::from_iter(self.changed.range(span.address..span.end()).copied());
        for page in &pages {
            self.changed.remove(page);
        }
        pages
    }

    /// The pages that differ from the backup and are executable, or lie outside the memory that a program was `loaded` with.
    pub(in crate::cpu::linux) fn changes<'a>(
        &'a self,
        backup: &'a Backup,
        loaded: &'a [Span],
        heap: Span,
    ) -> impl Iterator<Item = Change<'a>> {
        self.changed.iter().filter_map(move |&page| {
            let is_executable =
                self.allows(Span::new(page, 1), Prot::EXEC) && !self.stack.contains(page);
            let was_mapped = loaded.iter().any(|span| span.contains(page));
            let is_new =
                !was_mapped && !heap.contains(page) && self.allows(Span::new(page, 1), Prot::READ);
            if !is_executable && !is_new {
                return None;
            }
            Some(Change {
                page,
                is_executable,
                before: backup
                    .pages
                    .get(&page)
                    .map_or(&[0; PAGE as usize], Vec::as_slice),
                now: self.contents(page)?,
            })
        })
    }
}

pub struct Change<'a> {
    pub page: u64,
    pub is_executable: bool,
    pub before: &'a [u8],
    pub now: &'a [u8],
}

//! The cgroups by id. Every operation looks up dozens, so that takes two steps however many there are.

use std::sync::Arc;

use super::state::{Cgroup, Id};

const PAGE_LEN: usize = 32;

type Page = [Option<Arc<Cgroup>>; PAGE_LEN];

/// Clones share their pages. No page is empty and the last is there, so equal contents are equal values.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Table(Arc<Vec<Option<Arc<Page>>>>);

fn place(Id(id): Id) -> (usize, usize) {
    (id as usize / PAGE_LEN, id as usize % PAGE_LEN)
}

impl Table {
    pub fn get(&self, id: Id) -> Option<&Cgroup> {
        let (page, slot) = place(id);
        self.0.get(page)?.as_ref()?[slot].as_deref()
    }

    pub fn get_mut(&mut self, id: Id) -> Option<&mut Cgroup> {
        let (page, slot) = place(id);
        Arc::make_mut(Arc::make_mut(&mut self.0).get_mut(page)?.as_mut()?)[slot]
            .as_mut()
            .map(Arc::make_mut)
    }

    pub fn set(&mut self, id: Id, cgroup: Option<Cgroup>) {
        let ((page, slot), pages) = (place(id), Arc::make_mut(&mut self.0));
        pages.resize(pages.len().max(page + 1), None);
        Arc::make_mut(pages[page].get_or_insert_default())[slot] = cgroup.map(Arc::new);
        pages[page].take_if(|page| page.iter().all(Option::is_none));
        while pages.pop_if(|last| last.is_none()).is_some() {}
    }

    /// In the order of their ids.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (Id, &Cgroup)> {
        let pages = self
            .0
            .iter()
            .enumerate()
            .filter_map(|(index, page)| Some((index * PAGE_LEN, page.as_ref()?)));
        pages.flat_map(|(first, page)| {
            page.iter()
                .enumerate()
                .filter_map(move |(slot, own)| Some((Id((first + slot) as u32), own.as_deref()?)))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_has_been_removed_leaves_no_trace_and_a_clone_stays_as_it_was() {
        let mut table = Table::default();
        table.set(Id(1), Some(Cgroup::default()));
        let before = table.clone();
        [40, 200]
            .into_iter()
            .for_each(|id| table.set(Id(id), Some(Cgroup::default())));
        table.get_mut(Id(1)).unwrap().descendants = 2;
        assert_eq!(
            Vec::from_iter(table.iter().map(|(id, own)| (id.0, own.descendants))),
            [(1, 2), (40, 0), (200, 0)]
        );
        [40, 200].into_iter().for_each(|id| table.set(Id(id), None));
        assert!(table != before && table.get(Id(40)).is_none());
        table.get_mut(Id(1)).unwrap().descendants = 0;
        assert!(table == before);
    }
}

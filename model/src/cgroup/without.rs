//! The controllers and the files that a world's kernel lacks.

use wildmatch::WildMatch;

use super::controller::{Controller, Controllers};
use super::files::{self, FileId};
use super::state::Cgroupfs;
use super::world::World;

/// No kernel can be built without these.
const ESSENTIAL: [&str; 4] = [
    "cgroup.procs",
    "cgroup.controllers",
    "cgroup.subtree_control",
    "tasks",
];

#[derive(PartialEq, Eq, Hash)]
pub struct Absences {
    controllers: Controllers,
    /// In order.
    files: Vec<FileId>,
}

fn controller_named(name: &str) -> Option<Controller> {
    let mut all = Controller::ALL.into_iter();
    all.find(|controller| controller.name() == name || controller.legacy_name() == name)
}

fn files_matching(pattern: &str) -> impl Iterator<Item = FileId> {
    let pattern = WildMatch::new(pattern);
    files::all().filter(move |file| pattern.matches(file.name))
}

pub fn absent_controllers(world: &World) -> Controllers {
    let named = world
        .without
        .iter()
        .filter_map(|name| controller_named(name));
    Controllers::of(&Vec::from_iter(named))
}

impl Absences {
    pub fn of(world: &World) -> Self {
        let matching = world
            .without
            .iter()
            .flat_map(|pattern| files_matching(pattern));
        let mut files = Vec::from_iter(matching.filter(|file| !ESSENTIAL.contains(&file.name)));
        files.sort();
        Self {
            controllers: absent_controllers(world),
            files,
        }
    }
}

impl World {
    /// Returns a pattern for [`Self::without`] as it is kept, or what is wrong with it.
    #[doc(hidden)]
    pub fn check_absence(pattern: &str) -> Result<String, String> {
        let pattern = pattern.trim();
        let lower_case = pattern.to_ascii_lowercase();
        if controller_named(&lower_case).is_some() {
            return Ok(lower_case);
        }
        if let Some(file) = files_matching(pattern).find(|file| ESSENTIAL.contains(&file.name)) {
            return Err(format!("every kernel has {}", file.name));
        }
        if files_matching(pattern).next().is_none() {
            return Err(format!(
                "`{pattern:.60}` is no controller, and matches no file; it is like hugetlb or 'memory.swap.*'"
            ));
        }
        Ok(pattern.into())
    }
}

impl Cgroupfs {
    pub(crate) fn controllers_built(&self) -> Controllers {
        Controllers::ALL - self.profile().not_built - self.machine.absences.controllers
    }

    pub(crate) fn lacks(&self, file: FileId) -> bool {
        self.machine.absences.files.binary_search(&file).is_ok()
    }
}

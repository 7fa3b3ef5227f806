//! The fault `controller-off`: the manager of a cgroup above the program's own takes a controller away.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::journal::shown;
use super::{Operation, System};
use crate::Fault;
use crate::cgroup::controller::Controller;
use crate::machine::FaultSite;

/// The most controllers that one call offers.
const CANDIDATES_MAX: usize = 3;

/// What the program has done since faults were turned on.
#[derive(Clone, Default, Hash)]
pub struct Claims {
    /// The cgroups that it has made. No other manager writes to their files.
    cgroups: BTreeSet<PathBuf>,
    /// Those whose files it has used, the latest first, and then those that it has enabled.
    controllers: Vec<Controller>,
}

impl System {
    /// For a call that has succeeded.
    pub(super) fn note_claim(&mut self, operation: Operation, path: &Path) {
        if !self.chooser.cares_for(Fault::ControllerOff) {
            return;
        }
        if operation == Operation::Mkdir {
            self.claims.cgroups.insert(self.canonical(path));
        } else if matches!(operation, Operation::Write(_))
            && path.ends_with("cgroup.subtree_control")
        {
            let enabled = self.fs.clone().read_to_string(path).unwrap_or_default();
            for controller in Controller::ALL {
                let is_enabled = enabled
                    .split_whitespace()
                    .any(|word| word == controller.name());
                if is_enabled && !self.claims.controllers.contains(&controller) {
                    self.claims.controllers.push(controller);
                }
            }
        }
    }

    /// Before a call on a path in this cgroup.
    pub(super) fn offer_controller_off(&mut self, site: &FaultSite, path: &Path, cgroup: &Path) {
        if !self.chooser.cares_for(Fault::ControllerOff) {
            return;
        }
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let prefix = name.split_once('.').map(|(prefix, _)| prefix);
        if let Some(used) = Controller::ALL
            .into_iter()
            .find(|one| Some(one.name()) == prefix)
        {
            self.claims.controllers.retain(|other| *other != used);
            self.claims.controllers.insert(0, used);
        }
        // A cgroup that belongs to a user has been delegated, and its manager keeps out of it.
        let is_foreign = |above: &&Path| {
            !self.claims.cgroups.contains(*above)
                && self.fs.metadata(above).is_ok_and(|found| found.uid == 0)
        };
        let Some(above) = cgroup.ancestors().skip(1).find(is_foreign) else {
            return;
        };
        let control = above.join("cgroup.subtree_control");
        for controller in
            Vec::from_iter(self.claims.controllers.iter().take(CANDIDATES_MAX).copied())
        {
            let enabled = self.fs.clone().read_to_string(&control).unwrap_or_default();
            let name = controller.name();
            let site = FaultSite {
                victim: Some(shown(above)),
                ..site.clone()
            };
            let before = self.fs.clone();
            if enabled.split_whitespace().any(|word| word == name)
                && self.offer_change(Fault::ControllerOff, &site, |fs| {
                    fs.write(&control, format!("-{name}"))
                })
            {
                self.note_lost_files(&before, above);
                self.record_change_to_everything();
                let effect = format!("another manager disables {name} in {}", shown(above));
                self.note_fault(Fault::ControllerOff, &effect);
            }
        }
    }
}

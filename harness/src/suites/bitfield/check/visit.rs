//! One object on one kernel.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use understudy_model::bitfield::program::Site;
use understudy_model::bitfield::program::instruction::LOAD_WIDE;
use understudy_model::bitfield::relocation::oracle::Outcome;
use understudy_model::bitfield::relocation::{RelocationKind, reference};

use super::asking::Relocated;
use super::kernel::ResolvedKernel;
use super::request::{Chosen, Request, SavedCheck, absolute};
use crate::verdict::Identity;

pub struct Visit<'a> {
    pub request: &'a Request,
    pub kernel: &'a ResolvedKernel<'a>,
    pub index: usize,
    pub chosen: &'a Chosen<'a>,
    /// What has been explained, for all of its programs.
    pub explained: HashMap<Identity, usize>,
}

impl Visit<'_> {
    pub fn by_reference(&self) -> Vec<Relocated> {
        let object = &self.chosen.object;
        let relocate = |(site, resolution): (&usize, _)| {
            let site = &object.sites[*site];
            let patched = reference::patch(
                &site.relocation,
                resolution,
                site.original,
                object.code.order,
            );
            Outcome::from(patched).into()
        };
        self.chosen
            .sites
            .iter()
            .zip(&self.kernel.resolutions[self.index])
            .map(relocate)
            .collect()
    }

    /// By the number of the relocation.
    pub fn sites(&self, relocated: &[Relocated]) -> BTreeMap<usize, Site> {
        let object = &self.chosen.object;
        let asked = |kind| {
            let sites = object
                .sites
                .iter()
                .filter(|site| site.relocation.kind == kind);
            BTreeSet::from_iter(sites.map(|site| site.relocation.location()))
        };
        // The macros for bitfields ask for the sign too, and use it only themselves.
        let known_signs = &asked(RelocationKind::FieldSigned) - &asked(RelocationKind::RightShift);
        let resolutions = &self.kernel.resolutions[self.index];
        let mut sites = BTreeMap::new();
        for ((&number, resolution), relocated) in
            self.chosen.sites.iter().zip(resolutions).zip(relocated)
        {
            let own = &object.sites[number];
            let mut site = Site::new(
                &own.relocation,
                resolution,
                own.original,
                relocated.outcome,
                object.code.order,
            );
            if !known_signs.is_empty() && known_signs.contains(&own.relocation.location()) {
                site.knows_sign();
            }
            if relocated.is_call
                && own.original.opcode == LOAD_WIDE
                && object.code.is_jumped_over(own.position)
            {
                site.moves_jumps();
            }
            sites.insert(number, site);
        }
        sites
    }

    pub fn saved(&self, location: &str) -> SavedCheck {
        let target = self.kernel.target;
        let sources = [&target.source]
            .into_iter()
            .chain(self.kernel.modules.iter().map(|(source, _)| *source));
        let mut targets = Vec::from_iter(sources.map(|source| absolute(&source.file)));
        targets.dedup();
        let code = &self.chosen.object.code;
        let assignments = self
            .kernel
            .assignments
            .iter()
            .filter(|one| code.settings.iter().any(|setting| setting.name == one.name));
        let mut programs = Vec::new();
        if !self.request.programs.is_empty() {
            programs.extend(
                self.chosen
                    .programs
                    .iter()
                    .map(|program| code.functions[*program].name.clone()),
            );
        }
        SavedCheck {
            object: absolute(&self.chosen.object.file.path),
            targets,
            kernel: absolute(&target.source.path),
            programs,
            set: assignments
                .map(|one| format!("{}={}", one.name, one.value))
                .collect(),
            location: location.into(),
        }
    }
}

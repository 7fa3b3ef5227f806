//! What the rest of a real library means for a patch on one of its functions.

use serde::{Deserialize, Serialize};

use super::Flaw;
use super::oracle::{Breach, breach};
use super::rules::{BRANCH_INTO_PATCH, LANDING_PAD_SITE, OVERRUN, TORN_PATCH, WRONG_TARGET};
use super::{Abi, Scene, Write};
use crate::code::Sweep;
use crate::code::instruction::Control;
use crate::cpu::Span;
use crate::notation;

/// A function's place in a library.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Surroundings {
    /// Bytes of padding after it.
    pub padding: u64,
    /// What follows those; empty if it is not code.
    pub next: String,
    /// The direct branches that land near its start.
    pub entrances: Vec<Entrance>,
    /// How many bytes of the library lie before it, and how many from its start on.
    pub extent: [u64; 2],
    /// The constants that its first instructions load, and the start of each function that they call.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub neighbours: Vec<Write>,
}

impl Surroundings {
    pub(super) fn check(&self) -> Result<(), String> {
        const NEIGHBOURS_MAX: usize = 64;
        const NEIGHBOUR_LEN_MAX: usize = 64;
        let is_long = |neighbour: &Write| neighbour.bytes.len() > NEIGHBOUR_LEN_MAX;
        if self.neighbours.len() > NEIGHBOURS_MAX || self.neighbours.iter().any(is_long) {
            return Err(format!(
                "`neighbours` is over the limit of {NEIGHBOURS_MAX} with {NEIGHBOUR_LEN_MAX} bytes each"
            ));
        }
        Ok(())
    }
}

/// A branch into a function.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Entrance {
    /// Where it lands, from the function's first byte.
    pub offset: u64,
    /// Where it is, counted alike.
    pub from: i64,
    /// The same as a symbol and an offset.
    pub place: String,
    /// Its bytes.
    #[serde(default, with = "notation::bytes")]
    pub code: Vec<u8>,
    /// Whether it is a Thumb instruction.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_thumb: bool,
}

impl Entrance {
    #[doc(hidden)]
    pub fn new(offset: u64, from: i64, place: String, code: Vec<u8>, is_thumb: bool) -> Self {
        Self {
            offset,
            from,
            place,
            code,
            is_thumb,
        }
    }
}

/// A breach if it is about where the patch lands. The other rules say the same of every function.
pub fn at_the_site(scene: &Scene, found: Breach) -> Option<Breach> {
    let (rule, site, entry) = (
        found.violation.rule,
        scene.case.site,
        scene.case.context.site_local_entry,
    );
    let start = scene
        .patch
        .writes()
        .iter()
        .map(|write| write.address.wrapping_sub(site))
        .min();
    match start.filter(|start| {
        *rule == WRONG_TARGET && scene.case.abi == Abi::Ppc64ElfV2 && *start != entry
    }) {
        Some(start) => {
            let text =
                format!("the patch starts at +{start}, and the local entry point is at +{entry}");
            Some(breach(
                &WRONG_TARGET,
                Flaw::LocalEntry,
                Some(site + entry),
                text,
            ))
        }
        None => [
            &OVERRUN,
            &BRANCH_INTO_PATCH,
            &TORN_PATCH,
            &LANDING_PAD_SITE,
            &WRONG_TARGET,
        ]
        .contains(&rule)
        .then_some(found),
    }
}

/// The breach of a patch that ends at `end`, past its function.
pub(super) fn overrun(function: Span, end: u64, around: &Surroundings) -> Breach {
    let beyond = end - function.end();
    let (cause, place) = match beyond <= around.padding {
        true => (Flaw::IntoPadding, "the padding after it".to_owned()),
        false if around.next.is_empty() => (
            Flaw::PastTheSection,
            "whatever follows its section".to_owned(),
        ),
        false => (
            Flaw::IntoNextFunction,
            format!("the next function, {}", around.next),
        ),
    };
    let text = format!(
        "the patch ends at +{}, past this {}-byte function, in {place}",
        end - function.address,
        function.len
    );
    breach(
        &OVERRUN,
        cause,
        Some(
            function.end()
                + if beyond > around.padding {
                    around.padding
                } else {
                    0
                },
        ),
        text,
    )
}

/// The ways in which a thread gets into the middle of the bytes that were written.
pub(super) fn inspect(scene: &Scene, written: &[Span], around: &Surroundings) -> Vec<Breach> {
    let case = scene.case;
    let is_inside = |address: u64| {
        written
            .iter()
            .any(|span| span.contains(address) && span.address != address)
    };
    let is_overwritten = |address: u64| written.iter().any(|span| span.contains(address));
    let own = Span::new(case.site, case.context.site_len.unwrap_or(0));
    let mut breaches = Vec::new();

    let entrances = around
        .entrances
        .iter()
        .map(|one| (one, case.site.wrapping_add_signed(one.from)));
    let live = entrances.filter(|(one, from)| {
        let target = case.site.saturating_add(one.offset);
        own.contains(target) && is_inside(target) && !is_overwritten(*from)
    });
    if let Some((entrance, from)) = live.min_by_key(|(_, from)| own.contains(*from)) {
        let cause = if own.contains(from) {
            Flaw::FromItself
        } else {
            Flaw::FromElsewhere
        };
        let text = format!("{} branches into the middle of the patch", entrance.place);
        breaches.push(Breach {
            entrance: Some(entrance.clone()),
            ..breach(
                &BRANCH_INTO_PATCH,
                cause,
                Some(case.site + entrance.offset),
                text,
            )
        });
    }

    let cpu = case.abi.cpu();
    let end = own.end().min(written.last().map_or(0, |span| span.end()));
    for (pointer, instruction) in Sweep::new(cpu, case.site_pointer(), &case.context.site_code) {
        let at = cpu.code_address(pointer);
        if at >= end {
            break;
        }
        let next = at + u64::from(instruction.len);
        let (cause, text) = match instruction.control {
            Control::SystemCall if is_inside(next) => (
                Flaw::SystemCall,
                "a thread that is blocked in this system call goes on in the middle of the patch",
            ),
            Control::SystemCall if is_inside(at) => (
                Flaw::RestartedCall,
                "a signal makes a thread that is blocked here run this again, in the middle of the patch",
            ),
            Control::Call(_) if is_inside(next) && own.contains(next) => {
                (Flaw::Call, "this call returns into the middle of the patch")
            }
            _ => continue,
        };
        breaches.push(breach(&TORN_PATCH, cause, Some(at), text.into()));
        break;
    }
    breaches
}

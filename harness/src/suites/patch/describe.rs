//! The words and pictures of a finding.

use understudy_model::Violation;
use understudy_model::cpu::{Cpu, Executed, Register, Stop};
use understudy_model::patch::{Case, Patch, Scene};
use understudy_sim::patch::Caller;

use super::judge::{self, Call, Witness};
use super::listing::listing;
use super::story;
use crate::engine::Description;
use crate::error::{Error, Result};
use crate::report::{Picture, variant_name};

/// The most instructions that are stepped through to find the one that changed a register.
const BLAME_STEPS_MAX: usize = 256;

pub fn violation(
    caller: &mut Caller,
    case: &Case,
    patch: &Patch,
    violation: &Violation<super::judge::PlacedCause>,
) -> Result<Description> {
    let mut breaches = judge::examine(caller, case, patch)?.breaches.into_iter();
    let (breach, witness) = breaches
        .find(|(breach, _)| judge::violation(case, breach) == *violation)
        .ok_or_else(|| Error::new("the patch behaves differently each time that it runs"))?;
    let scene = Scene::new(case, patch);
    let mut notes = Vec::new();
    let mut pictures = match (
        &witness,
        patch.steps().filter(|_| story::is_about_steps(&breach)),
    ) {
        _ if case.context.library.is_some() && !case.context.keep_original => {
            notes.extend(story::confirmation(caller, &scene, &breach).map_err(Error::caused_by)?);
            let branch = breach
                .entrance
                .as_ref()
                .map(|entrance| story::branch(case, entrance));
            Vec::from_iter(
                branch
                    .into_iter()
                    .chain([story::overwritten(&scene, &breach)]),
            )
        }
        (Witness::Path(_), Some(steps)) => {
            vec![
                story::steps(case, steps, &breach),
                story::overwritten(&scene, &breach),
            ]
        }
        (_, Some(steps)) => vec![story::steps(case, steps, &breach)],
        (Witness::Path(path), None) if path.is_empty() => vec![story::overwritten(&scene, &breach)],
        (Witness::Path(path), None) => vec![
            story::overwritten(&scene, &breach),
            story::path(&scene, path),
        ],
        (_, None) => {
            let call = if let Witness::Call(call) = witness {
                Some(call)
            } else {
                scene.entries().next().map(|entry| (entry, 0))
            };
            let mut tracer = Tracer {
                caller,
                scene: &scene,
                call,
            };
            let (steps, _) = tracer.run(judge::effort(case).1, None)?;
            let blamed = breach.register.map_or(Ok(breach.at), |register| {
                tracer.last_change(register, &steps)
            })?;
            Vec::from_iter(listing(&scene, &steps, blamed, &breach.text))
        }
    };
    if !breach.values.is_empty() {
        let rows = breach.values.iter().map(|(name, right, actual)| {
            [name.clone(), format!("{right:#x}"), format!("{actual:#x}")]
        });
        pictures.push(Picture::table(["", "should be", "is"], rows));
    }
    pictures.extend(case.context.library.is_none().then(|| situation(case)));
    let summary = if case.context.library.is_some() {
        format!("on `{}`: {}", case.name, breach.text)
    } else if case.patch.is_empty() {
        format!("on {}: {}", case.abi, breach.text)
    } else {
        format!("`{}`: {}", case.name, breach.text)
    };
    Ok(Description {
        summary,
        pictures,
        notes,
    })
}

/// Repeats one call.
struct Tracer<'a> {
    caller: &'a mut Caller,
    scene: &'a Scene<'a>,
    call: Option<Call>,
}

impl Tracer<'_> {
    /// The instructions that ran, unless they ended in a fault, and a register's value after them.
    fn run(
        &mut self,
        steps_max: usize,
        register: Option<Register>,
    ) -> Result<(Vec<Executed>, Option<u128>)> {
        let mut seen = (Vec::new(), None);
        let Some((entry, state)) = self.call else {
            return Ok(seen);
        };
        let called = self
            .caller
            .call(self.scene, state..state + 1, steps_max, |run| {
                if run.entry == entry && matches!(run.stop, Stop::Left(_) | Stop::Endless) {
                    seen = (
                        run.steps.to_vec(),
                        register.map(|register| run.after[register]),
                    );
                }
                true
            });
        called.map(|()| seen).map_err(Error::caused_by)
    }

    /// The address of the last instruction that changed a register.
    fn last_change(&mut self, register: Register, steps: &[Executed]) -> Result<Option<u64>> {
        if steps.len() > BLAME_STEPS_MAX {
            return Ok(None);
        }
        let (_, last) = self.run(steps.len(), Some(register))?;
        for (count, step) in steps.iter().enumerate().rev() {
            if self.run(count, Some(register))?.1 != last {
                return Ok(Some(step.span.address));
            }
        }
        Ok(None)
    }
}

fn state_of_hook(case: &Case) -> Option<&'static str> {
    match (case.abi.cpu(), case.context.hook_thumb) {
        (Cpu::Arm, true) => Some("Thumb code"),
        (Cpu::Arm, false) => Some("ARM code"),
        _ => None,
    }
}

/// What the subject was told.
pub fn situation(case: &Case) -> Picture {
    let context = &case.context;
    let facts =
        |facts: Vec<Option<String>>| facts.into_iter().flatten().collect::<Vec<_>>().join(", ");
    let local_entry = |offset: u64| (offset > 0).then(|| format!("local entry at +{offset}"));
    let toc = |toc: Option<u64>| toc.map(|toc| format!("TOC {toc:#x}"));
    let function = facts(vec![
        context.site_len.map(|len| format!("{len} bytes")),
        local_entry(context.site_local_entry),
        toc(context.site_toc),
    ]);
    let hook = facts(vec![
        super::listing::first_instruction(case).map(|text| format!("starts with `{text}`")),
        state_of_hook(case).map(String::from),
        local_entry(context.hook_local_entry),
        toc(context.hook_toc),
    ]);
    let process = facts(vec![
        context.cet.then(|| "CET enforced".to_owned()),
        context.bti.then(|| "BTI enforced".to_owned()),
        context
            .allocations
            .map(|count| format!("allocation {} fails", u64::from(count) + 1)),
        context
            .live
            .map(|task| format!("task {}", variant_name(&task))),
    ]);
    let rows = [
        ["function".into(), format!("{:#x}", case.site), function],
        ["hook".into(), format!("{:#x}", case.hook), hook],
    ];
    Picture::table(["ABI", case.abi.into(), &process], rows)
}

//! A second kind of case, which only some subjects of a suite understand.
//!
//! A suite's case type is released, and so cannot grow. A subject that takes other cases too brings itself along as a
//! subject of a second type, and its two searches make one run.

use std::any::Any;
use std::sync::Arc;

use super::plan::Plan;
use super::{Searchable, Settings, Subject, Suite, Tape, search};
use crate::error::Result;
use crate::report::Run;
use crate::verdict::{Collector, Counts, Explanation, Identity, Suspect, Tally, Tolerance};

/// Of a number of cases that is given, a companion gets one in this many.
const ONE_IN: u64 = 4;
/// Marks a companion's findings until they have been replayed.
const SCOPE: &str = "companion";

type Explanations = Result<Vec<Option<Explanation>>>;

/// A subject without its type.
pub trait Companion: Any + Send + Sync {
    fn rename(&mut self, name: &str, version: &str, spec: Option<&str>);
    /// Searches its cases, and adds its known defects and the size of its search to a run.
    fn examine(&self, settings: &Settings, collector: &mut Collector) -> Result<Tally<Tape>>;
    fn replay(&self, settings: &Settings, suspects: Vec<Suspect<Tape>>) -> Explanations;
    #[cfg(feature = "fuzz")]
    fn target(&self) -> Arc<dyn super::campaign::Target>;
}

impl<S: Searchable> Companion for Arc<Subject<S>> {
    fn rename(&mut self, name: &str, version: &str, spec: Option<&str>) {
        let subject = Arc::get_mut(self).expect("a subject is named before it is shared");
        subject.name = name.into();
        subject.version = version.into();
        subject.spec = spec.map(String::from);
    }

    fn examine(&self, settings: &Settings, collector: &mut Collector) -> Result<Tally<Tape>> {
        let plan = Plan::generated(settings.seed, settings.cases, settings.shard);
        collector.defects.extend(self.declared_defects());
        let run = &mut collector.run;
        run.exhaustive &= plan.is_exhaustive();
        run.enumeration = Some(run.enumeration.unwrap_or(0) + plan.enumeration_len().unwrap_or(0));
        search::examine(self, &plan, settings)
    }

    fn replay(&self, settings: &Settings, suspects: Vec<Suspect<Tape>>) -> Explanations {
        let plan = Plan::generated(settings.seed, settings.cases, settings.shard);
        search::replay(self, &plan, settings, suspects)
    }

    #[cfg(feature = "fuzz")]
    fn target(&self) -> Arc<dyn super::campaign::Target> {
        self.clone()
    }
}

impl<S: Suite> Subject<S> {
    pub(crate) fn with_companion<C: Searchable>(self, companion: Subject<C>) -> Self {
        Self {
            companion: Some(Box::new(Arc::new(companion))),
            ..self
        }
    }

    pub(crate) fn companion<C: Suite>(&self) -> Option<&Subject<C>> {
        let companion: &dyn Any = self.companion.as_deref()?;
        companion.downcast_ref::<Arc<Subject<C>>>().map(Arc::as_ref)
    }
}

/// A companion's part of one search.
pub(super) struct Share<'a> {
    companion: &'a dyn Companion,
    settings: Settings,
}

impl<'a> Share<'a> {
    /// A tiny search has none.
    pub fn of(companion: &'a dyn Companion, settings: &Settings) -> Option<Self> {
        let settings = Settings {
            cases: settings.cases.map(|cases| cases / ONE_IN),
            ..settings.clone()
        };
        if settings.cases == Some(0) {
            return None;
        }
        Some(Self {
            companion,
            settings,
        })
    }

    /// How many of the cases that were asked for it takes.
    pub fn cases(&self) -> u64 {
        self.settings.cases.unwrap_or(0)
    }

    pub fn examine(&self, collector: &mut Collector, tally: &mut Tally<Tape>) -> Result<()> {
        let first_defect = collector.defects.len();
        let own = self.companion.examine(&self.settings, collector)?;
        tally.absorb(marked(own, first_defect));
        Ok(())
    }

    /// Replays its own suspects, and hands on the others.
    pub fn replay(
        &self,
        suspects: Vec<Suspect<Tape>>,
        first_defect: usize,
        replay_others: impl FnOnce(Vec<Suspect<Tape>>) -> Explanations,
    ) -> Explanations {
        let replay_own = |own| self.companion.replay(&self.settings, own);
        replay_both(suspects, first_defect, replay_own, replay_others)
    }
}

/// Judges a user's own cases of both kinds. Those of the companion only try the others again, so they are not counted.
pub fn judge_with_companion<S: Searchable, C: Searchable>(
    subject: &Subject<S>,
    cases: &[S::Case],
    companions_cases: &[C::Case],
    settings: &Settings,
) -> Result<Run> {
    let Some(companion) = subject.companion::<C>() else {
        return search::judge(subject, cases, settings);
    };
    let mut collector = subject.collector(&settings.policy, Tolerance::None)?;
    let first_defect = collector.defects.len();
    collector.defects.extend(companion.declared_defects());
    let plan = Plan::Given(cases);
    let own_plan = Plan::Given(companions_cases);
    let mut tally = search::examine(subject, &plan, settings)?;
    let mut own = search::examine(companion, &own_plan, settings)?;
    own.counts = Counts::default();
    tally.absorb(marked(own, first_defect));
    collector.conclude(tally, |suspects| {
        let replay_own = |own| search::replay(companion, &own_plan, settings, own);
        let replay_others = |others| search::replay(subject, &plan, settings, others);
        replay_both(suspects, first_defect, replay_own, replay_others)
    })
}

/// A companion's defects follow its subject's.
fn marked(own: Tally<Tape>, first_defect: usize) -> Tally<Tape> {
    own.map_identities(|identity| Identity {
        defect: identity.defect.map(|index| first_defect + index),
        scope: SCOPE.into(),
        ..identity
    })
}

fn replay_both(
    suspects: Vec<Suspect<Tape>>,
    first_defect: usize,
    replay_own: impl FnOnce(Vec<Suspect<Tape>>) -> Explanations,
    replay_others: impl FnOnce(Vec<Suspect<Tape>>) -> Explanations,
) -> Explanations {
    let is_own = |suspect: &Suspect<Tape>| suspect.identity.scope == SCOPE;
    let order = Vec::from_iter(suspects.iter().map(is_own));
    let (mut own, others): (Vec<_>, Vec<_>) = suspects.into_iter().partition(is_own);
    for Suspect { identity, .. } in &mut own {
        identity.defect = identity.defect.map(|index| index - first_defect);
        identity.scope.clear();
    }
    let mut own = replay_own(own)?.into_iter();
    let mut others = replay_others(others)?.into_iter();
    let next = |is_own| if is_own { own.next() } else { others.next() };
    Ok(order.into_iter().filter_map(next).collect())
}

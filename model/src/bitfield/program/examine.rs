//! What is wrong with one program, and on which load-time values that depends.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::machine::{self, Stop, Trace};
use super::number::mask;
use super::{Code, Fault, Setting, Site};

/// How many further runs of a program may go into finding out what its faults depend on.
const TRIALS_MAX: usize = 256;

/// An object on one kernel, with one loader.
pub struct World<'a> {
    /// The object.
    pub code: &'a Code,
    /// By the number of the relocation: at least those that the program uses.
    pub sites: &'a BTreeMap<usize, Site>,
    /// The object's weak symbols that the kernel has.
    pub symbols: &'a HashSet<String>,
    /// For each setting, the value that the user or the kernel gives it.
    pub given: &'a [Option<u64>],
    /// Whether the verifier checks global functions that nothing can call.
    pub verifies_uncalled_functions: bool,
}

/// A fault that some values of the settings lead to.
#[derive(Clone, Debug, PartialEq)]
pub struct Flaw {
    /// What goes wrong.
    pub fault: Fault,
    /// The settings that can keep it from happening, each by itself.
    pub conditions: Vec<Condition>,
    /// Whether it happens with the values that the object has.
    pub is_initial: bool,
    /// Whether it happens at load time, even if its instruction is in dead code.
    pub is_fatal: bool,
}

impl Flaw {
    /// Whether it depends on a setting.
    pub fn is_conditional(&self) -> bool {
        !self.conditions.is_empty() || !self.is_initial
    }
}

/// A value of one setting with which a fault is in dead code.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Condition {
    /// The number of the setting.
    pub setting: usize,
    /// The value.
    pub value: u64,
}

/// All that is wrong with a program.
#[derive(Clone, Default)]
pub struct Examination {
    /// Each cause once for each relocation.
    pub flaws: Vec<Flaw>,
    /// Why there may be more.
    pub stop: Option<Stop>,
}

/// Judges a program.
pub fn examine(world: &World, program: usize) -> Examination {
    let sites = world.code.linked_sites(program);
    let mut examination = Examination::default();
    if sites.iter().any(|site| world.sites[site].is_suspect())
        || !machine::stale_strides(world, program).is_empty()
    {
        let trace = machine::run(world, program, world.given);
        examination.stop = trace.stop;
        examination.flaws = with_conditions(world, program, &trace);
    }
    for site in sites {
        let Some(cause) = world.sites[&site].fatal else {
            continue;
        };
        examination
            .flaws
            .retain(|flaw| flaw.fault.site != site || flaw.fault.cause != cause);
        examination.flaws.push(Flaw {
            fault: Fault {
                site,
                cause,
                window: None,
                is_write: false,
            },
            conditions: Vec::new(),
            is_initial: true,
            is_fatal: true,
        });
    }
    examination
}

/// Runs the program again with each setting fixed in turn.
fn with_conditions(world: &World, program: usize, free: &Trace) -> Vec<Flaw> {
    let flaw = |fault: &Fault| Flaw {
        fault: fault.clone(),
        conditions: Vec::new(),
        is_initial: true,
        is_fatal: false,
    };
    let mut flaws = Vec::from_iter(free.faults.iter().map(flaw));
    if flaws.is_empty() || free.comparisons.is_empty() || free.stop.is_some() {
        return flaws;
    }
    let settings = &world.code.settings;
    let initial = Vec::from_iter(
        world
            .given
            .iter()
            .zip(settings)
            .map(|(given, setting)| given.or(setting.initial)),
    );
    let at_first = machine::run(world, program, &initial);
    for flaw in &mut flaws {
        flaw.is_initial = at_first.has(&flaw.fault) || at_first.stop.is_some();
    }

    let mut trials = 0;
    for (&setting, constants) in &free.comparisons {
        let values = values_to_try(&settings[setting], constants);
        trials += values.len();
        if trials > TRIALS_MAX {
            break;
        }
        let mut given = world.given.to_vec();
        let mut traces = Vec::new();
        for &value in &values {
            given[setting] = Some(value);
            traces.push(machine::run(world, program, &given));
        }
        flaws.retain_mut(|flaw| {
            let is_dead = |trace: &Trace| !trace.has(&flaw.fault) && trace.stop.is_none();
            // Such a path needs one setting to have two values.
            if traces.iter().all(is_dead) {
                return false;
            }
            if let Some(index) = traces.iter().position(is_dead) {
                flaw.conditions.push(Condition {
                    setting,
                    value: values[index],
                });
            }
            true
        });
    }
    flaws
}

/// One on each side of every comparison, with the object's own first.
fn values_to_try(setting: &Setting, constants: &BTreeSet<u64>) -> Vec<u64> {
    let near = |constant: &u64| {
        [
            *constant,
            constant.wrapping_sub(1),
            constant.wrapping_add(1),
            constant.wrapping_neg(),
        ]
    };
    let width = if setting.is_bool {
        1
    } else {
        8 * u32::from(setting.size)
    };
    let all = setting
        .initial
        .into_iter()
        .chain([0, 1])
        .chain(constants.iter().flat_map(near))
        .chain([u64::MAX]);
    let mut seen = HashSet::new();
    all.map(|value| value & mask(width))
        .filter(|value| seen.insert(*value))
        .collect()
}

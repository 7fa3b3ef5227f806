//! The result of a whole call, by which threads that meet a patch are compared.

use super::Scene;
use super::oracle::Breach;
use crate::cpu::{Register, Registers, Stop};

/// How a call ended, as far as its caller or the hook can tell.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ending {
    /// Where control went, or what kept it from going on.
    pub stop: Stop,
    /// The stack pointer, and every register that the ABI names.
    values: Vec<u128>,
}

impl Ending {
    /// Takes what matters from the registers. They mean nothing after a fault.
    pub fn new(scene: &Scene, stop: Stop, registers: &Registers) -> Self {
        let values = Self::named(scene).map(|(_, register, mask)| registers[register] & mask);
        Self {
            stop,
            values: if matches!(stop, Stop::Left(_)) {
                values.collect()
            } else {
                Vec::new()
            },
        }
    }

    fn named(scene: &Scene) -> impl Iterator<Item = (&'static str, Register, u128)> + use<> {
        let convention = scene.case.abi.convention();
        let guarded = convention.guarded();
        [("sp", convention.cpu.stack_pointer(), u128::MAX)]
            .into_iter()
            .chain(guarded.map(|one| (one.name.as_str(), one.register, one.mask)))
    }

    /// Whether control went to an entry point of the hook, or to the end of its sled.
    pub fn reaches_hook(&self, scene: &Scene) -> bool {
        matches!(self.stop, Stop::Left(pointer) if scene.is_arrival(pointer))
    }

    /// A breach whose text goes on to say how this differs from the nearest of the right endings.
    pub fn blame(&self, scene: &Scene, right: &[Self], mut breach: Breach) -> Breach {
        let text = match (
            self.stop,
            right.iter().find(|right| right.stop == self.stop),
        ) {
            (Stop::Left(_), Some(right)) => {
                let pairs = Self::named(scene).zip(right.values.iter().zip(&self.values));
                let wrong = pairs.filter(|(_, (right, actual))| right != actual);
                breach.values = wrong
                    .map(|((name, ..), (right, actual))| (name.to_owned(), *right, *actual))
                    .collect();
                format!(
                    "ends with a wrong {}",
                    Vec::from_iter(breach.values.iter().map(|(name, ..)| name.as_str())).join(", ")
                )
            }
            (_, None) if self.reaches_hook(scene) => "reaches the hook".to_owned(),
            (Stop::Left(address), None) => format!("goes to {address:#x}"),
            (Stop::BadAccess(address), _) => format!("faults on the page at {address:#x}"),
            (Stop::Endless, _) => "never gets out".to_owned(),
            _ => "meets an invalid instruction".to_owned(),
        };
        Breach {
            text: format!("{} {text}", breach.text),
            ..breach
        }
    }
}

//! Tells prologues and epilogues from bodies, by what their instructions were seen to do.

use serde::{Deserialize, Serialize};

/// A part of a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Phase {
    /// The instructions up to the last one that builds the frame.
    Prologue,
    /// The instructions between the prologue and the epilogue. In a function without a frame, that is all but the
    /// return.
    Body,
    /// The instructions from the first one that takes the frame down.
    Epilogue,
}

impl Phase {
    #[doc(hidden)]
    pub const ALL: [Self; 3] = [Self::Prologue, Self::Body, Self::Epilogue];

    #[doc(hidden)]
    pub fn name(self) -> &'static str {
        ["prologue", "body", "epilogue"][self as usize]
    }
}

/// How much of a frame there is before an instruction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Height {
    /// Bytes by which sp is below its value at the function's entry.
    pub len: u64,
    /// Whether the frame pointer points into them.
    pub has_pointer: bool,
}

/// The phase of each instruction of a stretch that runs straight through. `returns` says that it ends with a return.
pub fn of_stretch(heights: &[Height], returns: bool) -> Vec<Phase> {
    let none = Height::default();
    let last_growth = heights
        .windows(2)
        .rposition(|pair| pair[1] > pair[0])
        .map_or(0, |index| index + 1);
    let prologue_len = if heights.first() == Some(&none) {
        last_growth
    } else {
        0
    };
    let first_shrink = (last_growth..heights.len().saturating_sub(1))
        .find(|index| heights[index + 1] < heights[*index]);
    let epilogue_start = match first_shrink {
        Some(index) if returns || heights.last() == Some(&none) => index,
        _ => heights.len() - usize::from(returns).min(heights.len()),
    };
    let phase = |index| match index {
        _ if index >= epilogue_start => Phase::Epilogue,
        _ if index < prologue_len => Phase::Prologue,
        _ => Phase::Body,
    };
    (0..heights.len()).map(phase).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn phases(lens: &[u64], returns: bool) -> String {
        let heights = Vec::from_iter(lens.iter().map(|len| Height {
            len: *len,
            has_pointer: false,
        }));
        of_stretch(&heights, returns)
            .iter()
            .map(|phase| &phase.name()[..1])
            .collect()
    }

    #[test]
    fn frames_are_built_used_and_taken_down() {
        assert_eq!(phases(&[0, 0, 16, 48, 48, 48, 16, 0], true), "pppbbeee");
        assert_eq!(phases(&[0, 0, 0], true), "bbe", "a leaf");
        assert_eq!(phases(&[16, 16, 64, 64], false), "bbbb", "alloca");
        assert_eq!(phases(&[16, 16, 0], false), "bee", "a tail call");
        assert_eq!(phases(&[32, 16, 16], false), "bbb", "arguments are dropped");
    }
}

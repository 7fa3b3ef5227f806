//! A toy suite: does an encoder write a number as the shortest unsigned LEB128?

use std::fmt;

use serde::{Deserialize, Serialize};
use understudy::Error;
use understudy::suite::{
    Choices, Description, Explainer, Generator, Oracle, Picture, Rule, Suite, Verdict, Violation,
};

static WRONG_NUMBER: Rule = Rule {
    name: "wrong-number",
    summary: "the bytes do not decode to the number",
    explanation: "Each byte holds seven bits, the lowest first. Every byte but the last has its top bit set.",
    source: "DWARF 5, section 7.6",
};

static PADDED: Rule = Rule {
    name: "padded",
    summary: "the encoding is longer than it need be",
    explanation: "A last byte of zero adds nothing, so only the number zero may end with one.",
    source: "this suite's own",
};

/// The suite, as a type parameter.
pub struct Leb128;

/// A number to encode.
#[derive(Clone, Serialize, Deserialize)]
pub struct Case {
    pub number: u64,
}

#[derive(Clone, PartialEq)]
pub enum Cause {
    NeverEnds,
    EndsEarly,
    OtherBits,
    TrailingZero,
}

impl fmt::Display for Cause {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::NeverEnds => "never-ends",
            Self::EndsEarly => "ends-early",
            Self::OtherBits => "other-bits",
            Self::TrailingZero => "trailing-zero",
        })
    }
}

impl Suite for Leb128 {
    const NAME: &str = "leb128";

    type Case = Case;
    type Answer = Vec<u8>;
    type Cause = Cause;

    fn rules() -> &'static [&'static Rule] {
        static RULES: [&Rule; 2] = [&WRONG_NUMBER, &PADDED];
        &RULES
    }
}

impl Generator for Leb128 {
    type Recipe = u64;

    /// The enumeration is each power of two with its neighbours. Random cases have other bits too.
    fn draw(choices: &mut Choices) -> u64 {
        let power = 1 << choices.each(64);
        let near = power - 1 + choices.each(3);
        near | choices.any(power)
    }

    fn build(number: u64) -> Case {
        Case { number }
    }
}

impl Oracle for Leb128 {
    type State = ();

    fn judge((): &mut (), case: &Case, answer: Option<&Vec<u8>>) -> Result<Verdict<Cause>, Error> {
        Ok(Verdict::new(
            answer.and_then(|bytes| violation(case.number, bytes)),
        ))
    }
}

fn violation(number: u64, bytes: &[u8]) -> Option<Violation<Cause>> {
    let Some(last) = bytes.iter().position(|byte| byte & 0x80 == 0) else {
        return Some(WRONG_NUMBER.broken(Cause::NeverEnds));
    };
    if last + 1 < bytes.len() {
        return Some(WRONG_NUMBER.broken(Cause::EndsEarly));
    }
    let add_byte =
        |high: u64, byte: &u8| high.checked_mul(128)?.checked_add(u64::from(byte & 0x7f));
    if bytes.iter().rev().try_fold(0, add_byte) != Some(number) {
        return Some(WRONG_NUMBER.broken(Cause::OtherBits));
    }
    if last > 0 && bytes[last] == 0 {
        return Some(PADDED.broken(Cause::TrailingZero));
    }
    None
}

impl Explainer for Leb128 {
    fn describe(
        (): &mut (),
        case: &Case,
        answer: Option<&Vec<u8>>,
        violation: &Violation<Cause>,
    ) -> Result<Description, Error> {
        let row = |byte: &u8| {
            [
                format!("{byte:#04x}"),
                (byte >> 7).to_string(),
                format!("{:07b}", byte & 0x7f),
            ]
        };
        let table = Picture::table(
            ["byte", "more", "bits"],
            answer.into_iter().flatten().map(row),
        );
        Ok(Description::new(format!("encodes {} wrongly", case.number))
            .picture(table)
            .note(violation.rule.summary))
    }

    fn location(case: &Case) -> String {
        case.number.to_string()
    }
}

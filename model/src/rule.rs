use std::borrow::Cow;

/// A named property that must hold.
#[derive(Debug, PartialEq, Eq)]
pub struct Rule {
    /// The stable name that findings and `explain` use.
    pub name: &'static str,
    /// One line that says what breaking the rule means.
    pub summary: &'static str,
    /// One paragraph: the property, and why it matters.
    pub explanation: &'static str,
    /// The ABI, manual or discussion that the rule comes from.
    pub source: &'static str,
}

/// One way in which one case broke a rule.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    /// The rule that was broken.
    pub rule: &'static Rule,
    /// Tells apart different bugs behind one rule. It must not contain values that vary between
    /// cases of one bug, because findings are grouped and matched with a baseline by it.
    pub cause: Cow<'static, str>,
}

impl Rule {
    /// A violation of this rule.
    pub fn broken(&'static self, cause: impl Into<Cow<'static, str>>) -> Violation {
        Violation { rule: self, cause: cause.into() }
    }
}

//! What a rule is, and the rules that several suites have.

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
pub struct Violation<Cause> {
    /// The rule that was broken.
    pub rule: &'static Rule,
    /// Tells apart different bugs behind one rule. Its text must not contain values that vary between
    /// cases of one bug, because findings are grouped and matched with a baseline by it.
    pub cause: Cause,
}

impl Rule {
    /// Creates a violation of this rule, with this [cause](Violation::cause).
    pub fn broken<Cause>(&'static self, cause: Cause) -> Violation<Cause> {
        Violation { rule: self, cause }
    }
}

/// A program survives what it can.
pub static EXIT_STATUS: Rule = Rule {
    name: "exit-status",
    summary: "the program fails after faults that it could have survived",
    explanation: "Under `explore`, a program must exit with a status that --allow-exit lists, or after a fault with one that --allow-failure lists. After a grave fault, such as no-memory, it may give up with any status, but it may never crash or hang.",
    source: "the faults in the manuals of `cgroup explore` and `gds explore`",
};

/// A program that claims success has done its job.
pub static CHECK_FAILED: Rule = Rule {
    name: "check-failed",
    summary: "the program claims success, and --check disagrees",
    explanation: "Under `explore`, the command of --check runs after each success, in the same world and with no faults. It must exit with 0, whatever faults the program has met.",
    source: "the faults in the manuals of `cgroup explore` and `gds explore`",
};

/// The model is faithful.
pub static MODEL_DIFFERS: Rule = Rule {
    name: "model-differs",
    summary: "the model and the real thing answer an operation differently",
    explanation: "After the same operations, the model must give the same bytes or the same error as the real kernel or library, apart from what the manual lists. A difference is a bug in the model, or a change in a release that the model does not follow yet. A saved cgroup case holds the kernel's answers, so it replays without a guest.",
    source: "the kernel that `cgroup conform` boots, and the library that `gds conform` is given",
};

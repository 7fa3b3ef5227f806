//! Each oracle by itself, on evidence that is written by hand and lies on both sides of each of its lines.

#[cfg(feature = "cgroup")]
mod contract;
#[cfg(feature = "frames")]
mod frames;
#[cfg(feature = "gds")]
mod gds;
#[cfg(feature = "patch")]
mod patch;

#[cfg(any(feature = "cgroup", feature = "gds", feature = "patch"))]
fn named<Cause: std::fmt::Display>(
    violations: impl IntoIterator<Item = understudy_model::Violation<Cause>>,
) -> String {
    Vec::from_iter(
        violations
            .into_iter()
            .map(|one| format!("{} {}", one.rule.name, one.cause)),
    )
    .join(", ")
}

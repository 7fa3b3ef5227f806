//! What the toy suite gets from the engine.

use example_suite::{Case, Leb128};
use understudy::{Format, Outcome, Subject};

/// It is right if it goes on above 127.
fn encoder(goes_on_above: u64) -> Subject<Leb128> {
    Subject::from_fn("encoder", move |case: &Case| {
        let mut rest = case.number;
        let mut bytes = Vec::new();
        while rest > goes_on_above {
            bytes.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        bytes.push(rest as u8);
        Some(bytes)
    })
}

#[test]
fn a_right_encoder_passes_the_whole_enumeration() {
    let report = encoder(127).check().run().unwrap();
    assert_eq!(report.outcome, Outcome::Clean);
    assert!(report.runs[0].exhaustive);
    assert_eq!(report.runs[0].judged(), 256);
}

#[test]
fn a_bug_is_found_shrunk_saved_and_replayed_until_it_is_fixed() {
    let mut report = encoder(128).check().run().unwrap();
    let finding = &report.runs[0].findings[0];
    assert_eq!(finding.cause, "never-ends");
    assert_eq!(finding.locations, ["128"]);

    let folder = tempfile::tempdir().unwrap();
    report.save_cases(&folder).unwrap();
    let replay = |limit| encoder(limit).check().replay(&folder).unwrap().outcome;
    assert_eq!(replay(128), Outcome::Findings);
    assert_eq!(replay(127), Outcome::Clean);
}

#[test]
fn every_format_shows_the_finding_and_the_json_is_a_baseline() {
    let report = encoder(128).check().run().unwrap();
    for format in [
        Format::Human,
        Format::Json,
        Format::Junit,
        Format::Sarif,
        Format::Markdown,
        Format::Html,
    ] {
        let text = report.render(format);
        assert!(
            text.contains("encoder encodes 128 wrongly") && text.contains("0x80"),
            "{format:?}: {text}"
        );
    }
    assert!(report.render(Format::Sarif).contains("DWARF 5"));

    let baseline = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&baseline, report.render(Format::Json)).unwrap();
    let check = |limit| {
        encoder(limit)
            .check()
            .baseline(baseline.path())
            .run()
            .unwrap()
            .outcome
    };
    assert_eq!(check(128), Outcome::Clean);
    assert_eq!(check(126), Outcome::Findings);
}

//! JUnit XML: a test suite for each run, with a test for the run itself and one for each finding.

use std::io;

use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};

use super::words::{judged, label, one_line, printable};
use super::{Finding, Report, Run, diagnostic, human};

type Xml<'a> = Writer<&'a mut Vec<u8>>;

/// Tests, failures, errors and skipped tests.
fn counts(run: &Run) -> [usize; 4] {
    let failures = run.findings.iter().filter(|finding| finding.fails).count();
    let is_empty = run.complete && run.cases == 0;
    [
        1 + run.findings.len(),
        failures,
        usize::from(!run.complete),
        run.findings.len() - failures + usize::from(is_empty),
    ]
}

fn counted(counts: [usize; 4]) -> impl Iterator<Item = (&'static str, String)> {
    ["tests", "failures", "errors", "skipped"]
        .into_iter()
        .zip(counts.map(|count| count.to_string()))
}

fn element<'a, 'b>(
    xml: &'a mut Xml<'b>,
    name: &'static str,
    attributes: impl IntoIterator<Item = (&'static str, String)>,
) -> quick_xml::ElementWriter<'a, &'b mut Vec<u8>> {
    attributes
        .into_iter()
        .fold(xml.create_element(name), |element, (key, value)| {
            element.with_attribute((key, &*one_line(&value)))
        })
}

fn text(xml: &mut Xml, name: &'static str, message: Option<String>, text: &str) -> io::Result<()> {
    element(xml, name, message.map(|message| ("message", message)))
        .write_text_content(BytesText::new(&printable(text)))
        .map(drop)
}

fn finding(xml: &mut Xml, run: &Run, class: &str, finding: &Finding) -> io::Result<()> {
    let place = finding
        .locations
        .first()
        .filter(|_| run.seed.is_none())
        .map(|place| format!(" at {place}"))
        .unwrap_or_default();
    let name = label(finding) + &place;
    let case = element(
        xml,
        "testcase",
        [("name", name), ("classname", class.into())],
    );
    let (verdict, diagnostic) = (
        if finding.fails { "failure" } else { "skipped" },
        diagnostic::plain(run, finding),
    );
    case.write_inner_content(|xml| text(xml, verdict, Some(finding.summary.clone()), &diagnostic))
        .map(drop)
}

fn suite(xml: &mut Xml, run: &Run) -> io::Result<()> {
    let (class, time) = (
        format!("{}.{}", run.suite, run.title()),
        ("time", format!("{:.3}", run.seconds)),
    );
    let attributes = [("name", class.clone()), time.clone()]
        .into_iter()
        .chain(counted(counts(run)));
    let written = element(xml, "testsuite", attributes).write_inner_content(|xml| {
        let own = element(
            xml,
            "testcase",
            [
                ("name", "runs to its end".into()),
                ("classname", class.clone()),
                time,
            ],
        );
        own.write_inner_content(|xml| {
            if !run.complete {
                text(
                    xml,
                    "error",
                    Some("incomplete".into()),
                    &run.incomplete.join("\n"),
                )?;
            } else if run.cases == 0 {
                text(xml, "skipped", Some("no case was judged".into()), "")?;
            }
            let mut summary = format!("{}  judged: {}\n", human::summary(run), judged(run));
            if let Some(matrix) = &run.matrix {
                summary += &(diagnostic::columns(&matrix.cells()).join("\n") + "\n");
            }
            text(xml, "system-out", None, &summary)
        })?;
        run.findings
            .iter()
            .try_for_each(|one| finding(xml, run, &class, one))
    });
    written.map(drop)
}

pub fn render(report: &Report) -> String {
    let totals = report.runs.iter().map(counts).fold([0; 4], |sum, own| {
        std::array::from_fn(|index| sum[index] + own[index])
    });
    let mut bytes = Vec::new();
    let mut xml = Writer::new_with_indent(&mut bytes, b' ', 2);
    // The schema allows no count of skipped tests at the top.
    let attributes = [("name", "understudy".into())]
        .into_iter()
        .chain(counted(totals).take(3));
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))
        .and_then(|()| {
            let all = element(&mut xml, "testsuites", attributes);
            all.write_inner_content(|xml| report.runs.iter().try_for_each(|run| suite(xml, run)))
                .map(drop)
        })
        .expect("memory can be written");
    String::from_utf8_lossy(&bytes).into_owned() + "\n"
}

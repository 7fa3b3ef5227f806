//! A campaign's coverage over time.

use indicatif::HumanCount;
use maud::{Markup, html};

use crate::report::words::one_line;
use crate::report::{Point, Run};

const LEFT: f64 = 46.0;
const TOP: f64 = 8.0;
const WIDTH: f64 = 246.0;
const HEIGHT: f64 = 84.0;

/// One line for each shard.
pub fn coverage(run: &Run) -> Markup {
    let points = || run.coverage.iter().flat_map(|curve| &curve.points);
    let seconds = points().map(|point| point.seconds).fold(0.001, f64::max);
    let features = points().map(|point| point.features).fold(1, u64::max);
    let place = |point: &Point| {
        let (across, up) = (
            point.seconds / seconds,
            point.features as f64 / features as f64,
        );
        format!(
            " {:.1},{:.1}",
            LEFT + WIDTH * across,
            TOP + HEIGHT * (1.0 - up)
        )
    };
    let (title, bottom) = (
        one_line(&format!("{} {}", run.suite, run.title())),
        TOP + HEIGHT,
    );
    html! { figure.chart {
        figcaption { (title) }
        svg viewBox="0 0 300 110" role="img" aria-label={ (features) " features in " (format!("{seconds:.1}")) " seconds" } {
            path.axis d=(format!("M{LEFT} {TOP}V{bottom}h{WIDTH}")) {}
            @for curve in &run.coverage { polyline points={ (LEFT) "," (bottom) @for point in &curve.points { (place(point)) } } { title { "shard " (curve.shard) } } }
            text x=(LEFT - 4.0) y=(TOP + 6.0) text-anchor="end" { (HumanCount(features)) }
            text x=(LEFT - 4.0) y=(TOP + 18.0) text-anchor="end" { "features" }
            text x=(LEFT - 4.0) y=(bottom) text-anchor="end" { "0" }
            text x=(LEFT + WIDTH) y=(bottom + 13.0) text-anchor="end" { (format!("{seconds:.1} s")) }
        }
    } }
}

//! A run's table of verdicts: one for each of the user's programs on each target.

use serde::{Deserialize, Serialize};

use super::Report;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Matrix {
    pub targets: Vec<String>,
    pub rows: Vec<MatrixRow>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MatrixRow {
    pub object: String,
    pub program: String,
    /// One for each target.
    pub verdicts: Vec<String>,
}

impl Matrix {
    pub const OK: &str = "ok";
    /// The program has nothing to judge.
    pub const NOTHING: &str = "-";

    /// With a heading.
    pub(super) fn cells(&self) -> Vec<Vec<String>> {
        let has_one_object = self
            .rows
            .iter()
            .all(|row| row.object == self.rows[0].object);
        let mut cells = vec![[&["program".to_owned()], &self.targets[..]].concat()];
        for row in &self.rows {
            let name = if has_one_object {
                row.program.clone()
            } else {
                format!("{}: {}", row.object, row.program)
            };
            cells.push([&[name], &row.verdicts[..]].concat());
        }
        cells
    }
}

/// The tables that have several targets, each under the names of all the subjects that give it.
pub(super) fn tables(report: &Report) -> Vec<(String, Vec<Vec<String>>)> {
    let mut distinct: Vec<(String, &Matrix)> = Vec::new();
    for run in &report.runs {
        let Some(matrix) = run
            .matrix
            .as_ref()
            .filter(|matrix| matrix.targets.len() > 1)
        else {
            continue;
        };
        match distinct.iter_mut().find(|(_, earlier)| *earlier == matrix) {
            Some((title, _)) => *title += &format!(", {}", run.title()),
            None => distinct.push((format!("with {}", run.title()), matrix)),
        }
    }
    distinct
        .into_iter()
        .map(|(title, matrix)| (title, matrix.cells()))
        .collect()
}

use serde::{Deserialize, Serialize};

/// A finding's illustration, in a shape that every format can draw.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
#[non_exhaustive]
pub enum Picture {
    /// Rows of bits under a ruler of bytes.
    #[doc(hidden)]
    #[non_exhaustive]
    Bits { first_byte: i64, rows: Vec<BitRow> },
    /// Source or disassembly, with some lines pointed at.
    #[doc(hidden)]
    #[non_exhaustive]
    Listing { lines: Vec<Line> },
    /// Columns. The first row is their heading.
    #[doc(hidden)]
    #[non_exhaustive]
    Table { rows: Vec<Vec<String>> },
    /// Things inside things, each before what it holds.
    #[doc(hidden)]
    #[non_exhaustive]
    Tree { nodes: Vec<Node> },
    /// What happened, in order.
    #[doc(hidden)]
    #[non_exhaustive]
    Timeline { moments: Vec<Moment> },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Moment {
    /// Of virtual time.
    pub seconds: f64,
    /// Nobody stands for the environment.
    pub actor: Option<String>,
    pub text: String,
    pub result: String,
    /// The task that is held back, for drawing it in that task's column.
    #[serde(skip)]
    pub concerns: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Node {
    pub depth: u8,
    pub text: String,
    pub note: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BitRow {
    pub label: String,
    /// One ASCII character for each bit, eight to a byte.
    pub cells: String,
    pub note: String,
}

/// A line of source or disassembly in a [`Picture::listing`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Line {
    pub(crate) text: String,
    /// What to say about this line, if it is pointed at.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) label: Option<String>,
}

impl Line {
    /// Marks this line in the listing, with a label that says what is wrong there.
    #[must_use]
    pub fn labelled(self, label: impl Into<String>) -> Self {
        Self {
            label: Some(label.into()),
            ..self
        }
    }

    /// Creates a line with no label.
    pub fn new(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            label: None,
        }
    }
}

impl Picture {
    /// Creates a listing of source or disassembly, in which [labelled](Line::labelled) lines are marked.
    pub fn listing(lines: impl IntoIterator<Item = Line>) -> Self {
        Self::Listing {
            lines: lines.into_iter().collect(),
        }
    }

    /// Creates a table with a heading for each of its `N` columns.
    pub fn table<const N: usize>(
        heading: [&str; N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) -> Self {
        Self::Table {
            rows: [heading.map(String::from)]
                .into_iter()
                .chain(rows)
                .map(Vec::from)
                .collect(),
        }
    }
}

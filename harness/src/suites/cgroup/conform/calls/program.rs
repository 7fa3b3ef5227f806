//! A program of system calls, as plain data.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::outputs::Form;

/// Task 0 is there from the start. No number is used twice.
pub type Task = u8;
pub const TASKS: Task = 8;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Step {
    pub task: Task,
    pub action: Action,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    Call(Call),
    /// Another task takes a step once the call sleeps. If it sleeps on, a signal interrupts it.
    Wait {
        call: Call,
        meanwhile: Box<Step>,
    },
    Fork(Task),
    Thread(Task),
    Execute,
    /// A process is then a zombie.
    Exit,
    Reap,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Call {
    pub name: String,
    pub arguments: Vec<Argument>,
    /// The numbers that the descriptors which it opens are moved to. If it opens none, these are closed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub yields: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Argument {
    Number(i64),
    /// A number, with what it is shown as.
    Named(String, i64),
    /// The address of a string, which may hold one [`pid_mark`].
    Text(String),
    /// The address of a buffer that the call fills.
    Output(Form, u16),
    /// The address of a structure of numbers, each with its length in bytes. It has a form if the call changes it.
    Structure(Vec<(Argument, u8)>, Option<Form>),
    /// The address of an array of `iovec`, for texts or outputs.
    Vector(Vec<Argument>),
    /// The address of a `msghdr` with one byte, and with this for its control messages.
    Message(Box<Argument>),
}

/// Stands in a text for a task's pid. Slashes fill the rest of its place in a path, and spaces elsewhere.
pub fn pid_mark(task: Task) -> String {
    format!("{{task {task}}}")
}

impl Argument {
    /// That of a number.
    pub fn value(&self) -> i64 {
        match self {
            Self::Number(value) | Self::Named(_, value) => *value,
            _ => 0,
        }
    }
}

impl Step {
    /// What kind of step it is.
    pub fn topic(&self) -> String {
        match &self.action {
            Action::Call(call) | Action::Wait { call, .. } => match &call.arguments[..] {
                [_, Argument::Named(command, _), ..] if call.name == "fcntl" => {
                    format!("fcntl {command}")
                }
                _ => call.name.clone(),
            },
            Action::Fork(_) => "fork".into(),
            Action::Thread(_) => "clone".into(),
            Action::Execute => "execve".into(),
            Action::Exit => "exit".into(),
            Action::Reap => "wait".into(),
        }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "task {}", self.task)?;
        match &self.action {
            Action::Call(call) => write!(out, ": {call}"),
            Action::Wait { call, meanwhile } => write!(out, ": {call}, and meanwhile {meanwhile}"),
            Action::Fork(child) => write!(out, " forks task {child}"),
            Action::Thread(child) => write!(out, " starts task {child} as a thread"),
            Action::Execute => write!(out, " executes its program again"),
            Action::Exit => write!(out, " exits"),
            Action::Reap => write!(out, " is reaped"),
        }
    }
}

fn listed<'a>(arguments: impl IntoIterator<Item = &'a Argument>) -> String {
    Vec::from_iter(arguments.into_iter().map(Argument::to_string)).join(", ")
}

impl fmt::Display for Call {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}({})", self.name, listed(&self.arguments))?;
        for descriptor in &self.yields {
            write!(out, " as {descriptor}")?;
        }
        Ok(())
    }
}

impl fmt::Display for Argument {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Number(number) => write!(out, "{number}"),
            Self::Named(shown, _) => out.write_str(shown),
            Self::Structure(fields, _) => {
                write!(out, "{{{}}}", listed(fields.iter().map(|(field, _)| field)))
            }
            Self::Text(text) => write!(out, "{text:?}"),
            Self::Output(..) => out.write_str("buffer"),
            Self::Vector(parts) => write!(out, "[{}]", listed(parts)),
            Self::Message(control) => write!(out, "{{control: {control}}}"),
        }
    }
}

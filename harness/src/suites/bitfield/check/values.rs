//! `--set [KERNEL:]NAME=VALUE`.

use understudy_model::bitfield::program::Setting;
use wildmatch::WildMatch;

use super::request::Chosen;
use crate::error::{Error, Result};
use crate::report::places;
use crate::suites::bitfield::targets::version_code;

/// The extern that loaders set to the running kernel's version.
pub const KERNEL_VERSION: &str = "LINUX_KERNEL_VERSION";

pub struct Assignment {
    /// A pattern for the kernels to which it applies.
    kernel: Option<String>,
    pub name: String,
    pub value: i128,
}

fn parse_value(text: &str) -> Option<i128> {
    let text = text.trim().to_ascii_lowercase();
    match text.as_str() {
        "false" | "n" => Some(0),
        "true" | "y" => Some(1),
        // `TRI_MODULE`.
        "m" => Some(2),
        _ if text.contains('.') => version_code(&text).map(i128::from),
        _ => match text.strip_prefix("0x") {
            Some(digits) => i128::from_str_radix(digits, 16).ok(),
            None => text.parse().ok(),
        },
    }
}

/// A value as a user would give it.
pub fn spell(setting: &Setting, value: u64) -> String {
    let unused = 64 - 8 * u32::from(setting.size);
    if setting.name == KERNEL_VERSION {
        format!("{}.{}.{}", value >> 16, value >> 8 & 0xff, value & 0xff)
    } else if setting.is_signed {
        ((value << unused) as i64 >> unused).to_string()
    } else {
        value.to_string()
    }
}

impl Assignment {
    /// Each must name a setting of one of the objects, and fit it.
    pub fn parse_all(texts: &[String], objects: &[Chosen]) -> Result<Vec<Self>> {
        let settings = Vec::from_iter(
            objects
                .iter()
                .flat_map(|chosen| &chosen.object.code.settings),
        );
        let parse = |text: &String| {
            let assignment = Self::parse(text, &settings);
            assignment.map_err(|error| error.about(format_args!("--set `{text}`")))
        };
        texts.iter().map(parse).collect()
    }

    fn parse(text: &str, settings: &[&Setting]) -> Result<Self> {
        let (target, value) = text
            .split_once('=')
            .ok_or_else(|| Error::new("write NAME=VALUE, or KERNEL:NAME=VALUE"))?;
        let value = parse_value(value).ok_or_else(|| {
            Error::new(
                "the value must be a number, true, false, y, n, m, or a version such as 5.10.0",
            )
        })?;
        let (kernel, name) = match target.rsplit_once(':') {
            Some((kernel, name)) => (Some(kernel.trim().to_owned()), name.trim()),
            None => (None, target.trim()),
        };
        let named = Vec::from_iter(settings.iter().filter(|setting| setting.name == name));
        if settings.is_empty() {
            return Err(Error::new(
                "no object has a value that is set at load time, as a `const volatile` variable is",
            ));
        }
        if named.is_empty() {
            let names = Vec::from_iter(settings.iter().map(|setting| setting.name.clone()));
            return Err(Error::new(format!(
                "no object has a load-time value of that name; there are {}",
                places(&names)
            )));
        }
        for setting in named {
            if setting.is_bool && !(0..=1).contains(&value) {
                return Err(Error::new(format!(
                    "`{name}` is a `bool`, so give true or false"
                )));
            }
            let bits = 8 * u32::from(setting.size);
            if !(-1 << (bits - 1)..1 << bits).contains(&value) {
                return Err(Error::new(format!(
                    "the value does not fit the {bits} bits of `{name}`"
                )));
            }
        }
        Ok(Self {
            kernel,
            name: name.to_owned(),
            value,
        })
    }

    pub fn applies_to(&self, kernel: &str) -> bool {
        self.kernel
            .as_ref()
            .is_none_or(|pattern| WildMatch::new(pattern).matches(kernel))
    }

    pub fn require_kernel_among(&self, kernels: &[String]) -> Result<()> {
        match &self.kernel {
            Some(pattern) if !kernels.iter().any(|kernel| self.applies_to(kernel)) => {
                Err(Error::new(format!(
                    "--set is for the kernel `{pattern}`, and none has that name; there are {}",
                    places(kernels)
                )))
            }
            _ => Ok(()),
        }
    }
}
